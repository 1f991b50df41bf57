"""Samples that are images or other tensors: arrays of any rank, lists and torch datasets."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.containers import is_dataset, to_pandas_or_array
from skda._data.samples import RowSelector, Samples
from skda._utils.chunking import make_row_slices
from skda._utils.types import UserData


@dataclass(frozen=True)
class Tensors(Samples):
    """``data`` is the user's array or dataset. Samples are copied from it one batch at a time."""

    def __len__(self) -> int:
        return len(self.data if self.row_indices is None else self.row_indices)

    def take(self, rows: np.ndarray) -> Self:
        index = None if self.index is None else self.index[rows]
        return replace(self, row_indices=self.get_original_indices(rows), index=index)

    def load_batches(self, rows: RowSelector) -> list[np.ndarray]:
        """One array of the samples if they agree in shape and dtype, or else one for each."""
        indices = self.get_original_indices(rows)
        if isinstance(self.data, np.ndarray):
            return [np.asarray(self.data[indices], self.data.dtype.newbyteorder("="))]
        samples = [_read_sample(self.data[index], self.input_name) for index in indices.tolist()]
        if len({(sample.shape, sample.dtype) for sample in samples}) == 1:
            return [np.stack(samples)]
        return [sample[None].copy() for sample in samples]


def is_tensor_input(X: UserData) -> bool:
    """Whether ``X`` is something other than a two-dimensional table."""
    X = _unpack_image_column(X)
    if not isinstance(X, list | tuple):
        return is_dataset(X) or len(getattr(X, "shape", ())) > 2
    return len(X) > 0 and (_starts_with_array(X[0]) or _get_rank(X[0]) > 1)


def read_tensors(X: UserData, input_name: str) -> Tensors:
    torch_data = sys.modules.get("torch.utils.data")  # its classes need torch to be loaded
    iterable_types = (torch_data.DataLoader, torch_data.IterableDataset) if torch_data else ()
    if isinstance(X, iterable_types) or not hasattr(X, "__len__"):
        raise TypeError(
            f"{input_name} must support random access (__getitem__ and __len__); got "
            f"{type(X).__name__}. Pass an array or a map-style Dataset, such as a "
            "DataLoader's .dataset."
        )
    X = _unpack_image_column(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float32), np.nan)
    elif not isinstance(X, list | tuple):
        X = to_pandas_or_array(X)
        X = X.to_numpy() if isinstance(X, pd.DataFrame | pd.Series) else X
        X = X.toarray() if sparse.issparse(X) else X
    if len(X) == 0:
        raise ValueError(f"{input_name} is empty: it has 0 sample(s). Pass at least one.")
    if isinstance(X, np.ndarray):
        _check_batch(X, input_name)
    return Tensors(input_name, X, original=X)


def to_8_bit_image(image: UserData) -> UserData:
    """A Pillow image as 8-bit grayscale or RGB, composited on white where it is transparent."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow would clip these, not scale them
        values = np.asarray(image)
        max_value = 65535 if image.mode.startswith("I;16") or values.max() > 255 else 255
        if image.mode == "F" and values.max() <= 1:
            max_value = 1
        image = Image.fromarray((values * (255 / max_value)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _read_sample(item: UserData, input_name: str) -> np.ndarray:
    if _is_input_tuple(item):
        item = item[0]  # the rest is never read, as it may be a target label
    if isinstance(item, Mapping):
        raise TypeError(f"The samples of {input_name} are dicts. Yield the input, or a tuple.")
    array = np.asarray(to_8_bit_image(item) if _is_image(item) else to_pandas_or_array(item))
    _check_batch(array[None], input_name)
    return array


def _check_batch(batch: np.ndarray, input_name: str) -> None:
    if batch.dtype.kind not in "biuf" or batch.ndim < 2 or batch.size == 0:
        raise ValueError(
            f"Each sample of {input_name} must be an image or an array of real numbers, or a tuple "
            f"that starts with one; got dtype {batch.dtype} and shape {batch.shape[1:]}."
        )
    chunks = make_row_slices(len(batch), math.prod(batch.shape[1:]))
    if batch.dtype.kind == "f" and any(np.isinf(batch[rows]).any() for rows in chunks):
        raise ValueError(
            f"{input_name} contains infinity. Replace it with a finite value, or with NaN to mark "
            "it as missing."
        )


def _get_rank(value: object) -> int:
    if _is_image(value):
        return 2
    return 1 if isinstance(value, list) else int(getattr(value, "ndim", 0))


def _is_image(value: object) -> bool:
    return hasattr(value, "getbands")


def _starts_with_array(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) > 0 and _get_rank(item[0]) > 0


def _is_input_tuple(item: UserData) -> bool:
    """Whether a dataset item is ``(input, label, ...)``, as opposed to the rows of one matrix."""
    if not _starts_with_array(item):
        return False
    if isinstance(item, tuple) or (len(item) == 2 and not isinstance(item[0], list)):
        return True
    return len({np.shape(part) for part in item}) > 1


def _unpack_image_column(X: UserData) -> UserData:
    """Convert an object array or a series of images to a list. Other input is unchanged."""
    is_column = isinstance(X, np.ndarray | pd.Series) and X.ndim == 1 and X.dtype == object
    return list(X) if is_column and len(X) and _get_rank(next(iter(X))) > 1 else X
