"""Pass the parsed numbers and normalized category spellings to a wrapped model."""

from typing import TypedDict

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from skda._core.boosters import BoosterInput, plan_booster_input
from skda._core.meta_estimators import iter_estimators
from skda._data.columns import is_categorical_dtype
from skda._data.containers import to_pandas_or_array
from skda._data.schema import Schema
from skda._data.spelling import match_spelling, respell_categorical
from skda._data.table import Table
from skda._utils.types import Estimator, UserData

_KNOWN_PACKAGES = ("sklearn.", "skda.")


class InputConversion(TypedDict):
    """By column index, the source's exact spellings and the columns that stay unparsed."""

    spellings: dict[int, np.ndarray]
    unparsed: list[int]
    booster: BoosterInput | None


def plan_input_conversion(tables: list[Table], schema: Schema, model: Estimator) -> InputConversion:
    """Plan the input of an estimator or a list of candidates. ``tables`` starts with the source."""
    assert schema.conversions is not None
    source = tables[0]
    plan = InputConversion(spellings={}, unparsed=[], booster=plan_booster_input(tables, model))
    if plan["booster"] is not None:
        return plan
    for index, vocabulary in schema.conversions["vocabularies"].items():
        # The schema strips spaces, but a user's encoder is fitted on the source as it is.
        distinct = _get_column(source.original, index).dropna().unique()
        spellings = pd.Series(np.asarray(distinct, dtype=object), dtype=object)
        is_known = spellings.astype(str).str.strip().isin(vocabulary)
        plan["spellings"][index] = spellings[is_known].to_numpy(object)
    if has_custom_transformer(model):  # which may remove the unit itself
        formats = schema.conversions["number_formats"]
        plan["unparsed"] = [
            index
            for index in source.converted_columns
            if index in formats and formats[index]["unit"]
        ]
    return plan


def convert_input(X: UserData, table: Table, plan: InputConversion) -> UserData:
    """``X``, the user's container of the table's rows; a copy only if a value changes."""
    columns = {
        index: pd.Series(table.get_column(index))
        for index in table.converted_columns
        if index not in plan["unparsed"]
    }
    for index, spellings in plan["spellings"].items():
        if (respelled := _respell_column(_get_column(X, index), spellings)) is not None:
            columns[index] = respelled
    return _replace_columns(X, columns) if columns else X


def _respell_column(column: pd.Series, spellings: np.ndarray) -> pd.Series | None:
    """The column in the source's spellings, or None if it has them already."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        respelled = respell_categorical(column.array, spellings)
        return None if respelled is column.array else pd.Series(respelled)
    codes, distinct = pd.factorize(column)
    original = np.asarray(distinct, dtype=object)
    matched = match_spelling(original, spellings)
    has_strings = [isinstance(value, str) for value in matched]
    if (matched == original).all() and len(set(has_strings)) < 2:
        return None
    if any(has_strings):  # encoders reject a mixture of strings and numbers
        matched = np.array([str(value) for value in matched], dtype=object)
    values = pd.Series(np.where(codes < 0, column.to_numpy(object), matched[codes]), dtype=object)
    is_string_dtype = column.dtype.kind in "OU" and not is_categorical_dtype(column.dtype)
    return values.astype(column.dtype) if is_string_dtype else values


def _get_column(X: UserData, index: int) -> pd.Series:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, index]
    if isinstance(X, np.ndarray):
        return pd.Series(X[:, index], dtype=object)
    frame = nw.from_native(X, eager_only=True)
    return to_pandas_or_array(frame.get_column(frame.columns[index]).to_native())


def _replace_columns(X: UserData, columns: dict[int, pd.Series]) -> UserData:
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for index, column in columns.items():
            X.isetitem(index, column.set_axis(X.index))
        return X
    if isinstance(X, np.ndarray):
        X = X.astype(object)
        for index, column in columns.items():
            X[:, index] = column
        return X
    frame = nw.from_native(X, eager_only=True)
    replacements = [
        _make_series(frame, frame.columns[index], column) for index, column in columns.items()
    ]
    return frame.with_columns(*replacements).to_native()


def _make_series(
    frame: nw.DataFrame[UserData], name: str, column: pd.Series
) -> nw.Series[UserData]:
    """A polars or Arrow column, with nulls for missing values."""
    values = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.kind == "f":
        return nw.new_series(name, values, nw.Float64(), backend=frame.implementation)
    series = nw.new_series(name, values, backend=frame.implementation)
    return series.cast(nw.Categorical()) if is_categorical_dtype(column.dtype) else series


def has_custom_transformer(model: Estimator) -> bool:
    """Whether a model has a transformer whose code is neither scikit-learn's nor skda's."""
    return any(
        isinstance(part, FunctionTransformer)
        or (hasattr(part, "transform") and not type(part).__module__.startswith(_KNOWN_PACKAGES))
        for part in iter_estimators(model)
    )
