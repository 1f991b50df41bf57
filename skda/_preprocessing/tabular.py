"""Impute, standardize and encode the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.columns import CATEGORICAL_TYPES
from skda._data.containers import to_dense
from skda._data.samples import RowSelector, Samples
from skda._data.schema import Schema
from skda._data.spelling import count_categories
from skda._data.table import Table, as_table, find_nonzero_columns
from skda._preprocessing.column_statistics import Moments, compute_moments
from skda._preprocessing.outliers import read_valid_values
from skda._utils.chunking import make_row_slices
from skda._utils.types import Matrix, State

MAX_COMPARED_CATEGORIES = 256
# Exact in float32, and so small that a code is negligible wherever it is read as a number.
CODE_UNIT = 2.0**-24
_SOFT_CLIP_BOUND = 3.0
_MIN_CLIP_BOUND = 4.0
_CLIP_TO_INLIER_RATIO = 1.5
_MAX_UNPRUNED_COLUMNS = 8192

Clipping = Literal["soft", "hard", "none"]


@dataclass(frozen=True)
class TabularPreprocessor:
    """The fitted preprocessing of a table, as plain arrays.

    The output has the ``numeric_columns``, an indicator for the ``missing_indicator_columns`` among
    them, a one-hot block for each column in ``categories``, and a code for each column in
    ``embedded_categories``.

    ``clipping`` applies to the standardized values; ``"none"`` only imputes missing ones. Numbers
    outside ``valid_bounds`` are missing values. With ``impute_unknown``, the one-hot block of an
    unknown category is its mean.
    """

    numeric_columns: np.ndarray
    missing_indicator_columns: np.ndarray
    categories: dict[int, np.ndarray]
    mean: np.ndarray
    inverse_scale: np.ndarray
    clip_bound: np.ndarray
    clipping: Clipping
    valid_bounds: np.ndarray | None = None
    impute_unknown: bool = False
    embedded_categories: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, tables: list[Table], schema: Schema, clipping: Clipping, skipped: Sequence[int] = ()
    ) -> Self:
        """A preprocessor for comparing the tables, which keeps the frequent categories only."""
        numeric, categorical = split_columns(schema, skipped)
        numeric, moments = select_numeric_columns(tables, numeric)
        frequencies = {}
        for index in categorical:
            counts = count_repeated_values(tables, index)
            is_frequent = counts.rank(method="first", ascending=False) <= MAX_COMPARED_CATEGORIES
            frequencies[index] = counts[is_frequent] / sum(map(len, tables))
        return cls.from_statistics(numeric, moments, frequencies, clipping)

    @classmethod
    def from_statistics(
        cls,
        numeric: np.ndarray,
        moments: Moments,
        frequencies: dict[int, pd.Series],
        clipping: Clipping,
        embedded_categories: dict[int, np.ndarray] | None = None,
    ) -> Self:
        """``frequencies`` holds the relative frequency of each category of each one-hot column."""
        indicator_columns = np.flatnonzero(moments.missing_fraction)
        indicator_means = moments.missing_fraction[indicator_columns]
        mean = np.concatenate([moments.mean, indicator_means, *frequencies.values()])
        if len(mean) == 0 and not embedded_categories:
            raise ValueError("X holds only identifiers: no value occurs twice. Add other columns.")
        # Indicators get the scale of any binary column. A constant column is multiplied by 0, as
        # no weight is learned for the other values that it may take later.
        scale = np.where(mean > 0, 0.5, 0.0)
        scale[: len(numeric)] = moments.scale
        inverse_scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        margin = np.zeros(len(mean))
        margin[: len(numeric)] = _CLIP_TO_INLIER_RATIO * moments.max_inlier_deviation
        return cls(
            numeric_columns=numeric,
            missing_indicator_columns=indicator_columns,
            categories={key: series.index.to_numpy(object) for key, series in frequencies.items()},
            mean=mean,
            inverse_scale=inverse_scale,
            clip_bound=np.maximum(_MIN_CLIP_BOUND, margin * inverse_scale),
            clipping=clipping,
            embedded_categories=embedded_categories or {},
        )

    @property
    def width(self) -> int:
        return len(self.mean) + len(self.embedded_categories)

    @property
    def category_counts(self) -> dict[int, int]:
        """The number of categories of each output column that holds codes."""
        return dict(enumerate(map(len, self.embedded_categories.values()), len(self.mean)))

    def to_state(self) -> State:
        return {
            "type": "tabular",
            "numeric_columns": self.numeric_columns,
            "missing_indicator_columns": self.missing_indicator_columns,
            "categories": self.categories,
            "mean": self.mean,
            "inverse_scale": self.inverse_scale,
            "clip_bound": self.clip_bound,
            "clipping": self.clipping,
            "valid_bounds": self.valid_bounds,
            "impute_unknown": self.impute_unknown,
            "embedded_categories": self.embedded_categories,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            numeric_columns=state["numeric_columns"],
            missing_indicator_columns=state["missing_indicator_columns"],
            categories=state["categories"],
            mean=state["mean"],
            inverse_scale=state["inverse_scale"],
            clip_bound=state["clip_bound"],
            clipping=state["clipping"],
            valid_bounds=state["valid_bounds"],
            impute_unknown=state["impute_unknown"],
            embedded_categories=state["embedded_categories"],
        )

    def transform(
        self, samples: Samples, rows: RowSelector = slice(None), out: np.ndarray | None = None
    ) -> np.ndarray:
        """Transform rows of a conforming table to a dense matrix, float32 by default."""
        table = as_table(samples)
        if out is None:
            out = np.empty((table.count_selected(rows), self.width), np.float32)
        codes = self._encode_categories(table, rows)
        one_hot_codes, embedded_codes = np.split(codes, [len(self.categories)], axis=1)
        chunk_width = min(8 * self.width, max(self.width, 1024))  # chunks fit in the CPU cache
        for chunk in make_row_slices(len(out), chunk_width):
            if isinstance(rows, slice):
                span = range(len(table))[rows][chunk]
                numbers = self._read_numbers(table, slice(span.start, span.stop))
            else:
                numbers = self._read_numbers(table, rows[chunk])
            self._write_chunk(out[chunk, : len(self.mean)], numbers, one_hot_codes[chunk])
        out[:, len(self.mean) :] = (embedded_codes + 1) * CODE_UNIT
        return out

    def transform_sparse(self, table: Table) -> sparse.csr_array:
        """Transform to a CSR matrix, shifted so that zeros and unset indicators stay zero."""
        numeric_count = len(self.numeric_columns)
        scaled_zero = self._scale_values(np.zeros(self.width))
        shifted_one = self._scale_values(np.ones(self.width)) - scaled_zero
        numbers = sparse.csr_array(self._read_numbers(table, slice(None)))
        indicators = numbers[:, self.missing_indicator_columns]
        indicators.data = (
            np.isnan(indicators.data) * shifted_one[numeric_count + indicators.indices]
        )
        numbers.data = (
            self._scale_values(numbers.data, numbers.indices) - scaled_zero[numbers.indices]
        )
        if self.width == numeric_count:
            return numbers
        indicators.eliminate_zeros()
        rows, columns = self._locate_ones(self._encode_categories(table, slice(None)))
        offset = self._one_hot_offsets[0]
        coordinates = rows.astype(np.int32), (columns - offset).astype(np.int32)
        shape = len(table), self.width - offset
        one_hot = sparse.csr_array((shifted_one[columns], coordinates), shape)
        return sparse.hstack([numbers, indicators, one_hot], format="csr")

    @cached_property
    def _one_hot_offsets(self) -> np.ndarray:
        """The first output column of each one-hot block, then the end of the last."""
        start = len(self.numeric_columns) + len(self.missing_indicator_columns)
        return np.cumsum([start, *map(len, self.categories.values())])

    @cached_property
    def _code_tables(self) -> dict[int, dict[object, int]]:
        return {
            index: {_make_key(category): code for code, category in enumerate(categories)}
            for index, categories in (self.categories | self.embedded_categories).items()
        }

    def _read_numbers(self, table: Table, rows: RowSelector) -> Matrix:
        return read_valid_values(table, self.numeric_columns, rows, self.valid_bounds)

    def _encode_categories(self, table: Table, rows: RowSelector) -> np.ndarray:
        """For each row and categorical column, the index of its category, or -1 if unknown."""
        result = np.empty((table.count_selected(rows), len(self._code_tables)), np.int32)
        for column, (index, code_table) in zip(result.T, self._code_tables.items(), strict=True):
            values = table.get_column(index, rows)
            values = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
            # Only the categories of these rows are looked up, as a column may have millions.
            inverse, used_codes = pd.factorize(values.codes)
            lookup = np.full(len(used_codes), code_table.get(None, -1))
            categories = values.categories.take(used_codes[used_codes >= 0]).tolist()
            lookup[used_codes >= 0] = [code_table.get(_make_key(value), -1) for value in categories]
            column[:] = lookup[inverse]
        return result

    def _locate_ones(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and output column indices of the ones in the one-hot blocks."""
        rows, blocks = np.nonzero(codes >= 0)
        return rows, self._one_hot_offsets[blocks] + codes[rows, blocks]

    def _write_chunk(self, out: np.ndarray, numbers: Matrix, codes: np.ndarray) -> None:
        numeric = slice(len(self.numeric_columns))
        if out.shape[1] > len(self.numeric_columns):
            is_missing = np.isnan(to_dense(numbers[:, self.missing_indicator_columns]))
            self._write_indicators(out, is_missing, codes)
        if isinstance(numbers, np.ndarray):
            out[:, numeric] = self._scale_values(numbers, numeric)
        else:  # all the zeros of a column give one value, so only stored entries need arithmetic
            entries = numbers.tocoo()
            out[:, numeric] = self._scale_values(np.zeros(len(self.numeric_columns)), numeric)
            out[entries.row, entries.col] = self._scale_values(entries.data, entries.col)

    def _write_indicators(self, out: np.ndarray, is_missing: np.ndarray, codes: np.ndarray) -> None:
        # An indicator has two values, so only those need arithmetic.
        zero, one = self._scale_values(np.repeat([[0.0], [1.0]], out.shape[1], axis=1))
        start, offsets = len(self.numeric_columns), self._one_hot_offsets
        out[:, start:] = zero[start:]
        np.copyto(out[:, start : offsets[0]], one[start : offsets[0]], where=is_missing)
        rows, columns = self._locate_ones(codes)
        out[rows, columns] = one[columns]
        if self.impute_unknown:
            for block in np.flatnonzero((codes < 0).any(axis=0)):
                out[codes[:, block] < 0, offsets[block] : offsets[block + 1]] = 0

    def _scale_values(self, values: np.ndarray, columns: RowSelector = slice(None)) -> np.ndarray:
        """Impute the mean, standardize and clip. Overwrites ``values``."""
        if (is_missing := np.isnan(values)).any():
            np.copyto(values, self.mean[columns], where=is_missing)
        if self.clipping == "none":
            return values
        values -= self.mean[columns]
        values *= self.inverse_scale[columns]
        if self.clipping == "hard":
            np.minimum(values, self.clip_bound[columns], out=values)  # twice as fast as `clip`
            np.maximum(values, -self.clip_bound[columns], out=values)
            return values
        scaled = values.clip(-1e9, 1e9, out=values).astype(np.float32)  # squares must be finite
        scaled /= np.sqrt(1 + np.square(scaled / np.float32(_SOFT_CLIP_BOUND)))
        return scaled


