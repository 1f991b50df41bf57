"""Estimate the shift from the features, before any candidate is fitted."""

from typing import NamedTuple

import numpy as np

from skda._numerics.domain_classifier import estimate_density_ratio
from skda._numerics.importance_weights import temper
from skda._preprocessing.table_pair import TablePair
from skda.diagnosis import ShiftAnalysis, ShiftType

_SIGNIFICANCE_LEVEL = 0.05
_MIN_EFFECTIVE_FRACTION = 0.4


class ShiftEstimate(NamedTuple):
    shift_type: ShiftType = "none"
    coverage: float = 1.0
    importance_weights: np.ndarray | None = None


def estimate_shift(
    pair: TablePair, y: np.ndarray, classes: np.ndarray | None, rng: np.random.Generator
) -> ShiftEstimate:
    X, X_target = pair.skip_identifiers().to_arrays(rng)
    density_ratio = estimate_density_ratio(X, X_target, rng)
    if density_ratio.compute_p_value() > _SIGNIFICANCE_LEVEL:
        return ShiftEstimate()
    analysis = ShiftAnalysis(X, X_target, density_ratio)
    weights = temper(density_ratio.compute_weights(), _MIN_EFFECTIVE_FRACTION)
    is_label_shift = False
    if classes is not None:
        source_priors = np.bincount(y, minlength=len(classes)) / len(X)
        target_priors, is_label_shift = analysis.estimate_target_priors(y, len(classes), rng)
        if is_label_shift:
            weights = target_priors[y] / source_priors[y]
    shift_type = analysis.infer_shift_type(is_label_shift, rng)
    return ShiftEstimate(shift_type, density_ratio.compute_coverage(), weights)
