"""Find duplicated rows, which two-sample tests would count as independent samples."""

import numpy as np
import pandas as pd

from skda._data.table import Table

_MIN_DUPLICATE_FRACTION = 0.05
_MIN_DISTINCT_ROWS = 20
_MIN_EXPECTED_MATCH_RATIO = 10
_MAX_COUNT_TO_MEDIAN_RATIO = 10


def drop_duplicate_rows(source: Table, target: Table, column_indices: list[int]) -> list[Table]:
    """Keep one of each group of rows that are equal in these columns, unless chance explains them.

    Independent rows that coincide within a table also coincide between the tables.
    """
    tables = [source, target]
    if source.is_sparse or target.is_sparse:
        return tables
    row_codes = np.zeros(len(source) + len(target), int)
    max_cardinality = 0
    for index in column_indices:
        values = pd.concat([pd.Series(table.get_column(index)) for table in tables])
        codes, uniques = pd.factorize(values, use_na_sentinel=False)
        max_cardinality = max(max_cardinality, len(uniques))
        row_codes = pd.factorize(row_codes * len(uniques) + codes)[0]
        table_codes = np.split(row_codes, [len(source)])
        if max(map(_compute_duplicate_fraction, table_codes)) < _MIN_DUPLICATE_FRACTION:
            return tables
    # Without a continuous column, the multiplicities are the distribution.
    if max_cardinality < max(_MIN_DISTINCT_ROWS, row_codes.max() / 2):
        return tables
    return [_deduplicate(source, *table_codes), _deduplicate(target, *reversed(table_codes))]


def _compute_duplicate_fraction(row_codes: np.ndarray) -> float:
    return float(np.mean(np.bincount(row_codes)[row_codes] > 1))


def _deduplicate(table: Table, row_codes: np.ndarray, other_codes: np.ndarray) -> Table:
    # The Good-Turing estimate of how many rows of another sample occur in this one.
    expected_matches = _compute_duplicate_fraction(row_codes) * len(other_codes)
    match_count = max(1, int(np.isin(other_codes, row_codes).sum()))
    _, first_rows, inverse, counts = np.unique_all(row_codes)
    is_chance = expected_matches < _MIN_EXPECTED_MATCH_RATIO * match_count
    if is_chance or len(counts) < _MIN_DISTINCT_ROWS:
        return table
    # A row that is far more frequent than the rest, such as one of default values, is a mode.
    is_kept = (counts > _MAX_COUNT_TO_MEDIAN_RATIO * np.median(counts))[inverse]
    is_kept[first_rows] = True
    return table.take(np.flatnonzero(is_kept))
