"""A column for spectral_parts.yaml: SpectralDALC's weighting of words, with DALC's own prior."""

from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from pacda import DALC


def weighted_dalc():
    return make_pipeline(Binarizer(), TfidfTransformer(), DALC())
