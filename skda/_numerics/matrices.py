"""Row samples, moments and eigendecompositions of dense matrices."""

import numpy as np
from sklearn.utils.extmath import svd_flip

from skda._utils.chunking import make_cache_sized_slices, make_row_slices
from skda._utils.sampling import sample_indices


def sample_rows(X: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """A copy of up to ``max_count`` rows, in random order."""
    return np.asarray(X[sample_indices(len(X), max_count, rng)])


def compute_column_means(X: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij->j", X) / len(X))  # faster than `mean` on few columns


def compute_mean_and_covariance(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = compute_column_means(X)
    # Chunks of a narrow matrix stay in the CPU cache.
    centered = (X[rows] - mean for rows in make_row_slices(len(X), min(16 * X.shape[1], 512)))
    return mean, np.asarray(sum(chunk.T @ chunk for chunk in centered)) / (len(X) - 1)


def compute_total_variance(X: np.ndarray) -> float:
    """The sum of the column variances, without the copy of ``X`` that ``np.var`` makes."""
    mean = X.mean(axis=0)
    squares = (np.square(X[rows] - mean).sum() for rows in make_cache_sized_slices(*X.shape))
    return float(sum(squares)) / len(X)


def normalize_signs(eigenvectors: np.ndarray) -> np.ndarray:
    """The sign of an eigenvector is arbitrary; normalizing it gives equal data equal features."""
    return np.asarray(svd_flip(eigenvectors.copy(order="K"), None)[0])


def compute_matrix_power(matrix: np.ndarray, power: float) -> np.ndarray:
    """A power of a positive semi-definite matrix, with the same null space."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    is_positive = eigenvalues > max(eigenvalues[-1], 0) * 1e-12
    basis = eigenvectors[:, is_positive]
    return np.asarray(basis * eigenvalues[is_positive] ** power @ basis.T)
