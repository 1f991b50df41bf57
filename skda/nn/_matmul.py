"""Batched matrix products for the shapes where torch's default is slow on a CPU."""

from typing import Any

import torch
from torch import Tensor

from skda._utils.torch_compat import multiply_with_onednn

_MAX_TRANSPOSED_COLUMNS = 16
_MIN_TRANSPOSED_INPUT_SIZE = 2**17
_MIN_ONEDNN_MULTIPLICATIONS = 2**23
_TYPICAL_BATCH_ROWS = 128
_CPU_CAPABILITIES: dict[str, str | bool] = getattr(torch.cpu, "get_capabilities", dict)()
# MKL does not use AVX-512 on AMD processors, where oneDNN does.
_PREFERS_ONEDNN = (
    bool(_CPU_CAPABILITIES.get("avx512_f"))
    and "AMD" in str(_CPU_CAPABILITIES["cpu_name"])
    and torch.backends.mkldnn.is_available()
)


def to_preferred_layout(weight: Tensor) -> Tensor:
    """Column-major if oneDNN will read the weight, as its gradient then needs no copy."""
    is_large = weight[0].numel() * _TYPICAL_BATCH_ROWS >= _MIN_ONEDNN_MULTIPLICATIONS
    return weight.mT.contiguous().mT if _PREFERS_ONEDNN and is_large else weight.contiguous()


def apply_affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """``x @ weight + bias``, for each network."""
    is_supported = x.is_cpu and x.dtype == torch.float32
    if is_supported and (_has_few_columns(x, weight) or not weight.is_contiguous()):
        product: Tensor = _BatchedProduct.apply(x, weight)
        return product + bias
    return torch.baddbmm(bias, x, weight)


def _has_few_columns(left: Tensor, right: Tensor) -> bool:
    """A batch of products with few columns is faster when it is computed transposed."""
    is_large_batch = len(left) > 1 and left.numel() >= _MIN_TRANSPOSED_INPUT_SIZE
    return is_large_batch and right.shape[2] <= _MAX_TRANSPOSED_COLUMNS


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    if _has_few_columns(left, right):
        return torch.bmm(right.mT, left.mT).mT
    multiplication_count = left.shape[1] * left.shape[2] * right.shape[2]
    if not _PREFERS_ONEDNN or multiplication_count < _MIN_ONEDNN_MULTIPLICATIONS:
        return torch.bmm(left, right)
    if not (right.is_contiguous() or right.mT.is_contiguous()):
        right = right.contiguous()  # oneDNN would use its slow reference kernel
    products = [multiply_with_onednn(a, b) for a, b in zip(left, right, strict=True)]
    return torch.stack(products) if len(products) > 1 else products[0].unsqueeze(0)


class _BatchedProduct(torch.autograd.Function):
    """Uses ``_multiply`` in the backward pass too."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _multiply(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        left, right = ctx.saved_tensors
        # A gradient penalty differentiates this pass, which oneDNN does not support.
        multiply = torch.bmm if torch.is_grad_enabled() else _multiply
        left_gradient = multiply(gradient, right.mT) if ctx.needs_input_grad[0] else None
        if right.is_contiguous():
            return left_gradient, multiply(left.mT, gradient)
        return left_gradient, multiply(gradient.mT, left).mT
