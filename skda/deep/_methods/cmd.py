"""Central moment discrepancy."""

from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import POSITIVE_INTEGER, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, NormalizeMixin
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import central_moment_discrepancy


class CMDLoss(Discrepancy):
    def __init__(self, overlap: LabelOverlap, normalize: bool, n_moments: int) -> None:
        super().__init__(overlap, normalize)
        self.n_moments = n_moments

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        features = output.features.sigmoid() if self.normalize else output.features
        source, target = output.batch.split(features)
        return central_moment_discrepancy(source, target, weights, n_moments=self.n_moments)


@estimator
class _CMD(NormalizeMixin):
    """
    Parameters
    ----------
    normalize : bool
        Standardize the features and pass them through a sigmoid, as high moments need a bounded
        range. Turn it off for an ``encoder`` whose output is bounded.
    n_moments : int
        The highest order that is matched.

    References
    ----------
    Zellinger et al., "Central Moment Discrepancy (CMD) for Domain-Invariant Representation
    Learning", ICLR 2017.
    """

    n_moments: int = 5

    _parameter_constraints: ClassVar[Constraints] = {"n_moments": [POSITIVE_INTEGER]}

    def _make_criterion(self, build: Builder) -> Criterion:
        return CMDLoss(self._overlap(build), self.normalize, self.n_moments)


@estimator
class CMDClassifier(_CMD, DeepClassifier):
    """Classifier trained to give both domains' features the same central moments.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", centers=[[0, 0], [2, 2]], translation=[4, 0], random_state=1)
    >>> model = CMDClassifier(shift_decay=0, max_steps=200, random_state=1)
    >>> task.score(task.fit(model)) > 0.85
    True
    """


@estimator
class CMDRegressor(_CMD, DeepRegressor):
    """Regressor trained to give both domains' features the same central moments.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = CMDRegressor(adaptation_weight=0.1, shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """

    adaptation_weight: AdaptationWeight = "auto"

    _auto_tensor_weight: ClassVar[float | None] = None
    _noisy_table_factor: ClassVar[float] = 0.1
