"""Match categories, labels and domain names that differ only in spelling."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from skda._utils.types import UserData

_INTEGER_CODE = re.compile(r"0*(\d+)(?:\.0+)?")
_BOOLEAN_CODES = {"true": "1", "false": "0"}
_MAX_VOCABULARY_SIZE = 2**15


def normalize_name(value: UserData) -> UserData:
    """A string without letter case, extra whitespace or Unicode variants; others are unchanged."""
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFKC", value).split()).casefold()


def normalize_category(value: object) -> str:
    """As ``normalize_name``, and equal for "007", 7 and 7.0, which CSV readers interchange."""
    key: str = normalize_name(str(value))
    match = _INTEGER_CODE.fullmatch(key)
    return match[1] if match else _BOOLEAN_CODES.get(key, key)


def match_spelling(values: Iterable[object], vocabulary: Iterable[object]) -> np.ndarray:
    """Replace each value outside ``vocabulary`` by its first equivalent entry, if there is one."""
    matched = np.fromiter(values, dtype=object)
    entries = list(vocabulary)
    is_unknown = ~pd.Series(matched, dtype=object).isin(entries) & pd.notna(matched)
    if not is_unknown.any():
        return matched
    spellings = {normalize_category(entry): entry for entry in reversed(entries)}
    # If the vocabulary has both "a" and "A", then "A " is the second.
    exact_spellings = {str(entry).strip(): entry for entry in reversed(entries)}
    for index in np.flatnonzero(is_unknown):
        value = matched[index]
        equivalent = spellings.get(normalize_category(value), value)
        matched[index] = exact_spellings.get(str(value).strip(), equivalent)
    return matched


def respell_categorical(values: pd.Categorical, vocabulary: Iterable[object]) -> pd.Categorical:
    """Apply ``match_spelling`` to the categories, and merge those that become equal."""
    categories = values.categories.to_numpy(object)
    matched = match_spelling(categories, vocabulary)
    if (matched == categories).all():
        return values
    codes, merged = pd.factorize(matched)
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], merged, values.ordered)


def count_categories(columns: Iterable[pd.Categorical]) -> pd.Series:
    """Row counts by category: those of the first column by frequency, then those of the next."""
    parts = []
    for column in columns:
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories))
        part = pd.Series(counts, column.categories.astype(object))
        parts.append(part[counts > 0].sort_values(ascending=False, kind="stable"))
    stacked = pd.concat(parts)
    codes, categories = pd.factorize(stacked.index.to_numpy(object))
    totals = np.bincount(codes, stacked.to_numpy(float)).astype(int)
    return pd.Series(totals, pd.Index(categories, dtype=object))


def learn_vocabulary(columns: list[pd.Categorical]) -> np.ndarray:
    """Every spelling in the first column, then one spelling of each category that it lacks.

    Values of an identifier column that occur once are left out, so that models stay small.
    """
    counts = count_categories(columns)
    keys = pd.factorize(np.fromiter(map(normalize_category, counts.index), dtype=object))[0]
    is_kept = ~pd.Index(keys).duplicated()
    source_codes = columns[0].codes
    is_kept[: len(np.unique(source_codes[source_codes >= 0]))] = True
    key_counts = np.bincount(keys, counts.to_numpy(float))
    if 2 * len(key_counts) > counts.sum():
        is_kept &= key_counts[keys] > 1
    return np.asarray(counts.index[is_kept][:_MAX_VOCABULARY_SIZE], dtype=object)


def unify_names(names: pd.Series, preferred: Iterable[object] = ()) -> pd.Series:
    """Give equivalent names one spelling: that in ``preferred``, or else the most frequent."""
    if names.dtype.kind != "O":
        return names
    distinct = names.astype(object).value_counts().index
    preferred = list(preferred)
    spellings = {normalize_name(name): name for name in reversed([*preferred, *distinct])}
    replacements = {name: spellings[normalize_name(name)] for name in distinct}
    replacements |= {name: name for name in distinct if name in preferred}
    if all(name == replacement for name, replacement in replacements.items()):
        return names
    return names.astype(object).map(replacements)
