"""Moment matching for multi-source domain adaptation."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from skda._utils.parameters import UNIT_INTERVAL, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, NormalizeMixin
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import moment_distance, normalize_weights


class M3SDALoss(Discrepancy):
    def __init__(self, overlap: LabelOverlap, normalize: bool, sharing: float) -> None:
        super().__init__(overlap, normalize)
        self.sharing = sharing

    def task_loss(self, output: Pass) -> Tensor:
        membership = _get_source_membership(output)
        if membership is None:
            return super().task_loss(output)
        network, batch = output.network, output.batch
        features = batch.labelled(output.features)
        losses = [self.row_losses(network, head(features), batch.y) for head in network.heads()]
        # Labelled target samples come first, and belong to every head.
        padding = batch.y.shape[1] - batch.size, 0
        weights = functional.pad(membership.clamp(min=self.sharing), padding, value=1.0)
        weighted_losses = torch.stack(losses, dim=1) * normalize_weights(weights)
        return self.log("task_loss", weighted_losses.sum(-1).mean(-1))

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        source, target = output.batch.split(output.features)
        return moment_distance(source, target, weights, members=_get_source_membership(output))


def _get_source_membership(output: Pass) -> Tensor | None:
    """The one-hot domain of each source sample, of shape (networks, sources, rows)."""
    sources = output.batch.sources
    if sources is None:
        return None
    domain_codes = torch.arange(len(output.network.heads()), device=sources.device)
    return (sources.unsqueeze(1) == domain_codes[:, None]).float()


@estimator
class _M3SDA(NormalizeMixin):
    """
    Parameters
    ----------
    sharing : float
        Each source named by ``domain`` has its own head, in whose loss the other sources' samples
        have this weight. At 0, as in the paper, a class that most sources lack is outvoted.

    References
    ----------
    Peng et al., "Moment Matching for Multi-Source Domain Adaptation", ICCV 2019.
    """

    adaptation_weight: AdaptationWeight = 0.008
    sharing: float = 0.1

    _parameter_constraints: ClassVar[Constraints] = {"sharing": [UNIT_INTERVAL]}

    def _make_criterion(self, build: Builder) -> Criterion:
        for source in range(1, build.n_sources):
            build.add_head(f"head_{source + 1}", self.head)
        return M3SDALoss(self._overlap(build), self.normalize, self.sharing)


@estimator
class M3SDAClassifier(_M3SDA, DeepClassifier):
    """Classifier with a head for each source, on features whose moments match in all domains.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", centers=[[0, 0], [2, 2]], translation=[4, 0], random_state=1)
    >>> model = M3SDAClassifier(shift_decay=0, max_steps=200, random_state=1)
    >>> task.score(task.fit(model)) > 0.85
    True
    """


@estimator
class M3SDARegressor(_M3SDA, DeepRegressor):
    """Regressor with a head for each source, on features whose moments match in all domains.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = M3SDARegressor(adaptation_weight=0.008, shift_decay=0, max_steps=200)
    >>> model = model.set_params(random_state=0)
    >>> task.score(task.fit(model)) > 0.45
    True
    """

    adaptation_weight: AdaptationWeight = "auto"

    _auto_weight: ClassVar[float] = 0.008
    _auto_tensor_weight: ClassVar[float | None] = None
    _noisy_table_factor: ClassVar[float] = 0.1
