"""Weight the candidates by their predictions. Each rule gives a log factor for each candidate.

Predictions have the shape (candidates, samples, classes or outputs).
"""

from dataclasses import dataclass

import numpy as np

from skda._data.domain import Domain
from skda.auto._candidate_fits import CandidateResult
from skda.auto._candidates import LINEAR_CANDIDATE, Candidate
from skda.auto._leaderboard import Leaderboard
from skda.auto._shift_estimate import ShiftEstimate

_ERROR_SMOOTHING = 0.05
_MIN_RELATIVE_SKILL = 0.25
_MAX_EFFECTIVE_LABELS = 50
_MAX_LINEAR_ERROR_RATIO = 1.1
_MIN_CLEAR_GAIN = 0.1
# Where CIDA selects its curriculum, it outweighs the rest, which cannot follow a long drift.
_CURRICULUM_PRIOR_FACTOR = 16


@dataclass(frozen=True)
class CandidateWeighter:
    """Records the factors of the active candidates on the leaderboard."""

    leaderboard: Leaderboard
    source: Domain
    shift: ShiftEstimate
    classes: np.ndarray | None
    candidates: dict[str, Candidate]

    def weight_by_validation_error(
        self,
        results: dict[str, CandidateResult],
        source_validation: Domain,
        is_held_out: np.ndarray,
        target_validation: Domain | None,
    ) -> None:
        """``is_held_out`` selects the importance weights of ``source_validation``."""
        leaderboard, names = self.leaderboard, self.leaderboard.active_candidates
        weights = np.ones(len(source_validation.y))
        if self.shift.importance_weights is not None:
            weights = self.shift.importance_weights[is_held_out]
        if source_validation.weights is not None:
            weights = weights * source_validation.weights
        predictions = np.array([results[name].source_predictions for name in names])
        errors = self._compute_errors(predictions, source_validation.y, weights)
        mean_errors = np.average(errors, axis=1, weights=weights)
        factors = weight_by_source_error(mean_errors, self.shift.coverage)
        leaderboard.record_metric("source_error", mean_errors, factors, "high source error")
        is_decisive = target_validation is not None and self._weight_by_target_labels(
            results, target_validation.y
        )
        is_unskilled = has_low_skill(errors, weights)
        for index, name in enumerate(names):
            candidate = self.candidates[name]
            if getattr(results[name].model, "curriculum_", False):
                leaderboard.metrics[name]["prior"] *= _CURRICULUM_PRIOR_FACTOR
            # A built-in model that is nearly constant is a useful hedge against a large shift.
            if is_unskilled[index] and not candidate.is_builtin and not is_decisive:
                leaderboard.exclusion_reasons[name] = (
                    "dropped: close to a constant predictor's error"
                )
            if candidate.baseline in names:
                baseline_errors = errors[names.index(candidate.baseline)]
                if not is_clearly_better(errors[index], baseline_errors, weights):
                    reason = f"dropped: no clear gain over {candidate.baseline} in the backtest"
                    leaderboard.exclusion_reasons[name] = reason
        leaderboard.prune_low_weights()

    def _weight_by_target_labels(self, results: dict[str, CandidateResult], y: np.ndarray) -> bool:
        """Return whether the labels were decisive. A few rank close candidates only by chance."""
        leaderboard, weights = self.leaderboard, np.ones(len(y))
        predictions = np.r_[self._stack_predictions(results), [self._average_predictions(results)]]
        *errors, ensemble_errors = self._compute_errors(predictions, y, weights)
        mean_errors = np.mean(errors, axis=1)
        is_decisive = is_clearly_better(errors[mean_errors.argmin()], ensemble_errors, weights)
        factors = weight_by_target_error(mean_errors, len(y) if is_decisive else 0)
        leaderboard.record_metric("target_error", mean_errors, factors, "high target error")
        return is_decisive

    def weight_by_disagreement(self, results: dict[str, CandidateResult]) -> None:
        """Penalize the candidates whose target predictions are far from a reference.

        That is the linear regression, if it fits the source, and else the median prediction.
        """
        # Under label shift or a long drift, the minority that corrects for it is right.
        has_drift = self.source.X.index is not None and self.classes is not None
        if self.shift.shift_type == "label shift" or has_drift:
            return
        outputs = self._stack_predictions(results)
        names, coverage = self.leaderboard.active_candidates, self.shift.coverage
        if self.classes is None:
            outputs = outputs / self._output_scale
        errors = np.array([self.leaderboard.metrics[n].get("source_error", np.nan) for n in names])
        has_linear = self.classes is None and LINEAR_CANDIDATE in names
        index = names.index(LINEAR_CANDIDATE) if has_linear else None
        if index is not None and errors[index] <= _MAX_LINEAR_ERROR_RATIO * errors.min() + 1e-4:
            distances = compute_rms_distances(outputs, outputs[index])
            factors = weight_by_linear_distance(distances, errors[index], coverage)
            self._record_disagreement(distances, factors, "far from the linear prediction")
        else:
            distances = compute_rms_distances(outputs, np.median(outputs, axis=0))
            factors = weight_by_median_distance(distances, coverage)
            self._record_disagreement(distances, factors, "far from the median prediction")

    def _record_disagreement(self, distances: np.ndarray, factors: np.ndarray, reason: str) -> None:
        self.leaderboard.record_metric("disagreement", distances, factors, reason)
        self.leaderboard.prune_low_weights()

    def _stack_predictions(self, results: dict[str, CandidateResult]) -> np.ndarray:
        """The target predictions of the active candidates."""
        return np.array([results[n].target_predictions for n in self.leaderboard.active_candidates])

    def _average_predictions(self, results: dict[str, CandidateResult]) -> np.ndarray:
        return np.tensordot(self.leaderboard.compute_weights(), self._stack_predictions(results), 1)

    def _compute_errors(
        self, predictions: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        if self.classes is None:
            constant = np.average(self.source.y, axis=0, weights=self.source.weights)
            scale = self._output_scale
            return compute_relative_errors(
                predictions / scale, y / scale, constant / scale, weights
            )
        class_weights = np.bincount(self.source.y, self.source.weights, len(self.classes))
        one_hot = np.eye(len(self.classes))[y]
        priors = class_weights / class_weights.sum()
        return compute_relative_errors(predictions, one_hot, priors, weights)

    @property
    def _output_scale(self) -> np.ndarray:
        std = self.source.y.std(axis=0)
        return np.where(std > 0, std, 1.0)


def compute_relative_errors(
    predictions: np.ndarray, y: np.ndarray, constant: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each sample's squared error (Brier score), relative to the mean error of ``constant``."""
    constant_error = np.average(np.square(y - constant).sum(axis=-1), weights=weights)
    return np.asarray(np.square(predictions - y).sum(axis=-1) / (constant_error or 1.0))


def weight_by_source_error(errors: np.ndarray, coverage: float) -> np.ndarray:
    """The source error predicts the target error better as the coverage increases."""
    return np.asarray(-(1 + 2 * coverage) * _compute_log_ratios(errors))


def weight_by_target_error(errors: np.ndarray, label_count: int) -> np.ndarray:
    """The square root of a Gaussian likelihood. The cap on the count averages near ties."""
    return np.asarray(-min(label_count, _MAX_EFFECTIVE_LABELS) / 4 * _compute_log_ratios(errors))


def _compute_log_ratios(errors: np.ndarray) -> np.ndarray:
    return np.asarray(np.log((errors + _ERROR_SMOOTHING) / (errors.min() + _ERROR_SMOOTHING)))


def has_low_skill(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Whether a candidate barely beats a constant, and is significantly worse than the best."""
    weights = weights / weights.sum()
    mean_errors = errors @ weights
    differences = errors - errors[mean_errors.argmin()]
    mean_differences = differences @ weights
    deviations = differences - mean_differences[:, None]
    standard_errors = np.sqrt(np.square(deviations * weights).sum(axis=1))
    is_near_constant = 1 - mean_errors < _MIN_RELATIVE_SKILL * (1 - mean_errors.min())
    return np.asarray(is_near_constant & (mean_differences > 2 * standard_errors))


def is_clearly_better(errors: np.ndarray, baseline_errors: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the mean error is lower by a tenth, and by two standard errors."""
    weights = weights / weights.sum()
    gains = baseline_errors - errors
    standard_error = np.linalg.norm((gains - gains @ weights) * weights)
    return bool(
        gains @ weights > max(_MIN_CLEAR_GAIN * baseline_errors @ weights, 2 * standard_error)
    )


def compute_rms_distances(predictions: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.square(predictions - reference).mean(axis=(1, 2))))


def weight_by_median_distance(distances: np.ndarray, coverage: float) -> np.ndarray:
    """Outside the source's support, an outlying candidate is most likely extrapolating."""
    scale = 2 * np.median(distances) + 1e-9
    return np.asarray(-(1 - coverage) * np.log1p(np.square(distances / scale)))


def weight_by_linear_distance(
    distances: np.ndarray, linear_error: float, coverage: float
) -> np.ndarray:
    """A linear relation continues outside the source's support, where other models flatten it."""
    return np.asarray(-2 * (1 - coverage) * np.log1p(np.square(distances) / (linear_error + 1e-4)))
