"""Estimate the density ratio from the out-of-fold scores of a domain classifier."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from skda._numerics.importance_weights import normalize_to_unit_mean
from skda._numerics.matrices import sample_rows
from skda._utils.random_state import clone_with_seed
from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.sklearn_compat import make_logistic_regression
from skda._utils.threadpools import limit_scipy_threads
from skda._utils.types import Estimator

_FOLD_COUNT = 3
_MAX_TRAINING_SAMPLES = 25_000  # per domain
_MIN_BOOSTING_SAMPLES = 500  # per domain
_COVERAGE_QUANTILE = 0.99


@dataclass(frozen=True)
class DensityRatioEstimate:
    """Each array has an entry for every source sample, then for every target sample.

    ``log_ratio`` is the calibrated log of target density over source density. ``scores`` are
    uncalibrated, so they are independent of the domain labels in their own fold.
    """

    log_ratio: np.ndarray
    scores: np.ndarray
    folds: np.ndarray
    is_target: np.ndarray

    def compute_weights(self) -> np.ndarray:
        """Source weights of mean 1, truncated at the square root of the sample count."""
        log_ratio = self.log_ratio[~self.is_target]
        weights = normalize_to_unit_mean(np.exp(log_ratio - log_ratio.max()))
        return normalize_to_unit_mean(weights.clip(max=np.sqrt(len(weights))))

    def compute_auc(self, source_weights: np.ndarray | None = None) -> float:
        weights = np.ones(len(self.is_target))
        weights[~self.is_target] = 1 if source_weights is None else source_weights
        return float(roc_auc_score(self.is_target, self.log_ratio, sample_weight=weights))

    def compute_proxy_a_distance(self) -> float:
        true_positive_rate = np.mean(self.log_ratio[self.is_target] > 0)
        false_positive_rate = np.mean(self.log_ratio[~self.is_target] > 0)
        return max(0.0, 2 * float(true_positive_rate - false_positive_rate))

    def compute_p_value(self) -> float:
        """Test for no shift: a Mann-Whitney test per fold, with a Bonferroni correction.

        The folds train on each other, so their scores cannot be pooled.
        """
        p_values = []
        for fold in range(_FOLD_COUNT):
            source = self.scores[(self.folds == fold) & ~self.is_target]
            target = self.scores[(self.folds == fold) & self.is_target]
            p_values.append(stats.mannwhitneyu(target, source, alternative="greater").pvalue)
        return float(min(1.0, _FOLD_COUNT * np.nan_to_num(p_values, nan=1.0).min()))

    def compute_coverage(self) -> float:
        """The fraction of target samples whose density ratio is within the source's range."""
        threshold = np.quantile(self.log_ratio[~self.is_target], _COVERAGE_QUANTILE)
        covered_fraction = float(np.mean(self.log_ratio[self.is_target] <= threshold))
        return min(1.0, covered_fraction / _COVERAGE_QUANTILE)


@limit_scipy_threads()
def estimate_density_ratio(
    X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator, classifier: Estimator = None
) -> DensityRatioEstimate:
    pooled = np.concatenate([X, X_target])
    is_target = np.repeat([0, 1], [len(X), len(X_target)])
    models = _make_classifiers(min(len(X), len(X_target))) if classifier is None else [classifier]
    folds = np.r_[rng.permutation(len(X)), rng.permutation(len(X_target))] % _FOLD_COUNT
    logits = np.empty((len(pooled), len(models)))
    for fold in np.unique(folds):
        candidates = [np.flatnonzero((folds != fold) & (is_target == label)) for label in (0, 1)]
        train = np.concatenate([sample_rows(c, _MAX_TRAINING_SAMPLES, rng) for c in candidates])
        X_train, X_test = pooled[train], pooled[folds == fold]
        for column, model in enumerate(models):
            fitted = clone_with_seed(model, int(rng.integers(2**31))).fit(X_train, is_target[train])
            fold_logits = _predict_logits(fitted, X_test)
            logits[folds == fold, column] = fold_logits - fold_logits.mean()
    calibration_indices = np.r_[
        get_evenly_spaced_indices(len(X), _MAX_TRAINING_SAMPLES),
        len(X) + get_evenly_spaced_indices(len(X_target), _MAX_TRAINING_SAMPLES),
    ]
    calibration_labels = is_target[calibration_indices]
    *slopes, intercept = _fit_platt_scaling(logits[calibration_indices], calibration_labels)
    log_ratio = logits @ slopes + intercept - special.logit(calibration_labels.mean())
    return DensityRatioEstimate(log_ratio, logits.sum(axis=1), folds, is_target == 1)


def _make_classifiers(sample_count: int) -> list[Estimator]:
    linear = make_logistic_regression(1 / 0.3, max_iter=1000)
    if sample_count < _MIN_BOOSTING_SAMPLES:
        return [linear]
    params = {"max_iter": 40, "learning_rate": 0.2, "max_depth": 4, "l2_regularization": 5.0}
    return [linear, HistGradientBoostingClassifier(early_stopping=False, max_bins=63, **params)]


def _predict_logits(model: Estimator, X: np.ndarray) -> np.ndarray:
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X))
    return np.asarray(special.logit(model.predict_proba(X)[:, 1].clip(0.01, 0.99)))


def _fit_platt_scaling(logits: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """The slopes and the intercept. Slopes are non-negative: held-out noise is anticorrelated."""
    design = np.c_[logits, np.ones(len(logits))]
    counts = np.bincount(is_target)
    smoothed_labels = np.where(is_target, (counts[1] + 1) / (counts[1] + 2), 1 / (counts[0] + 2))

    def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        scores = design @ coefficients
        loss = np.logaddexp(0, scores).sum() - smoothed_labels @ scores
        gradient = (special.expit(scores) - smoothed_labels) @ design
        return loss / counts.min(), gradient / counts.min()

    bounds = [(0, None)] * logits.shape[1] + [(None, None)]
    initial = np.zeros(design.shape[1])
    return np.asarray(optimize.minimize(compute_loss, initial, jac=True, bounds=bounds).x)
