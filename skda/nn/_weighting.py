"""Per-domain sample weights, which express a weighted mean as a matrix product."""

from torch import Tensor


def make_domain_weights(source: Tensor, target: Tensor, weights: Tensor | None) -> Tensor:
    """Shape (..., 2, samples): the weights of the source's mean and of the target's."""
    source_count, target_count = source.shape[-2], target.shape[-2]
    uniform = source.new_zeros(2, source_count + target_count)
    uniform[0, :source_count].fill_(1 / source_count)
    uniform[1, source_count:].fill_(1 / target_count)
    return uniform if weights is None else normalize_weights(uniform * weights.unsqueeze(-2))


def normalize_weights(weights: Tensor) -> Tensor:
    """Scale weights to sum to 1 along the last axis. All-zero weights stay 0."""
    return weights / weights.sum(-1, keepdim=True).clamp_min(1e-30)


def to_signed_weights(domain_weights: Tensor) -> Tensor:
    """Shape (..., 1, samples): the weights of the source's mean minus the target's."""
    return domain_weights[..., :1, :] - domain_weights[..., 1:, :]


def compute_bessel_factor(domain_weights: Tensor) -> Tensor:
    """Shape (..., 2, 1): the divisor of Bessel's correction, ``1 - 1/n`` for uniform weights."""
    return (1 - domain_weights.square().sum(-1)).clamp_min(1e-3).unsqueeze(-1)
