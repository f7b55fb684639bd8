"""How many of a model's predictions stay the same if its encoder runs in bfloat16, and not in single precision.

A processor without bfloat16 would take hours, so the products are emulated as the instructions define them: from
inputs in bfloat16, summed in single precision, and then rounded.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import review_texts, verdict

import pacda
from pacda.encoding.embedding import Embedding

DOMAINS = ["kitchen", "books", "dvd", "electronics"]


def emulated(product: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def rounded(value: object) -> object:
        return value.bfloat16().float() if torch.is_tensor(value) and value.is_floating_point() else value

    def run(*given: object, **named: object) -> torch.Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return product(*given, **named)
        with torch.autocast("cpu", enabled=False):
            return product(*map(rounded, given), **{key: rounded(each) for key, each in named.items()}).bfloat16()

    return run


def same_predictions(source: object, target: object, predicted: object, **options: object) -> np.ndarray:
    os.environ["PACDA_PRECISION"] = "float32"
    with warnings.catch_warnings(action="ignore", category=pacda.AdaptationWarning):
        model = pacda.fit(source, target, **options)
    features = [
        replace(each, encoder=replace(each.encoder, allows_bfloat16=True)) if isinstance(each, Embedding) else each
        for each in model.encoder.features
    ]
    os.environ["PACDA_PRECISION"] = "bfloat16"
    rounded = replace(model, encoder=replace(model.encoder, features=features))
    return model.predict(predicted) == rounded.predict(predicted)


def reviews(domain: str) -> pd.DataFrame:
    classes = {name: review_texts([f"{domain}/{name}.review"]) for name in ("negative", "positive")}
    return pd.DataFrame([(text, name) for name, texts in classes.items() for text in texts], columns=["text", "label"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="intfloat/e5-small-v2")
    parser.add_argument("--texts", type=int, default=1000, help="how many kitchen reviews to predict")
    parser.add_argument("--images", type=Path, nargs="+", help="in place of reviews: a target, and then sources")
    options = parser.parse_args()
    for name in ("linear", "conv2d", "scaled_dot_product_attention"):
        setattr(torch.nn.functional, name, emulated(getattr(torch.nn.functional, name)))
    if options.images:
        target, *sources = options.images
        found = [same_predictions(source, target, target) for source in sources]
    else:
        target, *sources = map(reviews, DOMAINS)
        rows, settings = target.sample(options.texts, random_state=0), {"text": "text", "encoder": options.encoder}
        found = [same_predictions(source, target[["text"]], rows, label="label", **settings) for source in sources]
    share = np.mean(found)
    print(f"{share:.2%} of {np.size(found):,} predictions are the same {verdict(share >= 0.995, 'at least 99.5%')}")
    print("By source:", ", ".join(f"{each.mean():.2%}" for each in found))
