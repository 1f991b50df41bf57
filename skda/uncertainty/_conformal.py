"""Prediction sets and intervals for the target, by conformal prediction."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from skda._core.held_out import dispatch_by_domain
from skda._core.persistence import StateField, StateFields
from skda._data.domain import Domain, FitArguments
from skda._data.table import Table, as_table
from skda._numerics.importance_weights import temper
from skda._utils.parameters import Constraints, estimator
from skda._utils.sklearn_compat import Interval
from skda._utils.types import UserData
from skda._utils.user_warnings import warn_user
from skda.shallow import FitContext, FrozenClassifierMixin, ShallowRegressor
from skda.uncertainty._cross_fitting import CrossFitMixin, PredictedSamples
from skda.uncertainty._error_models import ErrorScale, Extrapolation
from skda.uncertainty._shift import estimate_source_weights, has_selected_labels

CONFIDENCE_LEVEL = Interval(Real, 0, 1, closed="neither")

_MIN_ERROR_RATE_FACTOR = 0.25
_MIN_COVERAGE = 0.05  # below this, the error rate falls to 0
_EXTRAPOLATION_FACTOR = 0.7
_MAX_MARGIN_FACTOR = 3  # a larger threshold shows a wrong error scale, and not a steeper label
_MIN_EXPECTED_ERRORS = 5


def compute_conformal_quantile(
    scores: np.ndarray, weights: np.ndarray, error_rate: float
) -> np.ndarray:
    """For each column, the weighted quantile that allows for one more sample of unknown score.

    That sample has the mean weight of a target sample (Tibshirani et al., 2019). The quantile is
    infinite if the samples are too few for ``error_rate``.
    """
    if len(scores) == 0:
        return np.full(scores.shape[1], np.inf)
    scores = np.r_[scores, np.full((1, scores.shape[1]), np.inf)]
    weights = np.r_[weights, np.average(weights, weights=weights)]
    level = (1 - error_rate) * (1 - 1e-12)  # an exact rank must not be rounded up
    return np.asarray(np.quantile(scores, level, axis=0, method="inverted_cdf", weights=weights))


@estimator
class _Conformal(CrossFitMixin):
    """
    Parameters
    ----------
    estimator : estimator or None
        Any scikit-learn model, pipeline or search, or another skda estimator. It is cloned, fitted
        on all labelled samples, and fitted five more times to calibrate. A fitted model in a
        :class:`~sklearn.frozen.FrozenEstimator` is used unchanged, and must not have been trained
        on any of them; ``X`` and ``y`` may then be ``None``. ``None`` is logistic or ridge
        regression on standardized, encoded columns.
    confidence_level : float
        The intended probability that a target label is in its set or interval.

    Attributes
    ----------
    threshold_ : ndarray of shape (n_outputs,)
        The largest accepted nonconformity score. It is infinite if the data cannot support
        ``confidence_level``.
    coverage_ : float
        The fraction of target samples within the support of the source.

    Notes
    -----
    Enough random target labels, 9 at a level of 0.9, calibrate the model under any shift. With
    fewer, the source does so under importance weights, and the coverage is approximate.

    References
    ----------
    Tibshirani et al., "Conformal Prediction Under Covariate Shift", NeurIPS 2019.

    Podkopaev and Ramdas, "Distribution-Free Uncertainty Quantification for Classification under
    Label Shift", UAI 2021.
    """

    confidence_level: float = 0.9

    _parameter_constraints: ClassVar[Constraints] = {"confidence_level": [CONFIDENCE_LEVEL]}
    _state_fields: ClassVar[StateFields] = {
        "has_source": StateField("_has_source"),
        "source_threshold": StateField("_source_threshold"),
        "extrapolation": StateField(
            "_extrapolation", Extrapolation.to_state, Extrapolation.from_state
        ),
    }

    def as_source(self) -> Self:
        """The fitted predictor for source samples, which is calibrated on the source."""
        return super().as_source()._copy_with(threshold_=self._source_threshold)

    def _fit_scores(self, source: PredictedSamples, rng: np.random.Generator) -> np.ndarray:
        """Fit the nonconformity score, and return its values on the source."""
        raise NotImplementedError

    def _compute_scores(self, table: Table, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Nonconformity scores, with a column for each output."""
        raise NotImplementedError

    def _validate_fit_data(self, arguments: FitArguments) -> tuple[Domain, Domain | None]:
        self._has_source = arguments.X is not None
        source, target = super()._validate_fit_data(arguments)
        label_count = 0 if target is None else len(target.y)
        if not self._has_source and label_count < self._get_min_sample_count():
            raise ValueError(
                f"X is None and y_target has {label_count} label(s), but confidence_level="
                f"{self.confidence_level} requires {self._get_min_sample_count()}. Label more "
                "samples, or pass X and y."
            )
        return source, target

    def _get_min_sample_count(self) -> int:
        return math.ceil(self.confidence_level / (1 - self.confidence_level) - 1e-9)

    def _has_enough_target_rows(self, target: Domain) -> bool:
        return len(target.y) > 0 or super()._has_enough_target_rows(target)

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        self._fit_unadapted(source, target, context)

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        source_sample, target_sample = self._cross_fit(
            source, target, context, trains_on_target_labels=True
        )
        if not self._has_source:
            source_sample = source_sample.take(np.arange(0))
        error_rate = 1 - self.confidence_level
        self._extrapolation = Extrapolation.fit(source_sample.domain, self._schema)
        scores = self._fit_scores(source_sample, context.rng)
        weights = source_sample.domain.weights
        weights = np.ones(len(scores)) if weights is None else weights
        self._source_threshold = compute_conformal_quantile(scores, weights, error_rate)
        shift = estimate_source_weights(source_sample, target_sample, self._schema, context.rng)
        self.coverage_ = shift.coverage if self._has_source else 0.0
        self.threshold_ = compute_conformal_quantile(
            scores, weights, _reduce_error_rate(error_rate, shift.coverage)
        )
        if len(scores):  # a few large weights would leave too small a sample for any finite bound
            min_fraction = min(1.0, _MIN_EXPECTED_ERRORS / (error_rate * len(scores)))
            weights = weights * temper(shift.importances, min_fraction)
        # The weights assume one type of shift, so they may only widen the regions.
        weighted_threshold = compute_conformal_quantile(scores, weights, error_rate)
        self.threshold_ = np.maximum(self.threshold_, weighted_threshold)
        if target_sample is not None and len(target_sample.domain.y):
            self._calibrate_on_target(target_sample)
        if np.isinf(self.threshold_).any():
            warn_user(
                f"The {len(scores)} held-out source samples, which cover {self.coverage_:.0%} of "
                f"the target, cannot support confidence_level={self.confidence_level}, so the "
                "prediction sets or intervals are unbounded. Pass at least "
                f"{self._get_min_sample_count()} random labels in y_target, lower "
                "confidence_level, or drop a column that separates the domains (see skda.diagnose)."
            )

    def _calibrate_on_target(self, target: PredictedSamples) -> None:
        domain, predictions = target.take(target.domain.labelled_indices)
        scores = self._compute_scores(domain.table, predictions, domain.y)
        if len(scores) < self._get_min_sample_count():
            self.threshold_ = np.maximum(self.threshold_, scores.max(axis=0))
            return
        error_rate = 1 - self.confidence_level
        threshold = compute_conformal_quantile(scores, np.ones(len(scores)), error_rate)
        # Samples that were selected by uncertainty lack the confident errors.
        if has_selected_labels(target):
            threshold = np.maximum(threshold, self.threshold_)
        self.threshold_ = threshold

    def _predict_table(self, X: UserData) -> tuple[Table, np.ndarray]:
        table = as_table(self._validate_predict_data(X))
        return table, self._predict_matrix(self.estimator_, self._to_model_input(table))


