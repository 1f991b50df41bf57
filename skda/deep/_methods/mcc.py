"""Minimum class confusion."""

from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import POSITIVE, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import Adaptive
from skda.deep._estimators.base import DeepClassifier
from skda.deep._networks.builder import Builder
from skda.deep._training.criterion import Criterion, Pass
from skda.nn import class_confusion


class MCCLoss(Criterion):
    capturable = True

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def adaptation_loss(self, output: Pass) -> Tensor:
        confusion = class_confusion(output.outputs[:, -output.batch.size :], self.temperature)
        return output.batch.strength * self.log("adaptation_loss", confusion)


@estimator
class _MCC(Adaptive):
    """
    Parameters
    ----------
    temperature : float
        The softmax temperature of the class confusion loss.

    References
    ----------
    Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation", ECCV 2020.
    """

    temperature: float = 2.5

    _parameter_constraints: ClassVar[Constraints] = {"temperature": [POSITIVE]}

    def _make_criterion(self, build: Builder) -> Criterion:
        return MCCLoss(self.temperature)


@estimator
class MCCClassifier(_MCC, DeepClassifier):
    """Classifier trained to minimize the confusion between classes on target samples.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = MCCClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """
