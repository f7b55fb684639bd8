"""Whether the parts of a loaded model fit together, so that a damaged one fails on loading and not on use."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from pacda.core.ledger import TrainingSample
from pacda.encoding.encoder import Encoder
from pacda.io.table import Table, text_column
from pacda.model.columns import column_values
from pacda.model.model import Model


def check_model(model: Model) -> None:
    """Raises unless the model can predict a row, and check it."""
    schema, classes = model.encoder.schema, model.classes.names
    for names in (schema.names, classes):
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("a name is not a text")
    if type(schema.label) is not int or not 0 <= schema.label < len(schema.names):
        raise ValueError("the label is none of the columns")
    if schema.decimal not in (None, ".", ","):
        raise ValueError("the decimal mark is unknown")
    if model.positive is not None and (type(model.positive) is not int or not 0 <= model.positive < len(classes)):
        raise ValueError("the positive class is none of the classes")
    if not all(at is None or (type(at) is int and 0 <= at < len(schema.names)) for at in (model.weight, model.group)):
        raise ValueError("the weight or the group is none of the columns")
    if not all(isinstance(sample, TrainingSample) for sample in model.ledger):
        raise ValueError("the ledger holds something else")
    _check_weights(getattr(model.estimator, "best_estimator_", model.estimator))
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = model.decision_function(sample := _sample(model.encoder))
            if model.baseline:
                model.baseline.predict(model.transform(sample))
            if model.reference:
                model.checked(model.transform(sample), list(column_values(model.encoder, [sample])), 1)
    except ValueError as error:
        raise ValueError(str(error)) from None  # a UserError would blame the sample
    if scores.shape != ((1,) if len(classes) == 2 else (1, len(classes))) or scores.dtype.kind != "f":
        raise ValueError("the scores do not match the classes")


def _check_weights(learner: BaseEstimator) -> None:
    """Compiled loops trust that there is a weight for each feature."""
    if (classifiers := getattr(learner, "classifiers_", None)) and classifiers.kernel.is_linear:
        n_features = learner.n_features_in_ if classifiers.columns is None else len(classifiers.columns)
        if classifiers.coefficients.shape[1] != n_features + bool(classifiers.kernel.intercept):
            raise ValueError("the weights do not match the features")


def _sample(encoder: Encoder) -> Table:
    """A row of missing values, with the source's columns."""
    names, matrix = encoder.schema.names, None
    if encoder.matrix:
        matrix = sparse.csr_array(([1.0], [encoder.matrix.width - 1], [0, 1]), (1, encoder.matrix.width))
    return Table("a sample row", names, [text_column([""])] * len(names), np.ones(1, int), matrix=matrix)
