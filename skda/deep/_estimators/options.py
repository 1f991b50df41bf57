"""Resolve and validate the parameter values of the deep estimators."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral

import numpy as np
import torch

from skda._utils.torch_compat import FusedAdamW

OptimizerFactory = Callable[..., torch.optim.Optimizer]

OPTIMIZERS: dict[str, OptimizerFactory] = {
    # With a momentum of 0.9, adversarial training oscillates.
    "adam": partial(FusedAdamW, betas=(0.5, 0.999)),
    # Fused SGD fails on parameters that get their first gradient late, as a critic's do.
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


def resolve_optimizer(optimizer: str | OptimizerFactory, weight_decay: float) -> OptimizerFactory:
    factory = OPTIMIZERS[optimizer] if isinstance(optimizer, str) else optimizer
    return partial(factory, weight_decay=weight_decay)


def validate_layer_sizes(sizes: Sequence[int] | int, parameter: str) -> list[int]:
    values: list[int] = np.atleast_1d(sizes).tolist()
    if not all(isinstance(value, Integral) and int(value) > 0 for value in values):
        raise ValueError(f"{parameter} must hold positive integers, got {sizes!r}.")
    return values


def resolve_device(device: str | torch.device) -> torch.device:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device={device!r} is not available. Use 'auto' or 'cpu'.") from error


def select_device(device: torch.device) -> AbstractContextManager[object]:
    """Make a CUDA device current, for pinned memory, autocast and capability queries."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def resolve_mixed_precision(mixed_precision: bool | str, device: torch.device) -> bool:
    if mixed_precision == "auto":
        with select_device(device):
            return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(mixed_precision)
