"""Discriminator-free adversarial learning."""

import numpy as np
from torch import Tensor

from skda._utils.parameters import estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, Adaptive
from skda.deep._estimators.base import DeepClassifier
from skda.deep._networks.builder import Builder
from skda.deep._training.criterion import Criterion, Pass


class DALNLoss(Criterion):
    def adaptation_loss(self, output: Pass) -> Tensor:
        # The head gets the full weight from the start; the ramp acts on the encoder alone.
        return -output.batch.weight * self.log("adaptation_loss", self.nwd(output))


@estimator
class _DALN(Adaptive):
    """
    Parameters
    ----------
    nwd_weight : float
        Weight of the nuclear-norm Wasserstein discrepancy. As that is this method's loss, it
        is multiplied by ``adaptation_weight``.

    References
    ----------
    Chen et al., "Reusing the Task-specific Classifier as a Discriminator: Discriminator-free
    Adversarial Domain Adaptation", CVPR 2022.
    """

    adaptation_weight: AdaptationWeight = 0.2
    nwd_weight: float = 1.0

    def _get_adaptation_weights(self, build: Builder) -> np.ndarray:
        return np.asarray(self.nwd_weight * super()._get_adaptation_weights(build))

    def _get_added_nwd_weight(self) -> float:
        return 0.0

    def _make_criterion(self, build: Builder) -> Criterion:
        return DALNLoss()


@estimator
class DALNClassifier(_DALN, DeepClassifier):
    """Classifier whose own head is the critic, by the nuclear norm of its predictions.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = DALNClassifier(adaptation_weight=1, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """
