"""Declare an estimator's parameter once: as a field, with its constraint and its numpydoc entry."""

import inspect
import re
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, dataclass_transform

from skda._utils.sklearn_compat import Interval, StrOptions

Constraints = dict[str, list[Any]]

AUTO = StrOptions({"auto"})
POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
UNIT_INTERVAL = Interval(Real, 0, 1, closed="both")
FRACTION = Interval(Real, 0, 1, closed="left")

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\w.*\n(?:(?: .*)?\n)*", re.MULTILINE)
_INHERITED_SECTIONS = ("Parameters", "Attributes")
_SECTION_ORDER = (*_INHERITED_SECTIONS, "See Also", "Notes", "References", "Examples")


class _Declaration(NamedTuple):
    """What one class declares itself, before inheritance."""

    constraints: Constraints
    sections: dict[str, str]


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator[T](cls: type[T]) -> type[T]:
    """Make a class's annotated fields its scikit-learn parameters.

    The class gets a keyword-only constructor. It inherits the ``_parameter_constraints`` of all
    its bases, and their docstring entries under "Parameters" and "Attributes". Each field's default
    is appended to its entry.
    """
    # Read before `dataclass`, which generates a docstring for a class that has none.
    constraints = vars(cls).get("_parameter_constraints", {})
    declaration = _Declaration(constraints, _split_sections(cls.__doc__ or ""))
    decorated: Any = dataclass(kw_only=True, eq=False, repr=False)(cls)
    decorated._declaration = declaration
    declarations = [vars(c)["_declaration"] for c in cls.__mro__ if "_declaration" in vars(c)]
    defaults = {field.name: field.default for field in fields(decorated)}
    decorated._parameter_constraints = {
        name: constraint
        for declaration in reversed(declarations)
        for name, constraint in declaration.constraints.items()
        if name in defaults
    }
    decorated.__doc__ = _merge_docstrings([d.sections for d in declarations], defaults)
    return cls


def _split_sections(docstring: str) -> dict[str, str]:
    summary, *parts = _HEADING.split(inspect.cleandoc(docstring) + "\n")
    return {"": summary, **dict(zip(parts[::2], parts[1::2], strict=True))}


def _merge_docstrings(docstrings: list[dict[str, str]], defaults: dict[str, object]) -> str:
    """``docstrings`` run from subclass to base. The first entry for a name takes precedence."""
    sections = dict(docstrings[0])
    for heading in _INHERITED_SECTIONS:
        entries: dict[str, str] = {}
        for docstring in docstrings:
            for entry in _ENTRY.findall(docstring.get(heading, "")):
                name = entry.split()[0]
                suffix = f", default={defaults[name]!r}" if name in defaults else ""
                entries.setdefault(name, entry.replace("\n", f"{suffix}\n", 1).strip())
        sections[heading] = "\n".join(entries.values())
    sections["References"] = next((d["References"] for d in docstrings if "References" in d), "")
    parts = [sections[""].strip()]
    for heading in filter(sections.get, _SECTION_ORDER):
        parts.append(f"{heading}\n{'-' * len(heading)}\n{sections[heading].strip()}")
    return "\n\n".join(parts) + "\n"
