"""What each of AutoAdapt's stages hands to the next."""

from typing import NamedTuple

import numpy as np

from pacda.auto.vote import Candidate, Vote


class Outcome(NamedTuple):
    candidates: dict[str, Candidate]
    weights: dict[str, float]
    """Relative, of the candidates that vote. Target labels may give the others a weight too."""
    shares: np.ndarray
    """The target's class shares."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    adapted: bool = False

    @property
    def vote(self) -> Vote:
        weights = {name: self.weights.get(name, 0.0) / sum(self.weights.values()) for name in self.candidates}
        return Vote({name: each.member for name, each in self.candidates.items()}, weights)

    @property
    def logits(self) -> np.ndarray:
        """The vote's, on each of the problem's rows."""
        return np.sum([weight * self.candidates[name].logits for name, weight in self.vote.weights.items()], axis=0)

    def shifted(self, offsets: np.ndarray) -> "Outcome":
        candidates = {name: each.shifted(offsets) for name, each in self.candidates.items()}
        return self._replace(candidates=candidates, adapted=True)

    def joined(self, candidates: dict[str, Candidate], share: float) -> "Outcome":
        """With these candidates, which divide this share of the vote evenly."""
        weights = {name: (1 - share) * weight for name, weight in self.vote.weights.items()}
        weights |= dict.fromkeys(candidates, share / len(candidates))
        return self._replace(
            candidates=self.candidates | candidates, weights=weights, adapted=self.adapted or share > 0
        )

    def noting(self, *notes: str) -> "Outcome":
        return self._replace(notes=(*self.notes, *notes))

    def doubting(self, doubt: str) -> "Outcome":
        return self._replace(doubts=(*self.doubts, doubt))
