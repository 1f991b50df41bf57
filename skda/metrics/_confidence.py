"""Criteria that use only a classifier's predicted probabilities on the target."""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from skda._utils.chunking import make_row_slices

_TEMPERATURE = 0.05
_MIN_MUTUAL_INFORMATION = 0.01


def compute_negative_entropy(probabilities: np.ndarray) -> float:
    return -float(special.entr(probabilities).sum(axis=1).mean())


def compute_mutual_information(probabilities: np.ndarray) -> float:
    """Between the sample and its predicted class, from 0 to ``log(class_count)``."""
    marginal_entropy = float(stats.entropy(probabilities.mean(axis=0)))
    return marginal_entropy + compute_negative_entropy(probabilities)


def compute_nuclear_norm(probabilities: np.ndarray) -> float:
    return float(np.linalg.norm(probabilities, "nuc")) / len(probabilities)


def compute_neighborhood_density(probabilities: np.ndarray) -> float:
    """The mean entropy of each sample's softmax over its cosine similarities to the others."""
    normalized = probabilities / np.linalg.norm(probabilities, axis=1, keepdims=True)
    total_entropy = 0.0
    for rows in make_row_slices(len(normalized), len(normalized)):
        logits = normalized[rows] @ normalized.T / _TEMPERATURE
        np.fill_diagonal(logits[:, rows], -np.inf)
        total_entropy += special.entr(special.softmax(logits, axis=1)).sum()
    return total_entropy / len(normalized)


def score_confidence(criterion: Callable[[np.ndarray], float], probabilities: np.ndarray) -> float:
    """The criterion, or a value below its range if the predictions are nearly constant.

    Constant predictions maximize most of these criteria. Such models are ranked by mutual
    information, because with a rare class every candidate may predict a single class.
    """
    information = compute_mutual_information(probabilities)
    if information >= _MIN_MUTUAL_INFORMATION and np.ptp(probabilities.argmax(axis=1)) > 0:
        return criterion(probabilities)
    return information - 2 * float(np.log(probabilities.shape[1]))
