"""Running a sentence-transformers model. No other module imports torch."""

import platform
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers.utils import logging as transformers_logging

_TOKENS_A_BATCH = {"cpu": 1024}  # few enough for a layer's activations to stay in the processor's cache
_TOKENS_ON_A_GPU = 32_768
_BATCHES_A_PART = 8
_TEXTS_TOKENISED = 1000


class Network:
    """A loaded encoder. It runs in single precision, since in bfloat16 vectors differ between machines by 1%."""

    def __init__(self, folder: Path) -> None:
        had_bars = transformers_logging.is_progress_bar_enabled()
        transformers_logging.disable_progress_bar()
        try:
            self.model = SentenceTransformer(
                str(folder),
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            )
        finally:
            if had_bars:
                transformers_logging.enable_progress_bar()
        # Without its files a tokenizer is built all the same, from its special tokens and up to two more.
        if callable(tokenizer := self.model.tokenizer) and len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 2:
            raise ValueError("its tokenizer has no vocabulary; tokenizer.json or the like is missing")
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        if self.model.device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available():
            for layer in self.model.modules():
                if type(layer) is torch.nn.Linear:
                    layer.forward = partial(_onednn_linear, layer.weight.detach().to_mkldnn(), layer.bias)

    def lengths(self, texts: Sequence[str], prefix: str) -> np.ndarray:
        """Each text's number of tokens, before it is cut short."""
        if not callable(self.model.tokenizer):  # static embeddings, which read a whole text
            return np.array([len(text.split()) for text in texts])
        parts = (texts[start : start + _TEXTS_TOKENISED] for start in range(0, len(texts), _TEXTS_TOKENISED))
        tokenised = (self.model.tokenizer([prefix + text for text in part], verbose=False) for part in parts)
        return np.array([len(tokens) for part in tokenised for tokens in part["input_ids"]])

    def encode(self, texts: Sequence[str], prefix: str) -> Iterator[tuple[dict[str, tuple[np.ndarray, bool]], float]]:
        """For a few texts at a time: each one's vector and whether it was cut short, and their share of the work.

        Texts of one length go together, to spare padding.
        """
        whole, limit = self.lengths(texts, prefix), self.model.max_seq_length or np.inf
        lengths, order = np.clip(whole, 1, limit), np.argsort(-whole, kind="stable")
        total, budget = lengths.sum(), _TOKENS_A_BATCH.get(self.model.device.type, _TOKENS_ON_A_GPU)
        while len(order):
            batch_size = max(int(budget // lengths[order[0]]), 1)
            part, order = np.split(order, [_BATCHES_A_PART * batch_size])
            vectors = self.model.encode(
                [texts[k] for k in part],
                prompt=prefix,
                batch_size=batch_size,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
            if not np.isfinite(vectors).all():
                raise ValueError("its vectors are not finite")
            found = {texts[k]: (each, bool(whole[k] > limit)) for k, each in zip(part, vectors, strict=True)}
            yield found, lengths[part].sum() / total


def _onednn_linear(weight: torch.Tensor, bias: torch.Tensor | None, rows: torch.Tensor) -> torch.Tensor:
    """PyTorch's default for this product is MKL, which is about half as fast on AMD's processors."""
    bias = None if bias is None else bias.detach().to_mkldnn()
    return torch.nn.functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
