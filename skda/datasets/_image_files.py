"""Image directories in the layout of Office-31, Office-Home, ImageCLEF and VisDA-2017."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skda._data.tensors import to_8_bit_image
from skda._utils.formatting import format_values
from skda._utils.parameters import POSITIVE_INTEGER
from skda._utils.sklearn_compat import validate_params
from skda._utils.types import UserData

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """A sequence of image files that are read on access.

    An integer index returns one image. A mask, a slice or an index array returns an
    ``ImageFiles``, so cross-validation splits it like an array. ``np.asarray`` reads all images.

    Parameters
    ----------
    paths : sequence of path
    size : int, default=224
        Each image is oriented by its EXIF tag, center-cropped to a square and resized to uint8 of
        shape (size, size, 3).
    transform : callable or None, default=None
        Replaces the crop and the resizing: a function of the oriented RGB Pillow image, such as an
        augmentation.
    """

    paths: Sequence[str | PathLike[str]] = field(repr=False)
    size: int = 224
    transform: Callable[[Any], Any] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Integral):
            return self._read_image(self.paths[int(key)])
        return replace(self, paths=[self.paths[index] for index in np.arange(len(self))[key]])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array([self._read_image(path) for path in self.paths], dtype)

    def _read_image(self, path: str | PathLike[str]) -> UserData:
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file)
        except OSError as error:
            raise ValueError(f"Cannot read {path}: {error}. Repair or remove it.") from error
        image = to_8_bit_image(image).convert("RGB")
        if self.transform is not None:
            return self.transform(image)
        return np.asarray(ImageOps.fit(image, (self.size, self.size)))


@validate_params(
    {"size": [POSITIVE_INTEGER], "domains": ["array-like", None], "transform": [callable, None]}
)
def load_image_folders(
    root: str | PathLike[str],
    *,
    domains: Sequence[str] | None = None,
    size: int = 224,
    transform: Callable[[Any], Any] | None = None,
) -> Bunch:
    """List the images under ``root/domain/class/``, without reading them.

    A single directory between a domain and its classes, like Office-31's ``images``, is skipped.
    Hidden files and files that are not images are ignored. This needs the ``images`` extra.

    Parameters
    ----------
    root : path
    domains : sequence of str or None, default=None
        The domain directories to read; ``None`` reads all.
    size, transform
        As in :class:`ImageFiles`.

    Returns
    -------
    Bunch
        ``X``, an :class:`ImageFiles`, and the names of each image's class ``y`` and ``domain``.
    """
    root = Path(root).expanduser().absolute()
    known = [path.name for path in _list_entries(root) if path.is_dir()]
    domains = known if domains is None else domains
    if unknown := [name for name in domains if name not in known]:
        raise ValueError(
            f"root={str(root)!r} lacks {format_values(unknown)}. Choose domains from "
            f"{format_values(known)}."
        )
    entries = [(name, entry) for name in domains for entry in _list_class_entries(root / name)]
    if unlabelled := [str(entry) for _, entry in entries if _is_image(entry)]:
        raise ValueError(
            f"{format_values(unlabelled, 3)} must be in a class directory: root/domain/class/image."
        )
    images = [(name, entry.name, path) for name, entry in entries for path in _find_images(entry)]
    if not images:
        raise ValueError(f"root={str(root)!r} has no images at domain/class/image. Check root.")
    domain, y, paths = zip(*images, strict=True)
    return Bunch(X=ImageFiles(list(paths), size, transform), y=np.array(y), domain=np.array(domain))


def _list_entries(directory: Path) -> list[Path]:
    """The subdirectories and images that are not hidden, sorted."""
    paths = [path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    return sorted(path for path in paths if path.is_dir() or _is_image(path))


def _list_class_entries(directory: Path) -> list[Path]:
    """The entries of a domain, or of its only subdirectory if that holds only directories."""
    entries = _list_entries(directory)
    has_one_subdirectory = len(entries) == 1 and entries[0].is_dir()
    if has_one_subdirectory and all(path.is_dir() for path in _list_entries(entries[0])):
        return _list_class_entries(entries[0])
    return entries


def _find_images(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [image for entry in _list_entries(path) for image in _find_images(entry)]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()
