"""Robust statistics of numeric columns over several tables, computed one chunk at a time."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skda._data.containers import to_dense
from skda._data.table import Table
from skda._preprocessing.outliers import read_valid_values
from skda._utils.chunking import make_row_slices
from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import Matrix

_MAX_SAMPLED_ROWS = 250
_TAIL_QUANTILE = 0.02
# Both are in units of the range between the tail quantiles.
_FENCE_DISTANCE = 5
_MIN_SENTINEL_DISTANCE = 10
_MAX_DEVIATION = 1e149  # squares must be finite


class Moments(NamedTuple):
    """Statistics with one entry for each column.

    ``scale`` is the standard deviation, and 0 for a constant column. For a binary column it is half
    the range, so that a rare value is not magnified. ``max_inlier_deviation`` is from the mean.
    """

    mean: np.ndarray
    scale: np.ndarray
    missing_fraction: np.ndarray
    max_inlier_deviation: np.ndarray
    median: np.ndarray
    inlier_min: np.ndarray
    inlier_max: np.ndarray
    has_outliers: np.ndarray

    @property
    def inlier_radius(self) -> np.ndarray:
        """The largest deviation of an inlier from the median."""
        return np.asarray(np.maximum(self.inlier_max - self.median, self.median - self.inlier_min))

    def take(self, columns: np.ndarray) -> "Moments":
        return Moments(*(values[columns] for values in self))

    def replace_columns(self, columns: np.ndarray, replacement: "Moments") -> "Moments":
        result = Moments(*(values.copy() for values in self))
        for values, new_values in zip(result, replacement, strict=True):
            values[columns] = new_values
        return result


def compute_moments(
    tables: list[Table],
    column_indices: np.ndarray,
    bounds: np.ndarray | None = None,
    winsorize: bool = True,
) -> Moments:
    """Values outside ``bounds`` count as missing.

    With ``winsorize``, outliers are clipped first, so that they do not determine the scale.
    """
    if len(column_indices) == 0:
        return Moments(*np.empty((len(Moments._fields), 0)))._replace(
            has_outliers=np.empty(0, bool)
        )
    samples = []
    for table in tables:
        sampled_rows = get_evenly_spaced_indices(len(table), _MAX_SAMPLED_ROWS)
        samples.append(read_valid_values(table, column_indices, sampled_rows, bounds))
    fences = _compute_fences(samples)
    if not winsorize:
        fences[[0, 2]] = [[-_MAX_DEVIATION], [_MAX_DEVIATION]]
    median = fences[1]
    sums = np.zeros((3, len(median)))
    maxima = np.zeros((4, len(median)))
    for table in tables:
        summarize = _summarize_sparse if table.is_sparse else _summarize_dense
        width = table.data.nnz / len(table) if table.is_sparse else 8 * len(median)
        for rows in make_row_slices(len(table), min(width, 2**13)):  # dense chunks fit in the cache
            summary = summarize(read_valid_values(table, column_indices, rows, bounds), fences)
            sums += summary[:3]
            np.maximum(maxima, summary[3:], out=maxima)

    # These are all relative to the median.
    missing_fraction, mean, mean_square = sums / sum(map(len, tables))
    below, above, inlier_below, inlier_above = maxima
    variance = (mean_square - mean**2).clip(0)
    # Only a binary column reaches the Bhatia-Davis bound on the variance.
    is_binary = variance >= (above - mean) * (mean + below) * (1 - 1e-6)
    standard_deviation = np.sqrt(variance / (1 - missing_fraction).clip(1e-9))
    scale = np.where(is_binary, (above + below) / 2, standard_deviation)
    scale[above + below <= 1e-13 * np.abs(median)] = 0  # constant up to rounding errors
    return Moments(
        mean=mean + median,
        scale=scale,
        missing_fraction=missing_fraction,
        max_inlier_deviation=np.maximum(inlier_above - mean, inlier_below + mean),
        median=median,
        inlier_min=median - inlier_below,
        inlier_max=median + inlier_above,
        has_outliers=(below > inlier_below) | (above > inlier_above),
    )


def _summarize_dense(chunk: np.ndarray, fences: np.ndarray) -> list[np.ndarray]:
    """Three sums and four maxima for each column.

    The sums are of missing values, winsorized deviations from the median, and their squares. The
    maxima are of those deviations below and above the median, then of the inliers' deviations.
    """
    low, median, high = fences
    # Reductions are several times faster along rows than across a few columns.
    values = np.subtract(chunk.T, median[:, None], order="C")
    missing_counts = np.zeros(len(median))
    below, above = -values.min(axis=1), values.max(axis=1)
    maxima = [below, above, below, above]
    if not ((below <= median - low) & (above <= high - median)).all():  # also true for NaN
        missing_counts = np.isnan(values).sum(axis=1)
        values, inliers = _winsorize(values, (fences - median)[:, :, None])
        maxima = [
            -values.min(axis=1),
            values.max(axis=1),
            -inliers.min(axis=1),
            inliers.max(axis=1),
        ]
    return [missing_counts, values.sum(axis=1), np.einsum("ij,ij->i", values, values), *maxima]


def _summarize_sparse(chunk: sparse.csr_array, fences: np.ndarray) -> list[np.ndarray]:
    """As ``_summarize_dense``, with the zeros of each column as one weighted entry."""
    row_count, width = chunk.shape
    median = fences[1]
    zero_counts = row_count - np.bincount(chunk.indices, minlength=width)
    columns = np.r_[chunk.indices, np.flatnonzero(zero_counts)]
    weights = np.r_[np.ones(chunk.nnz), zero_counts[zero_counts > 0]]
    values = np.r_[chunk.data, np.zeros(len(columns) - chunk.nnz)] - median[columns]
    clipped, inliers = _winsorize(values, (fences - median)[:, columns])
    terms = np.isnan(values), clipped, clipped**2
    sums = [np.bincount(columns, weights * term, width) for term in terms]
    maxima = np.zeros((4, width))
    for maximum, deviations in zip(maxima, (-clipped, clipped, -inliers, inliers), strict=True):
        np.maximum.at(maximum, columns, deviations)
    return [*sums, *maxima]


def _winsorize(values: np.ndarray, fences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with outliers clipped, and with outliers set to 0. NaN becomes 0 in both."""
    clipped = np.nan_to_num(values.clip(fences[0], fences[2]), copy=False)
    return clipped, np.where(clipped == values, clipped, 0)


