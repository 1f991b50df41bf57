"""Give each seed its own initial weights in a user's torch modules, unless they are pretrained."""

import copy

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn

from skda.deep import SeedStreams, fork_torch_rng
from skda.nn import Backbone

_SIGNIFICANCE_LEVEL = 1e-7
_REFERENCE_VALUE_COUNT = 200_000
_MAX_REFERENCE_DRAWS = 200
_MAX_COMPARED_VALUES = 10_000


def reinitialize_module(module: nn.Module, seed: int, name: str) -> nn.Module:
    """A copy whose weights depend on the seed and on the parameter ``name``, such as "encoder"."""
    module = copy.deepcopy(module).cpu()
    with fork_torch_rng(SeedStreams(seed, 1)(f"initial {name}")[0], torch.device("cpu")):
        return module.apply(_reset_layer)


def is_untrained(module: nn.Module) -> bool:
    """Whether all weights are as ``reset_parameters`` left them, so that a reset loses nothing.

    A wrong ``True`` would destroy pretrained weights, so two independent tests must agree: each
    parameter's version counter, which counts in-place writes, and the distribution of its values.
    """
    # `main_input_name` marks a `transformers` model, without importing that package.
    if any(isinstance(m, Backbone) or hasattr(m, "main_input_name") for m in module.modules()):
        return False
    parameters = _get_parameters(module)
    if any(not p.requires_grad or p.grad is not None for p in parameters):
        return False
    try:
        reference = reinitialize_module(module, 0, "reference")
    except (TypeError, RuntimeError):  # a `reset_parameters` with another signature
        return False
    pairs = list(zip(parameters, _get_parameters(reference), strict=True))
    # The version counter of a copy starts at 0, so it ends at the count of one initialization.
    if not all(actual._version == expected._version > 0 for actual, expected in pairs):
        return False
    if pairs and all(torch.equal(actual.cpu(), expected) for actual, expected in pairs):
        return False  # the initialization is deterministic, so no seed would change it
    for actual, expected in zip(module.buffers(), reference.buffers(), strict=True):
        if not nn.parameter.is_lazy(actual) and not torch.equal(actual.cpu(), expected):
            return False  # such as running statistics
    value_count = max(sum(p.numel() for p in parameters), 1)
    draw_count = np.clip(_REFERENCE_VALUE_COUNT // value_count, 1, _MAX_REFERENCE_DRAWS)
    draws = []
    with fork_torch_rng(0, torch.device("cpu")):
        for _ in range(draw_count):
            reference.apply(_reset_layer)
            draws.append(list(map(_to_flat_array, _get_parameters(reference))))
    return all(
        _has_same_distribution(_to_flat_array(parameter), np.stack(values))
        for parameter, *values in zip(parameters, *draws, strict=True)
    )


def _reset_layer(layer: nn.Module) -> None:
    # The attention layers keep this method private.
    for name in ("reset_parameters", "_reset_parameters"):
        if hasattr(layer, name):
            getattr(layer, name)()
            return


def _get_parameters(module: nn.Module) -> list[Tensor]:
    """Lazy layers are left out, as each fit initializes them from its seed."""
    return [p for p in module.parameters() if not nn.parameter.is_lazy(p)]


def _to_flat_array(parameter: Tensor) -> np.ndarray:
    return parameter.detach().flatten()[:_MAX_COMPARED_VALUES].cpu().double().numpy().copy()


def _has_same_distribution(values: np.ndarray, draws: np.ndarray) -> bool:
    """Whether ``values`` is consistent with the distribution of the rows of ``draws``."""
    if len(draws) > 1 and (draws == draws[0]).all():
        return bool((values == draws[0]).all())
    bound = np.abs(draws).max()
    # Training soon moves some weight past the bound of a uniform distribution, which is 1.73
    # standard deviations. The factor allows for estimating that bound from a sample.
    is_uniform = bound <= 2 * draws.std()
    if is_uniform and np.abs(values).max() > bound * _SIGNIFICANCE_LEVEL ** (-1 / draws.size):
        return False
    return bool(stats.ks_2samp(values, draws.ravel(), method="asymp").pvalue > _SIGNIFICANCE_LEVEL)
