"""Predict the source samples that scikit-learn holds out through ``as_source()``.

The decision is made at each prediction and nothing is stored on the model. A model therefore
predicts target samples again once its fold ends, as calibration and ``return_estimator=True`` need.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from sklearn.frozen import FrozenEstimator

from skda._data.row_matching import contains_rows
from skda._utils.call_stack import FIT_METHODS, Call, find_call_chain
from skda._utils.sklearn_compat import FOLD_FUNCTIONS, TEST_SAMPLES_VARIABLE, TRAIN_INDICES_VARIABLE
from skda._utils.types import Estimator, UserData


def dispatch_by_domain[F: Callable[..., Any]](method: F) -> F:
    """Make a prediction method run on ``as_source()`` for held-out source samples."""

    @wraps(method)
    def dispatch(self: Estimator, X: UserData, *args: Any, **kwargs: Any) -> Any:
        calls = find_call_chain(FOLD_FUNCTIONS)
        model = self.as_source() if calls and _is_source_prediction(calls) else self
        return method(model, X, *args, **kwargs)

    return cast(F, dispatch)


def _is_source_prediction(calls: list[Call]) -> bool:
    """Whether the prediction at the start of ``calls`` is for the fold at their end."""
    *inner_calls, fold = calls
    estimator = fold.get_argument(0)
    X = fold.get_variable(TEST_SAMPLES_VARIABLE, default=fold.get_argument(1))
    # Fits and target scorers call `as_source` themselves where they need it.
    if any(call.name in FIT_METHODS or call.is_in_package("skda.metrics") for call in inner_calls):
        return False
    if _is_prefit(fold, estimator, inner_calls):
        return False
    entry_index = max(i for i, call in enumerate(inner_calls) if hasattr(call.instance, "fit"))
    entry, *scorer_calls = inner_calls[entry_index:]
    if all(call.is_in_package("sklearn") for call in scorer_calls):
        return True
    # A user's scorer may predict the fold, a part of it, or a target table that it holds.
    return entry.instance is estimator and contains_rows(X, entry.get_argument(1))


def _is_prefit(fold: Call, estimator: Estimator, calls: list[Call]) -> bool:
    """Whether the fold did not fit the model, in which case its samples may be target data."""
    if fold.get_variable(TRAIN_INDICES_VARIABLE, default=()) is None:  # cv="prefit"
        return True
    parts = (estimator, *estimator.get_params().values())
    frozen_ids = {id(part.estimator) for part in parts if isinstance(part, FrozenEstimator)}
    return any(id(call.instance) in frozen_ids for call in calls)
