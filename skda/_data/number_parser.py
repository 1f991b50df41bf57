"""Parse numbers that are stored as strings, with units, separators and missing-value tokens."""

import re
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from skda._data.spelling import count_categories, normalize_name

SPREADSHEET_ERROR = re.compile(r"#(div/0!|value!|ref!|num!|name\?|null!)|#{2,}", re.IGNORECASE)
MISSING_TOKEN = re.compile(
    rf"{SPREADSHEET_ERROR.pattern}|#?n[/.]?a\.?|<na>|na[nt]|null|none|missing|unknown|\\n"
    r"|[-?.*\u2013\u2014]+",
    re.IGNORECASE,
)
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<prefix>[^-+\d.,<>]{0,6}?(?:(?<=[a-z])\.)?) ?(?P<inner_sign>[-+]?)"
    r"(?P<digits>\d+(?:[.,' ]\d+)*\.?|[.,]\d+)(?P<exponent>e[-+]?\d+)?"
    r" ?(?P<suffix>(?:[^-+\d.,/:<>() ][^-+\d,:<>()]{0,15}(?:(?<=m)[23])?)?)"
)
# No unit, and decimals that cannot be a group of thousands.
_PLAIN_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})")
_CURRENCY = re.compile(
    r"[a-z]{0,3}[$\xa2-\xa5\u0e3f\u20a0-\u20c0]|rs\.?|kr\.?|rp|zł|aed|ars|aud|brl|cad|chf|clp|cny"
    r"|czk|dkk|egp|eur|gbp|hkd|huf|idr|ils|inr|jpy|kes|krw|mxn|myr|ngn|nok|nzd|php|pkr|pln|rmb|rub"
    r"|sar|sek|sgd|thb|twd|uah|usd|vnd|zar"
)
# The scale of a unitless number is ambiguous in a column that has one of these.
_MULTIPLIER = re.compile(r"%|‰|k|m|b|mn|mm|bn|thousand|million|billion|lakh|crore")
_DIGITS_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
_KEYWORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf}
_MAX_AMBIGUOUS_VALUES = 8
_REMEDY = "Convert the column to numbers, or use column.astype('category') if it holds categories."


class NumberFormat(TypedDict):
    """How the strings of one column are parsed; learned in ``fit`` and stored with the model.

    ``decimal_mark`` disambiguates values such as "1,234". ``tokens`` are read as missing values.
    """

    decimal_mark: str
    unit: str
    tokens: list[str]


class Quantity(NamedTuple):
    """A string's value under each decimal mark; NaN where that interpretation is invalid."""

    with_point: float = np.nan
    with_comma: float = np.nan
    unit: str = ""
    has_text_prefix: bool = False


def parse_quantity(string: str) -> Quantity:
    if string.isdecimal():
        return Quantity(float(string), float(string))
    if _PLAIN_DECIMAL.fullmatch(string):
        return Quantity(float(string))
    text = normalize_name(string).replace("\u2212", "-").replace("\u2019", "'")
    if text in _KEYWORDS:
        return Quantity(_KEYWORDS[text], _KEYWORDS[text])
    if text.startswith("(") and text.endswith(")"):  # a negative amount in accounting
        text = "-" + text[1:-1]
    elif re.fullmatch(r"[\d.,]+[.,]\d+-", text):  # "24-" is more often a range
        text = "-" + text[:-1]
    if (match := _QUANTITY.fullmatch(text)) is None:
        return Quantity()
    sign = "-" if "-" in (match["sign"], match["inner_sign"]) else ""
    values = []
    for mark, pattern in _DIGITS_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
            values.append(float(sign + digits + (match["exponent"] or "")))
        else:
            values.append(np.nan)
    prefix, suffix = match["prefix"].strip(), match["suffix"]
    if len(suffix) > 3:
        suffix = suffix.removesuffix("s")  # "1 year" and "2 years"
    has_text_prefix = bool(prefix) and not _CURRENCY.fullmatch(prefix)
    return Quantity(values[0], values[1], f"{prefix} {suffix}".strip(), has_text_prefix)


