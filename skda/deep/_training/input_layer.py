"""Initialize and regularize the built-in encoder's first layer from the encoded samples."""

from dataclasses import dataclass
from typing import TypeGuard

import torch
from torch import Tensor, nn

from skda._utils.sampling import get_evenly_spaced_indices
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._loading.dataset import EncodedDataset
from skda.nn import MLP

_MAX_SUBSAMPLE_ROWS = 5000
_MAX_SUBSAMPLE_CELLS = 2**21
_MAX_BINNED_COLUMNS = 64  # more would dominate the time of a step
_INPUT_WEIGHT = "layers.0.weight"


@dataclass(frozen=True)
class ShiftDecay:
    """Decoupled weight decay on the first layer, in proportion to each input's squared shift.

    The task gradient sustains the weights of a predictive column. Those of any other column decay,
    and so do not extrapolate to target values that no labelled sample has.
    """

    strength: float
    factors: Tensor

    @torch.no_grad()
    def apply(self, encoder: nn.Module, learning_rate: float) -> None:
        weight = encoder.get_parameter(_INPUT_WEIGHT)
        if weight.grad is not None:  # None if the last update did not include the encoder
            weight.addcmul_(weight, self.factors, value=-min(1.0, learning_rate * self.strength))


def make_shift_decay(encoder: nn.Module, loader: BatchLoader, strength: float) -> ShiftDecay | None:
    is_adapting = torch.tensor(loader.schedule.adaptation_weights > 0)
    if not (strength and is_adapting.any() and _has_input_layer(encoder)):
        return None
    shift = _load_subsample(loader.dataset, 0).mean(0) - _load_subsample(loader.dataset, 1).mean(0)
    factors = torch.zeros_like(encoder.get_parameter(_INPUT_WEIGHT)[..., :1], device="cpu")
    factors[is_adapting, : len(shift), 0] = shift.square().clamp(max=1).cpu()
    if encoder.config["bin_edges"]:
        columns = encoder.bin_encoding.columns.repeat(encoder.bin_encoding.slopes.shape[-2])
        factors[:, -len(columns) :] = factors[:, columns.cpu()]
    # Fitting target labels that contradict the source requires the shifted columns.
    return ShiftDecay(strength / loader.label_conflict, factors.to(shift.device))


@torch.no_grad()
def zero_untrained_weights(encoder: nn.Module, dataset: EncodedDataset) -> None:
    """An input that is zero in the source gets no gradient, so random weights would add noise."""
    if _has_input_layer(encoder):
        is_used = _find_used_inputs(dataset).cpu()
        encoder.get_parameter(_INPUT_WEIGHT)[:, : len(is_used)] *= is_used[:, None]


def make_target_input_mask(dataset: EncodedDataset, column_count: int) -> Tensor | None:
    """The inputs that an adaptation loss may train, or ``None`` for all.

    No task gradient opposes it on an input that is zero in the source, so Adam would grow those
    weights at the full learning rate. Inputs after ``column_count`` hold the domain index.
    """
    is_used = _find_used_inputs(dataset)
    is_used[column_count:] = True
    return None if is_used.all() else is_used


def _find_used_inputs(dataset: EncodedDataset) -> Tensor:
    return (_load_subsample(dataset, 0) != 0).any(0)


def compute_bin_edges(
    dataset: EncodedDataset, column_count: int, bin_count: int
) -> dict[int, list[float]]:
    """The source quantiles of those of the first ``column_count`` inputs that are not binary."""
    values = _load_subsample(dataset, 0)[:, :column_count].cpu().sort(dim=0).values
    columns = torch.nonzero((values.diff(dim=0) > 0).sum(0) >= 2).ravel()
    if len(columns) > _MAX_BINNED_COLUMNS:
        return {}
    ranks = torch.linspace(0, len(values) - 1, bin_count + 1).round().long()
    return dict(zip(columns.tolist(), values[ranks][:, columns].T.tolist(), strict=True))


def _has_input_layer(encoder: nn.Module) -> TypeGuard[MLP]:
    return isinstance(encoder, MLP) and len(encoder.layers) > 0


def _load_subsample(dataset: EncodedDataset, input_index: int) -> Tensor:
    row_count = min(_MAX_SUBSAMPLE_ROWS, max(16, _MAX_SUBSAMPLE_CELLS // dataset.width))
    offset = sum(map(len, dataset.inputs[:input_index]))
    indices = get_evenly_spaced_indices(len(dataset.inputs[input_index]), row_count)
    return dataset.load_rows(offset + indices)
