"""Two-sample statistics on arrays."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from skda._numerics.kernels import compute_gaussian_kernel, select_bandwidth
from skda._numerics.matrices import sample_rows
from skda._utils.chunking import make_row_slices

_MAX_MMD_SAMPLES = 1500  # per domain
_TIE_TOLERANCE = 1e-12
N_PERMUTATIONS = 999
N_PROJECTIONS = 100


class MMDResult(NamedTuple):
    """The unbiased squared MMD, and its p-value under the null hypothesis of no shift."""

    statistic: float
    pvalue: float


def run_mmd_permutation_test(
    X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator, n_permutations: int
) -> MMDResult:
    X = sample_rows(X, _MAX_MMD_SAMPLES, rng)
    X_target = sample_rows(X_target, _MAX_MMD_SAMPLES, rng)
    n, m = len(X), len(X_target)
    pooled = np.concatenate([X, X_target])
    kernel = compute_gaussian_kernel(pooled, pooled, select_bandwidth(X, X_target, rng))
    np.fill_diagonal(kernel, 0)
    row_sums = kernel.sum(axis=1)

    def compute_statistics(is_source: np.ndarray) -> np.ndarray:
        source_sum = np.einsum("ij,ij->i", is_source @ kernel, is_source)
        cross_sum = is_source @ row_sums - source_sum
        target_sum = row_sums.sum() - source_sum - 2 * cross_sum
        within_means = source_sum / (n * (n - 1)) + target_sum / (m * (m - 1))
        return np.asarray(within_means - 2 * cross_sum / (n * m))

    is_source = np.repeat([1.0, 0.0], [n, m])
    observed = compute_statistics(is_source[None])[0]
    extreme_count = 1
    for chunk in make_row_slices(n_permutations, n + m):
        permutations = rng.permuted(np.tile(is_source, (chunk.stop - chunk.start, 1)), axis=1)
        extreme_count += int((compute_statistics(permutations) >= observed - _TIE_TOLERANCE).sum())
    return MMDResult(float(observed), extreme_count / (n_permutations + 1))


def compute_sliced_wasserstein(
    X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator, n_projections: int
) -> float:
    directions = rng.standard_normal((n_projections, X.shape[1]))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return float(np.mean([stats.wasserstein_distance(X @ d, X_target @ d) for d in directions]))