def tabulate_strings(counts: pd.Series) -> pd.DataFrame:
    """A row for each distinct string: its ``Quantity``, ``row_count`` and two flags.

    ``is_token`` marks a string that is neither a number nor a standard missing-value token.
    """
    quantities = list(map(parse_quantity, counts.index.tolist()))
    strings = pd.DataFrame(quantities, counts.index, Quantity._fields)
    is_number = strings[["with_point", "with_comma"]].notna().any(axis=1).to_numpy()
    is_token = ~is_number
    is_token[~is_number] = [not MISSING_TOKEN.fullmatch(text) for text in counts.index[~is_number]]
    return strings.assign(row_count=counts, is_number=is_number, is_token=is_token)


def find_unit(numbers: pd.DataFrame, expected: str | None, description: str) -> str:
    """The common unit of the numbers, which must agree with ``expected`` unless it is ``None``."""
    units = set(numbers["unit"])
    if expected is not None:
        units.add(expected)
    named_units = sorted(units - {""})
    has_multiplier = any(map(_MULTIPLIER.fullmatch, " ".join(named_units).split()))
    if len(named_units) > 1 or (has_multiplier and "" in units):
        examples = numbers.drop_duplicates("unit").index[:3].tolist()
        raise ValueError(
            f"{description} has numbers in different units, {sorted(units)[:5]}, such as "
            f"{examples}. {_REMEDY}"
        )
    return str(named_units[0]) if named_units else ""


def find_decimal_mark(numbers: pd.DataFrame, expected: str, description: str) -> str:
    """The decimal mark that the unambiguous numbers use, or "" if no number has a separator."""
    marks = {expected} - {""}
    if numbers["with_comma"].isna().any():
        marks.add(".")
    if numbers["with_point"].isna().any():
        marks.add(",")
    is_equal = numbers["with_point"] == numbers["with_comma"]
    ambiguous = numbers[~is_equal].dropna()
    # "1.234" is a decimal by default, but not among many values such as "567".
    is_decimal = ambiguous["with_point"].abs() < ambiguous["with_comma"].abs()
    may_be_grouped = not marks and min(is_decimal.sum(), is_equal.sum()) > _MAX_AMBIGUOUS_VALUES
    if len(ambiguous) and (len(marks) > 1 or may_be_grouped):
        raise ValueError(
            f"{description} has numbers such as {ambiguous.index[0]!r}, whose separator may be "
            f"a decimal mark or a thousands separator. {_REMEDY}"
        )
    if len(marks) == 1:
        return marks.pop()
    return "." if len(ambiguous) else ""


def parse_numbers(
    values: pd.Categorical, number_format: NumberFormat | None, description: str
) -> np.ndarray | None:
    """Strings as float64, with NaN for tokens; ``None`` if most rows hold unknown text.

    ``number_format`` is ``None`` for a column that had no strings in ``fit``.
    """
    # A new token in a single row is no evidence against a column that had strings in `fit`.
    max_text_rows = max(len(values) / 2, 0 if number_format is None else 1)
    number_format = number_format or NumberFormat(decimal_mark="", unit="", tokens=[])
    strings = tabulate_strings(count_categories([values]))
    has_other_prefix = strings["has_text_prefix"] & (strings["unit"] != number_format["unit"])
    is_text = strings["is_token"] | has_other_prefix
    is_unknown_text = is_text & ~strings.index.isin(number_format["tokens"])
    if strings["row_count"][is_unknown_text].sum() > max_text_rows:
        return None
    numbers = strings[strings["is_number"] & ~is_text]
    find_unit(numbers, number_format["unit"], description)
    preferred, fallback = numbers["with_point"], numbers["with_comma"]
    if find_decimal_mark(numbers, number_format["decimal_mark"], description) == ",":
        preferred, fallback = fallback, preferred
    parsed = preferred.fillna(fallback).reindex(values.categories.astype(object))
    return np.asarray(np.append(parsed.to_numpy(float), np.nan)[values.codes])
