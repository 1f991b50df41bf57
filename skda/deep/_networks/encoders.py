"""Adapters between flat input rows and encoders that read tensors or are pretrained."""

import inspect
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from skda.nn import MLP, SideBySide


def accepts_index(module: nn.Module) -> bool:
    return "index" in inspect.signature(module.forward).parameters


class BackboneEnsemble(SideBySide):
    """One module for each network, which receives the rows reshaped to ``shape``.

    Trailing columns hold the domain index. It is passed as ``index=`` to a module that accepts
    it, and otherwise appended to the module's output.
    """

    def __init__(
        self, modules: Sequence[nn.Module], shape: Sequence[int], mixed_precision: bool = False
    ) -> None:
        super().__init__(modules)
        self.shape = tuple(shape)
        self.mixed_precision = mixed_precision

    def run(self, module: nn.Module, rows: Tensor) -> Tensor:
        size = math.prod(self.shape)
        x = rows[:, :size].unflatten(1, self.shape)
        index = rows[:, size:]
        kwargs = {"index": index} if index.numel() and accepts_index(module) else {}
        # bfloat16 has the range of float32, so gradients need no scaling.
        with torch.autocast(x.device.type, torch.bfloat16, self.mixed_precision and self.training):
            features = module(x, **kwargs).reshape(len(x), -1).float()
        return torch.cat([features, index], dim=1) if index.numel() and not kwargs else features


class SequentialEncoder(nn.Module):
    """A :class:`BackboneEnsemble`, followed by zero or more built-in layers."""

    def __init__(self, body: BackboneEnsemble, top: MLP) -> None:
        super().__init__()
        self.body, self.top = body, top

    def forward(self, x: Tensor) -> Tensor:
        return self.activations(x)[-1]

    def activations(self, x: Tensor, names: Sequence[str] | None = None) -> list[Tensor]:
        """The activations of ``top``, or those of the named submodules and then the output."""
        if names is None:
            return self.top.activations(self.body(x))
        *hidden, features = self.body.activations(x, names)
        return [*hidden, self.top(features)]


class FrozenFeatureExtractor(nn.Module):
    """A frozen backbone, whose standardized features are the input of the networks."""

    mean: Tensor
    inverse_scale: Tensor

    def __init__(self, body: BackboneEnsemble, width: int) -> None:
        super().__init__()
        self.body = body.requires_grad_(False)
        self.width = width
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("inverse_scale", torch.ones(width))
        self.eval()

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        return torch.sub(self.body(x[None])[0], self.mean).mul_(self.inverse_scale)

    def fit_scaling(self, features: Tensor, index_width: int) -> None:
        """Fit the standardization on unscaled ``features``, and apply it to them in place."""
        columns = slice(self.width - index_width)
        variance, self.mean[columns] = torch.var_mean(features[:, columns], dim=0, correction=0)
        # A shared scale preserves the pretrained geometry, and keeps rarely active units small.
        self.inverse_scale[columns] = variance.mean().clamp_min(1e-12).rsqrt()
        features.sub_(self.mean).mul_(self.inverse_scale)
