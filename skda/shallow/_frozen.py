"""Bases of the estimators that accept a fitted model in a ``FrozenEstimator``."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skda._core.scoring import predict_scores
from skda._core.wrapped_input import order_columns_for_model
from skda._data.domain import Domain, FitArguments
from skda._utils.formatting import format_values
from skda._utils.parameters import estimator
from skda._utils.types import Estimator, UserData
from skda.shallow._base import BaseShallow, ShallowClassifier


@estimator
class FrozenMixin(BaseShallow):
    """With a frozen ``estimator``, ``X`` and ``y`` may be ``None``."""

    _supports_frozen_estimator: ClassVar[bool] = True

    def _validate_fit_data(self, arguments: FitArguments) -> tuple[Domain, Domain | None]:
        if not has_frozen_model(self.estimator):
            if arguments.X is None:
                raise ValueError(
                    f"{self._display_name} got X=None, which requires a fitted model in a "
                    "sklearn.frozen.FrozenEstimator. Pass one, or pass X and y."
                )
            return super()._validate_fit_data(arguments)
        self._check_estimator_type()
        if isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator.estimator)
        model = get_frozen_model(self.estimator)
        if arguments.X is None and arguments.y is None:
            if arguments.X_target is None:
                raise ValueError("X, y and X_target are all None. Pass X_target and y_target.")
            # The target then defines the columns, and the model's predictions the type of y.
            X = order_columns_for_model(arguments.X_target, model)
            arguments = replace(arguments, X=X, y=model.predict(X))
        X = order_columns_for_model(arguments.X, model)
        return super()._validate_fit_data(replace(arguments, X=X))

    def _predict_matrix(self, model: Estimator, X: UserData) -> np.ndarray:
        """A column for each class in ``classes_``, or for each output."""
        return self._predict_scores(model, X)


@estimator
class FrozenClassifierMixin(FrozenMixin, ShallowClassifier):
    """The classes are those of a frozen ``estimator``, which ``y`` need not all contain."""

    def _encode_labels(self, y: np.ndarray, y_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not has_frozen_model(self.estimator) or y.size != len(y):
            return super()._encode_labels(y, y_target)
        classes = get_frozen_model(self.estimator).classes_
        if unknown := [label for label in pd.unique(y.ravel()) if label not in set(classes)]:
            raise ValueError(
                f"y has labels that the frozen estimator lacks: {format_values(unknown)}; its "
                f"classes are {format_values(classes)}. Encode y as for its training."
            )
        dtype = None if classes.dtype == y.dtype else object
        y, y_target = super()._encode_labels(
            np.concatenate([classes, y.ravel()], dtype=dtype), y_target
        )
        return y[len(classes) :], y_target

    def _get_observed_classes(self, source: Domain, target: Domain | None) -> np.ndarray:
        if has_frozen_model(self.estimator):
            return np.arange(len(self.classes_))
        return super()._get_observed_classes(source, target)

    def _predict_matrix(self, model: Estimator, X: UserData) -> np.ndarray:
        scores = predict_scores(model, X, lambda labels: labels[:, None] == model.classes_)
        probabilities = np.zeros((len(scores), len(self.classes_)))
        probabilities[:, self._to_class_indices(model.classes_)] = scores
        return probabilities


def get_frozen_model(model: Estimator) -> Estimator:
    """The ``FrozenEstimator`` that ``model`` is, or that it wraps through this mixin; or None."""
    if isinstance(model, FrozenMixin):
        return get_frozen_model(model.estimator)
    return model if isinstance(model, FrozenEstimator) else None


def has_frozen_model(model: Estimator) -> bool:
    return get_frozen_model(model) is not None
