"""Learn in ``fit`` how each column's values are converted, and apply that to any table."""

import re
from collections.abc import Container
from dataclasses import replace
from typing import TypedDict

import numpy as np
import pandas as pd

from skda._data.columns import NUMERIC_TYPES, Column, ColumnType, make_missing_column
from skda._data.number_parser import MISSING_TOKEN, NumberFormat, find_unit, parse_numbers
from skda._data.spelling import learn_vocabulary, normalize_category, respell_categorical
from skda._data.string_inference import infer_number_format
from skda._data.table import Table

# The names that pandas, Arrow and polars give to a row index that was saved without a name.
ROW_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|")


class Conversions(TypedDict):
    """By column index: formats of numeric strings, spellings of categories, saved row indices."""

    number_formats: dict[int, NumberFormat]
    vocabularies: dict[int, np.ndarray]
    row_indices: list[int]


def learn_conversions(source: Table, target: Table | None) -> tuple[list[ColumnType], Conversions]:
    """The type of each column after conversion, and the conversions. Columns must be aligned."""
    tables = [source] if target is None else [source, target]
    column_types = source.column_types
    conversions = Conversions(number_formats={}, vocabularies={}, row_indices=[])
    if all(table.is_matrix for table in tables):
        return column_types, conversions
    conversions["number_formats"] = _infer_number_formats(tables)
    target_types = tables[-1].column_types
    for index, source_type in enumerate(column_types):
        is_text_in_target_only = source_type == "all_missing" and target_types[index] == "text"
        if _is_saved_row_index(source, index):
            conversions["row_indices"].append(index)
        elif index in conversions["number_formats"]:
            column_types[index] = source_type if source_type in NUMERIC_TYPES else "numbers"
        elif source_type == "text" or is_text_in_target_only:
            columns = [_get_strings(table, index) for table in tables]
            conversions["vocabularies"][index] = learn_vocabulary(columns)
    return column_types, conversions


def apply_conversions(
    table: Table, expected_types: list[ColumnType], conversions: Conversions
) -> Table:
    """Convert an aligned table. A column that cannot be converted keeps its type."""
    if table.is_matrix and not any(conversions.values()):
        return table
    replacements = {}
    for index, column_type in enumerate(table.column_types):
        if column := _convert_column(table, index, column_type, expected_types[index], conversions):
            replacements[index] = column
    if not replacements:
        return table
    columns = [
        replacements.get(index) or Column(column_type, table.get_column(index))
        for index, column_type in enumerate(table.column_types)
    ]
    converted = tuple(index for index in replacements if columns[index].column_type == "numbers")
    return replace(table, data=columns, converted_columns=converted)


def _convert_column(
    table: Table,
    index: int,
    column_type: ColumnType,
    expected_type: ColumnType,
    conversions: Conversions,
) -> Column | None:
    """The converted column, or ``None`` if it is unchanged."""
    if index in conversions["row_indices"]:
        # The row number would leak the label of a sorted file.
        return Column("numbers", np.zeros(len(table)))
    if (vocabulary := conversions["vocabularies"].get(index)) is not None:
        if column_type == "text" or (column_type in NUMERIC_TYPES and _has_codes(vocabulary)):
            return Column("text", respell_categorical(_get_strings(table, index), vocabulary))
        return None
    number_format = conversions["number_formats"].get(index)
    if column_type == "text":
        values = table.get_column(index)
        if expected_type in NUMERIC_TYPES:
            numbers = parse_numbers(values, number_format, table.describe_column(index))
            return None if numbers is None else Column("numbers", numbers)
        if all(map(MISSING_TOKEN.fullmatch, values.categories)):
            return make_missing_column(len(table))
    if number_format is not None and column_type == "all_missing":
        return Column("numbers", np.full(len(table), np.nan))
    if number_format is not None and column_type == "numbers":
        # Raises if the strings had a multiplier such as "%", which makes plain numbers ambiguous.
        unitless = pd.DataFrame({"unit": [""]}, table.get_column(index)[:1].tolist())
        find_unit(unitless, number_format["unit"], table.describe_column(index))
    return None


def _infer_number_formats(tables: list[Table]) -> dict[int, NumberFormat]:
    types_by_column = list(zip(*(table.column_types for table in tables), strict=True))

    def infer_formats(expect_numbers: bool, skipped: Container[int]) -> dict[int, NumberFormat]:
        formats = {}
        for index, types in enumerate(types_by_column):
            if "text" not in types or "dates" in types or index in skipped:
                continue
            text_tables = [table for i, table in enumerate(tables) if types[i] == "text"]
            storages = [table.text_storage[table.get_column_name(index)] for table in text_tables]
            if types[0] == "text" and storages[0] == "categorical":
                continue
            has_numbers = "mixed" in storages or not set(types).isdisjoint(NUMERIC_TYPES)
            columns = [table.get_column(index) for table in text_tables]
            description = text_tables[0].describe_column(index)
            number_format = infer_number_format(columns, description, expect_numbers or has_numbers)
            if number_format is not None:
                formats[index] = number_format
        return formats

    formats = infer_formats(expect_numbers=False, skipped=())
    # If even plain decimals are strings, as after read_csv(dtype=str), dtypes carry no information.
    has_plain_decimals = any(item["decimal_mark"] and not item["unit"] for item in formats.values())
    if has_plain_decimals and set(tables[0].column_types).isdisjoint(NUMERIC_TYPES):
        formats |= infer_formats(expect_numbers=True, skipped=formats)
    return formats


def _get_strings(table: Table, index: int) -> pd.Categorical:
    """A column as a categorical of strings; integers are written without a decimal point."""
    values = pd.Categorical(table.get_column(index))
    if values.categories.dtype.kind in "biuf":
        strings = [str(value).removesuffix(".0") for value in values.categories.to_numpy()]
        return pd.Categorical.from_codes(values.codes, pd.Index(strings, dtype=object))
    return values


def _has_codes(vocabulary: np.ndarray) -> bool:
    """Whether the most frequent category, apart from missing-value tokens, is a number."""
    first = next((entry for entry in vocabulary if not MISSING_TOKEN.fullmatch(entry)), "")
    return re.fullmatch(r"-?[\d.]+", normalize_category(first)) is not None


def _is_saved_row_index(table: Table, index: int) -> bool:
    name = table.get_column_name(index)
    has_index_name = isinstance(name, str) and ROW_INDEX_NAME.fullmatch(name) is not None
    return has_index_name and table.shape[1] > 1 and table.get_column(index).dtype.kind in "iu"
