"""Look inside pipelines, searches and other meta-estimators."""

import copy
from collections.abc import Iterator

import sklearn
import sklearn.pipeline
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skda._utils.sklearn_compat import BaseSearchCV
from skda._utils.types import Estimator


def _get_nested_values(step: Estimator) -> list[Estimator]:
    """A step and the values of its nested parameters, which include the estimators it wraps."""
    params = step.get_params(deep=True) if hasattr(step, "get_params") else {}
    return [step, *params.values()]


def has_nested_fit_parameter(step: Estimator, argument: str) -> bool:
    """Whether a step, or an estimator that it wraps, has this argument in ``fit``."""
    return any(has_fit_parameter(value, argument) for value in _get_nested_values(step))


def get_routing_names(step: Estimator, argument: str) -> set[str]:
    """The name of a ``fit`` argument, and its aliases in a step or the estimators that it wraps."""
    names = {argument}
    if sklearn.get_config()["enable_metadata_routing"]:
        for value in _get_nested_values(step):
            if has_fit_parameter(value, argument):
                request = getattr(get_routing_for_object(value), "fit", None)
                alias = request and request.requests.get(argument)
                if isinstance(alias, str):
                    names.add(alias)
    return names


def transforms_target(pipeline: sklearn.pipeline.Pipeline) -> bool:
    """Whether scikit-learn itself transforms ``X_target`` with the pipeline's steps."""
    return "X_target" in (pipeline.transform_input or ())


def get_source_predictor(model: Estimator) -> Estimator:
    """A fitted model's predictor for source samples, also inside scikit-learn's wrappers."""
    if hasattr(model, "as_source"):
        return model.as_source()
    if hasattr(model, "best_estimator_"):
        return get_source_predictor(model.best_estimator_)
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(get_source_predictor(model.estimator))
    if isinstance(model, sklearn.pipeline.Pipeline) or has_nested_fit_parameter(model, "X_target"):
        return copy_as_source(model)
    return model


def copy_as_source[T](wrapper: T) -> T:
    """A shallow copy of a wrapper, in which the fitted estimators predict source samples."""
    result = copy.copy(wrapper)
    state = vars(result)
    if key := next((key for key in ("steps", "transformer_list") if key in state), None):
        state[key] = [(name, get_source_predictor(step)) for name, step in state[key]]
    elif "calibrated_classifiers_" in state:
        state["calibrated_classifiers_"] = list(map(copy.copy, state["calibrated_classifiers_"]))
        for calibrated in state["calibrated_classifiers_"]:
            calibrated.estimator = get_source_predictor(calibrated.estimator)
    elif "estimators_" in state:  # an ensemble, whose `estimator_` is an unfitted template
        state["estimators_"] = list(map(get_source_predictor, state["estimators_"]))
    else:
        for name in state.keys() & {"estimator_", "regressor_"}:
            state[name] = get_source_predictor(state[name])
    return result


def get_final_estimator(model: Estimator) -> Estimator:
    """The innermost estimator: the last step of pipelines and the ``estimator`` of searches."""
    if isinstance(model, sklearn.pipeline.Pipeline):
        return get_final_estimator(model.steps[-1][1])
    return get_final_estimator(model.estimator) if isinstance(model, BaseSearchCV) else model


def get_fitted_estimator(model: Estimator) -> Estimator:
    """As ``get_final_estimator``, but with the fitted ``best_estimator_`` of searches."""
    if isinstance(model, sklearn.pipeline.Pipeline):
        return get_fitted_estimator(model.steps[-1][1])
    if hasattr(model, "best_estimator_"):
        return get_fitted_estimator(model.best_estimator_)
    return model


def is_from_module(model: Estimator, prefixes: str | tuple[str, ...]) -> bool:
    """Whether the model's class, or one of its bases, is defined under one of these modules."""
    return any(cls.__module__.startswith(prefixes) for cls in type(model).__mro__)


def iter_estimators(model: Estimator) -> Iterator[Estimator]:
    """Every estimator in a model or a list of models, including those in the grid of a search."""
    if hasattr(model, "get_params") and not isinstance(model, type):
        yield model
        model = model.get_params(deep=False)
    children = list(model.values()) if isinstance(model, dict) else model
    if isinstance(children, list | tuple):
        for child in children:
            yield from iter_estimators(child)
