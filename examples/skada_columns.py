"""skada's adapters as columns of the suite: `pacda run examples/skada_suite.yaml`."""

import numpy as np
import skada
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer


class Adapted(ClassifierMixin, BaseEstimator):
    """An adapter with skada's defaults, then a logistic regression that is tuned on the adapted source.

    The adapters need dense rows, and CORAL is cubic in their width. So sparse rows become 200 singular directions.
    """

    def __init__(self, adapter="CORALAdapter"):
        self.adapter = adapter

    def fit(self, X, y, X_target):
        if sparse.issparse(X):
            self.reduce_ = make_pipeline(Normalizer(), TruncatedSVD(200, random_state=0))
            rows = self.reduce_.fit_transform(sparse.vstack([X, X_target]))
        else:
            self.reduce_, rows = FunctionTransformer(), np.r_[X, X_target]
        self.adapter_ = getattr(skada, self.adapter)()
        if self.adapter == "SubspaceAlignmentAdapter":
            # With every component, which is the default, it would be a mere rotation.
            self.adapter_.set_params(n_components=min(100, max(1, rows.shape[1] // 2)), random_state=0)
        elif self.adapter == "OTMappingAdapter":
            self.adapter_.set_params(max_iter=10**8)  # the default stops short of the optimum
        sizes = [len(y), X_target.shape[0]]
        labels = np.r_[y, np.full(sizes[1], -1)]
        adapted = self.adapter_.fit_transform(rows, labels, sample_domain=np.repeat([1, -2], sizes))
        search = GridSearchCV(LogisticRegression(max_iter=300), {"C": [0.01, 1, 10, 100]}, cv=3)
        self.model_, self.classes_ = search.fit(adapted[: len(y)], y), np.unique(y)
        return self

    def predict(self, X):
        rows = self.reduce_.transform(X)
        return self.model_.predict(self.adapter_.transform(rows, sample_domain=np.full(len(rows), -2)))
