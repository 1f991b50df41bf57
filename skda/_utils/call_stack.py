"""Read the call stack. No other module inspects frames.

scikit-learn tells an estimator neither which wrapper fits it nor which samples it is scored on, and
the data cannot reveal either.
"""

import inspect
import sys
from collections.abc import Container, Mapping
from types import FrameType
from typing import Any, NamedTuple

FIT_METHODS = frozenset({"fit", "fit_transform", "fit_predict"})


class Call(NamedTuple):
    """A function call that is in progress."""

    frame: FrameType

    @property
    def name(self) -> str:
        return self.frame.f_code.co_name

    @property
    def instance(self) -> Any:
        """``self``, or ``None`` outside a method."""
        return self.get_variable("self")

    def is_in_package(self, package: str) -> bool:
        return f"{self.frame.f_globals.get('__name__')}.".startswith(f"{package}.")

    def get_variable(self, name: str, default: Any = None) -> Any:
        return self.frame.f_locals.get(name, default)

    def get_argument(self, index: int) -> Any:
        """The current value of a positional parameter, whatever its name; ``None`` if absent."""
        code = self.frame.f_code
        return self.get_variable(code.co_varnames[index]) if index < code.co_argcount else None

    def get_arguments(self) -> dict[str, Any]:
        """The current values of the named parameters and of the entries of ``**kwargs``."""
        names, _, keywords, variables = inspect.getargvalues(self.frame)
        named = {name: variables.get(name) for name in names}
        return named | dict(variables.get(keywords or "") or {})


def find_calls(names: Container[str]) -> list[Call]:
    """The calls in progress of functions with these names, innermost first."""
    calls = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name in names:
            calls.append(Call(frame))
        frame = frame.f_back
    return calls


def find_call_chain(functions: Mapping[str, str]) -> list[Call]:
    """The calls from the caller out to the nearest of ``functions``, or none if there is none.

    ``functions`` maps the name of each function to the name of its module.
    """
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        frames.append(frame)
        name = frame.f_code.co_name
        if name in functions and Call(frame).is_in_package(functions[name]):
            return list(map(Call, frames))
        frame = frame.f_back
    return []
