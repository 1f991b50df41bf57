"""Wasserstein critic losses and exact optimal transport between batches."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from skda._numerics.exact_transport import solve_exact_transport
from skda.nn._weighting import make_domain_weights, to_signed_weights


def wasserstein_estimate(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """A critic's mean source score minus its mean target score. Scores are (..., samples, 1)."""
    if source.ndim < 2 or source.shape[-1] != 1:
        raise ValueError(f"source must have shape (..., samples, 1); got {tuple(source.shape)}.")
    signed_weights = to_signed_weights(make_domain_weights(source, target, weights))
    return (signed_weights.mT * torch.cat([source, target], dim=-2)).sum((-2, -1))


def gradient_penalty(critic: Callable[[Tensor], Tensor], source: Tensor, target: Tensor) -> Tensor:
    """The mean of ``(|gradient| - 1)^2`` at the samples and at one interpolate of each pair.

    ``source`` and ``target`` have the same shape, (..., samples, features), and get no gradient.
    The interpolation weights are evenly spaced, as the pairs are already random.

    Examples
    --------
    >>> import torch
    >>> gradient_penalty(lambda z: 3 * z[:, 0], torch.zeros(4, 2), torch.ones(4, 2))
    tensor(4.)
    """
    source, target = source.detach(), target.detach()
    pair_count = source.shape[-2]
    alpha = (torch.arange(pair_count, device=source.device, dtype=source.dtype) + 0.5) / pair_count
    with torch.enable_grad():
        points = torch.cat([source, target, source.lerp(target, alpha[:, None])], dim=-2)
        scores = critic(points.requires_grad_())
        (gradient,) = torch.autograd.grad(scores.sum(), points, create_graph=True)
    norms: Tensor = torch.linalg.vector_norm(gradient, dim=-1)
    return (norms - 1).square().mean(-1)


def transport_cost(cost: Tensor, weights: Tensor | None = None, *, share: float = 1.0) -> Tensor:
    """The cost of the optimal transport plan from the source samples to the target samples.

    ``cost`` has shape (..., source samples, target samples), and ``weights`` (..., source samples
    + target samples). The plan is exact, has total mass 1, and has no gradient. Only the fraction
    ``share`` of its mass with the lowest cost is counted. Costs may have any sign and scale;
    ``inf`` forbids a pair.

    Examples
    --------
    >>> import torch
    >>> transport_cost(torch.tensor([[5.0, 1.0], [3.0, 5.0]]))
    tensor(2.)
    """
    if not 0 < share <= 1:
        raise ValueError(f"share must be in (0, 1]; got {share}.")
    matrices = cost.detach().reshape(-1, *cost.shape[-2:]).cpu().double().numpy()
    # NaN reaches the result through the final product, and the training loop reports it.
    matrices = np.nan_to_num(matrices, posinf=np.inf)
    plans = np.zeros_like(matrices)
    marginals: list[list[np.ndarray]] = [[]] * len(matrices)
    if weights is not None:
        weights = weights.detach().expand(*cost.shape[:-2], -1).reshape(len(matrices), -1)
        marginals = [
            _split_weights(row, *cost.shape[-2:]) for row in weights.cpu().double().numpy()
        ]
    for plan, matrix, marginal_pair in zip(plans, matrices, marginals, strict=True):
        rows, columns, masses = solve_exact_transport(matrix, *marginal_pair)
        order = np.argsort(matrix[rows, columns])
        cumulative_masses = masses[order].cumsum().clip(max=share)
        plan[rows[order], columns[order]] = np.diff(cumulative_masses, prepend=0)
    coupling = torch.from_numpy(plans).to(torch.result_type(cost, 1.0))
    coupling = coupling.to(cost.device).view_as(cost)
    return (coupling * cost.masked_fill(cost.isinf() & (coupling == 0), 0)).sum((-2, -1))


def _split_weights(weights: np.ndarray, source_count: int, target_count: int) -> list[np.ndarray]:
    """Source and target weights; uniform for a domain whose weights are all 0 or NaN."""
    if len(weights) != source_count + target_count or (weights < 0).any():
        raise ValueError(
            f"weights must hold {source_count + target_count} non-negative values for a cost of "
            f"shape {source_count, target_count}; got {len(weights)} with a minimum of "
            f"{weights.min():g}."
        )
    parts = np.split(np.nan_to_num(weights), [source_count])
    return [part / part.max() if part.any() else np.ones(len(part)) for part in parts]
