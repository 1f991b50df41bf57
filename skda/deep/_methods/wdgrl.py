"""Wasserstein distance guided representation learning."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import NON_NEGATIVE, POSITIVE_INTEGER, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, WithCritic
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._loading.batch import Batch
from skda.deep._networks.builder import Builder
from skda.deep._networks.network import Network
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass, Update
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import gradient_penalty, wasserstein_estimate


class WDGRLLoss(Discrepancy):
    def __init__(self, overlap: LabelOverlap, n_critic_steps: int, penalty_weight: float) -> None:
        super().__init__(overlap)
        self.n_critic_steps = n_critic_steps
        self.penalty_weight = penalty_weight

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        batch = output.batch
        scores = _score_features(output, batch.select_domains(output.features))
        return wasserstein_estimate(*batch.split(scores.unsqueeze(-1)), weights)

    def updates(self, network: Network, batch: Batch) -> Iterator[Update]:
        output = self.infer(network, batch)
        weights, overlap_loss = self.overlap.compute_weights(output)
        detached = output._replace(features=output.features.detach())
        critic = partial(_score_features, output)
        for _ in range(self.n_critic_steps):
            penalty = gradient_penalty(critic, *batch.split(detached.features))
            loss = self.penalty_weight * self.log("gradient_penalty", penalty)
            yield Update(loss - self.distance(detached, weights), ("critic",))
        loss = self.task_loss(output) + self.compute_distance_loss(output, weights) + overlap_loss
        yield Update(self.with_nwd(loss, output), ("encoder", "head", "criterion"))


def _score_features(output: Pass, features: Tensor) -> Tensor:
    return output.batch.gather_pair_scores(output.network["critic"](features))


@estimator
class _WDGRL(WithCritic):
    """
    Parameters
    ----------
    n_critic_steps : int
        Steps of the critic on each batch. The paper uses 5, at a far lower learning rate.
    penalty_weight : float
        Weight of the gradient penalty, which keeps the critic's gradient norm near 1.

    References
    ----------
    Shen et al., "Wasserstein Distance Guided Representation Learning for Domain Adaptation",
    AAAI 2018.
    """

    adaptation_weight: AdaptationWeight = 0.01
    n_critic_steps: int = 1
    penalty_weight: float = 10.0

    _parameter_constraints: ClassVar[Constraints] = {
        "n_critic_steps": [POSITIVE_INTEGER],
        "penalty_weight": [NON_NEGATIVE],
    }

    def _make_criterion(self, build: Builder) -> Criterion:
        self._add_critic(build, build.n_features)
        return WDGRLLoss(self._overlap(build), self.n_critic_steps, self.penalty_weight)


@estimator
class WDGRLClassifier(_WDGRL, DeepClassifier):
    """Classifier trained to minimize a critic's estimate of the Wasserstein distance.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = WDGRLClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class WDGRLRegressor(_WDGRL, DeepRegressor):
    """Regressor trained to minimize a critic's estimate of the Wasserstein distance.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = WDGRLRegressor(shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """
