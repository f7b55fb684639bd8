"""Running an encoder. No other module imports torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers.utils import logging as transformers_logging

from pacda.io.images import ImageCell, decoded

_TOKENS_A_BATCH = {"cpu": 1024}  # few enough for a layer's activations to stay in the processor's cache
_TOKENS_ON_A_GPU = 32_768
_BATCHES_A_PART = 8
_TEXTS_TOKENISED = 1000
_IMAGES_A_BATCH = {"cpu": 4}  # about as many tokens as a batch of texts has
_IMAGES_ON_A_GPU = 64

Encoded = Iterator[tuple[dict[str, tuple[np.ndarray, bool]], float]]
"""For a few inputs at a time: each one's vector and whether it was cut short, and their share of the work."""


class TextNetwork:
    """A loaded model of sentence-transformers."""

    def __init__(self, folder: Path, precision: str) -> None:
        from sentence_transformers import SentenceTransformer  # the extra `images` comes without it

        with _quietly(transformers_logging.get_verbosity()):
            self.model = SentenceTransformer(
                str(folder),
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            )
        # Without its files a tokenizer is built all the same, from its special tokens and up to two more.
        if callable(tokenizer := self.model.tokenizer) and len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 2:
            raise ValueError("its tokenizer has no vocabulary; tokenizer.json or the like is missing")
        self.in_precision = _tuned(self.model, precision)

    def lengths(self, texts: Sequence[str], prefix: str) -> np.ndarray:
        """Each text's number of tokens, before it is cut short."""
        if not callable(self.model.tokenizer):  # static embeddings, which read a whole text
            return np.array([len(text.split()) for text in texts])
        parts = (texts[start : start + _TEXTS_TOKENISED] for start in range(0, len(texts), _TEXTS_TOKENISED))
        tokenised = (self.model.tokenizer([prefix + text for text in part], verbose=False) for part in parts)
        return np.array([len(tokens) for part in tokenised for tokens in part["input_ids"]])

    def encode(self, texts: Sequence[str], prefix: str) -> Encoded:
        """Texts of one length go together, to spare padding."""
        whole, limit = self.lengths(texts, prefix), self.model.max_seq_length or np.inf
        lengths, order = np.clip(whole, 1, limit), np.argsort(-whole, kind="stable")
        total, budget = lengths.sum(), _TOKENS_A_BATCH.get(self.model.device.type, _TOKENS_ON_A_GPU)
        while len(order):
            batch_size = max(int(budget // lengths[order[0]]), 1)
            part, order = np.split(order, [_BATCHES_A_PART * batch_size])
            options = {"batch_size": batch_size, "convert_to_tensor": True, "show_progress_bar": False}
            with self.in_precision():
                vectors = _unit_rows(self.model.encode([texts[k] for k in part], prompt=prefix, **options))
            found = {texts[k]: (each, bool(whole[k] > limit)) for k, each in zip(part, vectors, strict=True)}
            yield found, lengths[part].sum() / total


class ImageNetwork:
    """A loaded vision model of transformers, with its own preprocessing."""

    def __init__(self, folder: Path, precision: str) -> None:
        from transformers import AutoImageProcessor, AutoModel

        only_data = {"trust_remote_code": False, "local_files_only": True}
        with _quietly(transformers_logging.ERROR):  # it would list a classifier's head, which is not needed
            # torchvision resizes a little differently, so the vectors would depend on whether it is installed.
            self.processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **only_data)
            self.model, loaded = AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **only_data
            )
        # transformers fills in missing weights at random. A ViT classifier lacks only the pooling layer's.
        if missing := sorted(key for key in loaded["missing_keys"] if not key.startswith("pooler.")):
            raise ValueError(f"it lacks the weights {missing[0]}")
        self.has_pooler = not loaded["missing_keys"]
        self.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.in_precision = _tuned(self.model, precision)

    def encode(self, images: Sequence[ImageCell], prefix: str) -> Encoded:
        size = _IMAGES_A_BATCH.get(self.model.device.type, _IMAGES_ON_A_GPU)
        for part in (images[start : start + size] for start in range(0, len(images), size)):
            # One at a time, since a batch of full-size photographs would fill the memory.
            pixels = [self.processor(decoded(image.file), return_tensors="pt")["pixel_values"] for image in part]
            vectors = _unit_rows(self._vectors(torch.cat(pixels).to(self.model.device)))
            yield {image: (each, False) for image, each in zip(part, vectors, strict=True)}, len(part) / len(images)

    def _vectors(self, pixels: torch.Tensor) -> torch.Tensor:
        """The pooled output, or else the class token. Of a model like CLIP, its vision part's."""
        with torch.inference_mode(), self.in_precision():
            output = getattr(self.model, "get_image_features", self.model)(pixel_values=pixels)
        pooled = output.get("pooler_output") if self.has_pooler else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


@contextmanager
def _quietly(verbosity: int) -> Iterator[None]:
    """Without the progress bars of transformers, and with its log at this level."""
    had_bars, before = transformers_logging.is_progress_bar_enabled(), transformers_logging.get_verbosity()
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity(verbosity)
    try:
        yield
    finally:
        transformers_logging.set_verbosity(before)
        if had_bars:
            transformers_logging.enable_progress_bar()


def _unit_rows(vectors: torch.Tensor) -> np.ndarray:
    if not vectors.isfinite().all():
        raise ValueError("its vectors are not finite")
    return torch.nn.functional.normalize(vectors.float()).cpu().numpy()


def _tuned(model: torch.nn.Module, precision: str) -> Callable[[], AbstractContextManager[object]]:
    """Prepares the linear layers, which take most of the time, and returns the context to run the model in."""
    layers = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    if precision == "bfloat16":
        torch.nn.ModuleList(layers).bfloat16()
        return partial(torch.autocast, model.device.type, torch.bfloat16)
    # PyTorch's default is MKL, which leaves AVX-512 unused on AMD's processors. With AVX2 it is the faster one.
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if model.device.type == "cpu" and has_avx512 and torch.backends.mkldnn.is_available():
        for layer in layers:
            layer.forward = partial(_onednn_linear, layer.weight.detach().to_mkldnn(), layer.bias)
    return nullcontext


def _onednn_linear(weight: torch.Tensor, bias: torch.Tensor | None, rows: torch.Tensor) -> torch.Tensor:
    bias = None if bias is None else bias.detach().to_mkldnn()
    return torch.nn.functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
