"""Operations on the user's containers: arrays, sparse matrices, tensors and data frames."""

import sys
from collections.abc import Collection, Hashable, Mapping, Sequence

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skda._utils.formatting import format_values
from skda._utils.sklearn_compat import safe_indexing
from skda._utils.types import Matrix, UserData


def count_rows(X: UserData) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def is_dataset(X: object) -> bool:
    """Whether ``X`` yields one sample at a time, as a torch ``Dataset`` or ``DataLoader`` does."""
    if hasattr(X, "shape") or hasattr(X, "__array__") or isinstance(X, Sequence | Mapping):
        return False
    if hasattr(X, "__getitem__") and hasattr(X, "__len__"):
        return True
    return any(base.__module__.startswith("torch.utils.data") for base in type(X).__mro__)


def to_pandas_or_array(data: UserData) -> UserData:
    """Convert tensors, polars and Arrow data to numpy or pandas. Other types are unchanged."""
    torch = sys.modules.get("torch")  # a tensor can only exist once torch is loaded
    if torch is not None and isinstance(data, torch.Tensor):
        data = data.detach().cpu().to_dense()
        return (data.float() if data.dtype == torch.bfloat16 else data).numpy()
    if isinstance(data, np.ndarray | list | pd.DataFrame | pd.Series):
        return data
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        columns = {column.name: _to_pandas_series(column) for column in wrapped.iter_columns()}
        return pd.DataFrame(columns, copy=False)
    return _to_pandas_series(wrapped) if isinstance(wrapped, nw.Series) else data


def _to_pandas_series(column: UserData) -> pd.Series:
    # Not `to_pandas`, which needs pyarrow.
    if column.dtype in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_list(), dtype="category")
    return pd.Series(column.to_numpy(), copy=False)


def to_array(data: UserData, input_name: str) -> np.ndarray:
    """An array that keeps the type of each element. Masked elements become NaN."""
    if isinstance(data, np.ma.MaskedArray):
        filled = np.array(data.data, dtype=None if data.dtype.kind == "f" else object)
        filled[np.ma.getmaskarray(data)] = np.nan
        return filled
    if isinstance(data, np.memmap):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {input_name} differ in length. Pad or drop some.") from error
    # numpy converts the numbers and NaN in a mixed list to strings.
    return np.array(data, dtype=object) if array.dtype.kind in "US" else array


def to_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def get_column_names(X: UserData) -> list[Hashable] | None:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return list(frame.columns) if isinstance(frame, nw.DataFrame) else None


def get_column_order(
    names: Sequence[Hashable], expected_names: Sequence[Hashable], input_name: str
) -> list[int]:
    """The index in ``names`` of each of ``expected_names``. The two sets must be equal."""
    index_by_name = {name: index for index, name in enumerate(names)}
    expected_set = set(expected_names)
    differences = []
    if missing := [name for name in expected_names if name not in index_by_name]:
        differences.append(f"missing: {format_values(missing)}")
    if unexpected := [name for name in names if name not in expected_set]:
        differences.append(f"unexpected: {format_values(unexpected)}")
    if differences:
        raise ValueError(
            f"The columns of {input_name} differ from those of the source "
            f"({'; '.join(differences)}). Rename, add or drop them so that the names match."
        )
    return [index_by_name[name] for name in expected_names]


def select_frame_columns(frame: UserData, indices: list[int]) -> UserData:
    if isinstance(frame, pd.DataFrame):  # its column names may be integers too
        return frame.iloc[:, indices]
    return nw.from_native(frame, eager_only=True)[:, indices].to_native()


def select_columns(X: UserData, indices: list[int]) -> UserData:
    return X[:, indices] if get_column_names(X) is None else select_frame_columns(X, indices)


def drop_columns(X: UserData, indices: list[int]) -> UserData:
    if not indices:
        return X
    return select_columns(X, [index for index in range(X.shape[1]) if index not in indices])


def select_rows(data: UserData, rows: np.ndarray) -> UserData:
    """The rows at these indices, in the same type of container. ``None`` stays ``None``."""
    if data is None:
        return None
    return data.tocsr()[rows] if sparse.issparse(data) else safe_indexing(data, rows)


def concatenate_rows(first: UserData, second: UserData) -> UserData:
    """Stack two tables with the same columns, in the container type of ``first`` if possible."""
    if sparse.issparse(first) or sparse.issparse(second):
        parts = [first, second]
        parts = [X if sparse.issparse(X) else sparse.csr_array(np.asarray(X)) for X in parts]
        return sparse.vstack(parts, format="csr")
    if isinstance(first, np.ndarray):
        return np.concatenate([first, np.asarray(to_pandas_or_array(second))])
    if type(first) is type(second) and not isinstance(first, pd.DataFrame):
        frames = [nw.from_native(X, eager_only=True) for X in (first, second)]
        if frames[0].schema == frames[1].schema:
            return nw.concat(frames).to_native()
    first = to_pandas_or_array(first)
    second = pd.DataFrame(to_pandas_or_array(second)).set_axis(first.columns, axis=1)
    stacked = pd.concat([first, second], ignore_index=True)
    for name, dtype in first.dtypes.items():
        if stacked[name].dtype == dtype:
            continue
        if isinstance(dtype, pd.CategoricalDtype):
            second_categories = pd.Index(second[name].dropna().unique().tolist())
            categories = dtype.categories.union(second_categories, sort=False)
            stacked[name] = pd.Categorical(stacked[name], categories, dtype.ordered)
        elif dtype.kind in "biuf":
            stacked[name] = pd.to_numeric(stacked[name])
    return stacked


def reorder_columns(X: UserData, source_names: Collection[Hashable] | None) -> UserData:
    """Put a data frame that has exactly the source's columns into the source's order."""
    if source_names is None or (names := get_column_names(X)) is None:
        return X
    # A model may accept other columns, so differences are left to it.
    if names == list(source_names) or set(names) != set(source_names):
        return X
    return select_frame_columns(X, get_column_order(names, list(source_names), "X"))
