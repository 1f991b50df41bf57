"""Fit the preprocessor of a predictive model, which must preserve what the model can learn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from skda._data.containers import to_dense
from skda._data.domain import Domain
from skda._data.schema import Schema
from skda._data.table import Table
from skda._preprocessing.column_statistics import Moments, compute_moments
from skda._preprocessing.outliers import (
    compute_bounds,
    compute_default_bounds,
    is_sentinel,
    read_valid_values,
)
from skda._preprocessing.tabular import (
    Clipping,
    TabularPreprocessor,
    count_repeated_values,
    count_values,
    select_numeric_columns,
    split_columns,
)
from skda._preprocessing.tails import classify_tails
from skda._utils.sampling import get_evenly_spaced_indices

# A scikit-learn estimator, the built-in network, or a user's torch module. The module has a fixed
# input width, so no column is added or dropped for it.
Consumer = Literal["estimator", "network", "module"]

_MAX_ONE_HOT_CATEGORIES = 64
_MAX_TABULAR_COLUMNS = 256
_NORMAL_IQR = 1.349
_MAX_ROBUST_SCALE_RATIO = 0.5  # to the standard deviation, in a skewed column
_MIN_SENTINELS_FOR_INDICATOR = 5
_MAX_SAMPLED_CELLS = 2**20
_LABEL_OUTLIER_RATIO = 10


def is_wide_input(numeric: np.ndarray) -> bool:
    """Whether there are so many numeric columns that they are embeddings or a bag of words."""
    return len(np.unique(numeric)) > _MAX_TABULAR_COLUMNS


def fit_model_preprocessor(
    domains: list[Domain],
    schema: Schema,
    consumer: Consumer,
    clipping: Clipping = "hard",
    skipped: Sequence[int] = (),
) -> TabularPreprocessor:
    """Scales come from all samples, and categories from the labelled ones.

    ``clipping`` applies to torch models. ``"soft"`` suits the counts or activations of wide input,
    and means ``"hard"`` for other tables.
    """
    tables = [domain.table for domain in domains]
    numeric, categorical = split_columns(schema, skipped)
    has_fixed_width = consumer == "module"
    frequencies = _compute_frequencies(domains, categorical, keep_unlabelled=has_fixed_width)
    if consumer == "estimator":
        return _fit_for_estimator(domains, numeric, frequencies)
    if clipping == "none":
        moments = compute_moments(tables, numeric)
        return TabularPreprocessor.from_statistics(numeric, moments, frequencies, clipping)
    return _fit_for_network(domains, numeric, frequencies, clipping, has_fixed_width)


def _fit_for_estimator(
    domains: list[Domain], numeric: np.ndarray, frequencies: dict[int, pd.Series]
) -> TabularPreprocessor:
    numeric, moments = select_numeric_columns([domain.table for domain in domains], numeric)
    bounds, moments, is_clipped = _fit_bounds(domains, numeric, moments)
    fitted = TabularPreprocessor.from_statistics(numeric, moments, frequencies, "hard")
    # One-hot columns stay 0 and 1, as in scikit-learn, so that L2 shrinks rare categories.
    inverse_scale = fitted.inverse_scale.copy()
    inverse_scale[len(numeric) + len(fitted.missing_indicator_columns) :] = 1
    clip_bound = np.full(fitted.width, np.inf)  # so that a linear model extrapolates
    clipped_columns = np.flatnonzero(is_clipped)
    clip_bound[clipped_columns] = fitted.clip_bound[clipped_columns]
    return replace(fitted, inverse_scale=inverse_scale, clip_bound=clip_bound, valid_bounds=bounds)


def _fit_for_network(
    domains: list[Domain],
    numeric: np.ndarray,
    frequencies: dict[int, pd.Series],
    clipping: Clipping,
    has_fixed_width: bool,
) -> TabularPreprocessor:
    tables = [domain.table for domain in domains]
    numeric, moments = select_numeric_columns(tables, numeric, keep_constant=has_fixed_width)
    is_wide = is_wide_input(numeric)
    clipping = clipping if is_wide else "hard"
    # Given a skewed column at two scales, the network learns from the labels which one to use.
    duplicate_skewed = not (has_fixed_width or is_wide)
    use_labels = clipping == "hard" and not duplicate_skewed
    bounds, moments, is_clipped = _fit_bounds(
        domains, numeric, moments, use_labels, add_indicators=not has_fixed_width
    )
    inlier_scale = moments.scale
    if clipping == "hard":
        # A heavy tail survives clipping if the scale is computed from all valid values.
        heavy = np.flatnonzero(moments.has_outliers & ~is_clipped)
        full = compute_moments(tables, numeric[heavy], bounds[..., heavy], winsorize=False)
        full = full._replace(missing_fraction=moments.missing_fraction[heavy])
        moments = moments.replace_columns(heavy, full)
    if duplicate_skewed and len(numeric):
        sample = _read_sample(tables, numeric, bounds)
        columns, moments = _duplicate_skewed_columns(sample, moments, inlier_scale)
        numeric, bounds = numeric[columns], bounds[..., columns]
    if not is_wide:
        # A column that is constant among labelled samples is 0 there, so its weights do not drift.
        sample = _read_sample(_get_labelled_tables(domains), numeric, bounds)
        low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
        moments = moments._replace(mean=np.where(low == high, low, moments.mean))

    one_hot, embedded = {}, {}
    for index, frequency in frequencies.items():
        if has_fixed_width or len(frequency) <= _MAX_ONE_HOT_CATEGORIES:
            one_hot[index] = frequency
        else:
            embedded[index] = frequency.index.to_numpy(object)
    fitted = TabularPreprocessor.from_statistics(numeric, moments, one_hot, clipping, embedded)
    return replace(fitted, valid_bounds=bounds, impute_unknown=True)


def _get_labelled_tables(domains: list[Domain]) -> list[Table]:
    source, *targets = domains
    labelled = [target.table.take(target.labelled_indices) for target in targets]
    return [source.table, *filter(len, labelled)]


def _compute_frequencies(
    domains: list[Domain], column_indices: list[int], keep_unlabelled: bool
) -> dict[int, pd.Series]:
    """By column, the relative frequency among the labelled samples of each repeated category."""
    labelled_tables = _get_labelled_tables(domains)
    frequencies = {}
    for index in column_indices:
        categories = count_repeated_values([domain.table for domain in domains], index).index
        counts = count_values(labelled_tables, index).reindex(categories, fill_value=0)
        counts = counts if keep_unlabelled else counts[counts > 0]
        frequencies[index] = counts / sum(map(len, labelled_tables))
    return frequencies


def _fit_bounds(
    domains: list[Domain],
    numeric: np.ndarray,
    moments: Moments,
    use_labels: bool = True,
    add_indicators: bool = True,
) -> tuple[np.ndarray, Moments, np.ndarray]:
    """The bounds of each column's valid values, their moments, and a mask of columns to clip."""
    tables = [domain.table for domain in domains]
    is_clipped = np.zeros(len(numeric), bool)
    bounds = compute_default_bounds(moments.median, moments.inlier_radius)
    is_non_negative = moments.inlier_min >= 0  # so any negative sentinel is invalid
    bounds[0, 0, is_non_negative] = bounds[0, 0, is_non_negative].clip(min=-1)
    inlier_range = np.round([moments.inlier_min, moments.inlier_max], 6)
    candidates = np.flatnonzero(moments.has_outliers | is_sentinel(inlier_range).any(axis=0))
    if len(candidates) == 0:
        return bounds, moments, is_clipped

    indices, initial = numeric[candidates], moments.take(candidates)
    explained_deviation = _compute_explained_deviation(domains[0], indices, initial.median)
    trusted_deviation = np.fmax(initial.inlier_radius, explained_deviation)
    bounds[..., candidates] = compute_bounds(tables, indices, initial.median, trusted_deviation)
    valid = compute_moments(tables, indices, bounds[..., candidates])
    if use_labels and valid.has_outliers.any():
        columns, heavy = candidates[valid.has_outliers], valid.take(valid.has_outliers)
        is_clipped[columns], is_invalid = classify_tails(
            domains, numeric[columns], bounds[..., columns], heavy
        )
        if is_invalid.any():
            low, high = heavy.inlier_min[is_invalid], heavy.inlier_max[is_invalid]
            margin = (high - low) / 2
            bounds[..., columns[is_invalid]] = low - margin, high + margin
            valid = compute_moments(tables, indices, bounds[..., candidates])
    # A repeated sentinel may predict the label, as a missing value may. A corrupt value cannot.
    invalid_counts = (valid.missing_fraction - initial.missing_fraction) * sum(map(len, tables))
    has_indicator = add_indicators & (invalid_counts.round() >= _MIN_SENTINELS_FOR_INDICATOR)
    missing_fraction = np.where(has_indicator, valid.missing_fraction, initial.missing_fraction)
    valid = valid._replace(missing_fraction=missing_fraction)
    return bounds, moments.replace_columns(candidates, valid), is_clipped


