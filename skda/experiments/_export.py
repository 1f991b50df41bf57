"""Format tables as CSV, Markdown and LaTeX, escaping the names that users supply."""

import re
from collections.abc import Sequence

import pandas as pd

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    **{character: "\\" + character for character in "&%$#_{}"},
}
_FORMULA_PREFIXES = tuple("=+-@\t\r\n")

Cells = Sequence[Sequence[str]]


def format_csv(frame: pd.DataFrame) -> str:
    return str(frame.map(_escape_formula).to_csv(index=False))


def format_markdown(names: Cells, numbers: Cells, notes: Sequence[str]) -> str:
    """Each row is its ``names`` followed by its ``numbers``; the first row is the header."""
    rows = [
        [*map(_escape_markdown, row_names), *row_numbers]
        for row_names, row_numbers in zip(names, numbers, strict=True)
    ]
    rows.insert(1, ["---"] * len(names[0]) + ["---:"] * len(numbers[0]))
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return table + "".join(f"\n{_escape_markdown(note)}\n" for note in notes)


def format_latex(names: Cells, numbers: Cells, notes: Sequence[str]) -> str:
    header, *rows = (
        " & ".join(map(_escape_latex, (*row_names, *row_numbers))) + r" \\"
        for row_names, row_numbers in zip(names, numbers, strict=True)
    )
    columns = "l" * len(names[0]) + "r" * len(numbers[0])
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    span = rf"\multicolumn{{{len(columns)}}}{{p{{0.8\linewidth}}}}"
    lines += [rf"{span}{{{_escape_latex(note)}}} \\" for note in notes]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escape_formula(value: object) -> object:
    """Prevent formula injection when a spreadsheet opens the file."""
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _replace_unprintable(text))


def _escape_latex(text: str) -> str:
    return _replace_unprintable(text).translate(str.maketrans(_LATEX_ESCAPES))


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
