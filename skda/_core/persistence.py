"""The stored format of fitted estimators.

A pickle holds the public attributes under their own names, and the private ones under the literal
keys that each class declares. Private attributes and modules can therefore be renamed freely. A
change of a key or of its value requires a new ``FORMAT_VERSION`` and a step in ``migrations``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from skda._core.migrations import migrate_state
from skda._utils.types import State

FORMAT_VERSION = 4
_VERSION_KEY = "_skda_format"


class StateField(NamedTuple):
    """A fitted attribute, and the conversions of a value other than ``None`` to and from state."""

    attribute: str
    to_state: Callable[[Any], object] = lambda value: value
    from_state: Callable[[Any], object] = lambda value: value


type StateFields = dict[str, StateField]


def get_state_fields(cls: type) -> StateFields:
    """The ``_state_fields`` of a class and of all its bases, by stored key."""
    return {
        key: field
        for base in reversed(cls.__mro__)
        for key, field in vars(base).get("_state_fields", {}).items()
    }


def dump_state(model: object) -> State:
    attributes, declared = dict(vars(model)), {}
    for key, field in get_state_fields(type(model)).items():
        if field.attribute in attributes:
            value = attributes.pop(field.attribute)
            declared[key] = None if value is None else field.to_state(value)
    return {_VERSION_KEY: FORMAT_VERSION, "attributes": attributes, "declared": declared}


def load_state(model: object, state: State) -> None:
    """Set the attributes of an empty instance from the state of any supported format."""
    state = dict(state)
    version = state.pop(_VERSION_KEY)
    check_format_version("This model", version, FORMAT_VERSION)
    state = migrate_state(state, version)
    # A parameter that is newer than the stored model keeps its default, a class attribute.
    vars(model).update(state["attributes"])
    fields = get_state_fields(type(model))
    for key, value in state["declared"].items():
        field = fields[key]
        setattr(model, field.attribute, None if value is None else field.from_state(value))


def check_format_version(description: str, version: int, max_version: int) -> None:
    if version > max_version:
        raise ValueError(
            f"{description} is stored in format {version}, and this skda reads formats up to "
            f"{max_version}. Upgrade skda to open it."
        )
