"""pacda's encoding beside the plain way, with one model and the same threads: reviews, sentences and images.

The plain way never uses bfloat16, and pacda does as docs/encoders.md says.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from common import machine, review_texts, verdict
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import AutoImageProcessor, AutoModel

from pacda.encoding.pretrained import IMAGE_ENCODER, Pretrained
from pacda.io.images import ImageCell

Plain = Callable[[Sequence[str]], np.ndarray]


def timed(work: Callable[[], object]) -> tuple[object, float]:
    """On a processor, in its time, which other programs disturb least."""
    clock = time.perf_counter if torch.accelerator.is_available() else time.process_time
    start = clock()
    return work(), clock() - start


def compare(name: str, inputs: list[str], plain: Plain, encoder: Pretrained, target: float) -> None:
    first, *inputs = inputs
    plain([first]), encoder.encode([first])  # so that neither side is timed while it loads
    theirs, plain_seconds = timed(lambda: plain(inputs))
    ours, seconds = timed(lambda: encoder.encode(inputs))
    _, cached_seconds = timed(lambda: encoder.cached(inputs))
    gap = np.linalg.norm(theirs - [ours[each].vector for each in inputs], axis=1).max()
    rates = (f"{len(inputs) / each:,.1f}" for each in (plain_seconds, seconds, cached_seconds))
    print("{:10} plain {}, pacda {}, from the cache {}".format(name, *rates))
    ratio = plain_seconds / seconds
    print(f"{'':10} {ratio:.2f} times as fast in {encoder.precision} {verdict(ratio >= target, f'at least {target}')}")
    print(f"{'':10} the vectors differ by at most {gap:.0e}")


def compare_texts(name: str, n_texts: int) -> None:
    texts = review_texts(["kitchen/negative.review", "dvd/positive.review"])[:n_texts]
    encoder, model = Pretrained.find(name), SentenceTransformer(name)

    def plain(texts: Sequence[str]) -> np.ndarray:
        return model.encode(texts, prompt=encoder.prefix, normalize_embeddings=True)

    compare("Reviews", texts, plain, encoder, 3)
    compare("Sentences", list(dict.fromkeys(text.partition(". ")[0][:200] for text in texts)), plain, encoder, 3)


def compare_images(n_images: int, folder: Path) -> None:
    """The images are generated, since the time does not depend on what they show."""
    random, images = np.random.default_rng(0), [ImageCell(str(k), folder / f"{k}.jpg") for k in range(n_images)]
    for image in images:
        Image.fromarray(random.integers(256, size=(24, 32, 3), dtype=np.uint8)).resize((640, 480)).save(image.file)
    processor = AutoImageProcessor.from_pretrained(IMAGE_ENCODER)
    model = AutoModel.from_pretrained(IMAGE_ENCODER).to(torch.accelerator.current_accelerator(True) or "cpu")

    @torch.inference_mode()
    def plain(images: Sequence[ImageCell]) -> np.ndarray:
        batches = ([Image.open(each.file) for each in images[k : k + 32]] for k in range(0, len(images), 32))
        found = [model(**processor(batch, return_tensors="pt").to(model.device)).pooler_output for batch in batches]
        return torch.nn.functional.normalize(torch.cat(found)).cpu().numpy()

    compare("Images", images, plain, Pretrained.find(IMAGE_ENCODER, for_images=True), 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="intfloat/e5-small-v2")
    parser.add_argument("--texts", type=int, default=257)
    parser.add_argument("--images", type=int, default=65)
    options = parser.parse_args()
    print(f"Inputs a second, with {torch.get_num_threads()} threads, on {machine()}")
    with tempfile.TemporaryDirectory() as os.environ["PACDA_EMBEDDINGS"]:
        compare_texts(options.encoder, options.texts)
        compare_images(options.images, Path(os.environ["PACDA_EMBEDDINGS"]))
