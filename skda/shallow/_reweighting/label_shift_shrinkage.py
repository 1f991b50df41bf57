"""Test label shift against covariate shifts that would change the predictions in the same way."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from skda._numerics.importance_weights import effective_sample_size, normalize_to_unit_mean
from skda._utils.threadpools import limit_scipy_threads

_SIGNIFICANCE_LEVEL = 0.005
# Log-likelihood ratios over the best alternative at which the correction starts and is complete.
_MARGIN_RANGE = (1.0, 3.0)
# Unexplained over explained deviance. On large samples, a test alone rejects harmless deviations.
_MAX_MISFIT = 0.2
_COVARIANCE_RIDGE = 0.05


class ScoredSamples(NamedTuple):
    """Encoded columns, and calibrated out-of-fold class probabilities."""

    X: np.ndarray
    probabilities: np.ndarray


@limit_scipy_threads()
def estimate_label_shift_shrinkage(
    source: ScoredSamples,
    target: ScoredSamples,
    y: np.ndarray,
    sample_weight: np.ndarray,
    class_weights: np.ndarray,
) -> float:
    """From 0, if label shift explains the target better than each alternative, to 1.

    ``class_weights`` is the estimated ratio of the priors, and ``y`` indexes it.
    """
    dof = len(class_weights) - 1
    pooled = np.r_[source.X, target.X]
    pooled = (pooled - pooled.mean(axis=0)) / pooled.std(axis=0).clip(1e-12)
    X, X_target = np.split(pooled, [len(y)])
    weights = normalize_to_unit_mean(sample_weight)
    shifted_weights = normalize_to_unit_mean(sample_weight * class_weights[y])
    is_relevant = _find_relevant_columns(X, y, weights)
    residual = X_target.mean(axis=0) - np.average(X, axis=0, weights=shifted_weights)

    # A classifier's noise on a shifted irrelevant column is no evidence for any hypothesis.
    logits, target_logits = (np.log(data.probabilities + 1e-12) for data in (source, target))
    target_logits -= (residual * ~is_relevant) @ _fit_ridge(X, logits)
    logits = np.r_[logits, target_logits]
    likelihood = _DomainLikelihood(weights, len(X_target))
    gain = likelihood.fit_label_shift(special.softmax(logits, axis=1))
    significance_margin = gain - stats.chi2.isf(_SIGNIFICANCE_LEVEL, dof) / 2
    if significance_margin <= 0:
        return 1.0

    X, X_target = X[:, is_relevant], X_target[:, is_relevant]
    logits = (logits - logits.mean(axis=1, keepdims=True))[:, 1:]
    logits = (logits - logits.mean(axis=0)) / logits.std(axis=0).clip(1e-12)
    # Alternative 1, an offset of the columns: it tilts Gaussian logits, and keeps the variances.
    variance_margin = _compare_variances(X, X_target, weights, shifted_weights)
    margin = max(gain - likelihood.fit_exponential_tilt(logits), variance_margin)
    quadratic_gain = likelihood.fit_exponential_tilt(np.c_[logits, logits**2])
    misfit = _compute_misfit(2 * (quadratic_gain - gain), 2 * gain, dof)
    if is_relevant.any():
        # Alternative 2, selection on one column. Each further parameter gains 1/2 by chance.
        differences = abs(X_target.mean(axis=0) - np.average(X, axis=0, weights=weights))
        column = np.r_[X, X_target][:, [differences.argmax()]]
        # The means can reject it even if the classifier is less informative than the column.
        mean_misfit, mean_margin = _compare_means(X, X_target, weights, shifted_weights)
        column_margin = max(gain - likelihood.fit_exponential_tilt(column), mean_margin)
        margin = min(margin, column_margin - (dof - 1) / 2)
        misfit = max(misfit, mean_misfit)
    confidence = np.interp(min(margin, significance_margin), _MARGIN_RANGE, [0, 1])
    james_stein_factor = 1 - dof / (2 * gain)
    return float(1 - confidence * james_stein_factor * max(0, 1 - misfit / _MAX_MISFIT))


def update_shrinkage(
    shrinkage: float, probabilities: np.ndarray, y: np.ndarray, class_weights: np.ndarray
) -> float:
    """The maximum-likelihood shrinkage for the target labels, if they reject ``shrinkage``."""
    candidates = np.r_[shrinkage, np.linspace(0, 1, 11)]
    ratios = (candidates + np.outer(class_weights, 1 - candidates)).clip(1e-12)
    log_likelihoods = np.log(ratios[y] / (probabilities @ ratios)).sum(axis=0)
    deviance = 2 * (log_likelihoods.max() - log_likelihoods[0])
    is_rejected = deviance > stats.chi2.isf(0.05, len(class_weights) - 1)
    return float(candidates[log_likelihoods.argmax()]) if is_rejected else shrinkage


class _DomainLikelihood:
    """Fits density ratios as domain classifiers, on the source and then the target samples.

    Each fit returns its gain in log-likelihood over a constant ratio.
    """

    def __init__(self, weights: np.ndarray, target_count: int) -> None:
        weights = weights * effective_sample_size(weights) / weights.sum()
        self.is_target = np.repeat([0.0, 1.0], [len(weights), target_count])
        self.weights = np.r_[weights, np.ones(target_count)]

    def fit_label_shift(self, probabilities: np.ndarray) -> float:
        """The ratio is linear in the class probabilities, with positive coefficients."""

        def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            ratio = probabilities @ coefficients
            loss, gradient = self._compute_loss(np.log(ratio))
            return loss, (gradient / ratio) @ probabilities

        initial = np.ones(probabilities.shape[1])
        bounds = [(1e-6, None)] * len(initial)
        result = optimize.minimize(compute_loss, initial, jac=True, bounds=bounds)
        return float(compute_loss(initial)[0] - result.fun)

    def fit_exponential_tilt(self, features: np.ndarray) -> float:
        """The log of the ratio is linear in ``features``."""
        features = np.c_[features, np.ones(len(features))]

        def compute_loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._compute_loss(features @ coefficients)
            return loss, gradient @ features

        initial = np.zeros(features.shape[1])
        result = optimize.minimize(compute_loss, initial, jac=True, method="L-BFGS-B", tol=1e-7)
        return float(compute_loss(initial)[0] - result.fun)

    def _compute_loss(self, log_ratio: np.ndarray) -> tuple[float, np.ndarray]:
        logits = log_ratio + special.logit(np.average(self.is_target, weights=self.weights))
        loss = self.weights @ (np.logaddexp(0, logits) - self.is_target * logits)
        return loss, self.weights * (special.expit(logits) - self.is_target)


def _find_relevant_columns(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A mask of the columns whose mean differs significantly between the classes."""
    memberships = (np.unique(y)[:, None] == y) * weights / weights.sum()
    centered = X - np.average(X, axis=0, weights=weights)
    between_variance = (np.square(memberships @ centered).T / memberships.sum(axis=1)).sum(axis=1)
    total_variance = np.average(centered**2, axis=0, weights=weights)
    statistics = effective_sample_size(weights) * between_variance / total_variance.clip(1e-12)
    return np.asarray(
        statistics > stats.chi2.isf(_SIGNIFICANCE_LEVEL, max(1, len(memberships) - 1))
    )


