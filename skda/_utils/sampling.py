"""Sample row indices."""

from collections.abc import Iterator

import numpy as np


def sample_indices(row_count: int, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to ``max_count`` indices without replacement, in random order."""
    return rng.choice(row_count, min(row_count, max_count), replace=False)


def sample_sorted_indices(row_count: int, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to ``max_count`` ascending indices. ``rng`` is advanced only if rows are left out."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(sample_indices(row_count, max_count, rng))


def get_evenly_spaced_indices(row_count: int, max_count: int) -> np.ndarray:
    return np.linspace(0, row_count - 1, min(row_count, max_count), dtype=int)


def assign_stratified_folds(
    strata: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """A random fold index for each sample. Each stratum is divided evenly among the folds."""
    folds = np.empty(len(strata), int)
    folds[np.lexsort([rng.random(len(strata)), strata])] = np.arange(len(strata)) % fold_count
    return folds


def resample_by_weight(weights: np.ndarray) -> np.ndarray:
    """Systematic resampling: ``len(weights)`` indices, repeated in proportion to the weights."""
    quantiles = (np.arange(len(weights)) + 0.5) / len(weights)
    return np.searchsorted(np.cumsum(weights / weights.sum()), quantiles)


def iter_paired_batches(
    source_count: int, target_count: int, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of random batches that cover both domains. The smaller domain's batches are cycled."""
    source_batches, target_batches = (
        np.array_split(rng.permutation(count), -(-count // batch_size))
        for count in (source_count, target_count)
    )
    for i in range(max(len(source_batches), len(target_batches))):
        yield source_batches[i % len(source_batches)], target_batches[i % len(target_batches)]