def _compute_fences(samples: list[Matrix]) -> np.ndarray:
    """Lower outlier fence, median and upper fence of each column, from a sample of each table."""
    fences = np.empty((3, samples[0].shape[1]))
    for columns in make_row_slices(fences.shape[1], _MAX_SAMPLED_ROWS * len(samples)):
        parts = [to_dense(sample[:, columns]).T for sample in samples]
        sorted_values = np.sort(np.concatenate(parts, axis=1))
        last = (np.isfinite(sorted_values).sum(axis=1) - 1).clip(0)
        tail = np.ceil(_TAIL_QUANTILE * last).astype(int)
        quantiles = sorted_values[np.arange(len(last)), [tail, last // 2, last - tail]]
        low, median, high = np.nan_to_num(quantiles)
        inner = _exclude_sentinel_values(sorted_values, parts, low, high)
        span = np.where(inner[1] > inner[0], inner[1] - inner[0], _MAX_DEVIATION)
        # A sentinel is frequent, so at a distant fence it would still dominate the scale.
        below, above = np.where(inner == [low, high], _FENCE_DISTANCE, 1) * span
        fences[:, columns] = inner[0] - below, median, inner[1] + above
    return fences


def _exclude_sentinel_values(
    sorted_values: np.ndarray, parts: list[np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Replace a quantile that is a sentinel such as -999 by that quantile of the distinct values.

    Values that make up half of any table in ``parts`` are a shift, not sentinels.
    """
    ranks = np.cumsum(sorted_values[:, 1:] > sorted_values[:, :-1], axis=1)
    max_rank = ranks.max(axis=1, initial=0)
    tail = np.ceil(_TAIL_QUANTILE * max_rank)
    inner_low, inner_high = (
        sorted_values[np.arange(len(rank)), (ranks < rank[:, None]).sum(axis=1) + (rank > 0)]
        for rank in (tail, max_rank - tail)
    )
    is_too_low = inner_low - low > _MIN_SENTINEL_DISTANCE * (high - inner_low)
    is_too_high = high - inner_high > _MIN_SENTINEL_DISTANCE * (inner_high - low)
    is_too_low &= inner_low < high
    is_too_high &= inner_high > low
    for part in parts:
        is_too_low &= (part < inner_low[:, None]).mean(axis=1) < 0.5
        is_too_high &= (part > inner_high[:, None]).mean(axis=1) < 0.5
    return np.where([is_too_low, is_too_high], [inner_low, inner_high], [low, high])
