"""The estimator that an import path in a config stands for."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module

from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from pacda.core.errors import describe
from pacda.core.settings import Location, SettingError
from pacda.selection.numbered import is_skada
from pacda.selection.parameters import readings

Builder = Callable[..., BaseEstimator]


def build(path: str, params: Mapping[str, object], location: Location) -> tuple[Builder, BaseEstimator]:
    """The class or function at `path`, and what it makes when given the `params` that it cannot do without."""
    module, _, attribute = path.rpartition(".")
    try:
        builder = getattr(import_module(module), attribute)
        required = [name for name, p in inspect.signature(builder).parameters.items() if p.default is p.empty]
        estimator = builder(**{name: readings(builder, name, params[name])[0] for name in required if name in params})
    except (Exception, SystemExit) as error:
        raise SettingError(location, f"cannot build {path}(): {describe(error)}") from None

    if isinstance(estimator, BaseEstimator) and is_skada(estimator) and not hasattr(estimator, "predict"):
        from skada import make_da_pipeline

        # An adapter only maps or weights rows, so it needs a classifier after it.
        estimator = make_da_pipeline(estimator, LogisticRegression().set_fit_request(sample_weight=True))
    for method in ("get_params", "set_params", "fit", "predict"):
        if not hasattr(estimator, method):
            raise SettingError(location, f"{path} is not a scikit-learn classifier: it has no `{method}`")
    return builder, estimator
