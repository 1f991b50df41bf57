"""Deep joint distribution optimal transport."""

from typing import ClassVar

import torch
from torch import Tensor

from skda._utils.parameters import NON_NEGATIVE, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, NormalizeMixin
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import transport_cost

# Partial transport: the class counts of two batches differ, so the costliest pairs cross classes.
_TRANSPORTED_MASS = 0.6


class DeepJDOTLoss(Discrepancy):
    capturable = False

    def __init__(self, overlap: LabelOverlap, normalize: bool, feature_weight: float) -> None:
        super().__init__(overlap, normalize)
        self.feature_weight = feature_weight

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        batch = output.batch
        source_y = batch.y[:, -batch.size :]
        target_outputs = output.outputs[:, -batch.size :]
        if output.network.is_classifier:
            log_probabilities = target_outputs.mT.log_softmax(1)
            label_cost = -log_probabilities.take_along_dim(source_y.unsqueeze(-1), dim=1)
        else:
            label_cost = _compute_squared_distances(source_y, target_outputs) / source_y.shape[-1]
        feature_cost = _compute_squared_distances(*batch.split(output.features))
        cost = label_cost.add(feature_cost, alpha=self.feature_weight)
        return transport_cost(cost, weights, share=1.0 if weights is None else _TRANSPORTED_MASS)


def _compute_squared_distances(left: Tensor, right: Tensor) -> Tensor:
    left_squares, right_squares = (torch.linalg.vecdot(x, x) for x in (left, right))
    squares = left_squares.unsqueeze(2) + right_squares.unsqueeze(1)
    return torch.baddbmm(squares, left, right.mT, alpha=-2)


@estimator
class _DeepJDOT(NormalizeMixin):
    """
    Parameters
    ----------
    feature_weight : float
        The transport cost of a pair is the task loss of the source label on the target prediction,
        plus this weight times the squared distance between their features.

    References
    ----------
    Damodaran et al., "DeepJDOT: Deep Joint Distribution Optimal Transport for Unsupervised Domain
    Adaptation", ECCV 2018.
    """

    feature_weight: float = 0.005

    _parameter_constraints: ClassVar[Constraints] = {"feature_weight": [NON_NEGATIVE]}

    def _make_criterion(self, build: Builder) -> Criterion:
        return DeepJDOTLoss(self._overlap(build), self.normalize, self.feature_weight)


@estimator
class DeepJDOTClassifier(_DeepJDOT, DeepClassifier):
    """Classifier trained on source labels that optimal transport assigns to target samples.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = DeepJDOTClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class DeepJDOTRegressor(_DeepJDOT, DeepRegressor):
    """Regressor trained on source labels that optimal transport assigns to target samples.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = DeepJDOTRegressor(shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """

    adaptation_weight: AdaptationWeight = 0.02
