"""Adaptive batch normalization."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skda._data.domain import Domain
from skda._utils.parameters import estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, Aligning
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._loading.batch import Batch
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._loading.schedule import TrainingSchedule
from skda.deep._methods.adabn_statistics import WeightedSamples, find_norm_layers, match_statistics
from skda.deep._networks.builder import Builder
from skda.deep._networks.encoders import SequentialEncoder
from skda.deep._networks.network import Network
from skda.deep._training.alignment import Alignment
from skda.deep._training.criterion import Criterion, Pass
from skda.nn import overlap_weights

_MAX_STATISTICS_CELLS = 2**25
_MIN_STATISTICS_ROWS = 256
_MAX_STATISTICS_ROWS = 20_000
_CONVOLUTION_EXPANSION = 8  # the size of a convolution's output, relative to its input


class AdaBNLoss(Alignment):
    """Trains on the labelled samples, then adapts each layer's statistics to the target."""

    def infer(self, network: Network, batch: Batch) -> Pass:
        encoder = network["encoder"]
        features = encoder(batch.labelled(batch.x))
        labelled_count = batch.y.shape[1]
        uses_target = self.nwd_weight or self.overlap.critic is not None
        if uses_target and batch.x.shape[1] > labelled_count:
            # Target samples must not update the running statistics.
            with torch.set_grad_enabled(self.nwd_weight > 0):
                target_features = encoder.eval()(batch.x[:, labelled_count:])
            features = torch.cat([features, target_features], dim=1)
            encoder.train()
        return Pass(network, batch, features, network.outputs(features))

    def forward(self, output: Pass) -> Tensor:
        loss = self.task_loss(output) + self.overlap.compute_weights(output)[1]
        return self.with_nwd(loss, output)

    @torch.no_grad()
    def finish(self, network: Network, loader: BatchLoader) -> None:
        encoder = network["encoder"]
        expansion = _CONVOLUTION_EXPANSION if isinstance(encoder, SequentialEncoder) else 1
        max_rows = _MAX_STATISTICS_CELLS // (loader.dataset.width * expansion)
        max_rows = int(np.clip(max_rows, _MIN_STATISTICS_ROWS, _MAX_STATISTICS_ROWS))
        domains = []
        for sign, (x, weights) in zip((1, -1), loader.iter_domain_samples(max_rows), strict=True):
            weights = weights.expand(network.n_networks, -1)
            if self.overlap.critic is not None:
                scores = self.overlap.critic(network.predict_per_network(x).float()).squeeze(-1)
                weights = weights * overlap_weights(sign * scores)
            domains.append(WeightedSamples(x, weights))
        network["source_encoder"] = copy.deepcopy(encoder)
        strengths = loader.schedule.adaptation_weights * self.overlap.target_gradient_scale
        source, target = domains
        match_statistics(encoder, source, target, source.x.new_tensor(strengths).clamp(max=1))


@estimator
class _AdaBN(Aligning):
    """
    Parameters
    ----------
    encoder : torch.nn.Module or None
        Maps encoded samples to features, and must have batch normalization layers. ``None`` builds
        an MLP, each of whose layers is treated as if it had one.
    adaptation_weight : float or sequence of float
        Interpolates each layer's mean and variance between the source's and the target's, measured
        on up to 20,000 samples. 1 is the target's, as in the paper, except that
        ``label_shift="auto"`` scales it down to as little as a quarter on narrow tables.

    References
    ----------
    Li et al., "Revisiting Batch Normalization for Practical Domain Adaptation", ICLR Workshop 2017.
    """

    adaptation_weight: AdaptationWeight = 1.0
    shift_decay: float = 0.0

    def _get_bin_count(self, build: Builder, is_adapting: bool) -> int:
        # A bin that a shift has saturated cannot be restandardized.
        is_disabled = is_adapting and self.n_bins == "auto"
        return 0 if is_disabled else super()._get_bin_count(build, is_adapting)

    def _make_schedule(
        self, domains: list[Domain], step_count: int, build: Builder, may_stop_soon: bool
    ) -> TrainingSchedule:
        schedule = super()._make_schedule(domains, step_count, build, may_stop_soon)
        # Adaptation follows training, so the weights of any step can be selected.
        return replace(schedule, min_steps=0)

    def _make_criterion(self, build: Builder) -> Criterion:
        if not (build.n_layers or find_norm_layers(build.parts["encoder"])):
            raise ValueError(
                "AdaBN has no layer to adapt. Pass an encoder with batch normalization layers that "
                "track running statistics, or use the built-in one with hidden_layer_sizes."
            )
        return AdaBNLoss(self._overlap(replace(build, n_sources=1, n_targets=1)))


@estimator
class AdaBNClassifier(_AdaBN, DeepClassifier):
    """Classifier whose layers are restandardized for the target after training.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=2, random_state=0)
    >>> model = AdaBNClassifier(label_shift=None, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.85
    True
    """


@estimator
class AdaBNRegressor(_AdaBN, DeepRegressor):
    """Regressor whose layers are restandardized for the target after training.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=2, regression=True, random_state=0)
    >>> model = AdaBNRegressor(label_shift=None, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.7
    True
    """
