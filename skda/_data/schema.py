"""The columns that a model was fitted on, and the validation of other tables against them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda._data.columns import NUMERIC_TYPES, ColumnType, make_missing_column
from skda._data.containers import get_column_order
from skda._data.conversion import Conversions, apply_conversions, learn_conversions
from skda._data.precision import match_precision
from skda._data.table import Table, are_all_strings, read_table
from skda._utils.chunking import make_row_slices
from skda._utils.formatting import format_values
from skda._utils.types import State, UserData
from skda._utils.user_warnings import warn_user

_MAX_REPORTED_COLUMNS = 20


@dataclass(frozen=True)
class Schema:
    """Names (``None`` for an array) and types of columns; ``owner`` names the model in errors.

    If ``conversions`` is ``None``, strings are neither parsed nor respelled.
    """

    owner: str
    column_names: list[Hashable] | None
    column_types: list[ColumnType]
    conversions: Conversions | None = None

    def to_state(self) -> State:
        return {
            "owner": self.owner,
            "column_names": self.column_names,
            "column_types": self.column_types,
            "conversions": self.conversions,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            state["owner"], state["column_names"], state["column_types"], state["conversions"]
        )

    def read(self, X: UserData, input_name: str) -> Table:
        """Read another table as the source was read, and validate it."""
        return self.conform(read_table(X, input_name, self._find_text_columns))

    def conform(self, table: Table) -> Table:
        """The table with these columns and types. Raises an error that lists the differences."""
        return self._convert_values(self._align_columns(table))

    def merge_column_types(self, table: Table) -> Self:
        """Take the types of empty columns, and numeric categories, from a conforming table."""
        column_types = list(self.column_types)
        for index, column_type in enumerate(table.column_types):
            if column_types[index] == "all_missing" or column_type == "numeric categories":
                column_types[index] = column_type
        return replace(self, column_types=column_types)

    def mask_empty_columns(self, table: Table) -> Table:
        """Set the columns that were empty in ``fit`` to missing, as they may hold any type."""
        if table.is_matrix or "all_missing" not in self.column_types:
            return table
        columns = [
            make_missing_column(len(table)) if column_type == "all_missing" else column
            for column_type, column in zip(self.column_types, table.data, strict=True)
        ]
        return replace(table, data=columns)

    def _find_text_columns(self, names: list[Hashable] | None) -> set[int]:
        """The indices of the source's text columns in a table with these column names."""
        indices = {i for i, column_type in enumerate(self.column_types) if column_type == "text"}
        if names is None or self.column_names is None:
            return indices
        text_names = {self.column_names[index] for index in indices}
        return {index for index, name in enumerate(names) if name in text_names}

    def _align_columns(self, table: Table) -> Table:
        names, expected_names = table.column_names, self.column_names
        if names is not None and expected_names is not None and names != expected_names:
            table = table.reorder_columns(get_column_order(names, expected_names, table.input_name))
        if table.shape[1] != len(self.column_types):
            raise ValueError(
                f"{table.input_name} has {table.shape[1]} features, but {self.owner} is expecting "
                f"{len(self.column_types)} features as input. Pass the columns of the source."
            )
        if are_all_strings(expected_names) != table.has_string_names:
            warn_user(
                f"Only one of {table.input_name} and the source has feature names, so their "
                "columns are matched by position. Pass both with names or both without."
            )
        return table

    def _convert_values(self, table: Table) -> Table:
        if self.conversions is not None:
            table = apply_conversions(table, self.column_types, self.conversions)
        if table.column_types != self.column_types:
            self._check_column_types(table)
        _check_finite(table)
        return table

    def _check_column_types(self, table: Table) -> None:
        mismatches = []
        for index, actual in enumerate(table.column_types):
            expected = self.column_types[index]
            types = {actual, expected}
            if len(types) == 1 or "all_missing" in types or types == set(NUMERIC_TYPES):
                continue
            # An empty column of a numeric matrix has the type "numbers".
            if actual != "numbers" or not np.isnan(table.get_column(index)).all():
                name = table.get_column_name(index)
                mismatches.append(f"{name!r} holds {actual} instead of {expected}")
        if mismatches:
            raise ValueError(
                f"Columns of {table.input_name} differ in type from the source: "
                f"{'; '.join(mismatches[:_MAX_REPORTED_COLUMNS])}. Convert them, for example with "
                "pd.to_numeric or astype(str)."
            )


def read_tables(
    X: UserData, X_target: UserData, owner: str, input_name: str = "X"
) -> tuple[Schema, Table, Table | None]:
    """The schema, the source and the optional target, validated against each other."""
    source = read_table(X, input_name)
    schema = Schema(owner, source.column_names, source.column_types)
    target = None
    if X_target is not None:
        target = schema._align_columns(read_table(X_target, "X_target", schema._find_text_columns))
    column_types, conversions = learn_conversions(source, target)
    schema = replace(schema, column_types=column_types, conversions=conversions)
    source = schema._convert_values(source)
    if target is None:
        return schema, source, None
    target = schema._convert_values(target)
    schema = schema.merge_column_types(target)
    return schema, match_precision(source, target), match_precision(target, source)


def _check_finite(table: Table) -> None:
    is_infinite = np.zeros(table.shape[1], bool)
    if table.is_sparse:
        is_infinite[table.data.indices[np.isinf(table.data.data)]] = True
    elif table.is_matrix:
        for rows in make_row_slices(*table.shape):
            is_infinite |= np.isinf(table.data[rows]).any(axis=0)
    else:
        for index, (column_type, values) in enumerate(table.data):
            is_infinite[index] = column_type == "numbers" and np.isinf(values).any()
    if names := list(map(table.get_column_name, np.flatnonzero(is_infinite).tolist())):
        raise ValueError(
            f"{table.input_name} contains infinity in column(s) {format_values(names)}. Replace it "
            "with a finite value, or with NaN to mark it as missing."
        )
