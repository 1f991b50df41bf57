"""Shifts made from images of digits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits, load_sample_images
from sklearn.model_selection import train_test_split

from skda._utils.parameters import POSITIVE, POSITIVE_INTEGER, UNIT_INTERVAL
from skda._utils.sklearn_compat import StrOptions, validate_params
from skda._utils.types import UserData
from skda.datasets._split import split_by_index
from skda.datasets._task import Task


def _rotate(images: np.ndarray, degrees: float | np.ndarray) -> np.ndarray:
    pairs = zip(images, np.broadcast_to(degrees, len(images)), strict=True)
    return np.array([ndimage.rotate(x, angle, reshape=False, order=1) for x, angle in pairs])


def _occlude(images: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Cover a random rectangle of each image with mid-gray."""
    images = images.copy()
    height, width = (round(0.7 * strength * size) for size in images.shape[1:])
    for image in images:
        top, left = rng.integers(np.subtract(image.shape, (height, width)) + 1)
        image[top : top + height, left : left + width] = 128
    return images


# Functions of the images x, with values in [0, 255], and the strength s.
CORRUPTIONS: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "noise": lambda x, s, rng: x + rng.normal(0, 160 * s, x.shape),
    "blur": lambda x, s, rng: ndimage.gaussian_filter(x, s * x.shape[1] / 5, axes=(1, 2)),
    "smudges": lambda x, s, rng: (1 - 0.8 * s) * x + rng.uniform(0, 320 * s, x.shape[1:]),
    "occlusion": _occlude,
    "inversion": lambda x, s, rng: np.where(rng.random((len(x), 1, 1)) < s, 255 - x, x),
    "rotation": lambda x, s, rng: _rotate(x, 60 * s),
}


@validate_params({"corruption": [StrOptions(set(CORRUPTIONS))], "strength": [UNIT_INTERVAL]})
def make_corrupted_digits(
    corruption: str = "noise",
    strength: float = 0.5,
    *,
    images: Any = None,
    labels: Any = None,
    flat: bool = False,
    random_state: int | None = None,
) -> Task:
    """Split images of digits into two random halves, and corrupt the target half.

    Parameters
    ----------
    corruption : {"noise", "blur", "smudges", "occlusion", "inversion", "rotation"}
        ``"smudges"`` is fixed-pattern noise: the same for every image.
    strength : float, default=0.5
        From 0, which changes nothing, to 1.
    images, labels : uint8 array of shape (n_images, height, width) and array-like, default=None
        By default scikit-learn's 1797 digits of 8 by 8 pixels.
    flat : bool, default=False
        Return tables with a column for each pixel, which every method accepts.
    random_state : int or None, default=None

    Examples
    --------
    >>> from skda.datasets import make_corrupted_digits
    >>> task = make_corrupted_digits("inversion", 1.0, random_state=0)
    >>> int(task.X[:, 0, 0].max()), int(task.X_target[:, 0, 0].min())  # the background
    (0, 255)
    """
    rng = np.random.default_rng(random_state)
    X, X_target, y, y_true = train_test_split(
        *_read_digits(images, labels), test_size=0.5, random_state=rng.integers(2**31)
    )
    X_target = _to_uint8(CORRUPTIONS[corruption](X_target.astype(np.float32), strength, rng))
    if flat:
        X, X_target = X.reshape(len(X), -1), X_target.reshape(len(X_target), -1)
    return Task(X, y, X_target, y_true, name=f"digits, {corruption}")


@validate_params({"n_copies": [POSITIVE_INTEGER], "source_degrees": [POSITIVE]})
def make_rotating_digits(
    images: Any = None,
    labels: Any = None,
    *,
    n_copies: int = 1,
    source_degrees: float = 45,
    max_degrees: float = 360,
    random_state: int | None = None,
) -> Task:
    """Rotate digits counterclockwise by random angles, which are the continuous domain index.

    Parameters
    ----------
    images, labels
        As in :func:`make_corrupted_digits`.
    n_copies : int, default=1
        Number of rotated copies of each image.
    source_degrees, max_degrees : float, default=45 and 360
        Angles are uniform up to ``max_degrees``; those below ``source_degrees`` form the source.
    random_state : int or None, default=None

    Examples
    --------
    >>> from skda.datasets import make_rotating_digits
    >>> task = make_rotating_digits(random_state=0)
    >>> bool(task.index.max() < 45 <= task.index_target.min())
    True
    """
    if not source_degrees < max_degrees:
        raise ValueError(f"{source_degrees=} must be less than {max_degrees=}.")
    X, y = (np.concatenate([values] * n_copies) for values in _read_digits(images, labels))
    angles = np.random.default_rng(random_state).uniform(0, max_degrees, len(X))
    return split_by_index(_rotate(X, angles), y, angles, source_degrees, "rotating digits")


def blend_with_photographs(
    images: Any, photographs: Sequence[Any] | None = None, random_state: int | None = None
) -> np.ndarray:
    """Make MNIST-M: the absolute difference of each digit and a random patch of a photograph.

    Parameters
    ----------
    images : uint8 array of shape (n_images, height, width)
    photographs : sequence of RGB images or None, default=None
        The published set used BSDS500. By default scikit-learn's two sample photographs are used,
        whose patches vary less.
    random_state : int or None, default=None

    Examples
    --------
    >>> import numpy as np
    >>> from skda.datasets import blend_with_photographs
    >>> orange = np.full((4, 4, 3), [255, 128, 0], np.uint8)
    >>> blend_with_photographs(np.uint8([[[0, 255]]]), [orange]).tolist()
    [[[[255, 128, 0], [0, 127, 255]]]]
    """
    images = _read_images(images)
    rng = np.random.default_rng(random_state)
    photographs = load_sample_images().images if photographs is None else photographs
    height, width = images.shape[1:]
    blended = np.empty((*images.shape, 3), np.uint8)
    photograph_indices = rng.integers(len(photographs), size=len(images))
    for index in np.unique(photograph_indices).tolist():
        photograph = np.asarray(photographs[index])
        offset_counts = np.subtract(photograph.shape[:2], (height, width)) + 1
        if photograph.dtype != np.uint8 or photograph.shape[2:] != (3,) or offset_counts.min() < 1:
            raise ValueError(
                f"photographs must be uint8 RGB images of at least {height} by {width} pixels, "
                f"got {photograph.dtype} of shape {photograph.shape}."
            )
        for row in np.flatnonzero(photograph_indices == index):
            top, left = rng.integers(offset_counts)
            patch = photograph[top : top + height, left : left + width].astype(np.int16)
            blended[row] = np.abs(patch - images[row, ..., None])
    return blended


def _read_digits(images: UserData, labels: UserData) -> tuple[np.ndarray, np.ndarray]:
    if images is None and labels is None:
        digits = load_digits()
        return _to_uint8(digits.images * 255 / 16), digits.target
    if np.shape(labels) != np.shape(images)[:1]:
        raise ValueError(
            f"images has shape {np.shape(images)} but labels has shape {np.shape(labels)}. Pass "
            "one label for each image, or neither argument."
        )
    return _read_images(images), np.asarray(labels)


def _read_images(images: UserData) -> np.ndarray:
    array = np.asarray(images)
    if array.ndim != 3 or array.dtype != np.uint8:
        raise ValueError(
            f"images must be uint8 of shape (n_images, height, width), got {array.dtype} of shape "
            f"{array.shape}."
        )
    return array


def _to_uint8(images: np.ndarray) -> np.ndarray:
    return np.asarray(images.round().clip(0, 255), np.uint8)
