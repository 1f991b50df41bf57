"""Losses on a classifier's predictions, of shape (..., samples, classes)."""

import torch
from torch import Tensor

from skda.nn._weighting import normalize_weights


def entropy(logits: Tensor) -> Tensor:
    """The entropy of each sample's softmax."""
    log_p = logits.mT.log_softmax(-2)  # with few classes, several times faster when transposed
    return -(log_p.exp() * log_p).sum(-2)


def certainty_weights(logits: Tensor) -> Tensor:
    """Sample weights proportional to ``1 + exp(-entropy)``, with mean 1 and no gradient."""
    weights = 1 + torch.exp(-entropy(logits.detach()))
    return weights / weights.mean(-1, keepdim=True)


def class_confusion(logits: Tensor, temperature: float = 2.5) -> Tensor:
    """MCC's loss: the mean off-diagonal mass of the row-normalized class confusion matrix.

    Examples
    --------
    >>> import torch
    >>> class_confusion(torch.zeros(6, 4))
    tensor(0.7500)
    """
    logits = logits / temperature
    probabilities = logits.mT.softmax(-2)
    # Only the diagonal is needed, as the row sums are the classes' probability masses.
    weights = normalize_weights(probabilities * certainty_weights(logits).unsqueeze(-2) + 1e-12)
    return 1 - (weights * probabilities).sum(-1).mean(-1)


def nuclear_norm_discrepancy(source: Tensor, target: Tensor) -> Tensor:
    """DALN's NWD: the nuclear norm of the source's probabilities minus the target's, per sample.

    The head maximizes it and the encoder minimizes it. Both tensors must have the same shape.

    Examples
    --------
    >>> import torch
    >>> nuclear_norm_discrepancy(torch.eye(4).repeat(3, 1), torch.full((12, 4), 0.25))
    tensor(0.4330)
    """
    if source.shape != target.shape:
        raise ValueError(
            f"target must have the shape of source, {(*source.shape,)}; got {(*target.shape,)}."
        )
    # The training loop reports a diverged fit; the SVD would fail with a less clear error.
    stacked = torch.stack([source, target]).nan_to_num()
    stacked = stacked.to(torch.promote_types(stacked.dtype, torch.float32))
    singular_values: Tensor = torch.linalg.svdvals(stacked)
    return (singular_values[0] - singular_values[1]).sum(-1) / source.shape[-2]


def head_discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """MCD's discrepancy: the mean absolute difference between two heads' predictions."""
    return (first - second).abs().mean((-2, -1))


def disparities(adversary: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """MDD's losses for source samples, ``-log p``, and for target samples, ``-log(1 - p)``.

    ``adversary`` holds the adversarial head's logits, and p is its probability of ``labels``.
    """
    log_p = adversary.mT.log_softmax(-2)
    indices = labels.unsqueeze(-2)
    source_losses = -log_p.gather(-2, indices).squeeze(-2)
    return source_losses, -log_p.scatter(-2, indices, -torch.inf).logsumexp(-2)
