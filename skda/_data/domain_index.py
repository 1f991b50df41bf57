"""Read a continuous domain index, passed as its own argument or as columns of a table."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.containers import (
    drop_columns,
    get_column_names,
    select_columns,
    to_array,
    to_pandas_or_array,
)
from skda._data.labels import check_sample_count
from skda._data.number_parser import parse_numbers
from skda._data.samples import Samples
from skda._data.table import Table, check_shape, read_table
from skda._utils.formatting import format_values
from skda._utils.types import Estimator, UserData

IndexColumns = Hashable | Sequence[Hashable] | None


class IndexedInput(NamedTuple):
    """A table and its domain index, before validation."""

    X: UserData
    domain: UserData


def attach_index(X: UserData, domain: UserData) -> IndexedInput:
    if isinstance(X, IndexedInput) and domain is not None:
        raise ValueError("The domain index is read from index_columns. Pass domain=None.")
    return X if isinstance(X, IndexedInput) else IndexedInput(X, domain)


def find_index_parameters(model: Estimator) -> dict[str, UserData]:
    """Each ``index_columns`` that is set on a model or a nested estimator, by parameter name."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    names = [name for name in params if name.endswith("index_columns")]
    return {name: params[name] for name in names if params[name] is not None}


def resolve_index_columns(
    index_columns: IndexColumns, names: list[Hashable] | None, column_count: int
) -> list[int]:
    """The indices of ``index_columns``. An integer is an index, unless it is a column name."""
    requested: list[Hashable] | list[IndexColumns] = [index_columns]
    if isinstance(index_columns, list | tuple | np.ndarray | pd.Index):
        requested = list(index_columns)
    indices = []
    for column in requested:
        if isinstance(column, bool | np.bool_):
            raise TypeError(f"index_columns must hold column names or indices; got {column}.")
        if names is not None and column in names:
            indices.append(names.index(column))
        elif isinstance(column, Integral) and -column_count <= int(column) < column_count:
            indices.append(int(column) % column_count)
        else:
            available = f"{column_count} unnamed columns"
            if names is not None:
                available = f"the columns {format_values(names)}"
            raise ValueError(
                f"index_columns has {column!r}, but X has {available}. Pass the name or the "
                "position of a column of X."
            )
    if not 0 < len(set(indices)) == len(indices) < column_count:
        raise ValueError(
            f"index_columns={index_columns!r} must name distinct columns, and leave at least one "
            f"of the {column_count} feature(s) of X."
        )
    return indices


def extract_index(table: Table, column_indices: Sequence[int]) -> np.ndarray:
    """These columns as a float matrix; dates are in seconds."""
    column_types = table.column_types
    columns = []
    for index in column_indices:
        name = f" {table.get_column_name(index)!r}" if table.shape[1] > 1 else ""
        description = f"The index{name} in {table.input_name}"
        values = table.get_column(index)
        if column_types[index] == "text":  # an index is numeric, however few values it has
            values = parse_numbers(values, None, description)
        if values is None:
            raise ValueError(
                f"{description} holds text. Pass numbers or dates, or use DANN for named domains."
            )
        values = np.asarray(values, float)
        if not np.isfinite(values).all():
            raise ValueError(f"{description} has missing or infinite values. Impute or drop them.")
        columns.append(values)
    return np.column_stack(columns)


def read_index(values: UserData, input_name: str, samples: Samples) -> Table:
    """Read the domain index of ``samples`` from its own argument."""
    values = to_pandas_or_array(values)
    if np.ndim(values) < 2:
        values = pd.DataFrame({0: values if np.ndim(values) else [values]})
    table = read_table(values, input_name)
    check_sample_count(table.shape, input_name, len(samples), samples.input_name)
    # A single column matches whatever its name is.
    return table if table.shape[1] > 1 else replace(table, column_names=None)


def split_index_columns(
    X: UserData, index_columns: IndexColumns, source_names: list[Hashable] | None
) -> IndexedInput:
    """Split the user's table into the features and the index columns."""
    names = get_column_names(X)
    if names is None:
        X = X.tocsr() if sparse.issparse(X) else to_array(to_pandas_or_array(X), "X")
        check_shape(X.shape, "X")
    elif source_names is not None:  # integer indices refer to the column order of the source
        source_indices = resolve_index_columns(index_columns, source_names, len(source_names))
        index_columns = [source_names[index] for index in source_indices]
    indices = resolve_index_columns(index_columns, names or source_names, X.shape[1])
    return IndexedInput(drop_columns(X, indices), select_columns(X, indices))
