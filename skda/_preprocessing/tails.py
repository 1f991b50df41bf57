"""Decide from the labels whether a linear model should fit a column's outliers."""

import numpy as np
from scipy import sparse

from skda._data.containers import to_dense
from skda._data.domain import Domain
from skda._preprocessing.column_statistics import Moments
from skda._preprocessing.outliers import EXTRAPOLATION_RATIO, read_valid_values
from skda._utils.chunking import make_row_slices
from skda._utils.types import Matrix

_MIN_SLOPE_RATIO = 0.5
_MIN_CHI_SQUARE = 10
_MIN_INVALID_DISTANCE = 3  # in inlier radii
_MAX_VALUE = 1e100  # sums of squares must be finite


def classify_tails(
    domains: list[Domain], indices: np.ndarray, bounds: np.ndarray, moments: Moments
) -> tuple[np.ndarray, np.ndarray]:
    """Boolean masks of the columns whose outliers should be clipped, and read as missing.

    The labels contradict outliers that halve the regression slope of the inliers. Such outliers are
    missing values if they are far from the inliers, and so are extreme ones that occur only in the
    target.
    """
    source = domains[0]
    radius = moments.inlier_radius.clip(min=1e-300)
    labels, label_mean = _scale_labels(source.y)
    # The first axis of each sum: all valid values, and inliers only.
    sums, squares = np.zeros((2, 2, len(indices)))
    products = np.zeros((2, len(indices), labels.shape[1]))
    nearest_outlier = np.full(len(indices), np.inf)
    for domain in domains:
        for rows in make_row_slices(len(domain.X), 8 * len(indices)):
            chunk = to_dense(read_valid_values(domain.table, indices, rows, bounds))
            with np.errstate(over="ignore"):
                chunk = np.nan_to_num((chunk - moments.median) / radius)
            is_outlier = abs(chunk) > 1 + 1e-6
            distances = np.where(is_outlier, abs(chunk), np.inf)
            nearest_outlier = np.minimum(nearest_outlier, distances.min(axis=0))
            if domain is source:
                values = np.array([chunk.clip(-_MAX_VALUE, _MAX_VALUE), chunk * ~is_outlier])
                sums += values.sum(axis=1)
                squares += np.square(values).sum(axis=1)
                products += [variant.T @ labels[rows] for variant in values]
    variation = (squares - sums**2 / len(source.y)).clip(min=1e-12)
    covariation = np.linalg.norm(products - sums[..., None] * label_mean, axis=2)
    slope, inlier_slope = covariation / variation
    is_significant = covariation[1] ** 2 / variation[1] > _MIN_CHI_SQUARE
    is_contradicted = is_significant & (slope < _MIN_SLOPE_RATIO * inlier_slope)
    is_invalid = is_contradicted & (nearest_outlier > _MIN_INVALID_DISTANCE)
    is_invalid |= (squares[0] == squares[1]) & (nearest_outlier > EXTRAPOLATION_RATIO)
    return is_contradicted & ~is_invalid, is_invalid


def _scale_labels(y: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Outputs or sparse one-hot classes with a total variance of 1, and their mean."""
    if y.ndim > 1:
        centered = y - y.mean(axis=0)
        scale = max(np.linalg.norm(centered) / np.sqrt(len(y)), 1e-30)
        return centered / scale, np.zeros(y.shape[1])
    class_priors = np.bincount(y) / len(y)
    variance = 1 - class_priors @ class_priors
    inverse_scale = variance**-0.5 if variance > 0 else 0.0
    one_hot = sparse.csr_array((np.full(len(y), inverse_scale), (np.arange(len(y)), y)))
    return one_hot, class_priors * inverse_scale
