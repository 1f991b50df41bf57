"""The density ratio model of KLIEP and RuLSIF: a constant plus kernels on target samples."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from skda._numerics.importance_weights import normalize_to_unit_mean
from skda._numerics.kernels import compute_squared_distances, multiply_kernel, select_bandwidth
from skda._numerics.matrices import sample_rows
from skda._utils.parameters import AUTO, POSITIVE, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.random_state import Seed
from skda.shallow._reweighting.base import BaseReweighting

_MAX_FIT_SAMPLES = 5000  # per domain
_MAX_VALIDATION_SAMPLES = 1000  # per domain
_BANDWIDTH_FACTORS = (1.0, 0.7, 0.5, 0.35, 0.25, 0.15)  # times the median distance
KERNEL_CONSTRAINTS: Constraints = {"n_centers": [POSITIVE_INTEGER], "bandwidth": [POSITIVE, AUTO]}


class Design(NamedTuple):
    """The design matrices: a row for each sample, and a column for each basis function."""

    source: np.ndarray
    target: np.ndarray


class KernelRatioModel:
    """The kernel centers, the candidate bandwidths and a shuffled subsample of each domain."""

    def __init__(
        self,
        X: np.ndarray,
        X_target: np.ndarray,
        n_centers: int,
        bandwidth: float | str,
        seed: Seed,
    ) -> None:
        rng = np.random.default_rng(seed)
        X = sample_rows(X, _MAX_FIT_SAMPLES, rng)
        X_target = sample_rows(X_target, _MAX_FIT_SAMPLES, rng)
        # The last samples are never held out, as a center's own kernel would inflate its score.
        self._centers = X_target[-min(n_centers, len(X_target) // 2) :]
        self._distances = [compute_squared_distances(rows, self._centers) for rows in (X, X_target)]
        median_distance = select_bandwidth(X, X_target, rng)
        self.bandwidths = [median_distance * factor for factor in _BANDWIDTH_FACTORS]
        if bandwidth != "auto":
            self.bandwidths = [float(bandwidth)]

    def make_design(self, bandwidth: float, max_count: int | None = None) -> Design:
        return Design(*(_evaluate_basis(rows[:max_count], bandwidth) for rows in self._distances))

    def iter_folds(self, bandwidth: float) -> Iterator[tuple[Design, Design]]:
        """The training and the test designs of two-fold cross-validation."""
        source, target = self.make_design(bandwidth, _MAX_VALIDATION_SAMPLES)
        is_center = np.arange(len(target)) >= len(self._distances[1]) - len(self._centers)
        for fold in (0, 1):
            is_source_test = np.arange(len(source)) % 2 == fold
            is_target_test = (np.arange(len(target)) % 2 == fold) & ~is_center
            if is_target_test.any():
                train = Design(source[~is_source_test], target[~is_target_test])
                yield train, Design(source[is_source_test], target[is_target_test])

    def predict(self, X: np.ndarray, bandwidth: float, coefficients: np.ndarray) -> np.ndarray:
        """Non-negative ratios of mean 1."""
        support = np.flatnonzero(coefficients[1:])
        if len(support) == 0:
            return np.ones(len(X))
        kernel_weights = coefficients[1:][support].astype(np.float32)
        kernel_sums = multiply_kernel(X, self._centers[support], bandwidth, kernel_weights)
        return normalize_to_unit_mean((coefficients[0] + kernel_sums).clip(0))


def _evaluate_basis(squared_distances: np.ndarray, bandwidth: float) -> np.ndarray:
    basis = np.ones((len(squared_distances), squared_distances.shape[1] + 1))
    basis[:, 1:] = np.exp(squared_distances * (-1 / bandwidth**2))
    return basis


@estimator
class BaseKernelRatio(BaseReweighting):
    """Base of the methods that fit a kernel model of the density ratio.

    Parameters
    ----------
    n_centers : int
        Number of target samples used as centers of Gaussian kernels.
    bandwidth : float or "auto"
        The ``h`` of ``exp(-|a - b|^2 / h^2)``, on standardized columns. ``"auto"`` selects it by
        cross-validation of the method's own loss.
    """

    n_centers: int = 100
    bandwidth: float | str = "auto"

    _parameter_constraints: ClassVar[Constraints] = KERNEL_CONSTRAINTS
