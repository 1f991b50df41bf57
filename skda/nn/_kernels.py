"""Squared maximum mean discrepancies under sums and products of Gaussian kernels."""

from typing import Any, Literal, cast, get_args

import torch
from torch import Tensor

from skda.nn._weighting import (
    compute_bessel_factor,
    make_domain_weights,
    normalize_weights,
    to_signed_weights,
)

Estimate = Literal["unbiased", "biased", "linear"]

_KERNEL_COUNT = 5
_PREDICTION_BANDWIDTH = 1.68


def mmd(
    source: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    *,
    estimate: Estimate = "unbiased",
    bandwidth: float | None = None,
) -> Tensor:
    """DAN's squared MMD, with the kernels ``exp(-|a - b|^2 / h)`` summed over five bandwidths.

    Parameters
    ----------
    source, target : Tensor of shape (..., samples, features)
    weights : Tensor of shape (..., source samples + target samples) or None
    estimate : {"unbiased", "biased", "linear"}
        Use pairs of distinct samples, all pairs, or consecutive pairs. All but ``"biased"`` may be
        negative. ``"linear"`` requires as many source as target samples.
    bandwidth : float or None
        ``h`` in ``h/4, h/2, h, 2h, 4h``. ``None`` is the mean squared distance between samples.

    Examples
    --------
    >>> import torch
    >>> x = torch.eye(3)
    >>> bool(mmd(x, x + 1) > mmd(x, x + 0.1))
    True
    """
    kernel = _MultiKernel.apply(_compute_log_kernel(source, target, estimate, bandwidth))
    return _estimate_mmd(kernel, make_domain_weights(source, target, weights), estimate)


def joint_mmd(
    features: tuple[Tensor, Tensor],
    predictions: tuple[Tensor, Tensor],
    weights: Tensor | None = None,
    *,
    estimate: Estimate = "unbiased",
) -> Tensor:
    """JAN's squared MMD: the kernel of :func:`mmd` on features, times one on predictions.

    ``features`` and ``predictions`` are each a pair of source and target tensors.
    """
    kernel = _MultiKernel.apply(_compute_log_kernel(*features, estimate, None))
    kernel = kernel * _compute_log_kernel(*predictions, estimate, _PREDICTION_BANDWIDTH).exp_()
    return _estimate_mmd(kernel, make_domain_weights(*features, weights), estimate)


def _compute_log_kernel(
    source: Tensor, target: Tensor, estimate: Estimate, bandwidth: float | None
) -> Tensor:
    """``-|a - b|^2 / bandwidth`` for all pairs, or as (..., 2, 2, samples) for consecutive ones."""
    if estimate not in get_args(Estimate):
        raise ValueError(f"estimate must be one of {get_args(Estimate)}; got {estimate!r}.")
    if estimate == "linear" and source.shape != target.shape:
        raise ValueError(
            "estimate='linear' requires source and target of the same shape; got "
            f"{tuple(source.shape)} and {tuple(target.shape)}. Use estimate='unbiased'."
        )
    samples = torch.cat([source, target], dim=-2)
    samples = samples - samples.detach().mean(-2, keepdim=True)
    if bandwidth is None:
        norm = torch.linalg.vector_norm(samples.detach(), dim=(-2, -1), keepdim=True)
        mean_squared_distance = norm.square() * (2 / (samples.shape[-2] - 1))
        samples = samples * mean_squared_distance.clamp_min(1e-12).rsqrt()
    else:
        samples = samples * bandwidth**-0.5
    if estimate == "linear":
        by_domain = samples.unflatten(-2, (2, -1))
        differences: Tensor = by_domain.unsqueeze(-3) - by_domain.roll(-1, -2).unsqueeze(-4)
        return -differences.square().sum(-1)
    # With two extra columns, one matrix product gives 2 a.b - |a|^2 - |b|^2.
    negative_squares: Tensor = -torch.linalg.vecdot(samples, samples).unsqueeze(-1)
    ones = torch.ones_like(negative_squares)
    left = torch.cat([2 * samples, negative_squares, ones], -1)
    right = torch.cat([samples, ones, negative_squares], -1)
    return left @ right.mT


class _MultiKernel(torch.autograd.Function):
    """The sum of ``exp(log_kernel * 2**m)`` for m from -2 to 2, in a third of autograd's passes."""

    @staticmethod
    def forward(ctx: Any, log_kernel: Tensor) -> Tensor:
        kernel = (log_kernel / 4).clamp_(max=0).exp_()
        total = kernel.clone()
        derivative = kernel / 4
        for factor in (0.5, 1, 2, 4):
            total += kernel.square_()
            derivative.add_(kernel, alpha=factor)
        ctx.save_for_backward(derivative)
        return total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * cast(Tensor, ctx.saved_tensors[0])


def _estimate_mmd(kernel: Tensor, domain_weights: Tensor, estimate: Estimate) -> Tensor:
    if estimate == "linear":
        weights = domain_weights.sum(-2).unflatten(-1, (2, -1))
        pair_weights = normalize_weights(weights.unsqueeze(-2) * weights.roll(-1, -1).unsqueeze(-3))
        means = (pair_weights * kernel).sum(-1)
        return 2 * means.diagonal(0, -2, -1).sum(-1) - means.sum((-2, -1))
    if estimate == "biased":
        signed_weights = to_signed_weights(domain_weights)
        return (signed_weights @ kernel * signed_weights).sum((-2, -1))
    means = domain_weights @ kernel @ domain_weights.mT
    off_diagonal_mass = compute_bessel_factor(domain_weights).squeeze(-1)
    diagonal_term = _KERNEL_COUNT * (1 - off_diagonal_mass)  # each kernel is 1 on the diagonal
    within_domain = (means.diagonal(0, -2, -1) - diagonal_term) / off_diagonal_mass
    return within_domain.sum(-1) - 2 * means[..., 0, 1]
