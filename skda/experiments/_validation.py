"""Check the names in a configuration."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from skda._utils.formatting import format_values


def check_known_names(names: Iterable[str], known: Collection[str], context: str) -> None:
    """Raise for the first unknown name, and suggest the closest known one."""
    for name in names:
        if name not in known:
            hint = f"Choose from {format_values(list(known), 50)}."
            if matches := get_close_matches(str(name), known, 1):
                hint = f"Did you mean {matches[0]!r}?"
            raise ValueError(f"{name!r} is unknown {context}. {hint}")
