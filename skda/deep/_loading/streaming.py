"""Load tensors per step, optionally in worker processes, or once through a frozen encoder."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from skda._data.samples import Samples
from skda._data.tensors import Tensors
from skda._preprocessing.protocol import Preprocessor
from skda._utils.sampling import get_evenly_spaced_indices
from skda.deep._loading.dataset import EncodedDataset, encode_rows
from skda.deep._networks.encoders import FrozenFeatureExtractor
from skda.deep._random_state import fork_global_rngs

_CELLS_PER_CHUNK = 2**19
_MIN_CHUNK_ROWS = 16
_MAX_SCALING_ROWS = 512
_MAX_AUGMENTATION_PROBE_ROWS = 64
# Python's default would copy the images to each worker, and fail on a Dataset from a notebook.
_START_METHOD = "fork" if sys.platform == "linux" else None

# Sample indices and a seed, so that augmentation does not depend on the number of workers.
type BatchRequest = tuple[np.ndarray, int]


@dataclass
class _BatchReader(Dataset[Tensor]):
    inputs: list[Samples]
    preprocessor: Preprocessor

    def __getitem__(self, request: BatchRequest) -> Tensor:
        indices, seed = request
        with fork_global_rngs(seed):
            return encode_rows(self.inputs, self.preprocessor, indices)


class StreamingDataset(EncodedDataset):
    """Reads samples from the user's container on access, through a ``DataLoader``."""

    def __init__(
        self,
        inputs: list[Samples],
        preprocessor: Preprocessor,
        device: torch.device,
        frozen_encoder: FrozenFeatureExtractor | None,
        worker_count: int,
        seed: int = 0,
    ) -> None:
        super().__init__(inputs, preprocessor, device)
        self.frozen_encoder = frozen_encoder
        self.width = preprocessor.width if frozen_encoder is None else frozen_encoder.width
        self.rng = np.random.default_rng(seed)
        self.requests: list[BatchRequest] = []
        self.loader = DataLoader(
            _BatchReader(inputs, preprocessor),
            batch_size=None,
            sampler=self.requests,
            num_workers=worker_count,
            multiprocessing_context=_START_METHOD if worker_count else None,
            persistent_workers=worker_count > 0,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # the default is the global generator
        )

    def cache_on_device(self) -> None:
        """Fit a frozen encoder's scaling, and cache its features unless samples are augmented."""
        if self.frozen_encoder is None:
            return
        if self._is_within_cache_budget() and not any(map(_is_augmented, self.inputs)):
            features = self.cache = torch.cat(list(self.iter_chunks()))
        else:
            indices = get_evenly_spaced_indices(self.row_count, _MAX_SCALING_ROWS)
            features = torch.cat(list(self._load_chunks(indices)))
        index = self.inputs[0].index
        self.frozen_encoder.fit_scaling(features, 0 if index is None else index.shape[1])

    def iter_chunks(self, feature_count: int = 0) -> Iterator[Tensor]:
        return self._load_chunks(np.arange(self.row_count))

    def _load_chunks(self, indices: np.ndarray) -> Iterator[Tensor]:
        size = max(_MIN_CHUNK_ROWS, _CELLS_PER_CHUNK // max(self.preprocessor.width, 256))
        return self._load_batches(np.split(indices, range(size, len(indices), size)))

    def _encode_batches(self, indices: np.ndarray) -> Iterator[Tensor]:
        for x in self._load_batches(indices.reshape(len(indices), -1)):
            yield x.view(*indices.shape[1:], self.width)

    def _load_batches(self, batches: Iterable[np.ndarray]) -> Iterator[Tensor]:
        self.requests[:] = [(indices, int(self.rng.integers(2**32))) for indices in batches]
        for x in self.loader:
            x = x.to(self.device, non_blocking=True)
            yield x if self.frozen_encoder is None else self.frozen_encoder(x)


def _is_augmented(samples: Samples) -> bool:
    """Whether two reads of the same samples differ."""
    if not isinstance(samples, Tensors) or isinstance(samples.data, np.ndarray | list | tuple):
        return False
    indices = get_evenly_spaced_indices(len(samples), _MAX_AUGMENTATION_PROBE_ROWS)
    with fork_global_rngs(0):
        pairs = zip(samples.load_batches(indices), samples.load_batches(indices), strict=False)
    return not all(np.array_equal(first, second, equal_nan=True) for first, second in pairs)