def _make_key(category: object) -> object:
    """``None`` for a missing value. A non-integer has the same key in float32 and float64."""
    if not isinstance(category, float) or category % 1 == 0:
        return category
    return None if np.isnan(category) else float(np.float32(category))


def split_columns(schema: Schema, skipped: Sequence[int]) -> tuple[np.ndarray, list[int]]:
    """The indices of the numeric and of the categorical columns that are not ``skipped``."""
    is_numeric = np.array([name not in CATEGORICAL_TYPES for name in schema.column_types])
    is_used = np.isin(np.arange(len(is_numeric)), skipped, invert=True)
    return np.flatnonzero(is_numeric & is_used), np.flatnonzero(~is_numeric & is_used).tolist()


def has_usable_columns(tables: list[Table], schema: Schema) -> bool:
    """Whether a column is numeric or has a repeated category, unlike identifiers and free text."""
    numeric, categorical = split_columns(schema, ())
    return len(numeric) > 0 or any(len(count_repeated_values(tables, i)) for i in categorical)


def select_numeric_columns(
    tables: list[Table], indices: np.ndarray, keep_constant: bool = False
) -> tuple[np.ndarray, Moments]:
    """Column indices and moments. Very wide input, such as hashed text, loses constant columns."""
    if keep_constant or len(indices) <= _MAX_UNPRUNED_COLUMNS:
        return indices, compute_moments(tables, indices)
    nonzero = np.intersect1d(indices, find_nonzero_columns(tables))
    nonzero = nonzero if len(nonzero) else indices[:1]
    moments = compute_moments(tables, nonzero)
    kept = np.flatnonzero((moments.scale > 0) | (moments.missing_fraction > 0))
    kept = kept if len(kept) else np.arange(1)
    return nonzero[kept], moments.take(kept)


def count_values(tables: list[Table], index: int) -> pd.Series:
    """The count of each category of a column, and that of its missing values under NaN."""
    columns = [pd.Categorical(table.get_column(index)) for table in tables]
    counts = count_categories(columns)
    if missing_count := sum(column.isna().sum() for column in columns):
        counts = pd.concat([counts, pd.Series([missing_count], pd.Index([np.nan], object))])
    return counts


def count_repeated_values(tables: list[Table], index: int) -> pd.Series:
    """``count_values`` without the categories that occur once, sorted by category, NaN last."""
    counts = count_values(tables, index)
    return counts[(counts > 1) | counts.index.isna()].sort_index()
