"""Infer which type of shift explains the scores of a domain classifier."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from skda._numerics.domain_classifier import DensityRatioEstimate, estimate_density_ratio
from skda._numerics.importance_weights import effective_sample_size
from skda._utils.sampling import sample_indices
from skda.diagnosis._label_distribution import estimate_priors

ShiftType = Literal["none", "label shift", "reweighting", "mapping", "deep"]

_MAX_NEGLIGIBLE_AUC = 0.55
_MAX_CHANCE_AUC = 0.53
_MAX_UNEXPLAINED_FRACTION = 0.25
_MIN_REWEIGHTING_COVERAGE = 0.8
_MAX_RANKED_ROWS = 2000


@dataclass(frozen=True)
class ShiftAnalysis:
    """The preprocessed samples of both domains, and their estimated density ratio."""

    X: np.ndarray
    X_target: np.ndarray
    density_ratio: DensityRatioEstimate

    def infer_shift_type(self, is_label_shift: bool, rng: np.random.Generator) -> ShiftType:
        if self.density_ratio.compute_auc() <= _MAX_NEGLIGIBLE_AUC:
            return "none"
        if is_label_shift:
            return "label shift"
        if self.density_ratio.compute_coverage() >= _MIN_REWEIGHTING_COVERAGE:
            return "reweighting"
        # Ranks have equal marginals, in which greedy boosting would find no first split.
        forest = ExtraTreesClassifier(30, min_samples_leaf=3)
        rank_auc = estimate_density_ratio(*self._sample_ranks(rng), rng, forest).compute_auc()
        return "mapping" if rank_auc <= _MAX_CHANCE_AUC else "deep"

    def estimate_target_priors(
        self, y: np.ndarray, class_count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, bool]:
        """The class priors of the target, and whether their change explains the shift."""
        em_priors, mean_prediction = estimate_priors(self.X, y, self.X_target, class_count, rng)
        # Under label shift, the reweighted source is indistinguishable from the target.
        weights = em_priors[y] / np.bincount(y)[y]
        excess_auc = self.density_ratio.compute_auc() - 0.5
        residual_auc = self.density_ratio.compute_auc(weights) - 0.5
        standard_error = np.sqrt((1 / effective_sample_size(weights) + 1 / len(self.X_target)) / 12)
        is_explained = bool(
            abs(residual_auc) < excess_auc / 2
            and residual_auc <= _MAX_UNEXPLAINED_FRACTION * excess_auc + standard_error
            and not self._is_translation(weights)
        )
        return em_priors if is_explained else mean_prediction, is_explained

    def _is_translation(self, weights: np.ndarray) -> bool:
        """Whether the variance along the mean shift is unchanged, unlike under label shift."""
        direction = self.X_target.mean(axis=0) - self.X.mean(axis=0)
        source, target = self.X @ direction, self.X_target @ direction
        variances = np.array([np.cov(source, aweights=weights, ddof=0), source.var()])
        weighted_error, unweighted_error = abs(np.log((variances + 1e-12) / (target.var() + 1e-12)))
        standard_error = np.sqrt(2 / effective_sample_size(weights) + 2 / len(target))
        return bool(weighted_error - unweighted_error > 1.5 * standard_error)

    def _sample_ranks(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Subsamples whose non-binary columns are rank-transformed within each domain."""
        source = self.X[sample_indices(len(self.X), _MAX_RANKED_ROWS, rng)]
        target = self.X_target[sample_indices(len(self.X_target), _MAX_RANKED_ROWS, rng)]
        columns = np.flatnonzero([len(np.unique(values)) > 2 for values in np.r_[source, target].T])
        for X in (source, target):
            # Without random tie-breaking and jitter, the grid of ranks would identify the domain.
            order = np.lexsort([rng.random((len(X), len(columns))), X[:, columns]], axis=0)
            X[:, columns] = (order.argsort(axis=0) + rng.random(order.shape)) / len(X)
        return source, target
