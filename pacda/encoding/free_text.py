"""Which features a column of free text gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pacda.core.errors import UserError
from pacda.encoding.embedding import Embedding
from pacda.encoding.pretrained import Pretrained
from pacda.encoding.text import Text


@dataclass(frozen=True)
class FreeText:
    encoder: Pretrained | None = None
    encoder_only: bool = False
    """No words, and the vectors as the encoder gives them, so that nothing is fitted on the texts."""

    @classmethod
    def of(cls, encoder: object, encoder_only: bool = False, base: Path = Path()) -> "FreeText":
        """From what a user gave. A folder may be relative to `base`."""
        if not isinstance(encoder, str | Path | None):
            raise UserError(f"encoder must be a model's name or its folder, not a {type(encoder).__name__}")
        return cls(None if encoder is None else Pretrained.find(encoder, base), encoder_only)

    def fit(self, position: int, source: Sequence[str], target: Sequence[str]) -> list[Text | Embedding]:
        words = [] if self.encoder_only else Text.fit(position, source, target)
        if not self.encoder:
            return [*words]
        return [*words, *Embedding.fit(position, [*source, *target], self.encoder, centred=not self.encoder_only)]


WORDS_ALONE = FreeText()
