"""pacda's encoding of reviews beside a plain SentenceTransformer.encode, with one model and the same threads."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import data_paths, machine, verdict
from sentence_transformers import SentenceTransformer

from pacda.encoding.pretrained import Pretrained
from pacda.tasks.amazon_text import reviews


def timed(work: Callable[[], object]) -> tuple[object, float]:
    """On a processor, in its time, which other programs disturb least."""
    clock = time.perf_counter if torch.accelerator.is_available() else time.process_time
    start = clock()
    return work(), clock() - start


def compare(name: str, texts: list[str], plain: SentenceTransformer, encoder: Pretrained) -> None:
    theirs, plain_seconds = timed(lambda: plain.encode(texts, prompt=encoder.prefix, normalize_embeddings=True))
    ours, seconds = timed(lambda: encoder.encode(texts))
    _, cached_seconds = timed(lambda: encoder.cached(texts))
    gap = np.linalg.norm(theirs - [ours[text].vector for text in texts], axis=1).max()
    rates = (f"{len(texts) / each:,.1f}" for each in (plain_seconds, seconds, cached_seconds))
    print("{:10} plain {}, pacda {}, from the cache {}".format(name, *rates))
    print(f"{'':10} {plain_seconds / seconds:.2f} times as fast {verdict(seconds <= plain_seconds, 'at least 1')}")
    print(f"{'':10} the vectors differ by at most {gap:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="intfloat/e5-small-v2")
    parser.add_argument("--texts", type=int, default=256)
    options = parser.parse_args()
    paths = data_paths("amazon_text", ["kitchen/negative.review", "dvd/positive.review"])
    texts = list(dict.fromkeys(reviews([Path(str(path)) for path in paths]).texts(0)))[: options.texts]
    with tempfile.TemporaryDirectory() as os.environ["PACDA_EMBEDDINGS"]:
        encoder = Pretrained.find(options.encoder)
        plain = SentenceTransformer(options.encoder)
        encoder.encode(["Neither side is timed while it loads."])
        plain.encode(["Neither side is timed while it loads."])
        print(f"Texts a second, with {torch.get_num_threads()} threads on {plain.device}, {machine()}")
        compare("Reviews", texts, plain, encoder)
        compare("Sentences", list(dict.fromkeys(text.partition(". ")[0][:200] for text in texts)), plain, encoder)
