"""Correct the output of any model with a few target labels."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from skda._core.meta_estimators import get_source_predictor
from skda._core.persistence import StateField, StateFields
from skda._core.target_correction import TargetCorrection
from skda._data.domain import Domain
from skda._data.table import Table, as_table
from skda._utils.parameters import estimator
from skda._utils.types import UserData
from skda.shallow._base import FitContext, ShallowRegressor
from skda.shallow._frozen import FrozenClassifierMixin, FrozenMixin


class _Inputs(NamedTuple):
    model_input: UserData
    table: Table


@estimator
class _ResidualCorrection(FrozenMixin):
    """
    Parameters
    ----------
    estimator : estimator or None
        The model to correct: any scikit-learn model, pipeline or search, or another skda estimator.
        It is cloned and fitted without the target labels. A fitted model in a
        :class:`~sklearn.frozen.FrozenEstimator` is used unchanged, and ``X`` and ``y`` may then be
        ``None``. ``None`` is logistic or ridge regression on standardized, encoded columns.

    Notes
    -----
    The correction is a Gaussian process on the residuals of the labelled target samples (for
    classes, on the logits). It has an offset, a slope on the model's output, and linear and
    Gaussian kernel terms in the features. Each is shrunk according to its marginal likelihood.
    Without target labels, the predictions are those of ``estimator``.

    References
    ----------
    Rasmussen and Williams, "Gaussian Processes for Machine Learning", MIT Press 2006.
    """

    _state_fields: ClassVar[StateFields] = {
        "correction": StateField(
            "_correction", TargetCorrection.to_state, TargetCorrection.from_state
        )
    }

    def as_source(self) -> Self:
        """The fitted predictor for source samples, which is the uncorrected model."""
        model = get_source_predictor(super().as_source().estimator_)
        return self._copy_with(estimator_=model, _correction=None)

    def _fit(self, source: Domain, target: Domain | None) -> None:
        self._correction: TargetCorrection | None = None
        super()._fit(source, target)

    def _has_enough_target_rows(self, target: Domain) -> bool:
        return len(target.y) > 0 or super()._has_enough_target_rows(target)

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        self._fit_unadapted(source, target.drop_labels(), context)
        if len(target.y):
            self._correction = TargetCorrection.fit(
                target,
                self._schema,
                lambda table: self._predict_matrix(self.estimator_, self._to_model_input(table)),
                context.rng,
            )

    def _predict_corrected(self, X: _Inputs) -> np.ndarray:
        predictions = self._predict_matrix(self.estimator_, X.model_input)
        if self._correction is None:
            return predictions
        return self._correction.correct(predictions, X.table)

    def _read_model_input(self, X: UserData) -> _Inputs:
        table = as_table(self._validate_predict_data(X))
        return _Inputs(self._to_model_input(table), table)


@estimator
class ResidualCorrectionClassifier(_ResidualCorrection, FrozenClassifierMixin):
    """Classifier that corrects a model's probabilities with a few target labels.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0).with_few_labels(30)
    >>> task.score(task.fit(ResidualCorrectionClassifier(random_state=0))) > 0.8
    True
    """

    def _get_observed_classes(self, source: Domain, target: Domain | None) -> np.ndarray:
        return super()._get_observed_classes(source, None)  # it is fitted without target labels

    def _add_unobserved_classes(self, scores: np.ndarray, fill_value: float) -> np.ndarray:
        if self._correction is None:
            return super()._add_unobserved_classes(scores, fill_value)
        return scores  # the correction covers every class

    def _predict(self, X: _Inputs) -> np.ndarray:
        if self._correction is None:
            return super()._predict(X.model_input)
        return np.asarray(self._predict_corrected(X).argmax(axis=1))

    def _predict_proba(self, X: _Inputs) -> np.ndarray:
        probabilities = self._predict_corrected(X)
        return probabilities if self._correction else probabilities[:, self._observed_classes]

    def _decision_function(self, X: _Inputs) -> np.ndarray:
        if self._correction is None:
            return super()._decision_function(X.model_input)
        logits = np.log(self._predict_corrected(X).clip(min=np.finfo(float).tiny))
        return np.asarray(
            logits[:, 1] - logits[:, 0]
            if len(self._observed_classes) == len(self.classes_) == 2
            else logits
        )


@estimator
class ResidualCorrectionRegressor(_ResidualCorrection, ShallowRegressor):
    """Regressor that corrects a model's outputs with a few target labels.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> task.score(task.with_few_labels(20).fit(ResidualCorrectionRegressor())) > 0.5
    True
    """

    def _predict(self, X: _Inputs) -> np.ndarray:
        return self._predict_corrected(X)
