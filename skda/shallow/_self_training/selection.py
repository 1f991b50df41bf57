"""Select the training samples of one step of self-training."""

from typing import NamedTuple

import numpy as np

# The wrapped model may cross-validate, by default on 5 stratified folds.
_MIN_CLASS_SAMPLES = 5


class LabelledRows(NamedTuple):
    """Row indices, and the class index of each: its label or its pseudo-label."""

    rows: np.ndarray
    y: np.ndarray

    def take(self, indices: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.rows[indices], self.y[indices])

    def concatenate(self, other: "LabelledRows") -> "LabelledRows":
        return LabelledRows(np.r_[self.rows, other.rows], np.r_[self.y, other.y])

    def equals(self, other: "LabelledRows") -> bool:
        return np.array_equal(self.rows, other.rows) and np.array_equal(self.y, other.y)


def find_confident_samples(scores: np.ndarray, drop_fraction: float) -> np.ndarray:
    """A mask without the least confident ``drop_fraction`` of each predicted class. Ties are kept.

    With one threshold for all classes, a rare or difficult class would shrink at every step.
    """
    predicted, confidences = scores.argmax(axis=1), scores.max(axis=1)
    is_confident = np.zeros(len(scores), bool)
    for label in np.unique(predicted):
        in_class = predicted == label
        values = confidences[in_class]
        threshold = np.sort(values)[int(drop_fraction * len(values))]
        is_confident[in_class] = values >= threshold
    return is_confident


def add_rare_classes(samples: LabelledRows, candidates: LabelledRows) -> LabelledRows:
    """Add the first ``candidates`` of each class that has fewer than 5 samples, to reach 5."""
    counts = np.bincount(samples.y, minlength=candidates.y.max() + 1)
    for label in np.flatnonzero(counts < _MIN_CLASS_SAMPLES):
        indices = np.flatnonzero(candidates.y == label)
        indices = indices[~np.isin(candidates.rows[indices], samples.rows)]
        added = candidates.take(indices[: _MIN_CLASS_SAMPLES - counts[label]])
        samples = samples.concatenate(added)
    return samples
