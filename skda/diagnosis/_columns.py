"""Two-sample tests for each column: of its values, missing values and categories."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

from skda._data.columns import CATEGORICAL_TYPES, ColumnType
from skda._data.table import Table, find_nonzero_columns
from skda._preprocessing.table_pair import TablePair
from skda._utils.chunking import make_row_slices

_MIN_ROWS = 2000
_MAX_ROWS = 50_000
_MAX_CELLS = 2**25
_MAX_TESTED_CATEGORIES = 256
_MAX_RARE_CATEGORY_COUNT = 4
_MAX_LISTED_CATEGORIES = 20
_TAIL_FRACTIONS = np.array([0.005, 0.02, 0.05])
_MISSING_IN_ONE_DOMAIN = "all missing in one domain"


class ColumnComparison(NamedTuple):
    """A row of ``Diagnosis.columns``. ``p_value`` is corrected for this column's tests only."""

    p_value: float
    distance: float
    change: str
    missing_source: float
    missing_target: float
    unseen_share: float = 0.0
    unseen: tuple[object, ...] = ()


def compare_columns(pair: TablePair, rng: np.random.Generator) -> pd.DataFrame:
    all_indices = np.arange(pair.source.shape[1])
    max_rows = int(np.clip(_MAX_CELLS // len(all_indices), _MIN_ROWS, _MAX_ROWS))
    sample = pair.subsample(max_rows, rng)
    # The all-zero columns have equal results, so only the first is tested.
    is_nonzero = np.isin(all_indices, find_nonzero_columns([sample.source, sample.target]))
    representatives = np.where(is_nonzero, all_indices, is_nonzero.argmin())
    indices, inverse = np.unique(representatives, return_inverse=True)
    comparisons = []
    columns = (_iter_columns(table, indices) for table in (sample.source, sample.target))
    for index, source, target in zip(indices.tolist(), *columns, strict=True):
        column_type = pair.schema.column_types[index]
        if column_type in CATEGORICAL_TYPES:  # on all rows, as unseen categories may be rare
            source, target = pair.source.get_column(index), pair.target.get_column(index)
            comparisons.append(compare_categorical(source, target))
        else:
            comparisons.append(compare_numeric(source, target, column_type))
    names = map(pair.source.get_column_name, all_indices.tolist())
    labels = pd.Index(names, name="column", tupleize_cols=False)
    return pd.DataFrame(comparisons).iloc[inverse].set_axis(labels)


def _iter_columns(table: Table, indices: np.ndarray) -> Iterator[np.ndarray]:
    if not table.is_matrix:
        yield from map(table.get_column, indices)
        return
    matrix = table.data.tocsc() if sparse.issparse(table.data) else table.data
    for chunk in make_row_slices(len(indices), len(table)):
        block = matrix[:, indices[chunk]]
        yield from (block.toarray() if sparse.issparse(block) else block).T


def compare_numeric(
    source: np.ndarray, target: np.ndarray, column_type: ColumnType
) -> ColumnComparison:
    sizes = np.array([len(source), len(target)])
    source, target = _sort_present_values(source), _sort_present_values(target)
    present = np.array([len(source), len(target)])
    p_values = [_run_fisher_tests(present[:, None], sizes)] if (present < sizes).any() else []
    distance = 0.0
    change = _MISSING_IN_ONE_DOMAIN if present.any() else "all missing"
    if present.all():
        cumulative = _count_cumulative(source, target)
        # The Kolmogorov-Smirnov test. scipy's would not return the counts for the tail tests.
        distance = abs(cumulative[0] / len(source) - cumulative[1] / len(target)).max()
        p_values.append(special.kolmogorov(np.sqrt(present.prod() / present.sum()) * distance))
        p_values.append(_run_fisher_tests(_count_tails_and_mode(cumulative), present))
        summaries = [_format_summary(values, column_type) for values in (source, target)]
        change = ("median " if column_type == "dates" else "") + " to ".join(summaries)
    p_value = min(1.0, len(p_values) * min(p_values))
    return ColumnComparison(p_value, distance, change, *(sizes - present) / sizes)


def _sort_present_values(values: np.ndarray) -> np.ndarray:
    values = np.sort(np.asarray(values, float))
    return values[: np.searchsorted(values, np.nan)]


def _count_cumulative(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For two sorted samples, the number of each one's values up to each distinct value."""
    pooled = np.concatenate([source, target])
    order = pooled.argsort(kind="stable")  # a merge, as both halves are sorted
    last_indices = np.flatnonzero(np.diff(pooled[order], append=np.inf))
    source_counts = np.cumsum(order < len(source))[last_indices]
    return np.array([source_counts, last_indices + 1 - source_counts])


def _count_tails_and_mode(cumulative: np.ndarray) -> np.ndarray:
    """The Kolmogorov-Smirnov test misses a rare flag, or a rare sentinel value such as -999."""
    pooled = cumulative.sum(axis=0)
    counts = np.diff(cumulative, prepend=0)
    lower_indices = np.searchsorted(pooled, pooled[-1] * _TAIL_FRACTIONS)
    upper_indices = np.searchsorted(pooled, pooled[-1] * (1 - _TAIL_FRACTIONS))
    upper_tails = cumulative[:, -1:] - cumulative[:, upper_indices] + counts[:, upper_indices]
    mode_counts = counts[:, counts.sum(axis=0).argmax()]
    return np.unique(np.c_[cumulative[:, lower_indices], upper_tails, mode_counts], axis=1)


def _format_summary(values: np.ndarray, column_type: ColumnType) -> str:
    if column_type == "dates":
        return str(np.datetime64(int(np.median(values)), "s").astype("datetime64[D]"))
    return f"{values.mean():.4g} ± {values.std():.2g}"


def compare_categorical(source: pd.Categorical, target: pd.Categorical) -> ColumnComparison:
    sizes = np.array([len(source), len(target)])
    series = [pd.Categorical(values).value_counts() for values in (source, target)]
    table = pd.concat([counts.set_axis(counts.index.astype(object)) for counts in series], axis=1)
    counts = table.fillna(0).to_numpy(int).T
    categories = table.index.to_numpy()
    present = counts.sum(axis=1)
    # Rare categories are merged. The test stays valid only if the pooled counts select them.
    pooled = counts.sum(axis=0)
    overflow = np.sort(pooled)[::-1][_MAX_TESTED_CATEGORIES:]
    is_frequent = pooled > overflow.max(initial=_MAX_RARE_CATEGORY_COUNT)
    merged = np.c_[counts[:, is_frequent], counts[:, ~is_frequent].sum(axis=1)]
    distance, change = 0.0, _MISSING_IN_ONE_DOMAIN
    if present.all():
        frequencies = merged / present[:, None]
        differences = abs(frequencies[0] - frequencies[1])
        distance = differences.sum() / 2
        names = [*map(repr, categories[is_frequent].tolist()), "rare categories"]
        index = differences.argmax()
        change = f"{names[index]} {frequencies[0, index]:.1%} to {frequencies[1, index]:.1%}"
    p_value = _run_fisher_tests(np.c_[merged, sizes - present], sizes)
    unseen = np.flatnonzero((counts[0] == 0) & (counts[1] > 0))
    unseen = unseen[np.argsort(-counts[1, unseen], kind="stable")]
    unseen_fraction = counts[1, unseen].sum() / sizes[1]
    listed = tuple(categories[unseen[:_MAX_LISTED_CATEGORIES]])
    missing = (sizes - present) / sizes
    return ColumnComparison(
        p_value, distance, change, missing[0], missing[1], unseen_fraction, listed
    )


def _run_fisher_tests(counts: np.ndarray, sizes: np.ndarray) -> float:
    """The Bonferroni-corrected p-value of one-sided Fisher tests on each column of ``counts``."""
    counts = counts[:, counts.any(axis=0)]
    p_values = stats.hypergeom.sf(counts - 1, sizes.sum(), counts.sum(axis=0), sizes[:, None])
    return float(min(1.0, p_values.size * p_values.min())) if p_values.size else 1.0
