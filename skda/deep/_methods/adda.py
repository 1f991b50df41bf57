"""Adversarial discriminative domain adaptation."""

import copy
from collections.abc import Iterator
from numbers import Real
from typing import ClassVar

import torch
from torch import nn

from skda._utils.parameters import AUTO, NON_NEGATIVE, Constraints, estimator
from skda._utils.sklearn_compat import Interval
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, WithCritic
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._loading.batch import Batch
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._networks.builder import Builder
from skda.deep._networks.network import Network
from skda.deep._training.alignment import Alignment
from skda.deep._training.criterion import Criterion, Update
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import domain_loss


class ADDALoss(Alignment):
    def __init__(self, overlap: LabelOverlap, anchor_weight: float, encoder: nn.Module) -> None:
        super().__init__(overlap)
        self.anchor_weight = anchor_weight
        # Created before training, so that a state dict from any epoch can be loaded.
        self.source_encoder = copy.deepcopy(encoder).requires_grad_(False)

    def begin_adaptation(self, network: Network) -> None:
        self.source_encoder.load_state_dict(network["encoder"].state_dict())

    def updates(self, network: Network, batch: Batch) -> Iterator[Update]:
        # Running statistics are frozen. Dropout stays on, or the critic would detect its absence.
        for layer in (*self.source_encoder.modules(), *network["head"].modules()):
            layer.training = not hasattr(layer, "running_mean")
        output = self.infer(network, batch)
        source = self.source_encoder(batch.split(batch.x)[0])
        _, target = batch.split(output.features)
        weights, overlap_loss = self.overlap.compute_weights(output)
        margins = batch.margins(network["critic"](torch.cat([source, target.detach()], dim=1)))
        self.log("domain_accuracy", margins > 0)
        loss = self.log("adaptation_loss", domain_loss(margins, weights))
        yield Update(loss + overlap_loss, ("critic", "criterion"))

        # The non-saturating GAN loss: flipped labels keep a gradient when the critic is accurate.
        weights = None if weights is None else weights[:, batch.size :]
        confusion = domain_loss(batch.gather_pair_scores(network["critic"](target)), weights)
        loss = self.anchor_weight * self.task_loss(output) + batch.strength * confusion
        yield Update(self.with_nwd(loss, output), ("encoder",))

    def finish(self, network: Network, loader: BatchLoader) -> None:
        network["source_encoder"] = self.source_encoder


@estimator
class _ADDA(WithCritic):
    """
    Parameters
    ----------
    warm_up : float or "auto"
        Fraction of the steps that train the source encoder and the head, which are then frozen.
        The other steps train a copy of the encoder for target samples. ``"auto"`` is 0.4.
    anchor_weight : float
        Weight of the task loss in training that copy. At 0, as in the paper, the labels do not
        constrain it, and long runs drift.

    References
    ----------
    Tzeng et al., "Adversarial Discriminative Domain Adaptation", CVPR 2017.
    """

    adaptation_weight: AdaptationWeight = 0.02
    anchor_weight: float = 1.0

    _parameter_constraints: ClassVar[Constraints] = {
        "warm_up": [Interval(Real, 0.1, 1, closed="left"), AUTO],
        "anchor_weight": [NON_NEGATIVE],
    }

    _auto_warm_up: ClassVar[float] = 0.4
    _requires_warm_up: ClassVar[bool] = True

    def _make_criterion(self, build: Builder) -> Criterion:
        self._add_critic(build, build.n_features)
        return ADDALoss(self._overlap(build), self.anchor_weight, build.parts["encoder"])


@estimator
class ADDAClassifier(_ADDA, DeepClassifier):
    """Classifier with a second encoder that maps target samples onto the source's features.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = ADDAClassifier(adaptation_weight=0.2, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class ADDARegressor(_ADDA, DeepRegressor):
    """Regressor with a second encoder that maps target samples onto the source's features.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = ADDARegressor(shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """
