"""Route the arguments of ``fit`` through pipelines, searches and other meta-estimators."""

import sklearn.pipeline
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import has_fit_parameter

from skda._core.meta_estimators import get_final_estimator, has_nested_fit_parameter
from skda._utils.sklearn_compat import BaseSearchCV
from skda._utils.types import Estimator, UserData
from skda.base import BaseAdapter
from skda.pipeline import Pipeline


def get_routed_keywords(model: Estimator, parameter: str) -> list[str]:
    """The keywords, if any, that pass a parameter to the final estimator with routing off."""
    if isinstance(model, Pipeline) and parameter != "sample_weight":
        return [parameter] if has_nested_fit_parameter(model, parameter) else []
    if isinstance(model, sklearn.pipeline.Pipeline):
        name, last_step = model.steps[-1]
        return [f"{name}__{keyword}" for keyword in get_routed_keywords(last_step, parameter)]
    if isinstance(model, BaseSearchCV):
        return get_routed_keywords(model.estimator, parameter)
    if isinstance(model, TransformedTargetRegressor):
        regressor = LinearRegression() if model.regressor is None else model.regressor
        return get_routed_keywords(regressor, parameter)
    direct = [parameter] if has_fit_parameter(model, parameter) else []
    if isinstance(model, CalibratedClassifierCV) and model.estimator is not None:
        # It accepts sample_weight even if its estimator does not.
        nested = get_routed_keywords(model.estimator, parameter)
        return nested and list(dict.fromkeys(nested + direct))
    if parameter == "sample_weight" and hasattr(model, "named_estimators"):  # voting or stacking
        members = [member for _, member in model.estimators if member != "drop"]
        is_accepted = all(get_routed_keywords(m, parameter) == [parameter] for m in members)
        return [parameter] if is_accepted else []
    return direct


def fit_routed(model: Estimator, X: UserData, y: UserData, **arguments: UserData) -> Estimator:
    """Fit a model with those of the arguments that it accepts and that are not ``None``."""
    params = {
        keyword: value
        for name, value in arguments.items()
        if value is not None
        for keyword in get_routed_keywords(model, name)
    }
    # With routing on, the user would have to request each argument on each model.
    with sklearn.config_context(enable_metadata_routing=False):
        model.fit(X, y, **params)
    return model


def supports_fit_parameter(model: Estimator, parameter: str) -> bool:
    """Whether a model's ``fit`` accepts this keyword without an error or a warning."""
    final_estimator = get_final_estimator(model)
    if isinstance(final_estimator, BaseAdapter):
        return final_estimator._supports_fit_parameter(parameter)
    return bool(get_routed_keywords(model, parameter))


def check_fit_parameters(model: Estimator, **arguments: UserData) -> None:
    """Raise for an argument other than ``None`` that would not reach the model."""
    for name, value in arguments.items():
        if value is not None and not get_routed_keywords(model, name):
            raise TypeError(
                f"The estimator, a {type(model).__name__}, cannot take {name}. Use an skda "
                "estimator, alone or as the last step of skda.make_pipeline."
            )


def takes_index_as_domain(model: Estimator) -> bool:
    """Whether the model reads ``domain`` as a continuous index, and not as domain names."""
    final_estimator = get_final_estimator(model)
    is_indexed = getattr(final_estimator, "_takes_index_as_domain", False)
    return is_indexed and final_estimator.index_columns is None
