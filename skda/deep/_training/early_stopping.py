"""Select each network's weights by validation loss, and calibrate its outputs."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from skorch.callbacks import Callback
from torch import Tensor, nn

from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._loading.validation import MIN_VALIDATION_ROWS, ValidationSet
from skda.deep._networks.network import Network
from skda.deep._training.callbacks import is_selection_callback, is_validation_callback
from skda.deep._training.criterion import Criterion
from skda.nn import SideBySide

# Factors on the raw outputs' deviation from the prior: inverse temperatures, for a classifier.
_OUTPUT_SCALES = (1.0, 0.85, 0.7, 0.55, 0.4, 0.3, 0.2, 0.14, 0.1, 0.05, 0.02)
_SCALE_PRIOR_ROWS = 2  # keeps a small validation set from shrinking the outputs by chance
_MAX_TOLERANCE = 0.03  # relative to the constant prediction's loss, on noise-free labels
_MIN_AUTO_ROWS = 4 * MIN_VALIDATION_ROWS


class EarlyStoppingPolicy:
    """Resolves ``early_stopping`` and ``validation_fraction`` for the data and callbacks."""

    def __init__(
        self,
        early_stopping: bool | str,
        fraction: float,
        callbacks: list[Callback],
        row_count: int,
        is_tabular: bool,
    ) -> None:
        is_auto = early_stopping == "auto"
        has_selection_callback = any(map(is_selection_callback, callbacks))
        self.requested_fraction = fraction
        self.shares_validation = any(map(is_validation_callback, callbacks))
        self.selects_weights = bool(early_stopping)
        if is_auto:
            can_hold_out = fraction > 0 and row_count >= _MIN_AUTO_ROWS
            self.selects_weights = can_hold_out and not has_selection_callback
        if is_auto and self.selects_weights:
            fraction = max(fraction, (MIN_VALIDATION_ROWS + 0.5) / row_count)
        self.validation_fraction = fraction if self.selects_weights or self.shares_validation else 0
        self.requires_validation = self.shares_validation or (self.selects_weights and not is_auto)
        self.stops_training = self.selects_weights and (is_tabular or not is_auto)
        self.may_stop_soon = is_tabular and (self.stops_training or has_selection_callback)

    def make_selector(
        self, loader: BatchLoader, output_count: int, max_stale_epochs: int
    ) -> "WeightSelector | None":
        if loader.validation is None and self.requires_validation:
            raise ValueError(
                f"validation_fraction={self.requested_fraction} holds out none of the "
                f"{len(loader.source.y)} samples of X. Increase it, or turn off early_stopping and "
                "the callbacks that need validation data."
            )
        if loader.validation is None or not self.selects_weights:
            return None
        max_stale_steps = max_stale_epochs * loader.schedule.epoch_length
        return WeightSelector(
            loader.compute_prior_output(output_count),
            loader.seeds.n_networks,
            max_stale_steps if self.stops_training else math.inf,
        )


class WeightSelector:
    """Tracks the validation loss of each network, at its best output scale.

    Adaptation usually increases the source loss slightly, and continues after that has converged.
    Later weights are therefore preferred while they lose little of the skill score: the gain over
    the constant prediction ``prior_output``. With infinite ``max_stale_steps``, as for embeddings
    and images, training runs to the end and half of the skill may be lost.
    """

    def __init__(self, prior_output: Tensor, network_count: int, max_stale_steps: float) -> None:
        self.prior_output = prior_output
        self.max_stale_steps = max_stale_steps
        self.stops_training = max_stale_steps < math.inf
        self.best_losses = np.full(network_count, math.inf)
        self.output_scales = np.ones(network_count)
        self.selected_steps = np.zeros(network_count, int)
        self.selected_states: list[list[Tensor]] = [[] for _ in range(network_count)]

    @torch.no_grad()
    def update(
        self, network: Network, criterion: Criterion, validation: ValidationSet, step: int
    ) -> None:
        """Evaluate the networks, which must be in evaluation mode, and save the selected ones."""
        scales = self.prior_output.new_tensor([*_OUTPUT_SCALES, 0]).view(-1, 1, 1, 1)
        batch_losses = []
        for _, y, weights, outputs in validation.infer(network, step):
            scaled = self.prior_output.lerp(outputs, scales).flatten(0, 1)
            labels = y.expand(len(scales), *y.shape).flatten(0, 1)
            row_losses = criterion.row_losses(network, scaled, labels).view(-1, *weights.shape)
            batch_losses.append((row_losses * weights).sum(-1))
        mean_losses = torch.stack(batch_losses).sum(0).cpu().numpy()
        prior_losses = mean_losses[-1]
        prior_weight = _SCALE_PRIOR_ROWS / validation.indices.shape[1]
        penalties = prior_weight * np.square(np.subtract(1, _OUTPUT_SCALES))
        losses_by_scale = mean_losses[:-1] + np.outer(penalties, prior_losses)
        losses = np.min(losses_by_scale, axis=0)
        self.best_losses = np.fmin(self.best_losses, losses)
        skill = (1 - self.best_losses / prior_losses.clip(min=1e-12)).clip(0, 1)
        tolerance = _MAX_TOLERANCE * skill**3 if self.stops_training else skill / 2
        is_selected = losses <= self.best_losses + tolerance * prior_losses
        for index in np.flatnonzero(is_selected).tolist():
            self.selected_states[index] = [tensor.clone() for tensor in _iter_state(network, index)]
        self.selected_steps[is_selected] = step
        best_scales = np.take(_OUTPUT_SCALES, np.argmin(losses_by_scale, axis=0))
        self.output_scales[is_selected] = best_scales[is_selected]

    def is_stale(self, step: int) -> bool:
        """Whether no network's weights have been selected for ``max_stale_steps`` steps."""
        return bool(step - self.selected_steps.max() >= self.max_stale_steps)

    def reset_best_losses(self) -> None:
        self.best_losses[:] = math.inf

    @torch.no_grad()
    def restore_weights(self, network: Network) -> None:
        for index, state in enumerate(self.selected_states):
            for tensor, values in zip(_iter_state(network, index), state, strict=False):
                tensor.copy_(values)

    def calibrate_outputs(self, network: Network) -> None:
        scales = self.prior_output.new_tensor(self.output_scales).view(-1, 1, 1)
        network.set_calibration(scales, (1 - scales) * self.prior_output)


def _iter_state(module: nn.Module, index: int) -> Iterator[Tensor]:
    """The parameters and buffers of one network, as views."""
    if isinstance(module, SideBySide):
        yield from module[index].parameters()
        yield from module[index].buffers()
        return
    for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
        if tensor.ndim and index < len(tensor):
            yield tensor[index]
    for child in module.children():
        yield from _iter_state(child, index)
