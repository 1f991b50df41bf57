"""Joint adaptation networks."""

from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, KernelMixin
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import Estimate, joint_mmd


class JANLoss(Discrepancy):
    def __init__(self, overlap: LabelOverlap, estimate: Estimate) -> None:
        super().__init__(overlap)
        self.estimate = estimate

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        batch = output.batch
        outputs = self.overlap.scale_target_gradient(batch, output.outputs)
        layers = batch.split(output.features), batch.split(output.network.predictions(outputs))
        return joint_mmd(*layers, weights, estimate=self.estimate)


@estimator
class _JAN(KernelMixin):
    """
    References
    ----------
    Long et al., "Deep Transfer Learning with Joint Adaptation Networks", ICML 2017.
    """

    adaptation_weight: AdaptationWeight = "auto"

    _auto_weight: ClassVar[float] = 0.15

    def _make_criterion(self, build: Builder) -> Criterion:
        return JANLoss(self._overlap(build), self.estimate)


@estimator
class JANClassifier(_JAN, DeepClassifier):
    """Classifier trained to minimize the joint MMD of features and predictions.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = JANClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class JANRegressor(_JAN, DeepRegressor):
    """Regressor trained to minimize the joint MMD of features and predictions.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = JANRegressor(shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """
