"""Read and atomically write the versioned files of a results directory."""

import json
from pathlib import Path

from skda._core.persistence import check_format_version
from skda._utils.atomic_write import atomic_write
from skda._utils.types import State

FORMAT_VERSION = 1


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def save_json(path: Path, content: State) -> None:
    write_text(path, json.dumps({"format": FORMAT_VERSION, **content}, indent=1))


def load_json(path: Path) -> State:
    """The content in the current format. Migrations between format versions belong here."""
    try:
        content: State = json.loads(path.read_text(encoding="utf-8"))
        version = content.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a valid results file. Delete it and run again.") from error
    check_format_version(str(path), version, FORMAT_VERSION)
    return content
