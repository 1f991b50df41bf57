"""The names of scikit-learn that are private, or differ between its supported releases."""

import copy
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, _param_validation
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)

from skda._utils.types import Estimator, Scoring, UserData

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Interval",
    "StrOptions",
    "safe_indexing",
    "validate_parameter_constraints",
]

HIST_GRADIENT_BOOSTING_MODULE = "sklearn.ensemble._hist_gradient_boosting"
STACKING_BASE_CLASS = "_BaseStacking"

# The functions that predict held-out samples of X, with their modules. Their first two parameters
# are the estimator and the samples.
FOLD_FUNCTIONS = {
    "_score": "sklearn.model_selection._validation",  # cross-validation, searches and curves
    "_fit_and_predict": "sklearn.model_selection._validation",
    "_permutation_test_score": "sklearn.model_selection._validation",
    "_fit_and_score_over_thresholds": "sklearn.model_selection._classification_threshold",
    "_fit_classifier_calibrator_pair": "sklearn.calibration",
    "_set_oob_score": "sklearn.ensemble._bagging",
}
# Local variables of those functions, and of cross_val_predict.
TEST_SAMPLES_VARIABLE = "X_test"
TRAIN_INDICES_VARIABLE = "train_idx"
LABEL_ENCODER_VARIABLE = "le"


class HookedPipeline(Pipeline):
    """Forwards the private methods of ``Pipeline.fit`` to hooks, as it has no public ones."""

    def _fit_transformers(self, X: UserData, fit: Callable[[UserData], UserData]) -> UserData:
        """``fit`` fits all steps but the last, and returns the input of the last."""
        raise NotImplementedError

    def _expand_keywords(self, params: dict[str, UserData]) -> dict[str, UserData]:
        """Rewrite the keyword arguments of ``fit`` before they are routed."""
        raise NotImplementedError

    def _prepare_step_params(self, step_index: int, params: Bunch) -> Bunch:
        """Rewrite a step's keyword arguments, by method, once the earlier steps are fitted."""
        raise NotImplementedError

    def _fit(self, X: UserData, *args: Any, **kwargs: Any) -> UserData:
        fit: Callable[..., UserData] = super()._fit
        return self._fit_transformers(X, lambda X: fit(X, *args, **kwargs))

    def _check_method_params(self, method: str, props: dict[str, Any], **kwargs: Any) -> Any:
        return super()._check_method_params(method, self._expand_keywords(props), **kwargs)  # type: ignore[no-untyped-call]

    def _get_metadata_for_step(self, *, step_idx: int, **kwargs: Any) -> Any:
        params = super()._get_metadata_for_step(step_idx=step_idx, **kwargs)  # type: ignore[no-untyped-call]
        return self._prepare_step_params(step_idx, params)


def validate_params[F: Callable[..., Any]](constraints: dict[str, list[Any]]) -> Callable[[F], F]:
    """scikit-learn's decorator that checks a function's arguments, typed to keep its signature."""
    decorator = _param_validation.validate_params(constraints, prefer_skip_nested_validation=False)
    return cast(Callable[[F], F], decorator)


def make_logistic_regression(alpha: float, **params: object) -> LogisticRegression:
    """A logistic regression with this L2 penalty, which was ``1 / C`` before scikit-learn 1.10."""
    model = LogisticRegression(**params)
    model.set_params(**{"alpha": alpha} if hasattr(model, "alpha") else {"C": 1 / alpha})
    return model


def wrap_score_metric(
    scorer: Scoring, wrap: Callable[[Callable[..., float]], Callable[..., float]]
) -> Scoring:
    """Copy a scorer whose scikit-learn metric reads class scores, and wrap that metric.

    Any other scorer is returned unchanged.
    """
    metric: Any = getattr(scorer, "_score_func", None)
    is_builtin = getattr(metric, "__module__", "").startswith("sklearn.")
    if not is_builtin or scorer._response_method == "predict":
        return scorer
    scorer = copy.copy(scorer)
    scorer._score_func = wrap(metric)
    return scorer


def get_boosted_nodes(model: Estimator) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """The initial raw scores of a histogram booster, and the node arrays of each of its trees.

    The arrays are the leaf mask, features, thresholds, left and right children, and values.
    """
    fields = "is_leaf", "feature_idx", "num_threshold", "left", "right", "value"
    trees = [tree.nodes for iteration in model._predictors for tree in iteration]
    return model._baseline_prediction.ravel(), [[nodes[f] for f in fields] for nodes in trees]
