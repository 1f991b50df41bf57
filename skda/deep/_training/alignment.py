"""Criteria that align the features of the domains, corrected for label shift."""

import math

import torch
from torch import Tensor

from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap


class Alignment(Criterion):
    """A criterion that holds a :class:`LabelOverlap`."""

    capturable = True

    def __init__(self, overlap: LabelOverlap) -> None:
        super().__init__()
        self.overlap = overlap


class Discrepancy(Alignment):
    """A criterion that minimizes :meth:`distance`, on standardized features if ``normalize``."""

    def __init__(self, overlap: LabelOverlap, normalize: bool = False) -> None:
        super().__init__(overlap)
        self.normalize = normalize

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        """The distance between the domains, given weights for the source and target rows."""
        raise NotImplementedError

    def adaptation_loss(self, output: Pass) -> Tensor:
        weights, overlap_loss = self.overlap.compute_weights(output)
        return self.compute_distance_loss(output, weights) + overlap_loss

    def compute_distance_loss(self, output: Pass, weights: Tensor | None) -> Tensor:
        """:meth:`distance`, multiplied by the adaptation strength."""
        batch = output.batch
        layers = output.features, *output.hidden
        features, *hidden = (self.overlap.scale_target_gradient(batch, layer) for layer in layers)
        if self.normalize:
            features = _standardize_features(features)
        distance = self.distance(output._replace(features=features, hidden=hidden), weights)
        # Distances normalize the weights, but a small label overlap should weaken the alignment.
        strength = batch.strength if weights is None else batch.strength * weights.mean(-1)
        return strength * self.log("adaptation_loss", distance)


def _standardize_features(features: Tensor) -> Tensor:
    """Center and scale to a mean variance of 1, so that shrinking cannot reduce a distance."""
    centered = features - features.mean(-2, keepdim=True)
    norm: Tensor = torch.linalg.vector_norm(centered, dim=(-2, -1), keepdim=True)
    return centered * (math.sqrt(centered[0].numel()) / norm.clamp_min(1e-3))
