"""Raise an error in a scikit-learn wrapper that transforms the source but not the target.

The data cannot reveal this mistake, which looks like a large shift, so the callers are inspected.
This is best effort: it depends on the names of scikit-learn's functions and variables.
"""

import copy

from sklearn.pipeline import Pipeline as SklearnPipeline

from skda._core.meta_estimators import get_routing_names, has_nested_fit_parameter
from skda._data.row_matching import contains_rows
from skda._utils.call_stack import FIT_METHODS, Call, find_calls
from skda._utils.sklearn_compat import LABEL_ENCODER_VARIABLE, STACKING_BASE_CLASS
from skda._utils.types import Estimator, UserData
from skda.pipeline import Pipeline

# By name, as importing them all would slow the import of skda.
_LABEL_TRANSFORMERS = {
    "TransformedTargetRegressor",
    "OneVsRestClassifier",
    "OneVsOneClassifier",
    "OutputCodeClassifier",
}
_LABEL_ENCODERS = {"VotingClassifier", "StackingClassifier", "BaggingClassifier"}
_COLUMN_SELECTORS = {"ColumnTransformer", "SequentialFeatureSelector", "RFE"}
_CHECKED_CALLS = FIT_METHODS | {"cross_val_predict"}


def check_callers(model: Estimator, X_target: UserData = None) -> None:
    """Check the wrappers around ``model``, which is being cloned, or fitted on ``X_target``."""
    inner_estimators = [model]
    for call in find_calls(_CHECKED_CALLS):
        caller = call.instance
        if caller is model:
            continue
        if call.name == "fit" and call.is_in_package("skda.base"):
            return  # that estimator has checked its own callers
        if isinstance(caller, Pipeline):
            pass
        elif isinstance(caller, SklearnPipeline):
            _check_pipeline(call, inner_estimators, X_target)
        elif caller is not None or call.is_in_package("sklearn"):
            _check_wrapper(call, model)
        inner_estimators.append(caller)


def _check_wrapper(call: Call, model: Estimator) -> None:
    caller = call.instance
    name = call.name if caller is None else type(caller).__name__
    class_names = {cls.__name__ for cls in type(caller).__mro__}
    selects_columns = class_names & _COLUMN_SELECTORS or (
        "BaseBagging" in class_names
        and (caller.bootstrap_features or repr(caller.max_features) != "1.0")
    )
    if selects_columns and _find_arguments(call, model, "X_target"):
        raise ValueError(
            f"{name} selects columns of X but not of X_target, which would give a wrong model. "
            "Select the columns in an earlier step of skda.make_pipeline."
        )
    if STACKING_BASE_CLASS in class_names and _find_arguments(call, model, "X_target"):
        raise ValueError(
            f"{name} passes the raw X_target to final_estimator, which is fitted on predictions, "
            "and that would give a wrong model. Combine the models with AutoAdapt's `candidates`, "
            "or with VotingClassifier or VotingRegressor."
        )
    if class_names & _LABEL_TRANSFORMERS and _find_arguments(call, model, "y_target"):
        raise ValueError(
            f"{name} transforms y but not y_target, which would give a wrong model. Transform "
            "both yourself and fit the model directly."
        )
    if caller is None or class_names & _LABEL_ENCODERS:
        encoder = call.get_variable(LABEL_ENCODER_VARIABLE) if caller is None else caller
        classes = list(getattr(encoder, "classes_", []))
        if classes != list(range(len(classes))) and _find_arguments(call, model, "y_target"):
            raise ValueError(
                f"{name} numbers the classes of y from 0 but not those of y_target, which would "
                "give a wrong model. Encode both as 0, 1, ... first, for example with LabelEncoder."
            )


def _check_pipeline(call: Call, inner_estimators: list[Estimator], X_target: UserData) -> None:
    """``inner_estimators`` holds the model, and then the wrappers between it and the pipeline."""
    pipeline, model = call.instance, inner_estimators[0]
    arguments = _find_arguments(call, model, "X_target")
    transformers: list[Estimator] = []
    for name, step in pipeline.steps:
        keys = [
            key
            for key in arguments
            if key.startswith(f"{name}__")
            or ("__" not in key and has_nested_fit_parameter(step, "X_target"))
        ]
        # A subclass may pass the target by any means, so the value received is checked too.
        is_receiving = X_target is not None and any(step is caller for caller in inner_estimators)
        if transformers and (keys or is_receiving):
            # Routing resolves an alias only for the estimator that declares it, not for wrappers.
            is_resolved = hasattr(step, "set_fit_request") and hasattr(step, "as_source")
            step_keys = {"X_target"} if is_resolved or not keys else set(keys)
            is_transformed = step_keys <= set(pipeline.transform_input or ()) or (
                step is model
                and not call.is_in_package("sklearn")
                and any(_is_output_of(transformers, raw, X_target) for raw in arguments.values())
            )
            if not is_transformed:
                raise ValueError(
                    f"{type(pipeline).__name__} transforms X but passes step {name!r} an "
                    "untransformed X_target, which would give a wrong model. Build the pipeline "
                    "with skda.make_pipeline or skda.Pipeline and call "
                    "fit(X, y, X_target=X_target)."
                )
        if hasattr(step, "transform"):
            transformers.append(step)


def _is_output_of(transformers: list[Estimator], X: UserData, output: UserData) -> bool:
    X = copy.deepcopy(X)  # a transformer may work in place
    try:
        for transformer in transformers:
            X = transformer.transform(X)
    except (ValueError, TypeError):
        return False
    return contains_rows(X, output)


def _find_arguments(call: Call, model: Estimator, parameter: str) -> dict[str, UserData]:
    """The arguments of a call that are meant for this parameter of the model's ``fit``."""
    names = get_routing_names(model, parameter)
    arguments = call.get_arguments()
    if isinstance(arguments.get("params"), dict):  # as in cross_val_predict
        arguments |= arguments["params"]
    return {
        key: value
        for key, value in arguments.items()
        if key.split("__")[-1] in names and value is not None
    }
