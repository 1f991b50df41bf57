"""Random access to the encoded samples of all domains."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from skda._data.samples import Samples
from skda._preprocessing.protocol import Preprocessor
from skda._utils.chunking import make_row_slices

_MAX_HOST_CACHE_BYTES = 2**29


class EncodedDataset:
    """The encoded samples of several inputs, indexed as if they were concatenated.

    Samples are encoded on access, unless :meth:`cache_on_device` has cached them.
    """

    def __init__(
        self, inputs: list[Samples], preprocessor: Preprocessor, device: torch.device
    ) -> None:
        self.inputs = inputs
        self.preprocessor = preprocessor
        self.device = device
        self.row_count = sum(map(len, inputs))
        self.width = preprocessor.width
        self.cache: Tensor | None = None

    def cache_on_device(self) -> None:
        """Encode all samples once, if they are dense and fit in the cache budget."""
        if not self._is_within_cache_budget() or any(sparse.issparse(s.data) for s in self.inputs):
            return
        self.cache = torch.empty(
            (self.row_count, self.width), dtype=torch.float32, device=self.device
        )
        blocks = self.cache.split([*map(len, self.inputs)])
        for samples, block in zip(self.inputs, blocks, strict=True):
            for rows in make_row_slices(*block.shape):
                block[rows] = torch.from_numpy(self.preprocessor.transform(samples, rows))

    def iter_chunks(self, feature_count: int = 0) -> Iterator[Tensor]:
        """All samples in order, in chunks sized for an output of ``feature_count`` columns."""
        for samples in self.inputs:
            for rows in make_row_slices(len(samples), max(self.width, feature_count)):
                yield torch.from_numpy(self.preprocessor.transform(samples, rows)).to(self.device)

    def load_rows(self, indices: np.ndarray) -> Tensor:
        (x,) = self.iter_batches(indices[None])
        return x

    def iter_batches(self, indices: np.ndarray) -> Iterator[Tensor]:
        """The samples at ``indices[0]``, ``indices[1]``, and so on."""
        if self.cache is None:
            yield from self._encode_batches(indices)
            return
        for rows in torch.from_numpy(indices).to(self.device).flatten(1):
            yield self.cache.index_select(0, rows).view(*indices.shape[1:], self.width)

    def _encode_batches(self, indices: np.ndarray) -> Iterator[Tensor]:
        shape = *indices.shape[1:], self.width
        for steps in make_row_slices(len(indices), math.prod(shape)):
            x = encode_rows(self.inputs, self.preprocessor, indices[steps].ravel())
            yield from x.to(self.device).view(-1, *shape)

    def _is_within_cache_budget(self) -> bool:
        return torch.float32.itemsize * self.row_count * self.width <= get_cache_budget(self.device)


def get_cache_budget(device: torch.device) -> float:
    """The number of bytes that cached samples may occupy."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] / 2
    return _MAX_HOST_CACHE_BYTES


def encode_rows(inputs: list[Samples], preprocessor: Preprocessor, indices: np.ndarray) -> Tensor:
    """Encode the samples at ``indices`` of the concatenated ``inputs``."""
    offsets = np.cumsum([0, *map(len, inputs[:-1])])
    order = np.argsort(indices)  # also makes the reads of a memory map sequential
    boundaries = np.searchsorted(indices[order], offsets[1:])
    encoded = np.empty((len(indices), preprocessor.width), np.float32)
    blocks = np.split(indices[order], boundaries), np.split(encoded, boundaries)
    for samples, offset, rows, out in zip(inputs, offsets, *blocks, strict=True):
        preprocessor.transform(samples, rows - offset, out)
    return torch.from_numpy(encoded).index_select(0, torch.from_numpy(np.argsort(order)))
