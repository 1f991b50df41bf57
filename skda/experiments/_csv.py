"""Read a task from a CSV file."""

import csv
import io
import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from skda._data.columns import read_column
from skda._data.conversion import ROW_INDEX_NAME
from skda._data.labels import MAX_INTEGER_CLASSES
from skda._data.number_parser import MISSING_TOKEN, parse_numbers
from skda._data.spelling import normalize_name
from skda._data.string_inference import CODE_PATTERN, infer_number_format
from skda._utils.types import UserData
from skda.datasets import Task, split_by_domain
from skda.experiments._validation import check_known_names

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 100
_MIN_ROW_INDEX_FRACTION = 0.9
_THOUSANDS_PATTERN = re.compile(r"-?\d{1,3}(\.\d{3})?")


def load_csv(
    path: str,
    y: str,
    domain: str,
    target: UserData,
    source: UserData = None,
    drop: str | Sequence[str] = (),
    regression: bool | None = None,
    encoding: str = "utf-8",
) -> Task:
    """Split the rows of a file by the column ``domain``; see :func:`split_by_domain`."""
    drop = [drop] if isinstance(drop, str) else list(drop)
    frame = _parse_table(_read_lines(path, encoding), [y, domain], path)
    for name in (y, domain, *drop):
        frame = frame.rename(columns={_find_column(name, frame, path): name})
    frame = frame.drop(columns=drop)
    target = pd.Series(target).astype(str)
    source = None if source is None else pd.Series(source).astype(str)
    is_source = ~frame[domain].map(normalize_name).isin(target.map(normalize_name))
    frame[y] = _parse_labels(frame[y], is_source, f"Column {y!r} of {path}")
    for name in frame.columns.drop([y, domain]):
        frame[name] = _parse_column(frame[name], f"Column {name!r} of {path}")
        if _is_row_index(name, frame[name]):
            del frame[name]
    return split_by_domain(frame, y, domain, target=target, source=source, regression=regression)


def _read_lines(path: str, encoding: str) -> list[str]:
    try:
        # One unquoted field for each line; pandas handles compression and byte order marks.
        lines = pd.read_csv(
            path,
            encoding=encoding,
            sep="\x1f",
            names=["line"],
            dtype=str,
            quoting=csv.QUOTE_NONE,
            na_filter=False,
            skip_blank_lines=False,
        )
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be decoded with encoding={encoding!r} ({error}). Set encoding to that "
            'of the file, for example "cp1252" or "utf-16".'
        ) from error
    return list(lines["line"])


def _parse_table(lines: list[str], required: list[str], path: str) -> pd.DataFrame:
    """The cells below the header as strings, without empty rows and unnamed empty columns."""
    header_index, separator, column_count = _find_header(lines[:_MAX_TITLE_LINES], required)
    # Blank lines replace the title, so that parser errors give the line number in the file.
    text = "\n" * header_index + "\n".join(lines[header_index:])
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(column_count + 1),
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise ValueError(f"{path} is not a table separated by {separator!r}: {error}") from error
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    header = cells.iloc[0]
    cells = cells[(cells != header).any(axis=1)]  # concatenated files repeat the header
    has_extra_field = cells[column_count] != ""
    if has_extra_field.any():
        # R and pandas may save a row index that has no name in the header.
        starts_with_index = cells[0].is_unique and cells[0].str.isdigit().all()
        if not (starts_with_index and has_extra_field.mean() > _MIN_ROW_INDEX_FRACTION):
            raise ValueError(
                f"{path} has more fields than its header in the row that starts with "
                f"{cells[has_extra_field].iloc[0, :3].tolist()}. Quote values with {separator!r}."
            )
        header = header.shift(fill_value="")
    if repeated := sorted(set(header[header.duplicated()]) & set(required)):
        raise ValueError(f"{path} has repeated column names: {repeated}. Rename them.")
    # pandas names the unnamed columns "Unnamed: 0", and numbers repeated names "a.1".
    header_line = header.to_frame().T.to_csv(header=False, index=False)
    names = pd.read_csv(io.StringIO(header_line)).columns
    frame = cells.mask(cells == "").set_axis(names, axis=1)
    is_padding = (header == "").to_numpy() & frame.isna().all().to_numpy()
    return frame.loc[:, ~is_padding].reset_index(drop=True)


def _find_header(lines: list[str], required: list[str]) -> tuple[int, str, int]:
    """The index, separator and field count of the first line with the most ``required`` names."""
    expected = set(map(normalize_name, required))
    headers_by_rank = {}
    for (index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        if line.strip(_SEPARATORS + " "):
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            match_count = len(expected & set(map(normalize_name, fields)))
            rank = (match_count, -index, len(fields), separator)
            headers_by_rank[rank] = (index, separator, len(fields))
    if not headers_by_rank:
        raise ValueError(f"The file has no header with the columns {required}.")
    return headers_by_rank[max(headers_by_rank)]


def _find_column(name: str, frame: pd.DataFrame, path: str) -> str:
    matches = [column for column in frame if normalize_name(column) == normalize_name(name)]
    column = matches[0] if len(matches) == 1 else name
    check_known_names([column], list(frame), f"as a column of {path}")
    return str(column)


def _is_row_index(name: str, column: pd.Series) -> bool:
    """Whether a column is a row index saved by ``to_csv``, with or without ``reset_index``."""
    is_reset_index = name in ("index", "level_0") and column.is_unique
    return column.dtype.kind == "i" and bool(is_reset_index or ROW_INDEX_NAME.fullmatch(name))


def _is_missing_token(strings: pd.Series) -> pd.Series:
    """Whether each string is a token such as "NA"; only distinct values are matched, for speed."""
    return strings.isin(list(filter(MISSING_TOKEN.fullmatch, strings.dropna().unique())))


def _parse_column(strings: pd.Series, description: str) -> pd.Series:
    """Numbers if the column holds quantities; codes and categories stay strings."""
    if any(map(CODE_PATTERN.fullmatch, strings.dropna().unique())):
        return strings
    present = strings.mask(_is_missing_token(strings))
    numbers = pd.to_numeric(present, errors="coerce")
    # Plain numbers take the fast path, unless "." may be a thousands separator.
    is_ambiguous = numbers.dtype.kind == "f" and all(
        map(_THOUSANDS_PATTERN.fullmatch, present.dropna())
    )
    if present.count() == 0 or (numbers.count() == present.count() and not is_ambiguous):
        return numbers
    values = read_column(strings, description, is_text=True).values
    number_format = infer_number_format([values], description, expect_numbers=True)
    if number_format is None:
        return strings
    return pd.Series(parse_numbers(values, number_format, description), strings.index)


def _parse_labels(strings: pd.Series, is_source: pd.Series, description: str) -> pd.Series:
    """Numbers or class names. A token such as "None" is a class name if the source has it."""
    distinct = strings.dropna().unique()
    is_token = _is_missing_token(strings)
    source_labels = set(map(normalize_name, strings[is_source].dropna().unique()))
    has_digits = any(re.search(r"\d", label) for label in distinct)
    has_few_labels = len(distinct) <= MAX_INTEGER_CLASSES
    if has_digits and not (has_few_labels and "none" in source_labels):
        numbers = _parse_column(strings, description)
        # Among few labels, a string that is not a number is a class, however rare.
        is_fully_parsed = np.array_equal(numbers.isna(), strings.isna() | is_token)
        if numbers.dtype.kind in "iuf" and (is_fully_parsed or not has_few_labels):
            return numbers
    return strings.mask(is_token & ~strings.map(normalize_name).isin(source_labels))
