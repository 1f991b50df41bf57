"""Give exported objects a public import path."""

import inspect
import sys


def set_public_module(package_name: str) -> None:
    """Set ``__module__`` of the classes and functions that a package imports from its submodules.

    Pickles name an object by ``__module__``, so they then survive a move of its private module.
    """
    for value in vars(sys.modules[package_name]).values():
        is_named_in_pickles = inspect.isclass(value) or inspect.isfunction(value)
        if is_named_in_pickles and value.__module__.startswith(f"{package_name}._"):
            value.__module__ = package_name
