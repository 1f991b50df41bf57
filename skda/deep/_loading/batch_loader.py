"""The training batches and the validation set of one fit."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from skda._data.domain import Domain
from skda._numerics.predictability import MAX_FOREST_ROWS, estimate_error_ratio, to_output_matrix
from skda._utils.chunking import make_row_slices
from skda._utils.sampling import get_evenly_spaced_indices, sample_sorted_indices
from skda.deep._loading.batch import Batch
from skda.deep._loading.dataset import EncodedDataset
from skda.deep._loading.sampler import Sampler, balance_weights, compute_sampling_weights
from skda.deep._loading.schedule import TrainingSchedule
from skda.deep._loading.validation import MIN_VALIDATION_ROWS, ValidationSet, split_folds
from skda.deep._random_state import SeedStreams

# For labelled target samples of a table that agree with the source. More leads to memorization.
_TARGET_OVERSAMPLING = 3
# Validation samples per network. On a table they select the step, and otherwise mainly calibrate.
_MAX_STOPPING_ROWS = 1000
_MAX_CALIBRATION_ROWS = 250
_MAX_CORRECTION_ROWS = 50


class BatchLoader:
    """Draws training batches from the source and, if there is one, the target.

    With ``is_tabular``, labelled target samples are barely oversampled, and validation inputs are
    cached. Each network holds out different samples, unless a callback needs ``shares_validation``.
    Code that changes the samplers between epochs must turn off ``prefetch_enabled``.
    ``target_input_mask`` selects the inputs that the unlabelled block of a batch keeps.
    """

    def __init__(
        self,
        dataset: EncodedDataset,
        domains: list[Domain],
        schedule: TrainingSchedule,
        seeds: SeedStreams,
        *,
        batch_size: int,
        balance_classes: bool,
        is_tabular: bool,
        validation_fraction: float,
        shares_validation: bool,
    ) -> None:
        self.dataset = dataset
        self.domains = domains
        self.schedule = schedule
        self.seeds = seeds
        self.batch_size = batch_size
        self.is_tabular = is_tabular
        self.validation_fraction = validation_fraction
        self.shares_validation = shares_validation
        self.prefetch_enabled = True
        self.prefetched_indices: list[np.ndarray] = []
        self.label_conflict = 1.0
        self.target_input_mask: Tensor | None = None
        self.target_folds = np.empty((seeds.n_networks, 0), np.intp)

        self.source = source = domains[0]
        self.y = source.y
        weights = compute_sampling_weights(source, balance_classes)
        folds = self._split_folds(source, validation_fraction)
        self.source_sampler = Sampler(source.labelled_indices, weights, seeds("source"), folds)
        # Each sampler with its batch size, in the order of the blocks of a batch.
        self.labelled_samplers = [(self.source_sampler, batch_size)]
        self.target_sampler: Sampler | None = None
        if len(domains) > 1:
            self._add_target(domains[1], balance_classes)
        self.validation = self._make_validation_set()

    def _add_target(self, target: Domain, balance_classes: bool) -> None:
        indices = len(self.source.X) + np.arange(len(target.X))
        weights = compute_sampling_weights(target)
        self.target_sampler = Sampler(indices, weights, self.seeds("target"))
        self.y = np.r_[self.y, np.zeros((len(indices), *self.y.shape[1:]), self.y.dtype)]
        if len(target.y) == 0:
            return
        labelled_indices = indices[target.labelled_indices]
        self.y[labelled_indices] = target.y
        size = min(len(target.y), self.batch_size)
        if self.is_tabular:
            self.label_conflict = self._estimate_label_conflict(labelled_indices)
            oversampling = _TARGET_OVERSAMPLING * self.label_conflict
            expected_size = oversampling * self.batch_size * len(target.y) / len(self.source.y)
            size = min(size, math.ceil(expected_size))
        if self.is_tabular and self.validation_fraction and not self.shares_validation:
            # The correction needs each of a few labels to be held out by one network.
            fraction = min(1 / max(2, self.seeds.n_networks), _MAX_CORRECTION_ROWS / len(target.y))
            self.target_folds = self._split_folds(target, max(fraction, self.validation_fraction))
        weights = balance_weights(target.y, None) if balance_classes else None
        sampler = Sampler(
            labelled_indices, weights, self.seeds("labelled target"), self.target_folds
        )
        self.labelled_samplers.insert(0, (sampler, size))

    def _estimate_label_conflict(self, labelled_indices: np.ndarray) -> float:
        """1 if a source model predicts the target labels, and more as they contradict it."""
        source_indices = get_evenly_spaced_indices(len(self.source.y), MAX_FOREST_ROWS)
        subset = get_evenly_spaced_indices(len(labelled_indices), MAX_FOREST_ROWS)
        indices = np.r_[source_indices, labelled_indices[subset]]
        X = self.dataset.load_rows(indices).cpu().numpy()
        return estimate_error_ratio(X, to_output_matrix(self.y[indices]), len(source_indices)) ** 2

    def _split_folds(self, domain: Domain, fraction: float) -> np.ndarray:
        strata = domain.y if domain.y.ndim == 1 else np.zeros(len(domain.y), int)
        max_rows = _MAX_STOPPING_ROWS if self.is_tabular else _MAX_CALIBRATION_ROWS
        fold_count = 1 if self.shares_validation else self.seeds.n_networks
        seed = self.seeds("split")[0]
        folds = split_folds(strata, fraction, max_rows, fold_count, seed)
        return np.broadcast_to(folds, (self.seeds.n_networks, folds.shape[1]))

    def _make_validation_set(self) -> ValidationSet | None:
        """The samples of each sampler have the same total weight as in a training batch."""
        if self.source_sampler.excluded.size == 0:
            return None
        index_blocks, weight_blocks = [], []
        for sampler, size in self.labelled_samplers:
            excluded, weights = sampler.excluded, sampler.weights
            if sampler is not self.source_sampler and excluded.shape[1] < MIN_VALIDATION_ROWS:
                continue  # too few to select weights by
            weights = np.ones(excluded.shape) if weights is None else weights[excluded]
            index_blocks.append(sampler.indices[excluded])
            weight_blocks.append(size * weights / weights.sum(axis=1, keepdims=True))
        indices = np.hstack(index_blocks)
        y = self._to_tensor(self.y[indices])
        loss_weights = self._to_tensor(np.hstack(weight_blocks))
        return ValidationSet(self.dataset, indices, y, loss_weights, is_cached=self.is_tabular)

    def compute_prior_output(self, output_count: int) -> Tensor:
        """The raw output of the best constant prediction. Regression targets are centered."""
        if self.y.ndim > 1:
            return self._to_tensor(np.zeros(output_count))
        counts = np.bincount(self.source.y, self.source_sampler.weights, output_count)
        log_priors = np.log((counts / counts.sum()).clip(min=1e-6))
        return self._to_tensor(log_priors - log_priors.max())

    def iter_batches(self, steps: range, with_target: bool) -> Iterator[Batch]:
        """The batches of one epoch. Epochs must be requested in order."""
        schedule = self.schedule
        blocks = self.prefetched_indices or self._draw_indices(len(steps), with_target)
        labelled_blocks = blocks[: len(self.labelled_samplers)]
        labels = self._to_tensor(self.y[np.concatenate(labelled_blocks, axis=2)])
        pairs: Tensor | list[None] = [None] * len(steps)
        source_codes = pairs
        if self.source.domain_codes is not None:
            source_codes = self._to_tensor(self.source.domain_codes[labelled_blocks[-1]])
        has_target = len(blocks) > len(labelled_blocks)
        if has_target and any(domain.domain_count > 1 for domain in self.domains):
            pairs = self._get_pair_codes(*blocks[-2:])
        sign = self._to_tensor(np.repeat([1.0, -1.0], self.batch_size))
        weight = self._to_tensor(schedule.adaptation_weights)
        ramps = schedule.ramp[steps.start : steps.stop]
        strengths = self._to_tensor(np.outer(ramps, schedule.adaptation_weights))
        inputs = self.dataset.iter_batches(np.concatenate(blocks, axis=2))
        for x, y, pair, sources, ramp, strength in zip(
            inputs, labels, pairs, source_codes, self._to_tensor(ramps), strengths, strict=True
        ):
            if has_target and self.target_input_mask is not None:
                x[:, -self.batch_size :] *= self.target_input_mask
            yield Batch(x, y, self.batch_size, sign, pair, sources, weight, ramp, strength)
        # Draw the next epoch's indices while a GPU still executes the queued steps.
        next_step_count = min(len(steps), schedule.step_count - steps.stop)
        self.prefetched_indices = []
        if self.prefetch_enabled and next_step_count:
            with_target |= steps.stop >= schedule.warm_up_steps
            self.prefetched_indices = self._draw_indices(next_step_count, with_target)

    def _draw_indices(self, step_count: int, with_target: bool) -> list[np.ndarray]:
        """An array of shape (steps, networks, rows) for each block of a batch."""
        samplers = self.labelled_samplers
        if self.target_sampler is not None and with_target:
            samplers = [*samplers, (self.target_sampler, self.batch_size)]
        return [sampler.draw_batches(step_count, size) for sampler, size in samplers]

    def _get_pair_codes(self, source_indices: np.ndarray, target_indices: np.ndarray) -> Tensor:
        source, target = self.domains
        codes = np.zeros_like(source_indices)
        if source.domain_codes is not None:
            codes += source.domain_codes[source_indices] * target.domain_count
        if target.domain_codes is not None:
            codes += target.domain_codes[target_indices - len(source.X)]
        return self._to_tensor(codes[..., None])

    def iter_domain_samples(self, max_rows: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Up to ``max_rows`` random samples and their weights: the source's, then the target's."""
        for domain, offset in zip(self.domains, (0, len(self.source.X)), strict=True):
            rng = np.random.default_rng(self.seeds("whole")[0])
            indices = sample_sorted_indices(len(domain.X), max_rows, rng)
            weights = compute_sampling_weights(domain)
            weights = np.ones(len(indices)) if weights is None else weights[indices] / weights.max()
            yield self.dataset.load_rows(offset + indices), self._to_tensor(weights)

    def get_epoch_indices(self) -> np.ndarray:
        """Evenly spaced training samples of the source, as many as an epoch draws."""
        indices = np.delete(self.source_sampler.indices, self.source_sampler.excluded[0])
        count = self.schedule.epoch_length * self.batch_size
        return np.asarray(indices[np.linspace(0, len(indices) - 1, count, dtype=int)])

    def iter_chunks(self, indices: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
        """The inputs and labels at ``indices``."""
        for rows in make_row_slices(len(indices), max(self.dataset.width, 512)):
            yield self.dataset.load_rows(indices[rows]), self._to_tensor(self.y[indices[rows]])

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.tensor(array, dtype=dtype, device=self.dataset.device)
