"""Minimax entropy."""

from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import POSITIVE, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, Adaptive
from skda.deep._estimators.base import DeepClassifier
from skda.deep._networks.builder import Builder
from skda.deep._training.criterion import Criterion, Pass
from skda.nn import CosineHead, entropy, reverse_gradient


class MMELoss(Criterion):
    capturable = True

    def adaptation_loss(self, output: Pass) -> Tensor:
        # The head maximizes the entropy, and the encoder minimizes it through gradient reversal.
        target = reverse_gradient(output.batch.split(output.features)[1])
        mean_entropy = entropy(output.network["head"](target)).mean(-1)
        return -output.batch.strength * self.log("adaptation_loss", mean_entropy)


@estimator
class _MME(Adaptive):
    """
    Parameters
    ----------
    head : torch.nn.Module or None
        Maps features to a raw score for each class. ``None`` builds the cosine head.
    temperature : float
        The divisor of the cosine head's scores.

    References
    ----------
    Saito et al., "Semi-supervised Domain Adaptation via Minimax Entropy", ICCV 2019.
    """

    temperature: float = 0.05

    _parameter_constraints: ClassVar[Constraints] = {"temperature": [POSITIVE]}

    def _make_criterion(self, build: Builder) -> Criterion:
        if self.head is None:
            sizes = build.n_features, build.n_outputs
            build.parts["head"] = CosineHead(sizes, build.seeds("head"), self.temperature)
        return MMELoss()


@estimator
class MMEClassifier(_MME, DeepClassifier):
    """Classifier for few target labels, which clusters target samples around class prototypes.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = MMEClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """

    adaptation_weight: AdaptationWeight = "auto"

    _auto_weight: ClassVar[float] = 0.15
    _auto_tensor_weight: ClassVar[float | None] = None
    _noisy_table_factor: ClassVar[float] = 0.3
