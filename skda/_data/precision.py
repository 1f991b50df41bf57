"""Round a table to the floating-point precision of another, so that a cast is not a shift."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.columns import NUMERIC_TYPES, Column
from skda._data.table import Table
from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import Matrix

_MAX_COPIED_BYTES = 2**27
_MAX_SAMPLED_ROWS = 64


def match_precision(table: Table, reference: Table, by_value: bool = False) -> Table:
    """Round the columns that ``reference`` holds in float16 or float32.

    ``by_value`` also recognizes values that were cast back to a wider type, and rounds numeric
    categories. It is for comparisons only: a fitted model must keep the categories as they are.
    """
    bits = _get_dtype_bits(reference)
    if by_value and not reference.is_sparse:
        bits = np.minimum(bits, _infer_value_bits(reference))
    indices = np.flatnonzero(bits < _get_dtype_bits(table)).tolist()
    is_streamed = isinstance(table.data, np.memmap) and table.data.nbytes > _MAX_COPIED_BYTES
    if not indices or is_streamed:
        return table
    if not table.is_matrix:
        columns = list(table.data)
        for index in indices:
            column_type, values = columns[index]
            if column_type == "numbers" and values.dtype.kind != "b":
                values = _round_values(np.asarray(values), bits[index], reference, index)
            elif column_type == "numeric categories" and by_value:
                values = _round_values(np.asarray(values), bits[index], reference, index)
                values = pd.Categorical(values.astype(float))
            columns[index] = Column(column_type, values)
        return replace(table, data=columns)
    if table.data.dtype.itemsize == 1:  # exact in every floating-point type
        return table
    if (bits == 32).all():
        return replace(table, data=_cast_to_float32(table.data))
    if table.is_sparse:
        return table
    matrix = np.array(table.data, np.result_type(table.data.dtype, np.float32))
    for index in indices:
        matrix[:, index] = _round_values(matrix[:, index], bits[index], reference, index)
    return replace(table, data=matrix)


def _get_dtype_bits(table: Table) -> np.ndarray:
    """The bit width of each column's floating-point type; 64 for any other type."""

    def get_bits(dtype: np.dtype) -> int:
        return 8 * dtype.itemsize if dtype.kind == "f" else 64

    if table.is_matrix:
        return np.full(table.shape[1], get_bits(table.data.dtype))
    return np.array([get_bits(column.values.dtype) for column in table.data])


def _infer_value_bits(table: Table) -> np.ndarray:
    """The narrowest type that holds a sample of each column exactly, if it rounded any column."""
    indices = np.flatnonzero(np.isin(table.column_types, NUMERIC_TYPES))
    rows = get_evenly_spaced_indices(len(table), _MAX_SAMPLED_ROWS)
    values = np.nan_to_num(table.to_matrix(indices, rows))
    bits = np.full(table.shape[1], 64)
    for width in (32, 16):
        with np.errstate(over="ignore"):
            rounded = values.astype(f"float{width}")
        # Rounding fills the low mantissa bits; short fractions such as 0.5 leave them 0.
        was_rounded = (rounded.view(f"uint{width}") % 16 != 0) & (values % 1 != 0)
        is_exact = (rounded == values).all(axis=0)
        if was_rounded[:, is_exact].any():
            bits[indices[is_exact]] = width
    return bits


def _round_values(values: np.ndarray, bits: int, reference: Table, index: int) -> np.ndarray:
    if bits == 32:
        return _cast_to_float32(values)
    # Values beyond the magnitude of the reference match none of it, and would lose many digits.
    max_magnitude = np.abs(np.nan_to_num(np.asarray(reference.get_column(index)))).max()
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float16)
    return np.where(np.abs(rounded) <= max_magnitude, rounded.astype(np.float32), values)


def _cast_to_float32(values: Matrix) -> Matrix:
    """The values in float32, or unchanged if one of them would overflow."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    has_overflow = np.isinf(rounded.data if sparse.issparse(rounded) else rounded).any()
    return values if has_overflow else rounded
