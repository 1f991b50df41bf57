"""Test whether importance weights improve a model, from fits on two halves of the source."""

from collections.abc import Callable

import numpy as np

# From training and test indices: the weighted minus the unweighted model's target predictions,
# and the reduction in each test sample's importance-weighted loss.
type FitComparison = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_MAX_SAMPLES = 10_000
_MIN_CLASS_SAMPLES = 20
_MAX_SPLITS = 3


def split_halves(strata: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Indices of two stratified halves of a bounded subsample. Singleton strata are in both."""
    order = np.lexsort([rng.random(len(strata)), strata])
    sizes = np.bincount(strata)[strata[order]]
    ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    is_sampled = ranks < np.maximum(_MIN_CLASS_SAMPLES, sizes * _MAX_SAMPLES / len(order))
    first, second = (is_sampled & ((ranks % 2 == half) | (sizes == 1)) for half in (0, 1))
    # Sorted by stratum, the samples would bias a wrapped model's unshuffled validation split.
    return np.sort(order[first]), np.sort(order[second])


def estimate_weight_shrinkage(
    compare_fits: FitComparison, strata: np.ndarray, rng: np.random.Generator
) -> float:
    """From 0, if the weights change both halves' target predictions in the same way, to 1.

    The change that the halves share is removed bias, and the rest is added variance.
    """
    signal = noise = 0.0
    loss_reductions = np.zeros(len(strata))
    for _ in range(_MAX_SPLITS):
        halves = split_halves(strata, rng)
        changes = []
        for train, test in (halves, halves[::-1]):
            change, loss_reduction = compare_fits(train, test)
            changes.append(change)
            loss_reductions[test] += loss_reduction
        first, second = _winsorize_rows(np.array(changes))
        signal += (first * second).sum()
        noise += np.square(first - second).sum() / 2
        # One split is a noisy estimate, so a signal-to-noise ratio near 1 gets further splits.
        if not noise / 2 < signal < 5 * noise:
            break
    # The held-out loss is too noisy to confirm a gain; it rejects at two standard errors.
    is_harmful = loss_reductions.sum() < -2 * np.linalg.norm(loss_reductions)
    return float((noise / signal) ** 2) if signal > noise and not is_harmful else 1.0


def _winsorize_rows(changes: np.ndarray) -> np.ndarray:
    """Cap each row's norm at the upper quartile, or one split of a tree could decide the test."""
    norms = np.linalg.norm(changes, axis=(0, 2), keepdims=True).clip(1e-300)
    return np.asarray(changes * np.minimum(1, np.quantile(norms, 0.75) / norms))
