"""Pairwise distances and Gaussian kernels."""

import numpy as np
from scipy.spatial.distance import pdist

from skda._numerics.matrices import sample_rows
from skda._utils.chunking import make_row_slices

_MAX_EXPONENT = 60  # avoids subnormal numbers, which are slow
_MAX_MEDIAN_SAMPLES = 150  # per domain


def compute_squared_distances(A: np.ndarray, B: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """``|a - b|^2`` for all pairs, as the product of ``[|a|^2, 1, a]`` and ``[1, |b|^2, -2b]``."""
    center = B.mean(axis=0)  # an offset would cost precision
    left = np.ones((len(A), A.shape[1] + 2), dtype)
    left[:, 2:] = A - center
    left[:, 0] = np.einsum("ij,ij->i", left[:, 2:], left[:, 2:])
    right = np.ones((len(B), B.shape[1] + 2), dtype)
    right[:, 2:] = B - center
    right[:, 1] = np.einsum("ij,ij->i", right[:, 2:], right[:, 2:])
    right[:, 2:] *= -2
    distances: np.ndarray = left @ right.T
    np.maximum(distances, 0, out=distances)
    return distances


def compute_gaussian_kernel(
    A: np.ndarray, B: np.ndarray, bandwidth: float, dtype: type = np.float64
) -> np.ndarray:
    """``exp(-|a - b|^2 / bandwidth^2)`` for all pairs."""
    kernel = compute_squared_distances(A / bandwidth, B / bandwidth, dtype)
    np.minimum(kernel, _MAX_EXPONENT, out=kernel)
    np.exp(np.negative(kernel, out=kernel), out=kernel)
    return kernel


def multiply_kernel(A: np.ndarray, B: np.ndarray, bandwidth: float, V: np.ndarray) -> np.ndarray:
    """The Gaussian kernel matrix times ``V``, in the precision of ``V``, computed in row chunks."""
    product = np.empty((len(A), *V.shape[1:]), V.dtype)
    for rows in make_row_slices(len(A), min(len(B), 4096)):
        product[rows] = compute_gaussian_kernel(A[rows], B, bandwidth, V.dtype.type) @ V
    return product


def select_bandwidth(
    X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator, bandwidth: float | str = "auto"
) -> float:
    """``"auto"`` is the median heuristic: the median nonzero distance in a pooled subsample."""
    if bandwidth != "auto":
        return float(bandwidth)
    subsamples = [sample_rows(samples, _MAX_MEDIAN_SAMPLES, rng) for samples in (X, X_target)]
    distances = pdist(np.concatenate(subsamples))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
