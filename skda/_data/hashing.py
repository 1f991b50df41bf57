"""Hash everything that determines the result of a fit, identically in every process."""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.containers import to_pandas_or_array
from skda._utils.chunking import make_row_slices
from skda._utils.types import UserData

_STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
# These count as libraries in an editable install too.
_LIBRARIES = ("numpy", "pandas", "scipy", "skda", "sklearn", "skorch", "torch")
_SCALAR_TYPES = (str, bytes, int, float, complex, np.generic, range, slice, type(None), type(...))
_DEFINITION_TYPES = (type, FunctionType, ModuleType)


def compute_fingerprint(value: object) -> str:
    """A hash of values, data and the user's code. A library is represented by its version.

    A hash of the pickle would omit function bodies, and depend on the addresses of tensors.
    """
    digest = hashlib.sha256()
    for token in _iter_tokens(value, (), {}):
        digest.update(token if isinstance(token, bytes) else f"{token!r};".encode())
    return digest.hexdigest()[:32]


def _iter_tokens(
    value: UserData, ancestor_ids: tuple[int, ...], visited_definitions: dict[object, int]
) -> Iterator[object]:
    """Serialize an object graph depth first."""
    is_definition = isinstance(value, _DEFINITION_TYPES)
    if isinstance(value, _SCALAR_TYPES):
        yield repr(value)
    elif is_definition and value in visited_definitions:
        yield "as before", visited_definitions[value]  # the number of paths to it is exponential
    elif id(value) in ancestor_ids:
        yield "cycle", ancestor_ids.index(id(value))
    elif _is_plain_array(value):
        yield value.dtype.str, value.shape
        array = np.atleast_1d(value)
        yield from (array[rows].tobytes() for rows in make_row_slices(len(array), array[:1].size))
    else:
        if is_definition:
            visited_definitions[value] = len(visited_definitions)
        children = _get_children(value)
        yield type(value).__name__, len(children)
        for child in children:
            yield from _iter_tokens(child, (*ancestor_ids, id(value)), visited_definitions)


def _is_plain_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype != object and not np.ma.isMA(value)


def _get_children(value: UserData) -> list[object]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return [*sorted(map(compute_fingerprint, value))]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, _DEFINITION_TYPES):
        return _get_definition_children(value)
    if isinstance(value, PathLike):
        status = Path(value).stat() if Path(value).is_file() else None
        return [str(value), status and (status.st_size, status.st_mtime_ns)]
    if inspect.isfunction(getattr(value, "__wrapped__", None)):  # such as a cached function
        return [type(value), value.__wrapped__]
    if hasattr(value, "named_modules"):  # torch keys the hooks by a process-wide counter
        attributes = vars(value).items()
        hooks = [list(item.values()) for name, item in attributes if name.endswith("_hooks")]
        return [
            type(value),
            hooks,
            {name: item for name, item in attributes if "_hook" not in name},
        ]
    if type(value).__name__.startswith("Uninitialized"):  # the weight of a lazy torch module
        return []
    if sparse.issparse(value):
        matrix = value.tocsr()
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    value = to_pandas_or_array(value)
    if isinstance(value, pd.DataFrame):
        return list(value.items())
    if isinstance(value, pd.Series):
        return [repr(value.dtype), pd.util.hash_pandas_object(value, index=False).to_numpy()]
    if isinstance(value, np.ndarray):
        return [value if _is_plain_array(value) else repr(value.tolist())]
    if isinstance(value, property):
        return [value.fget]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # an open file or a lock, which does not affect the result
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    state = [list(part) if isinstance(part, Iterator) else part for part in reduced[1:5]]
    return [type(value), *state]


def _get_definition_children(value: type | FunctionType | ModuleType) -> list[object]:
    module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    name = getattr(value, "__qualname__", module_name)
    closure = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    if _is_library_module(module_name):
        package = sys.modules.get(module_name.partition(".")[0])
        is_nested = isinstance(value, FunctionType) and "<locals>" in value.__code__.co_qualname
        return [module_name, name, str(getattr(package, "__version__", "")), is_nested and closure]
    if isinstance(value, FunctionType):
        code, scope = value.__code__, value.__globals__
        used_globals = {key: scope[key] for key in _iter_global_names(code) if key in scope}
        return [name, code, value.__defaults__, value.__kwdefaults__, closure, used_globals]
    items = vars(value).items()
    members = {key: item for key, item in items if inspect.isfunction(item) or key[:2] != "__"}
    members.pop("__annotate_func__", None)  # it holds the line number and a lazily filled cache
    return [name, getattr(value, "__bases__", ()), members]


def _is_library_module(name: str) -> bool:
    if name == "__main__":  # under a profiler or another runner, its file is the runner's
        return False
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    is_installed = path.startswith(_STDLIB_DIRECTORY) or "-packages" in path
    return is_installed or name.partition(".")[0] in _LIBRARIES or name in sys.builtin_module_names


def _iter_global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_global_names(constant)
