"""Render a report as text and HTML."""

import html
import textwrap
from collections.abc import Iterator
from typing import ClassVar

import pandas as pd

type Block = str | pd.DataFrame

_LINE_WIDTH = 88


class Report:
    _html_class: ClassVar[str]

    def _iter_sections(self) -> Iterator[Iterator[Block]]:
        """Each section is a title followed by paragraphs and tables of strings."""
        raise NotImplementedError

    def __repr__(self) -> str:
        sections = (
            "\n".join([title, *(textwrap.indent(_to_text(block), "  ") for block in blocks)])
            for title, *blocks in self._iter_sections()
        )
        return "\n\n".join(sections)

    def to_html(self) -> str:
        """The report as an HTML fragment."""
        # Without these classes, MathJax would typeset text between dollar signs in a column name.
        elements = [f'<div class="{self._html_class} tex2jax_ignore mathjax_ignore">']
        for title, *blocks in self._iter_sections():
            elements += [f"<h4>{html.escape(title)}</h4>", *map(_to_html, blocks)]
        return "\n".join([*elements, "</div>"])

    _repr_html_ = to_html


def _to_text(block: Block) -> str:
    if isinstance(block, str):
        return textwrap.fill(block, _LINE_WIDTH)
    # `DataFrame.to_string` right-aligns text one space apart, so cells with spaces run together.
    rows = [list(block.columns), *block.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _to_html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{html.escape(block)}</p>"
    return str(block.to_html(index=False, border=0, escape=True))
