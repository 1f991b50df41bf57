"""Embeddings of categorical and numeric columns, for an ensemble of independent networks."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skda._preprocessing.tabular import CODE_UNIT

_EMBEDDING_WIDTH = 8
# A category occurs in few batches, so its embedding needs a higher effective learning rate.
_EMBEDDING_GAIN = 4.0


class CategoryEmbedding(nn.Module):
    """Appends an embedding of each code column to input of shape (networks, samples, columns).

    ``category_counts`` maps those columns to their number of categories. Embeddings start at zero,
    and that of code 0, an unknown category, is never updated.
    """

    columns: Tensor
    offsets: Tensor

    def __init__(self, category_counts: Mapping[int, int], network_count: int) -> None:
        super().__init__()
        starts = np.cumsum([0, *(count + 1 for count in category_counts.values())])
        offsets = starts[:-1] + starts[-1] * np.arange(network_count).reshape(-1, 1, 1)
        self.register_buffer("columns", torch.tensor([*category_counts]), persistent=False)
        self.register_buffer("offsets", torch.from_numpy(offsets), persistent=False)
        shape = network_count, int(starts[-1]), _EMBEDDING_WIDTH
        self.weight = nn.Parameter(torch.zeros(shape, dtype=torch.float32))
        self.width = len(category_counts) * _EMBEDDING_WIDTH

    def forward(self, x: Tensor) -> Tensor:
        codes = (x.index_select(-1, self.columns) / CODE_UNIT).long()
        vectors = functional.embedding(codes + self.offsets, self.weight.flatten(0, 1))
        vectors = vectors * (_EMBEDDING_GAIN * (codes > 0)).unsqueeze(-1)
        return torch.cat([x, vectors.flatten(-2).to(x.dtype)], dim=-1)


class PiecewiseLinearEncoding(nn.Module):
    """For each bin of some columns, a feature that rises linearly from -1 to 1 across the bin.

    ``bin_edges`` maps those columns to equally many ascending edges. An empty bin gives 0. The
    output is ordered by bin, then by column (Gorishniy et al., 2022).

    Every second network gets zeros. Bins fit irregular effects but are flat outside their range,
    so an ensemble of both kinds extrapolates more steadily than one of either.
    """

    columns: Tensor
    slopes: Tensor
    intercepts: Tensor

    def __init__(self, bin_edges: Mapping[int, Sequence[float]], network_count: int) -> None:
        super().__init__()
        edges = torch.tensor([*bin_edges.values()], dtype=torch.float32).T.contiguous()
        widths = edges.diff(dim=0)
        uses_bins = (torch.arange(network_count) % 2 == 0).view(-1, 1, 1, 1)
        slopes = torch.where(uses_bins & (widths > 0), 2 / widths, 0)
        self.register_buffer("columns", torch.tensor([*bin_edges]), persistent=False)
        self.register_buffer("slopes", slopes, persistent=False)
        self.register_buffer("intercepts", -slopes * (edges[:-1] + widths / 2), persistent=False)
        self.width = widths.numel()

    def forward(self, x: Tensor) -> Tensor:
        values = x[..., self.columns].unsqueeze(-2)
        return torch.addcmul(self.intercepts, values, self.slopes).clamp_(-1, 1).flatten(-2)
