"""The labelled samples that each network holds out from its training."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from skda._utils.chunking import make_row_slices
from skda.deep._loading.dataset import EncodedDataset
from skda.deep._networks.network import Network

MIN_VALIDATION_ROWS = 4


def split_folds(
    strata: np.ndarray, fraction: float, max_rows: int, fold_count: int, seed: int
) -> np.ndarray:
    """Stratified indices of shape (folds, rows), disjoint as far as ``fraction`` allows.

    A stratum of one sample is never held out.
    """
    rng = np.random.default_rng(seed)
    candidates = np.flatnonzero(np.bincount(strata)[strata] > 1)
    fold_size = min(int(fraction * len(candidates)), max_rows)
    if fold_size == 0:
        return np.empty((fold_count, 0), np.intp)
    rng.shuffle(candidates)
    candidates = candidates[np.argsort(strata[candidates], kind="stable")]
    starts = np.arange(fold_size) * len(candidates) // fold_size
    offsets = np.arange(fold_count) % (len(candidates) // fold_size)
    return np.asarray(np.sort(candidates[starts + offsets[:, None]], axis=1))


class ValidationSet:
    """The samples of a dataset at ``indices`` (networks, rows), with labels and loss weights.

    With ``is_cached``, the inputs are encoded once and stay on the device.
    """

    def __init__(
        self,
        dataset: EncodedDataset,
        indices: np.ndarray,
        y: Tensor,
        weights: Tensor,
        is_cached: bool,
    ) -> None:
        self.dataset = dataset
        self.indices = indices
        self.y = y
        self.weights = weights / weights.sum(1, keepdim=True).clamp_min(torch.finfo().tiny)
        self.cached_batches = list(self._load_batches()) if is_cached else None
        self._results_by_step: dict[int, list[tuple[Tensor, ...]]] = {}

    def infer(self, network: Network, step: int) -> Iterable[tuple[Tensor, ...]]:
        """Batches of inputs, labels, weights and raw outputs. Each network's weights sum to 1.

        With cached inputs, a second call for the same ``step`` reuses the outputs.
        """
        results = (
            (x, y, weights, network.outputs(network["encoder"](x)))
            for x, y, weights in self.cached_batches or self._load_batches()
        )
        if self.cached_batches is None:
            return results
        if step not in self._results_by_step:
            self._results_by_step = {step: list(results)}
        return self._results_by_step[step]

    def _load_batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        network_count, row_count = self.indices.shape
        for rows in make_row_slices(row_count, network_count * max(self.dataset.width, 128)):
            x = self.dataset.load_rows(self.indices[:, rows])
            yield x, self.y[:, rows], self.weights[:, rows]
