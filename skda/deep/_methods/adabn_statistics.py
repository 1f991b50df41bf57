"""Adjust an encoder's layers, so that target activations have the moments of the source's."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor, nn

from skda.deep._networks.encoders import SequentialEncoder
from skda.nn import MLP, SideBySide, normalize_weights

_VARIANCE_EPSILON = 1e-5

type Moments = tuple[Tensor, Tensor]  # mean and variance


class WeightedSamples(NamedTuple):
    x: Tensor
    weights: Tensor


class NormLayer(Protocol):
    running_mean: Tensor
    running_var: Tensor
    eps: float


def find_norm_layers(module: nn.Module) -> list[nn.Module]:
    """The layers that normalize by running statistics."""
    return [layer for layer in module.modules() if getattr(layer, "running_mean", None) is not None]


@torch.no_grad()
def match_statistics(
    encoder: nn.Module, source: WeightedSamples, target: WeightedSamples, strengths: Tensor
) -> None:
    """Adjust the layers in order. The weights and ``strengths`` have a leading axis of networks."""
    body = encoder.body if isinstance(encoder, SequentialEncoder) else encoder
    top = encoder.top if isinstance(encoder, SequentialEncoder) else encoder
    source_x, target_x = (x.expand(len(strengths), *x.shape) for x in (source.x, target.x))
    if isinstance(body, SideBySide):
        outputs = [_match_norm_layers(body, i, source, target, s) for i, s in enumerate(strengths)]
        source_x, target_x = map(torch.stack, zip(*outputs, strict=True))
    if not isinstance(top, MLP):
        return
    source_x, target_x = top.embed(source_x), top.embed(target_x)
    for layer in top.layers:
        source_x, target_x = layer(source_x), layer(target_x)
        source_moments = _compute_moments(source_x, source.weights)
        target_moments = _compute_moments(target_x, target.weights)
        scale, offset = _fit_affine_map(source_moments, target_moments, strengths.view(-1, 1, 1))
        layer.get_parameter("weight").mul_(scale)
        layer.get_parameter("bias").mul_(scale).add_(offset)
        source_x.relu_()
        target_x.mul_(scale).add_(offset).relu_()


def _match_norm_layers(
    body: SideBySide, index: int, source: WeightedSamples, target: WeightedSamples, strength: Tensor
) -> tuple[Tensor, Tensor]:
    """Adjust one network. Return its source output before the change, and target output after."""
    source_moments = {}

    def measure_source(layer: NormLayer, x: Tensor) -> None:
        weights = source.weights[index]
        source_moments[layer] = _compute_channel_moments(x, weights)
        # Running averages lag the weights and were collected under dropout; these are exact.
        layer.running_mean, layer.running_var = _compute_channel_moments(
            x, torch.ones_like(weights)
        )

    def adapt_to_target(layer: NormLayer, x: Tensor) -> None:
        target_moments = _compute_channel_moments(x, target.weights[index])
        scale, offset = _fit_affine_map(source_moments[layer], target_moments, strength)
        layer.running_mean = (layer.running_mean - offset) / scale
        layer.running_var = (layer.running_var + layer.eps) / scale**2 - layer.eps

    def run_with_hook(x: Tensor, hook: Callable[[NormLayer, Tensor], None]) -> Tensor:
        def call_hook(layer: nn.Module, args: tuple[Tensor, ...]) -> None:
            hook(cast(NormLayer, layer), args[0])

        with ExitStack() as handles:
            for layer in find_norm_layers(body[index]):
                handles.enter_context(layer.register_forward_pre_hook(call_hook))
            return body.run(body[index], x)

    return run_with_hook(source.x, measure_source), run_with_hook(target.x, adapt_to_target)


def _compute_moments(values: Tensor, weights: Tensor) -> Moments:
    weights = normalize_weights(weights).unsqueeze(-2)
    mean = weights @ values
    return mean, weights @ (values - mean).square_()


def _compute_channel_moments(x: Tensor, weights: Tensor) -> Moments:
    values = x.movedim(1, -1).flatten(0, -2)
    weights = weights.repeat_interleave(len(values) // len(weights))
    mean, variance = _compute_moments(values, weights)
    return mean[0], variance[0]


def _fit_affine_map(source: Moments, target: Moments, strength: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and offset that map ``lerp(source, target, strength)`` to the source's moments."""
    mean, variance = (start.lerp(end, strength) for start, end in zip(source, target, strict=True))
    source_mean, source_variance = source
    scale = ((source_variance + _VARIANCE_EPSILON) / (variance + _VARIANCE_EPSILON)).sqrt()
    return scale, source_mean - scale * mean
