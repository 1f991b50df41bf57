"""Conditional domain-adversarial networks."""

from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import POSITIVE_INTEGER, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, WithCritic
from skda.deep._estimators.base import DeepClassifier
from skda.deep._methods.dann import DANNLoss
from skda.deep._networks.builder import Builder
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import RandomMultilinearMap, certainty_weights, multilinear_map

_RANDOM_MAP_WIDTH = 1024


class CDANLoss(DANNLoss):
    def __init__(
        self, overlap: LabelOverlap, random_map: RandomMultilinearMap | None, use_entropy: bool
    ) -> None:
        super().__init__(overlap)
        self.join = random_map or multilinear_map
        self.use_entropy = use_entropy

    def get_critic_inputs(
        self, output: Pass, weights: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        features, weights = super().get_critic_inputs(output, weights)
        logits = output.batch.select_domains(output.outputs.detach())
        if self.use_entropy:
            certainty = certainty_weights(logits.unflatten(1, (2, -1))).flatten(1)
            weights = certainty if weights is None else weights * certainty
        return self.join(features, output.network.predictions(logits)), weights


@estimator
class _CDAN(WithCritic):
    """
    Parameters
    ----------
    entropy_conditioning : bool
        CDAN-E: give confidently predicted samples up to twice the weight in the critic's loss.
    max_map_size : int
        The critic reads the outer product of features and probabilities if it has no more values
        than this, and otherwise a random map of them to 1024 values.

    References
    ----------
    Long et al., "Conditional Adversarial Domain Adaptation", NeurIPS 2018.
    """

    adaptation_weight: AdaptationWeight = "auto"
    entropy_conditioning: bool = False
    max_map_size: int = 4096

    _parameter_constraints: ClassVar[Constraints] = {
        "entropy_conditioning": ["boolean"],
        "max_map_size": [POSITIVE_INTEGER],
    }

    _auto_weight: ClassVar[float] = 0.2

    def _make_criterion(self, build: Builder) -> Criterion:
        width = build.n_features * build.n_outputs
        random_map = None
        if width > self.max_map_size:
            width, seeds = _RANDOM_MAP_WIDTH, build.seeds("map")
            random_map = RandomMultilinearMap(build.n_features, build.n_outputs, width, seeds)
        self._add_critic(build, width)
        return CDANLoss(self._overlap(build), random_map, self.entropy_conditioning)


@estimator
class CDANClassifier(_CDAN, DeepClassifier):
    """Classifier whose domain critic receives each sample's features and prediction jointly.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = CDANClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """
