"""Distances between the moments of domains.

Each takes ``source`` and ``target`` of shape (..., samples, features), and optional ``weights`` of
shape (..., source samples + target samples).
"""

from itertools import accumulate

import torch
from torch import Tensor
from torch.linalg import vector_norm

from skda.nn._weighting import (
    compute_bessel_factor,
    make_domain_weights,
    normalize_weights,
    to_signed_weights,
)


def coral_distance(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """Deep CORAL's ``|C_s - C_t|^2 / (4 d^2)``, between the covariances of d features.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([[0.0], [2.0]])
    >>> coral_distance(x, 2 * x)
    tensor(9.)
    """
    domain_weights = make_domain_weights(source, target, weights)
    # Centered samples sum to zero, so the gradient through the means is zero.
    centered = _center_domains(source, target, domain_weights, detach_means=True)
    sample_count, feature_count = centered.shape[-2:]
    factors = to_signed_weights(domain_weights / compute_bessel_factor(domain_weights)).mT
    with torch.no_grad():
        weighted = factors * centered
        if feature_count <= sample_count:
            quarter_gradient = weighted @ (weighted.mT @ centered)
        else:  # the Gram matrix is smaller than the covariance
            quarter_gradient = (weighted @ weighted.mT) @ centered
    # A quartic form is a quarter of the dot product of its input and its gradient (Euler).
    distance = (quarter_gradient * centered).sum((-2, -1)) / (4 * feature_count**2)
    return torch.lerp(distance.detach(), distance, 4.0)  # the same value, with the full gradient


def central_moment_discrepancy(
    source: Tensor, target: Tensor, weights: Tensor | None = None, *, n_moments: int = 5
) -> Tensor:
    """CMD: the sum of the distances between the means and between the higher central moments.

    It assumes features in an interval of length 1.
    """
    domain_weights = make_domain_weights(source, target, weights)
    centered = _center_domains(source, target, domain_weights, detach_means=False)
    powers = [torch.cat([source, target], dim=-2), *_compute_powers(centered, n_moments)[1:]]
    signed_weights = to_signed_weights(domain_weights)
    differences = torch.cat([signed_weights @ power for power in powers], dim=-2)
    distances: Tensor = vector_norm(differences, dim=-1)
    return distances.sum(-1)


def moment_distance(
    source: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    *,
    members: Tensor | None = None,
    n_moments: int = 2,
) -> Tensor:
    """M3SDA's distance between raw moments: from each source to the target, and between sources.

    ``members``, of shape (..., sources, source samples), is true where a sample belongs to a
    source domain. Domains without samples are ignored.
    """
    domain_weights = make_domain_weights(source, target, weights)
    powers = torch.stack(_compute_powers(torch.cat([source, target], dim=-2), n_moments))
    if members is None:
        distances: Tensor = vector_norm(to_signed_weights(domain_weights) @ powers, dim=-1)
        return distances.sum((0, -1))
    mask = torch.nn.functional.pad(members.to(source.dtype), (0, target.shape[-2]))
    source_weights = normalize_weights(mask * domain_weights[..., :1, :])
    differences = (source_weights - domain_weights[..., 1:, :]) @ powers
    has_samples = source_weights.sum(-1)
    pair_mask = (has_samples.unsqueeze(-1) * has_samples.unsqueeze(-2)).triu(1).flatten(-2)
    to_target: Tensor = vector_norm(differences, dim=-1) * normalize_weights(has_samples)
    pairwise = torch.cdist(differences, differences).flatten(-2) * normalize_weights(pair_mask)
    return to_target.sum((0, -1)) + pairwise.sum((0, -1))


def _center_domains(
    source: Tensor, target: Tensor, domain_weights: Tensor, detach_means: bool
) -> Tensor:
    """Concatenate the samples of both domains, each minus its own domain's mean."""
    samples = torch.cat([source, target], dim=-2)
    means = domain_weights @ (samples.detach() if detach_means else samples)
    return samples - domain_weights.sign().mT @ means


def _compute_powers(samples: Tensor, max_order: int) -> list[Tensor]:
    return list(accumulate([samples] * (max_order - 1), torch.mul, initial=samples))
