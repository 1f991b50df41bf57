"""Give the source the missing values that only the target has."""

from dataclasses import replace

import numpy as np

from skda._data.columns import Column
from skda._data.domain import MIN_TARGET_ROWS, Domain
from skda._data.table import Table
from skda._utils.sampling import get_evenly_spaced_indices

_MAX_SAMPLED_CELLS = 2**20
_MAX_COPIED_CELLS = 2**26
_MIN_TARGET_FRACTION = 0.01
# Missing values that are common in the source are learned there, and may predict the label.
_MAX_SOURCE_TO_TARGET_RATIO = 0.1
_MAX_MASKED_FRACTION = 0.9


def match_missing_values(source: Domain, target: Domain, rng: np.random.Generator) -> Domain:
    """Mask the numeric columns that are rarely missing in the source as random target rows do.

    A model then learns to predict from the other columns, where it would otherwise trust an
    imputed value (Zhou et al., "Domain Adaptation under Missingness Shift", AISTATS 2023).
    """
    if len(target.X) < MIN_TARGET_ROWS:
        return source
    return replace(source, X=_mask_source(source.table, target.table, rng))


def _mask_source(source: Table, target: Table, rng: np.random.Generator) -> Table:
    columns = np.flatnonzero(np.equal(source.column_types, "numbers"))
    is_too_large = source.is_matrix and source.data.size > _MAX_COPIED_CELLS
    if source.is_sparse or target.is_sparse or is_too_large or len(columns) == 0:
        return source
    target_patterns = _find_missing_values(target, columns)
    fractions = target_patterns.mean(axis=0)
    source_fractions = _find_missing_values(source, columns).mean(axis=0)
    is_masked = fractions >= _MIN_TARGET_FRACTION
    is_masked &= source_fractions <= _MAX_SOURCE_TO_TARGET_RATIO * fractions
    if not is_masked.any():
        return source
    columns = columns[is_masked]
    mask = rng.choice(target_patterns[:, is_masked], len(source))
    mask &= rng.random((len(source), 1)) * fractions[is_masked] < _MAX_MASKED_FRACTION
    values = np.where(mask, np.nan, source.to_matrix(columns, slice(None)))
    if source.is_matrix:
        matrix = np.array(source.data, np.result_type(source.data, np.float32))
        matrix[:, columns] = values
        return replace(source, data=matrix, original=matrix, row_indices=None)
    data = list(source.data)
    for index, column_values in zip(columns, values.T, strict=True):
        data[index] = Column("numbers", column_values)
    converted_columns = tuple(sorted({*source.converted_columns, *columns.tolist()}))
    return replace(source, data=data, converted_columns=converted_columns)


def _find_missing_values(table: Table, columns: np.ndarray) -> np.ndarray:
    rows = get_evenly_spaced_indices(len(table), max(100, _MAX_SAMPLED_CELLS // len(columns)))
    return np.asarray(np.isnan(table.to_matrix(columns, rows)))
