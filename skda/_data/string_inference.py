"""Decide whether a column of strings holds numbers or categories."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from skda._data.number_parser import (
    MISSING_TOKEN,
    SPREADSHEET_ERROR,
    NumberFormat,
    find_decimal_mark,
    find_unit,
    parse_quantity,
    tabulate_strings,
)
from skda._data.spelling import count_categories

# Zero-padded, or too long for float64.
CODE_PATTERN = re.compile(r"0\d+|\d{16,}")
_LONG_CODE = re.compile(r"\d{16,}")
# Hours, weekdays and days of the month are often cast to strings on purpose.
_MAX_INTEGER_CATEGORIES = 31
_MAX_OTHER_CATEGORIES = 8
_MIN_ROWS_PER_CODE = 5
_MIN_TARGET_COVERAGE = 0.9
_MAX_TOKEN_COUNT = 10
_MAX_TOKEN_FRACTION = 0.02
_MAX_UNIT_COUNT = 5
_MAX_SAMPLED_STRINGS = 300


class _StringSummary(NamedTuple):
    """The rows of ``tabulate_strings`` that are numbers or tokens, and their statistics."""

    numbers: pd.DataFrame
    tokens: pd.DataFrame
    row_count: int
    is_digits: bool
    is_fractional: bool
    is_repeated: bool
    has_many_values: bool


def infer_number_format(
    columns: list[pd.Categorical], description: str, expect_numbers: bool = False
) -> NumberFormat | None:
    """The format of a column's strings in the source and the target, or ``None`` for categories.

    ``expect_numbers`` says that the storage as strings is no evidence for categories, for example
    because the other table stores the column as numbers.
    """
    sample = [string for column in columns for string in column.categories[:_MAX_SAMPLED_STRINGS]]
    if not _may_hold_numbers(sample):
        return None
    strings = tabulate_strings(count_categories(columns))
    if strings["has_text_prefix"][strings["is_number"]].mean() < 0.5:  # "ERR42" among numbers
        strings["is_token"] |= strings["is_number"] & strings["has_text_prefix"]
        strings["is_number"] &= ~strings["has_text_prefix"]
    summary = _summarize_strings(strings)
    numbers, tokens = summary.numbers, summary.tokens
    if numbers.empty:
        is_all_missing = expect_numbers and tokens.empty
        return NumberFormat(decimal_mark="", unit="", tokens=[]) if is_all_missing else None
    if _has_code_syntax(summary) or _has_named_categories(summary, description):
        return None
    expect_numbers |= any(map(SPREADSHEET_ERROR.fullmatch, strings.index[~strings["is_number"]]))
    if not expect_numbers and _is_distributed_as_categories(summary, columns):
        return None
    try:
        unit = find_unit(numbers, None, description)
        decimal_mark = find_decimal_mark(numbers, "", description)
    except ValueError:
        if summary.has_many_values and (summary.is_fractional or not summary.is_repeated):
            raise
        return None  # as categories, "1st" and "2nd" or "6 months" and "1 year" lose little
    frequent_tokens = tokens.index[:_MAX_TOKEN_COUNT].tolist()
    return NumberFormat(decimal_mark=decimal_mark, unit=unit, tokens=frequent_tokens)


def _summarize_strings(strings: pd.DataFrame) -> _StringSummary:
    numbers = strings[strings["is_number"]]
    values = numbers["with_point"].fillna(numbers["with_comma"])
    is_fractional = bool((values != values.round()).any())
    max_categories = _MAX_OTHER_CATEGORIES if is_fractional else _MAX_INTEGER_CATEGORIES
    return _StringSummary(
        numbers=numbers,
        tokens=strings[strings["is_token"]],
        row_count=strings["row_count"].sum(),
        is_digits=all(map(str.isdecimal, numbers.index)),
        is_fractional=is_fractional,
        is_repeated=numbers["row_count"].sum() >= _MIN_ROWS_PER_CODE * len(numbers),
        has_many_values=len(numbers) > max_categories,
    )


def _has_code_syntax(summary: _StringSummary) -> bool:
    numbers = summary.numbers
    # Zero-padded values that rarely repeat are fixed-width numbers, and useless as categories.
    is_mostly_unique = summary.has_many_values and numbers["row_count"].sum() < 2 * len(numbers)
    pattern = _LONG_CODE if is_mostly_unique else CODE_PATTERN
    if any(map(pattern.fullmatch, numbers.index.tolist())):
        return True
    unit_count = numbers["unit"].nunique()
    if numbers["has_text_prefix"].any():  # "shop 12" and "E11.9" are codes, "approx 12.5" is not
        return bool(unit_count > 1 or not (summary.is_fractional and summary.has_many_values))
    if summary.is_digits and summary.is_repeated:
        return _are_sparse_codes(numbers["with_point"])
    return bool(unit_count > _MAX_UNIT_COUNT)  # addresses or seat numbers


def _has_named_categories(summary: _StringSummary, description: str) -> bool:
    """Whether the strings that are not numbers are too many to be read as missing values."""
    numbers, tokens = summary.numbers, summary.tokens
    are_frequent = tokens["row_count"].sum() > max(1, _MAX_TOKEN_FRACTION * summary.row_count)
    are_diverse = len(tokens) > _MAX_TOKEN_COUNT
    if not are_frequent:
        return are_diverse and summary.is_repeated
    if summary.is_repeated or not summary.is_fractional:
        return are_diverse or len(numbers) <= _MAX_INTEGER_CATEGORIES  # "1", "2", "3 or more"
    if are_diverse:
        raise ValueError(
            f"{description} mixes numbers such as {numbers.index[0]!r} with {len(tokens)} other "
            f"strings such as {tokens.index[0]!r}. Use pd.to_numeric(column, errors='coerce'), or "
            "column.astype('category') if it holds categories."
        )
    return False


def _is_distributed_as_categories(summary: _StringSummary, columns: list[pd.Categorical]) -> bool:
    """Whether values repeat enough that one-hot columns suit both codes and numbers."""
    value_count = len(summary.numbers)
    row_count = summary.numbers["row_count"].sum()
    if summary.is_digits and not summary.has_many_values:
        return bool(row_count >= 2 * value_count)
    # One token is enough to make a CSV reader store numbers as strings.
    if row_count < summary.row_count or not summary.is_repeated:
        return False
    has_few_values = summary.is_digits or value_count <= _MAX_OTHER_CATEGORIES
    return has_few_values and _get_target_coverage(columns) >= _MIN_TARGET_COVERAGE


def _may_hold_numbers(sample: list[str]) -> bool:
    """A fast check that avoids a full parse of most identifier and text columns."""
    if any(map(_LONG_CODE.fullmatch, sample)):
        return False
    quantities = [parse_quantity(text) for text in sample if not MISSING_TOKEN.fullmatch(text)]
    number_count = sum(
        not np.isnan([quantity.with_point, quantity.with_comma]).all()
        and not (quantity.has_text_prefix and quantity.with_point % 1 == 0)
        for quantity in quantities
    )
    return 2 * number_count >= len(quantities)


def _are_sparse_codes(values: pd.Series) -> bool:
    """Whether integers have a similar width and skip most of their range, as postal codes do."""
    is_sparse = values.max() - values.min() > 5 * len(values)
    has_similar_widths = values.max() < 100 * values.min()
    return bool(is_sparse and has_similar_widths and len(values) > _MAX_OTHER_CATEGORIES)


def _get_target_coverage(columns: list[pd.Categorical]) -> float:
    """The fraction of the target's values that occur in the source."""
    counts = count_categories(columns[-1:])
    return float(counts[counts.index.isin(columns[0].categories)].sum() / counts.sum())
