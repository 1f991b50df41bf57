"""Convert a validated table back to the user's container, for a wrapped model."""

from collections.abc import Hashable
from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skda._core.boosters import make_booster_frame
from skda._core.input_conversion import InputConversion, convert_input
from skda._data.containers import (
    get_column_names,
    get_column_order,
    reorder_columns,
    select_frame_columns,
    select_rows,
    to_pandas_or_array,
)
from skda._data.table import Table
from skda._utils.types import Estimator, UserData

# For a pandas source: each column's categories, or None if it is not categorical.
CategoryLayout = dict[Hashable, np.ndarray | None] | None


def get_category_layout(table: Table) -> CategoryLayout:
    if not isinstance(table.original, pd.DataFrame):
        return None
    return {
        name: dtype.categories.to_numpy(object) if isinstance(dtype, pd.CategoricalDtype) else None
        for name, dtype in table.original.dtypes.items()
    }


def order_columns_for_model(X: UserData, model: Estimator) -> UserData:
    """Put a data frame's columns into a fitted model's order, which some models do not check."""
    names, model_names = get_column_names(X), getattr(model, "feature_names_in_", None)
    if names is None or model_names is None:
        return X
    # LightGBM replaces the spaces in a name.
    by_stored_name = {str(name).replace(" ", "_"): name for name in names}
    by_stored_name |= {name: name for name in names if isinstance(name, str)}
    return reorder_columns(X, [by_stored_name.get(name, name) for name in model_names])


def to_input_container(
    table: Table, layout: CategoryLayout, mask_unseen: bool, conversion: InputConversion | None
) -> UserData:
    """The table's rows in the user's container, with the source's order of columns and codes.

    With ``mask_unseen``, categories that the source lacks become missing values. ``conversion`` is
    ``None`` for models of formats 1 and 2, which pass strings unchanged.
    """
    if conversion is not None and conversion["booster"] is not None:
        names = table.column_names if layout is None else list(layout)
        return make_booster_frame(replace(table, column_names=names), conversion["booster"])
    X = table.original
    if table.column_names is not None:
        frame = nw.from_native(X, eager_only=True)
        if frame.columns != table.column_names:
            order = get_column_order(frame.columns, table.column_names, table.input_name)
            X = select_frame_columns(X, order)
    if table.row_indices is not None:
        X = select_rows(X, table.row_indices)
    if conversion is not None and not sparse.issparse(X):
        X = convert_input(X, table, conversion)
    if layout is None or sparse.issparse(X):
        return X
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(to_pandas_or_array(X)).set_axis(list(layout), axis=1).infer_objects()
    return _recode_categoricals(X, layout, mask_unseen)


def _recode_categoricals(
    X: pd.DataFrame, layout: dict[Hashable, np.ndarray | None], mask_unseen: bool
) -> pd.DataFrame:
    """Some libraries read a categorical's codes, which depend on the values that a table holds."""
    for name, categories in layout.items():
        if categories is None:
            continue
        column = X[name].astype("category")
        if column.dtype != X[name].dtype or list(column.cat.categories) != list(categories):
            observed = column.cat.remove_unused_categories().cat.categories
            unseen = () if mask_unseen else observed.difference(categories, sort=False)
            X = X.copy(deep=False)
            X[name] = column.cat.set_categories([*categories, *unseen])
    return X