def _compute_explained_deviation(
    source: Domain, indices: np.ndarray, median: np.ndarray
) -> np.ndarray:
    """Each column's median absolute deviation in samples whose regression target is an outlier."""
    if source.y.ndim == 1:
        return np.zeros(len(indices))
    residuals = abs(source.y - np.median(source.y, axis=0))
    is_outlier = residuals > _LABEL_OUTLIER_RATIO * np.quantile(residuals, 0.75, axis=0)
    rows = np.flatnonzero(is_outlier.any(axis=1))
    if len(rows) == 0:
        return np.zeros(len(indices))
    values = _read_sample([source.table.take(rows)], indices)
    return np.asarray(np.median(np.nan_to_num(abs(values - median)), axis=0))


def _duplicate_skewed_columns(
    sample: np.ndarray, moments: Moments, inlier_scale: np.ndarray
) -> tuple[np.ndarray, Moments]:
    """Append each skewed column again, scaled by its interquartile range to resolve its bulk.

    Returns the column of ``sample`` that each output column reads, and the moments of the outputs.
    """
    low, median, high = pd.DataFrame(sample).quantile([0.25, 0.5, 0.75]).to_numpy()
    scale = np.where(high > low, (high - low) / _NORMAL_IQR, inlier_scale)
    skewed = np.flatnonzero(scale < _MAX_ROBUST_SCALE_RATIO * moments.scale)
    zeros = np.zeros(len(scale))
    robust = moments._replace(
        mean=median, scale=scale, missing_fraction=zeros, max_inlier_deviation=zeros
    )
    moments = Moments(*map(np.concatenate, zip(moments, robust.take(skewed), strict=True)))
    return np.r_[np.arange(len(scale)), skewed], moments


def _read_sample(
    tables: list[Table], indices: np.ndarray, bounds: np.ndarray | None = None
) -> np.ndarray:
    """Evenly spaced rows of each table, stacked densely."""
    max_rows = np.clip(_MAX_SAMPLED_CELLS // max(1, len(indices)), 16, 5000)
    parts = []
    for table in tables:
        rows = get_evenly_spaced_indices(len(table), max_rows)
        parts.append(to_dense(read_valid_values(table, indices, rows, bounds)))
    return np.concatenate(parts)
