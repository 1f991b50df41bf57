"""Infer the type of a table's column and read its values, whatever its dtype."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from skda._data.number_parser import MISSING_TOKEN

ColumnType = Literal["numbers", "text", "dates", "numeric categories", "all_missing"]
CATEGORICAL_TYPES = ("text", "numeric categories")
NUMERIC_TYPES = ("numbers", "numeric categories")

# A pandas.Categorical, or a numeric array with NaN for missing values. The column type tells which.
type ColumnValues = Any

_NUMERIC_INFERRED_DTYPES = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")
_PANDAS_DURATION = re.compile(r"-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_OF_DAY = r"\d\d?:\d\d[\d:.]*( ?[ap]m)?( ?[a-z]{3,4}| ?[-+][\d:]+)?"
_NON_ISO_DATE = re.compile(
    rf"([a-z]+,? )?(\d\d?\W?{_MONTH}\W*|{_MONTH}\W+\d\d?\W+)\d{{2,4}}(\W+{_TIME_OF_DAY})?"
    rf"|[\d./-]+,? {_TIME_OF_DAY}"
    r"|[0-3]?\d(?P<separator>[./-])[0-3]?\d(?P=separator)(19|20)?\d\d"
    r"|(19|20)\d\d[./-]\d\d?[./-]\d\d?",
    re.IGNORECASE,
)
_NULL_DATE_YEARS = ["", "0000", "0001", "9999"]
_MAX_DATE_CATEGORIES = 8
_MAX_CHECKED_STRINGS = 1000


class Column(NamedTuple):
    column_type: ColumnType
    values: ColumnValues


def make_missing_column(row_count: int) -> Column:
    return Column("all_missing", np.broadcast_to(np.float32("nan"), row_count))


def is_categorical_dtype(dtype: object) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")


def read_column(series: pd.Series, description: str, is_text: bool = False) -> Column:
    """Read a column, which ``description`` names in errors. Numpy numbers are not copied.

    Strings other than ISO dates and durations are text; the schema parses those that are numbers.
    With ``is_text``, strings are text even if they look like dates.
    """
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        values = series.to_numpy()
        is_empty = np.isnan(values[:1]).all() and np.isnan(values).all()
        return make_missing_column(len(values)) if is_empty else Column("numbers", values)
    if series.isna().all():
        return make_missing_column(len(series))
    if dtype.kind in "biuf":
        return Column("numbers", series.to_numpy(float, na_value=np.nan))
    if isinstance(dtype, pd.PeriodDtype):
        return _read_dates(series.dt.to_timestamp())
    if dtype.kind in "mM":
        return _read_dates(series) if dtype.kind == "M" else _read_durations(series)
    try:
        codes, uniques = pd.factorize(series)
    except TypeError as error:
        raise _make_type_error(description, "lists, dicts or arrays") from error
    uniques = np.asarray(uniques, dtype=object)
    is_known_text = is_text and pd.api.types.infer_dtype(uniques) == "string"
    is_categorical = is_known_text or is_categorical_dtype(dtype)
    column_type, values = _read_uniques(uniques, is_categorical, description)
    if column_type == "all_missing":
        return make_missing_column(len(series))
    return Column(column_type, pd.api.extensions.take(values, codes, allow_fill=True))


def _read_uniques(uniques: np.ndarray, is_categorical: bool, description: str) -> Column:
    """Read the distinct values of a column, which are usually few."""
    inferred_dtype = pd.api.types.infer_dtype(uniques)
    are_numbers = all(isinstance(value, int | float | np.number) for value in uniques)
    if are_numbers or inferred_dtype in _NUMERIC_INFERRED_DTYPES:
        numbers = uniques.astype(float)
        if not is_categorical:
            return Column("numbers", numbers)
        if len(pd.unique(numbers)) < len(uniques):
            raise ValueError(
                f"{description} has category codes that are not distinct in float64. Use "
                "column.astype(str).astype('category')."
            )
        return Column("numeric categories", pd.Categorical(numbers))
    if inferred_dtype == "complex":
        raise _make_type_error(description, "complex numbers")
    if inferred_dtype in ("date", "datetime", "datetime64") and not is_categorical:
        return _read_dates(pd.Series(uniques))
    if inferred_dtype == "timedelta" and not is_categorical:
        return _read_durations(pd.Series(uniques))
    if inferred_dtype == "bytes":
        uniques = np.array([value.decode(errors="replace") for value in uniques], dtype=object)
    strings = [str(value).strip() for value in uniques]
    if not any(strings):
        return make_missing_column(len(uniques))
    if not is_categorical and (times := _parse_times(strings, description)) is not None:
        return times
    codes, categories = pd.factorize(np.array([string or None for string in strings], dtype=object))
    return Column("text", pd.Categorical.from_codes(codes, categories))


def _read_dates(series: pd.Series) -> Column:
    """Dates as seconds since the Unix epoch."""
    elapsed = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return Column("dates", _read_durations(elapsed).values)


def _read_durations(series: pd.Series) -> Column:
    seconds = pd.to_timedelta(series).dt.total_seconds()
    return Column("numbers", seconds.to_numpy(float, na_value=np.nan))


def _parse_times(strings: list[str], description: str) -> Column | None:
    """ISO dates or durations among missing-value tokens; ``None`` for other strings."""
    strings = ["" if MISSING_TOKEN.fullmatch(string) else string for string in strings]
    non_missing = list(filter(None, strings))
    if not non_missing:
        return None
    if all(map(_ISO_DATE.fullmatch, non_missing)):
        return _parse_iso_dates(pd.Series(strings).str.removesuffix(" UTC"), description)
    if all(map(_PANDAS_DURATION.fullmatch, non_missing)):
        return _read_durations(pd.Series([string or None for string in strings]))
    _check_no_date_strings(non_missing[:_MAX_CHECKED_STRINGS], description)
    return None


def _parse_iso_dates(strings: pd.Series, description: str) -> Column:
    dates = pd.to_datetime(strings, format="ISO8601", utc=True, errors="coerce")
    invalid = strings[dates.isna() & ~strings.str[:4].isin(_NULL_DATE_YEARS)]
    if len(invalid):
        raise ValueError(
            f"{description} holds dates stored as text, of which {invalid.iloc[0]!r} is not a "
            "valid ISO date. Convert it with pd.to_datetime(column, format=..., errors='coerce')."
        )
    return _read_dates(dates)


def _check_no_date_strings(strings: list[str], description: str) -> None:
    """Dates would train poorly as one category each, and the order of day and month is unknown."""
    dates = list(filter(_NON_ISO_DATE.fullmatch, strings))
    if len(dates) > max(_MAX_DATE_CATEGORIES, len(strings) / 2):
        raise ValueError(
            f"{description} holds dates stored as text in a format other than ISO 8601, such as "
            f"{dates[0]!r}. Convert it with pd.to_datetime(column, format=...), or use "
            "column.astype('category') if they are codes."
        )


def _make_type_error(description: str, content: str) -> TypeError:
    return TypeError(
        f"{description} holds {content}, but every cell of the argument must be a string, a real "
        "number, a date or missing. Convert or drop the column."
    )