def _fit_ridge(X: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    centered = X - X.mean(axis=0)
    penalty = 1e-3 * len(X) * np.eye(X.shape[1])
    return np.linalg.solve(centered.T @ centered + penalty, centered.T @ outputs)


def _compare_means(
    X: np.ndarray, X_target: np.ndarray, weights: np.ndarray, shifted_weights: np.ndarray
) -> tuple[float, float]:
    """The misfit of the class-weighted column means, and their margin over a one-column selection.

    Both use Mahalanobis distances to the target's means. The margin is a log-likelihood ratio.
    """
    mean, shifted_mean = (np.average(X, axis=0, weights=w) for w in (weights, shifted_weights))
    target_mean = X_target.mean(axis=0)
    influences = np.r_[
        (X - shifted_mean) * shifted_weights[:, None] / len(X),
        (X_target - target_mean) / len(X_target),
    ]
    ridge = _COVARIANCE_RIDGE * (1 / effective_sample_size(shifted_weights) + 1 / len(X_target))
    covariance = influences.T @ influences + ridge * np.eye(len(mean))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    observed = whitening @ (target_mean - mean)
    predicted = whitening @ (shifted_mean - mean)
    unexplained = np.square(observed - predicted).sum()
    # Selection on a column moves the means along that column's covariances.
    directions = whitening @ ((X - mean).T * weights) @ (X - mean)
    explained_by_selection = ((observed @ directions) ** 2 / (directions**2).sum(axis=0)).max()
    margin = (observed @ observed - explained_by_selection - unexplained) / 2
    return _compute_misfit(unexplained, predicted @ predicted, len(mean)), margin


def _compare_variances(
    X: np.ndarray, X_target: np.ndarray, weights: np.ndarray, shifted_weights: np.ndarray
) -> float:
    """Log-likelihood ratio of the target's column variances: class-weighted over unchanged."""
    unchanged, shifted = (
        np.average((X - np.average(X, axis=0, weights=w)) ** 2, axis=0, weights=w)
        for w in (weights, shifted_weights)
    )
    squares = np.square(np.r_[X - X.mean(axis=0), X_target - X_target.mean(axis=0)])
    inverse_size = 1 / effective_sample_size(shifted_weights) + 1 / len(X_target)
    sampling_variance = squares.var(axis=0) * inverse_size
    observed = X_target.var(axis=0)
    improvements = (observed - unchanged) ** 2 - (observed - shifted) ** 2
    return float((improvements / sampling_variance.clip(1e-12)).sum() / 2)


def _compute_misfit(unexplained: float, explained: float, dof: int) -> float:
    """The unexplained deviance beyond sampling noise, relative to the explained deviance."""
    excess = unexplained - stats.chi2.isf(_SIGNIFICANCE_LEVEL, dof)
    return float(max(0, excess) / max(explained, 1e-12))
