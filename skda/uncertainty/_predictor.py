"""Validate the arguments of an estimate as ``fit`` does, and collect held-out predictions."""

from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor

from skda._data.domain import MIN_TARGET_ROWS, Domain, FitArguments
from skda._data.schema import Schema
from skda._utils.parameters import estimator
from skda._utils.types import Estimator, UserData
from skda.shallow import FitContext, FrozenClassifierMixin, ShallowRegressor
from skda.uncertainty._cross_fitting import CrossFitMixin, PredictedSamples


class HeldOutPredictions(NamedTuple):
    """A classifier's predictions end with a column of predicted class indices."""

    source: PredictedSamples
    target: PredictedSamples
    target_count: int
    label_count: int
    schema: Schema
    classes: np.ndarray | None


@estimator
class _Predictor(CrossFitMixin):
    @property
    def _display_name(self) -> str:
        return "estimate_performance"

    def _has_enough_target_rows(self, target: Domain) -> bool:
        return True

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        for domain in (source, target):
            if len(domain.X) < MIN_TARGET_ROWS:
                raise ValueError(
                    f"{domain.X.input_name} has {len(domain.X)} row(s), too few to estimate a "
                    f"score. Pass at least {MIN_TARGET_ROWS}."
                )
        samples = self._cross_fit(source, target, context, self._forwards_parameter("y_target"))
        assert samples[1] is not None
        classes = getattr(self, "classes_", None)
        self.result_ = HeldOutPredictions(
            samples[0], samples[1], len(target.X), len(target.y), self._schema, classes
        )


@estimator
class _ClassifierPredictor(_Predictor, FrozenClassifierMixin):
    def _predict_matrix(self, model: Estimator, X: UserData) -> np.ndarray:
        # With a tuned threshold, the predicted class is not the most probable one.
        classes = self._to_class_indices(model.predict(X))
        return np.column_stack([super()._predict_matrix(model, X), classes])


@estimator
class _RegressorPredictor(_Predictor, ShallowRegressor):
    pass


def check_model(model: Estimator, parameter: str) -> None:
    is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    if not (is_estimator and (is_classifier(model) or is_regressor(model))):
        raise TypeError(
            f"{parameter} must be a scikit-learn classifier or regressor, got {model!r}."
        )


def predict_held_out(model: Estimator, arguments: FitArguments, seed: int) -> HeldOutPredictions:
    """One seed selects the same samples for every model."""
    cls = _ClassifierPredictor if is_classifier(model) else _RegressorPredictor
    predictor = cls(estimator=model, random_state=seed)
    return predictor.fit(arguments.X, arguments.y, **arguments.get_keywords()).result_
