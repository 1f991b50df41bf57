"""Compare the rows of two tables by value."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.containers import to_pandas_or_array
from skda._utils.types import UserData


def contains_rows(table: UserData, subset: UserData) -> bool:
    """Whether ``subset`` can be obtained by selecting rows of ``table`` without replacement."""
    if subset is table:
        return True
    table, subset = to_pandas_or_array(table), to_pandas_or_array(subset)
    if not (_is_array(table) and _is_array(subset)):
        return False
    return subset.shape[0] <= table.shape[0] and _hash_rows(subset) <= _hash_rows(table)


def _is_array(X: object) -> bool:
    return sparse.issparse(X) or isinstance(X, np.ndarray | pd.DataFrame | pd.Series)


def _hash_rows(X: UserData) -> Counter[int]:
    if sparse.issparse(X):
        matrix = X.tolil()
        return Counter(hash(repr(row)) for row in zip(matrix.rows, matrix.data, strict=True))
    X = np.asarray(X).reshape(len(X), -1)
    return Counter(hash(repr(row.tolist()) if X.dtype == object else row.tobytes()) for row in X)
