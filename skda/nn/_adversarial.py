"""Losses of domain critics.

Samples lie along the last axis; leading axes, such as the network axis, are kept. A critic's
*margin* on a sample is its logit for the sample's own domain: its logit for "source", times +1 on
source samples and -1 on target samples.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

_MAX_LOG_VARIANCE = 4.0


def domain_loss(margins: Tensor, weights: Tensor | None = None) -> Tensor:
    """Mean binary cross-entropy of a domain critic, from its margins.

    With as many source as target samples it is the DANN paper's loss, ``log 2`` at chance.

    Examples
    --------
    >>> import torch
    >>> domain_loss(torch.zeros(4))
    tensor(0.6931)
    """
    losses = softplus(-margins)
    return (losses if weights is None else losses * weights).mean(-1)


def overlap_weights(margins: Tensor) -> Tensor:
    """Sample weights under which two domains have the same distribution of predicted labels.

    ``margins`` come from a critic whose only input is the predictions. With q its probability of
    "target", source samples get 2q and target samples 2(1 - q): all 1 if the distributions agree,
    and near 0 for labels that one domain lacks. The weights have no gradient.
    """
    return 2 * torch.sigmoid(-margins.detach())


def index_loss(estimates: Tensor, index: Tensor) -> Tensor:
    """CIDA's mean squared error, between tensors of shape (..., samples, index columns)."""
    _check_index_shape(index, estimates=estimates)
    return (estimates - index).square().mean((-2, -1))


def gaussian_index_loss(means: Tensor, log_variances: Tensor, index: Tensor) -> Tensor:
    """PCIDA's negative log likelihood, without its constant. Shapes are as in :func:`index_loss`.

    Log variances are clamped to [-4, 4], so that an encoder cannot drive the loss to infinity.
    """
    _check_index_shape(index, means=means, log_variances=log_variances)
    clamped = log_variances.detach().clamp(-_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
    # A straight-through gradient lets a critic return from outside the bounds.
    clamped = clamped + (log_variances - log_variances.detach())
    return ((means - index).square() * (-clamped).exp() + clamped).mean((-2, -1)) / 2


def _check_index_shape(index: Tensor, **arguments: Tensor) -> None:
    for name, value in arguments.items():
        if value.shape != index.shape:
            raise ValueError(
                f"{name} must have the shape of index, {(*index.shape,)}; got {(*value.shape,)}."
            )
