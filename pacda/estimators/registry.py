"""The learners that have a name in configs, in `pacda fit` and in `pacda` itself."""

LEARNERS = {
    "AutoAdapt": "pacda.auto.estimator",
    "PBGD3": "pacda.estimators.learners",
    "PBDA": "pacda.estimators.learners",
    "DALC": "pacda.estimators.learners",
    "SpectralDALC": "pacda.estimators.spectral",
    "SVM": "pacda.estimators.svm",
    "DASVM": "pacda.estimators.svm",
    "CODA": "pacda.estimators.coda",
}
"""Each one's module. It is not imported until it is needed, so that `pacda --help` stays quick."""


def learner_name(given: str) -> str | None:
    """The registered name that equals `given` in any letter case, or None."""
    return next((name for name in LEARNERS if name.lower() == given.lower()), None)
