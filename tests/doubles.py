"""Estimators that misbehave on request. Workers import them from here."""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from threadpoolctl import threadpool_info


class Moody(ClassifierMixin, BaseEstimator):
    """Nearest centroid, unless `mood` says otherwise. It exchanges signs with a test as files in `folder`."""

    def __init__(self, mood="fine", tag=0, folder="."):
        self.mood = mood
        self.tag = tag
        self.folder = folder

    def fit(self, X, y, X_target=None):
        folder = Path(self.folder)
        if (folder / "fits").exists():
            with (folder / "fits").open("a") as fits:
                fits.write(f"{self.mood}\n")
        if self.mood == "raises" or (self.mood == "flaky" and (folder / "broken").exists()):
            raise RuntimeError("out of sorts")
        if self.mood == "exits":
            raise SystemExit(0)
        if self.mood == "dies":
            os._exit(1)
        if self.mood == "sleeps":
            (folder / f"asleep-{os.getpid()}").touch()
            while not (folder / "awake").exists():
                time.sleep(0.02)
        if self.mood == "counts threads" and any(pool["num_threads"] > 1 for pool in threadpool_info()):
            raise RuntimeError("more than one thread")
        if self.mood == "reads variables" and os.environ.get("VECLIB_MAXIMUM_THREADS") != "1":
            raise RuntimeError("Apple's BLAS would take every core")
        self.classes_ = np.unique(y)
        self.coef_ = np.ravel(X[y == self.classes_[1]].mean(axis=0) - X[y == self.classes_[0]].mean(axis=0))
        return self

    def decision_function(self, X):
        return X @ self.coef_ * {"nan": np.nan, "collapses": 0}.get(self.mood, 1)

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]
