"""CDAN's multilinear maps of features and probabilities. The probabilities get no gradient."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


def multilinear_map(features: Tensor, probabilities: Tensor) -> Tensor:
    """Each sample's outer product, flattened to (..., samples, classes * features)."""
    return (probabilities.detach().unsqueeze(-1) * features.unsqueeze(-2)).flatten(-2)


class RandomMultilinearMap(nn.Module):
    """A random projection with the inner products of :func:`multilinear_map` in expectation.

    Inputs have shape (networks, samples, columns), with one of ``seeds`` for each network.
    """

    of_features: Tensor
    of_classes: Tensor

    def __init__(
        self, n_features: int, n_classes: int, n_outputs: int = 1024, seeds: Sequence[int] = (0,)
    ) -> None:
        super().__init__()
        shape = n_features + n_classes, n_outputs
        rngs = map(np.random.default_rng, seeds)
        matrix = np.stack([rng.standard_normal(shape, np.float32) for rng in rngs])
        self.register_buffer("of_features", torch.tensor(matrix[:, :n_features]))
        self.register_buffer("of_classes", torch.tensor(matrix[:, n_features:]) / n_outputs**0.5)

    def forward(self, features: Tensor, probabilities: Tensor) -> Tensor:
        return (features @ self.of_features) * (probabilities.detach() @ self.of_classes)
