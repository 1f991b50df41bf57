"""Find date, counter and identifier columns, which separate two tables without being a shift."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from skda._data.columns import CATEGORICAL_TYPES, ColumnValues
from skda._data.schema import Schema
from skda._data.table import Table
from skda._utils.sampling import get_evenly_spaced_indices

_MAX_SAMPLED_ROWS = 2000
_MIN_DISTANCE = 0.5  # Kolmogorov-Smirnov, or the fraction of target rows in unseen categories
_MIN_COUNTER_DISTANCE = 0.05
_KS_CRITICAL_VALUE = 1.95  # at a significance level of 0.001
_MIN_KEY_CATEGORIES = 50
_MIN_ADJACENT_VALUES = 18
_MIN_SERIAL_NUMBER = 1e8
_UNIX_TIME_RANGE = 6e8, 4e9  # 1989 to 2096
_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|uuid|timestamp)|id .*|(?!.*\b(to|per)\b)(.* )?(date|year)"
    r"|(day|week|month|quarter|period|batch|row|index)( (no|number|index))?"
)
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")


def find_identifier_columns(
    source: Table, target: Table, schema: Schema, skipped: Sequence[int] = ()
) -> list[int]:
    """The indices of the dates, counters and identifiers whose values separate the two tables.

    Columns in ``skipped`` are not examined. The result is empty if no other column would remain.
    """
    indices = np.setdiff1d(np.arange(source.shape[1]), skipped)
    column_count = len(indices)
    samples = []
    for table in (source, target):
        if table.is_sparse:
            nonzero_counts = np.bincount(table.data.indices, minlength=table.shape[1])
            indices = indices[nonzero_counts[indices] > len(table) / 2]
        rows = get_evenly_spaced_indices(len(table), _MAX_SAMPLED_ROWS)
        samples.append(table.take(rows) if len(rows) < len(table) else table)

    def is_identifier(index: int) -> bool:
        has_name = _is_identifier_name(source.get_column_name(index))
        if schema.column_types[index] in CATEGORICAL_TYPES:
            return _is_categorical_key(source.get_column(index), target.get_column(index), has_name)
        distance = _compute_ks_distance(*(_get_numbers(table, index) for table in samples))
        if distance < _MIN_COUNTER_DISTANCE:
            return False
        columns = [_get_numbers(table, index) for table in (source, target)]
        is_date = schema.column_types[index] == "dates"
        if _is_counter(columns, is_date):
            return True
        return distance >= _MIN_DISTANCE and (is_date or _is_integer_code(columns, has_name))

    identifiers = list(filter(is_identifier, indices.tolist()))
    return identifiers if len(identifiers) < column_count else []


def _is_identifier_name(name: Hashable) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", str(name))
    return _IDENTIFIER_NAME.fullmatch(" ".join(words).lower()) is not None


def _get_numbers(table: Table, index: int) -> np.ndarray:
    values = np.asarray(table.get_column(index), float)
    return values[~np.isnan(values)]


def _compute_ks_distance(source: np.ndarray, target: np.ndarray) -> float:
    """The Kolmogorov-Smirnov statistic, or 0 if it is not significant."""
    if not (len(source) and len(target)):
        return 0.0
    pooled = np.sort(np.concatenate([source, target]))
    source_cdf = np.sort(source).searchsorted(pooled, "right") / len(source)
    target_cdf = np.sort(target).searchsorted(pooled, "right") / len(target)
    distance = float(np.abs(source_cdf - target_cdf).max())
    threshold = _KS_CRITICAL_VALUE * np.sqrt(1 / len(source) + 1 / len(target))
    return distance if distance > threshold else 0.0


def _is_categorical_key(source: ColumnValues, target: ColumnValues, has_name: bool) -> bool:
    """Whether a column identifies samples, groups or dates, and most target values are unseen."""
    source_categories = pd.Index(pd.Series(source).dropna().unique())
    target = pd.Series(target).dropna()
    if source_categories.empty or target.empty:
        return False
    counts = target.value_counts(sort=False)
    counts = counts[counts > 0]
    is_unseen = ~counts.index.astype(object).isin(source_categories.astype(object))
    if counts[is_unseen].sum() < _MIN_DISTANCE * len(target):
        return False
    has_many_categories = min(len(source_categories), len(counts)) >= _MIN_KEY_CATEGORIES
    is_mostly_unique = len(counts) > len(target) / 2 and len(source_categories) > len(source) / 2
    examples = [*source_categories[:_MIN_KEY_CATEGORIES], *counts.index[:_MIN_KEY_CATEGORIES]]
    has_years = all(_YEAR.search(str(category)) for category in examples)
    return has_name or has_many_categories or is_mostly_unique or has_years


def _is_counter(columns: list[np.ndarray], is_date: bool) -> bool:
    """Whether the values enumerate the rows. A sorted measurement is not a counter."""
    is_monotonic = all((steps >= 0).all() or (steps <= 0).all() for steps in map(np.diff, columns))
    if is_date and is_monotonic:
        return True
    is_integer = not any((values % 1).any() for values in columns)
    low, high = (_MIN_SERIAL_NUMBER, np.inf) if is_integer else _UNIX_TIME_RANGE
    is_serial = all(low <= values.min() and values.max() <= high for values in columns)
    if not (is_monotonic or is_integer or is_serial):
        return False
    uniques = [np.unique(values, return_counts=True) for values in columns]
    # Independent draws give one tie for every two pairs of adjacent values. A counter has adjacent
    # values that all occur equally often, also after shuffling or subsampling.
    spacings = np.concatenate([np.diff(values) for values, _ in uniques])
    adjacent_count = (spacings < 1.5 * spacings.min(initial=np.inf)).sum()
    irregular_count = sum((counts != np.median(counts)).sum() for _, counts in uniques)
    if adjacent_count >= max(_MIN_ADJACENT_VALUES, 20 * irregular_count):
        return True
    # Keys and timestamps with irregular steps are nearly unique, and uniform over their range.
    return (is_serial or (is_monotonic and is_integer)) and all(
        len(values) > max(counts.sum() / 2, 5) and _is_uniform(values) for values, counts in uniques
    )


def _is_uniform(sorted_values: np.ndarray) -> bool:
    quantiles = (sorted_values - sorted_values[0]) / np.ptp(sorted_values)
    distance = np.abs(quantiles - np.linspace(0, 1, len(quantiles))).max()
    return bool(distance < np.clip(1.6 / np.sqrt(len(quantiles)), 0.1, 0.15))


def _is_integer_code(columns: list[np.ndarray], has_name: bool) -> bool:
    """Whether the values are integers under an identifier's name, or dates written as YYYYMMDD."""
    values = np.concatenate(columns)
    if (values % 1).any():
        return False
    year, month_and_day = np.divmod(values, 10_000)
    month, day = np.divmod(month_and_day, 100)
    is_date = (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (day <= 31)
    return has_name or bool(is_date.all())