def _reduce_error_rate(error_rate: float, coverage: float) -> float:
    """The target samples that the source does not cover are missed more often than the others."""
    overlap = min(1.0, coverage / _MIN_COVERAGE)
    return error_rate * max(coverage, _MIN_ERROR_RATE_FACTOR) * overlap**2


@estimator
class ConformalClassifier(_Conformal, FrozenClassifierMixin):
    """Classifier that predicts a set of classes, which holds the label of most target samples.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", "label", noise=1.5, source_shares=[1, 4, 16], random_state=0)
    >>> sets = task.fit(ConformalClassifier(random_state=0)).predict_set(task.X_target)
    >>> float(sets[range(len(sets)), task.y_true].mean()) > 0.85
    True
    """

    @dispatch_by_domain
    def predict_set(self, X: Any) -> np.ndarray:
        """Booleans of shape (n_samples, n_classes). The most probable class is always included."""
        table, probabilities = self._predict_table(X)
        is_argmax = probabilities == probabilities.max(axis=1, keepdims=True)
        is_accepted = self._compute_class_scores(table, probabilities) <= self.threshold_
        return np.asarray(is_accepted | is_argmax)

    def _fit_scores(self, source: PredictedSamples, rng: np.random.Generator) -> np.ndarray:
        return self._compute_scores(source.domain.table, source.predictions, source.domain.y)

    def _compute_scores(self, table: Table, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self._compute_class_scores(table, predictions), y[:, None], 1)

    def _compute_class_scores(self, table: Table, probabilities: np.ndarray) -> np.ndarray:
        """Far outside the range of the source, every class conforms."""
        distances = _EXTRAPOLATION_FACTOR * self._extrapolation.compute_distances(table)
        return np.asarray(1 - probabilities - distances.clip(max=1)[:, None])


