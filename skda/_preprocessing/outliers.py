"""Distinguish sentinel and corrupt values, which are read as missing, from a heavy tail."""

import numpy as np

from skda._data.containers import to_dense
from skda._data.samples import RowSelector
from skda._data.table import Table
from skda._utils.chunking import make_row_slices
from skda._utils.types import Matrix

# More distinct isolated values than this are a heavy tail.
_MAX_INVALID_VALUES = 3
_REFERENCE_VALUE_COUNT = 5
# Ratios of a value's deviation from the median to that of the next valid value.
_SENTINEL_RATIO = 3
_CORRUPT_RATIO = 5
EXTRAPOLATION_RATIO = 100
_SIGNS = np.array([[-1.0], [1.0]])


def is_sentinel(values: np.ndarray) -> np.ndarray:
    """Whether the magnitude of each value is 99, 999, 9999, and so on."""
    return np.isin(np.abs(values), 10.0 ** np.arange(2, 13) - 1)


def compute_default_bounds(median: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Bounds for columns whose valid values lie within ``deviation`` of ``median``.

    The shape is (2, 2, columns): the lower and upper bound for sentinels, then for any value.
    """
    deviation = np.where(deviation > 0, deviation, np.inf)
    ratios = np.array([_SENTINEL_RATIO, EXTRAPOLATION_RATIO])[:, None, None]
    return np.asarray(median + ratios * _SIGNS * deviation)


def compute_bounds(
    tables: list[Table], indices: np.ndarray, median: np.ndarray, trusted_deviation: np.ndarray
) -> np.ndarray:
    """Bounds that exclude the few isolated extreme values of the columns at ``indices``.

    A value within ``trusted_deviation`` of the median is invalid only if it is a sentinel.
    """
    extremes = _find_extreme_values(tables, indices)
    sentinel_mask = is_sentinel(extremes)
    regular_extremes = np.where(sentinel_mask, -np.inf, extremes).max(axis=0)
    has_range = (regular_extremes > -regular_extremes[::-1]).all(axis=0)
    low, high = np.where(has_range, _SIGNS * regular_extremes, median)
    is_beyond_range = extremes > regular_extremes + (high - low)
    is_beyond_range[:, 0] |= (low >= 0) & (extremes[:, 0] > 0)  # the only negative values
    is_invalid = sentinel_mask & is_beyond_range & has_range
    median = median.clip(low, high)  # a frequent sentinel can be the median

    deviations = (extremes - _SIGNS * median).clip(min=0)
    floored = np.maximum(deviations, trusted_deviation).clip(min=1e-300)
    is_isolated = np.zeros(deviations.shape[1:], bool)
    for rank in reversed(range(_MAX_INVALID_VALUES)):
        inner = floored[rank + 1]
        # A heavy tail is widely spaced throughout, so the threshold grows with the inner spacing.
        spacing = inner / floored[rank + _REFERENCE_VALUE_COUNT]
        is_isolated |= floored[rank] / spacing / spacing > _CORRUPT_RATIO * inner
        is_invalid[rank] |= is_isolated & (trusted_deviation > 0)

    max_valid = np.where(is_invalid, 0, deviations).max(axis=0)
    min_invalid = np.where(is_invalid, deviations, np.inf).min(axis=0)
    bounds = compute_default_bounds(np.zeros(len(median)), max_valid.max(axis=0))
    return np.asarray(median + _SIGNS * np.minimum(abs(bounds), (max_valid + min_invalid) / 2))


def read_valid_values(
    table: Table, column_indices: np.ndarray, rows: RowSelector, bounds: np.ndarray | None
) -> Matrix:
    """``table.to_matrix``, with NaN for the values outside the bounds of their columns."""
    matrix = table.to_matrix(column_indices, rows)
    if bounds is None:
        return matrix
    values = matrix
    if not isinstance(matrix, np.ndarray):
        values, bounds = matrix.data, bounds[:, :, matrix.indices]
    (sentinel_low, sentinel_high), (low, high) = bounds
    is_extreme = (values < sentinel_low) | (values > sentinel_high)
    if is_extreme.any():
        values[is_extreme & ((values < low) | (values > high) | is_sentinel(values))] = np.nan
    return matrix


def _find_extreme_values(tables: list[Table], indices: np.ndarray) -> np.ndarray:
    """Shape (ranks, 2, columns): the largest distinct values of ``-column`` and of ``column``."""
    rank_count = _MAX_INVALID_VALUES + _REFERENCE_VALUE_COUNT
    extremes = np.full((rank_count, 2, len(indices)), -np.inf)
    for table in tables:
        for rows in make_row_slices(len(table), 16 * len(indices)):
            signed = to_dense(table.to_matrix(indices, rows))[:, None] * _SIGNS
            is_candidate = (signed > extremes[-1]).any(axis=(1, 2))
            remaining = np.concatenate([extremes, signed[is_candidate]])
            for rank in range(rank_count):
                extremes[rank] = np.fmax.reduce(remaining, axis=0)
                remaining[remaining >= extremes[rank]] = -np.inf
    return extremes
