"""Deep correlation alignment."""

from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, NormalizeMixin
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass
from skda.nn import coral_distance


class DeepCORALLoss(Discrepancy):
    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        return coral_distance(*output.batch.split(output.features), weights)


@estimator
class _DeepCORAL(NormalizeMixin):
    """
    References
    ----------
    Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation", ECCV
    Workshops 2016.
    """

    adaptation_weight: AdaptationWeight = 5.0

    def _make_criterion(self, build: Builder) -> Criterion:
        return DeepCORALLoss(self._overlap(build), self.normalize)


@estimator
class DeepCORALClassifier(_DeepCORAL, DeepClassifier):
    """Classifier trained to give both domains' features the same covariance.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = DeepCORALClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class DeepCORALRegressor(_DeepCORAL, DeepRegressor):
    """Regressor trained to give both domains' features the same covariance.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(scale=2, regression=True, random_state=0)
    >>> model = DeepCORALRegressor(adaptation_weight=50, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.2
    True
    """

    adaptation_weight: AdaptationWeight = "auto"

    _auto_weight: ClassVar[float] = 5.0
    _auto_tensor_weight: ClassVar[float | None] = None
    _noisy_table_factor: ClassVar[float] = 0.1