@estimator
class ConformalRegressor(_Conformal, ShallowRegressor):
    """Regressor that predicts an interval, which holds the label of most target samples.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=2, regression=True, random_state=0)
    >>> model = task.fit(ConformalRegressor(random_state=0))
    >>> lower, upper = model.predict_interval(task.X_target).T
    >>> float(((lower <= task.y_true) & (task.y_true <= upper)).mean()) > 0.85
    True
    """

    _state_fields: ClassVar[StateFields] = {
        "error_scale": StateField("_error_scale", ErrorScale.to_state, ErrorScale.from_state),
        "label_std": StateField("_label_std"),
    }

    @dispatch_by_domain
    def predict_interval(self, X: Any) -> np.ndarray:
        """Lower and upper bounds, of shape (n_samples, 2) or (n_samples, n_outputs, 2)."""
        table, predictions = self._predict_table(X)
        scales, margins = self._compute_scales(table, predictions)
        radii = self.threshold_ * scales + self.threshold_.clip(max=_MAX_MARGIN_FACTOR) * margins
        bounds = np.stack([predictions - radii, predictions + radii], axis=-1)
        return bounds[:, 0] if self.n_outputs_ == 1 else bounds

    def _fit_scores(self, source: PredictedSamples, rng: np.random.Generator) -> np.ndarray:
        y = source.domain.y
        self._label_std = y.std(axis=0) if len(y) else np.zeros(self.n_outputs_)
        self._error_scale, scales = ErrorScale.fit(source, self._schema, rng)
        return np.asarray(abs(y - source.predictions) / scales)

    def _compute_scores(self, table: Table, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The threshold at which ``predict_interval`` reaches ``y``."""
        scales, margins = self._compute_scales(table, predictions)
        errors = abs(y - predictions)
        beyond_margin = (errors - _MAX_MARGIN_FACTOR * margins) / scales
        return np.asarray(np.maximum(errors / (scales + margins), beyond_margin))

    def _compute_scales(
        self, table: Table, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected error inside the range of the source, and a margin for extrapolation."""
        distances = _EXTRAPOLATION_FACTOR * self._extrapolation.compute_distances(table)
        return self._error_scale.predict(table, predictions), np.outer(distances, self._label_std)
