"""A common representation of arrays, sparse matrices, tensors and data frames."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skda._data.columns import Column, ColumnType, ColumnValues, is_categorical_dtype, read_column
from skda._data.containers import is_dataset, to_array, to_pandas_or_array
from skda._data.samples import RowSelector, Samples
from skda._utils.formatting import format_values
from skda._utils.types import Matrix, UserData

# Maps a table's column names to the indices of the columns that are known to hold text.
type TextColumnFinder = Callable[[list[Hashable] | None], set[int]]
type TextStorage = Literal["strings", "categorical", "mixed"]

_IMAGE_HINT = "Only deep methods accept images; convert them with skda.deep.extract_features."


@dataclass(frozen=True)
class Table(Samples):
    """Tabular samples, which share memory with the user's data where possible.

    ``data`` is a numeric matrix (dense or CSR) or a list of ``Column``. ``text_storage`` tells, by
    column name, how ``original`` stores each text column. ``converted_columns`` holds the
    indices of the numeric columns whose values the schema derived from those in ``original``.
    """

    shape: tuple[int, int]
    column_names: list[Hashable] | None = None
    text_storage: dict[Hashable, TextStorage] = field(default_factory=dict)
    converted_columns: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def is_matrix(self) -> bool:
        return not isinstance(self.data, list)

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.data))

    @property
    def column_types(self) -> list[ColumnType]:
        if self.is_matrix:
            return ["numbers"] * self.shape[1]
        return [column.column_type for column in self.data]

    @property
    def has_string_names(self) -> bool:
        return are_all_strings(self.column_names)

    def get_column_name(self, index: int) -> Hashable:
        return int(index) if self.column_names is None else self.column_names[index]

    def describe_column(self, index: int) -> str:
        return f"Column {self.get_column_name(index)!r} of {self.input_name}"

    def get_column(self, index: int, rows: RowSelector = slice(None)) -> ColumnValues:
        if not self.is_matrix:
            return self.data[index].values[rows]
        if self.is_sparse:
            return self.data[rows][:, [index]].toarray().ravel()
        return self.data[rows, index]

    def to_matrix(self, column_indices: np.ndarray, rows: RowSelector) -> Matrix:
        """Numeric columns as a new float64 matrix, sparse if the table is."""
        if self.is_matrix:
            matrix = self.data[rows]
            if not np.array_equal(column_indices, np.arange(self.shape[1])):
                matrix = matrix[:, column_indices]
            return matrix.astype(float) if self.is_sparse else np.array(matrix, float)
        columns = np.empty((len(column_indices), self.count_selected(rows)))
        for column, index in zip(columns, column_indices, strict=True):
            column[:] = self.get_column(index, rows)
        return columns.T

    def take(self, rows: np.ndarray) -> Self:
        if self.is_matrix:
            data = self.data[rows]
        else:
            data = [Column(column_type, values[rows]) for column_type, values in self.data]
        shape = len(rows), self.shape[1]
        row_indices = self.get_original_indices(rows)
        index = None if self.index is None else self.index[rows]
        return replace(self, data=data, shape=shape, row_indices=row_indices, index=index)

    def reorder_columns(self, indices: list[int]) -> Self:
        names = [self.get_column_name(index) for index in indices]
        return replace(self, data=[self.data[index] for index in indices], column_names=names)


def as_table(samples: Samples) -> Table:
    """Narrow the type of samples that are known to be tabular."""
    assert isinstance(samples, Table)
    return samples


def find_nonzero_columns(tables: list[Table]) -> np.ndarray:
    """The indices of the columns with a stored entry; of all columns if a table is dense."""
    width = tables[0].shape[1]
    if not all(table.is_sparse for table in tables):
        return np.arange(width)
    return np.flatnonzero(sum(np.bincount(table.data.indices, minlength=width) for table in tables))


def are_all_strings(names: list[Hashable] | None) -> bool:
    return names is not None and all(isinstance(name, str) for name in names)


def read_table(X: UserData, input_name: str, find_text: TextColumnFinder | None = None) -> Table:
    """Read and validate a table, which ``input_name`` names in errors."""
    if is_dataset(X):
        raise TypeError(f"{input_name} must be a table; got {type(X).__name__}. {_IMAGE_HINT}")
    is_frame = isinstance(X, pd.DataFrame)
    if not is_frame and not isinstance(X, np.ndarray):
        wrapped = nw.from_native(X, pass_through=True)
        if isinstance(wrapped, nw.LazyFrame):
            return read_table(wrapped.collect().to_native(), input_name, find_text)
        is_frame = isinstance(wrapped, nw.DataFrame)
    data = to_pandas_or_array(X)
    if not is_frame and not sparse.issparse(data):
        data = to_array(data, input_name)
    check_shape(data.shape, input_name)
    if is_frame:
        return replace(_read_frame(data, input_name, list(data.columns), find_text), original=X)
    if sparse.issparse(data):
        data = sparse.csr_array(check_array(data, accept_sparse="csr", ensure_all_finite=False))
        if not data.has_canonical_format:
            data = data.copy()
            data.sum_duplicates()
    if data.dtype.kind in "biuf":
        return Table(input_name, data, data.shape, original=data)
    if data.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: pass {input_name} as real numbers.")
    return replace(_read_frame(pd.DataFrame(data), input_name, None, find_text), original=data)


def _read_frame(
    frame: pd.DataFrame,
    input_name: str,
    names: list[Hashable] | None,
    find_text: TextColumnFinder | None,
) -> Table:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{input_name} has repeated column names: {format_values(repeated)}. Rename them."
        )
    text_indices = find_text(names) if find_text else ()
    columns, text_storage = [], {}
    for index, (name, series) in enumerate(frame.items()):
        columns.append(
            read_column(series, f"Column {name!r} of {input_name}", index in text_indices)
        )
        if columns[-1].column_type == "text":
            text_storage[name] = _get_text_storage(series)
    return Table(input_name, columns, frame.shape, names, text_storage)


def _get_text_storage(series: pd.Series) -> TextStorage:
    if is_categorical_dtype(series.dtype):
        return "categorical"
    return "mixed" if pd.api.types.infer_dtype(series.dropna()).startswith("mixed") else "strings"


def check_shape(shape: tuple[int, ...], input_name: str) -> None:
    if shape and shape[0] == 0:
        raise ValueError(f"{input_name} is empty: it has 0 sample(s). Pass at least one row.")
    if len(shape) != 2:
        remedy = "reshape(-1, 1) for one column, reshape(1, -1) for one row."
        if len(shape) > 2:
            remedy = f"reshape(len(X), -1). {_IMAGE_HINT}"
        raise ValueError(f"{input_name} must be 2D; got shape {shape}. Reshape your data: {remedy}")
    if shape[1] == 0:
        raise ValueError(
            f"{input_name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
