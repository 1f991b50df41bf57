"""Estimate the target's class priors from a classifier's predictions."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from skda._utils.threadpools import limit_scipy_threads
from skda._utils.user_warnings import warn_user

_MAX_EM_ITERATIONS = 10_000
_EM_TOLERANCE = 1e-7


def bbse_prior(
    y: ArrayLike,
    predicted: ArrayLike,
    predicted_target: ArrayLike,
    *,
    sample_weight: np.ndarray | None = None,
) -> np.ndarray:
    """Black box shift estimation: the target priors from the held-out confusion matrix.

    ``y`` and ``predicted`` are the classes, numbered from 0, of held-out source samples. Classes
    that the predictions do not distinguish keep their source proportions.
    """
    y, predicted, predicted_target = map(np.asarray, (y, predicted, predicted_target))
    class_count = 1 + max(y.max(), predicted.max(), predicted_target.max())
    confusion = np.bincount(predicted * class_count + y, sample_weight, class_count**2)
    confusion = confusion.reshape(class_count, class_count) / confusion.sum()
    source_prior = confusion.sum(axis=0)
    target_counts = np.bincount(predicted_target, minlength=class_count)
    penalty = 1e-3 * np.diag(source_prior)  # Tikhonov regularization toward prior ratios of 1
    right_side = np.r_[target_counts / target_counts.sum(), penalty.sum(axis=1)]
    prior = source_prior * optimize.nnls(np.r_[confusion, penalty], right_side)[0]
    return np.asarray(prior / prior.sum())


def em_prior(
    probabilities: ArrayLike, source_prior: ArrayLike, *, known_counts: ArrayLike = 0.0
) -> np.ndarray:
    """The maximum-likelihood target priors, by EM on calibrated target probabilities.

    ``known_counts`` are added to the class counts: labelled samples, or a Dirichlet prior.

    Examples
    --------
    >>> em_prior([[1, 0], [0, 1], [0, 1], [0, 1]], [0.5, 0.5])
    array([0.25, 0.75])
    """
    prior: np.ndarray = np.asarray(source_prior, dtype=float)
    likelihoods = np.asarray(probabilities, dtype=float) / prior.clip(1e-12)
    for _ in range(_MAX_EM_ITERATIONS):
        counts = prior * ((1 / (likelihoods @ prior).clip(1e-300)) @ likelihoods) + known_counts
        previous_prior, prior = prior, counts / counts.sum()
        if abs(prior - previous_prior).max() < _EM_TOLERANCE:
            return np.asarray(prior)
    warn_user(
        f"EM estimation of the target class priors did not converge in {_MAX_EM_ITERATIONS} "
        f"iterations (tol={_EM_TOLERANCE:g}). Use a more accurate estimator, or method='bbse'.",
        ConvergenceWarning,
    )
    return prior


@limit_scipy_threads()
def calibrate(
    held_out: np.ndarray,
    y: np.ndarray,
    others: np.ndarray,
    *,
    sample_weight: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit bias-corrected temperature scaling on ``held_out``, and apply it to both arrays."""
    logits = np.log(np.add(held_out, 1e-4))
    class_count = logits.shape[1]
    one_hot = np.eye(class_count)[y]
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
    weights = weights / weights.sum()

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = special.log_softmax(params[0] * logits + params[1:], axis=1)
        residuals = weights[:, None] * (np.exp(log_probabilities) - one_hot)
        gradient = np.r_[(residuals * logits).sum(), residuals.sum(axis=0)]
        return -weights @ log_probabilities[np.arange(len(y)), y], gradient

    initial = np.r_[1.0, np.zeros(class_count)]
    bounds = [(0, 20)] + [(-20, 20)] * class_count
    slope, *biases = optimize.minimize(compute_loss, initial, jac=True, bounds=bounds).x
    return (
        special.softmax(slope * logits + biases, axis=1),
        special.softmax(slope * np.log(np.add(others, 1e-4)) + biases, axis=1),
    )
