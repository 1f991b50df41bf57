"""Measure and reduce the concentration of importance weights."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq


def effective_sample_size(weights: ArrayLike) -> float:
    """Kish's effective sample size, ``sum(w)^2 / sum(w^2)``.

    Examples
    --------
    >>> effective_sample_size([3, 3, 0, 0])
    2.0
    """
    values = np.asarray(weights, dtype=float)
    scaled = values / values.max()
    return float(scaled.sum() ** 2 / np.square(scaled).sum())


def temper(weights: ArrayLike, min_effective_share: float) -> np.ndarray:
    """Raise weights to a power of at most 1, and normalize them to mean 1.

    The power is the largest one that gives an effective sample size of at least
    ``min_effective_share * len(weights)``.
    """
    if not 0 <= min_effective_share <= 1:
        raise ValueError(f"min_effective_share must be in [0, 1], got {min_effective_share!r}.")
    weights = normalize_to_unit_mean(np.asarray(weights, dtype=float))
    min_size = min_effective_share * len(weights)
    if effective_sample_size(weights) >= min_size:
        return weights
    if min_effective_share == 1:
        return np.ones_like(weights)
    # No power would increase a weight of zero.
    log_weights = np.log(np.maximum(weights, 1e-3 * np.median(weights[weights > 0])))

    def compute_excess_size(power: float) -> float:
        return effective_sample_size(np.exp(power * log_weights)) - min_size

    power = 1.0 if compute_excess_size(1) >= 0 else brentq(compute_excess_size, 0, 1, xtol=1e-9)
    return normalize_to_unit_mean(np.exp(power * log_weights))


def normalize_to_unit_mean(weights: np.ndarray) -> np.ndarray:
    """Weights that are all zero become uniform."""
    weights = weights.astype(float)
    return weights / weights.mean() if weights.any() else np.ones_like(weights)
