"""Margin disparity discrepancy."""

from typing import ClassVar

import torch
from torch import Tensor

from skda._utils.parameters import POSITIVE, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, Aligning
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Alignment
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import disparities


class MDDLoss(Alignment):
    def __init__(self, overlap: LabelOverlap, margin: float) -> None:
        super().__init__(overlap)
        self.margin = margin

    def adaptation_loss(self, output: Pass) -> Tensor:
        batch = output.batch
        outputs = batch.select_domains(output.outputs.detach())
        features = self.overlap.reverse_gradient(batch, output.features)
        adversary_outputs = output.network["adversary"](features)
        if output.network.is_classifier:
            source_losses, target_losses = disparities(adversary_outputs, outputs.argmax(-1))
        else:
            # Without the sigmoid, the adversary's target outputs would diverge.
            source_losses = (adversary_outputs.sigmoid() - outputs.sigmoid()).abs().mean(-1)
            target_losses = -source_losses
        losses = torch.where(batch.sign > 0, self.margin * source_losses, target_losses)
        weights, overlap_loss = self.overlap.compute_weights(output)
        loss = 2 * (losses if weights is None else losses * weights).mean(-1)
        return self.log("adaptation_loss", loss) + overlap_loss


@estimator
class _MDD(Aligning):
    """
    Parameters
    ----------
    margin : float
        The paper's gamma: the weight of source samples in the loss of the adversarial head.

    References
    ----------
    Zhang et al., "Bridging Theory and Algorithm for Domain Adaptation", ICML 2019.
    """

    adaptation_weight: AdaptationWeight = 0.05
    margin: float = 4.0

    _parameter_constraints: ClassVar[Constraints] = {"margin": [POSITIVE]}

    def _make_criterion(self, build: Builder) -> Criterion:
        build.add_head("adversary", self.head)
        return MDDLoss(self._overlap(build), self.margin)


@estimator
class MDDClassifier(_MDD, DeepClassifier):
    """Classifier trained so that no adversarial head disagrees with it only on the target.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = MDDClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class MDDRegressor(_MDD, DeepRegressor):
    """Regressor trained so that no adversarial head disagrees with it only on the target.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 2], regression=True, random_state=0)
    >>> model = MDDRegressor(label_shift=None, shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.3
    True
    """

    margin: float = 1.0
