"""Transfer component analysis."""

from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from skda._numerics.kernels import compute_gaussian_kernel, multiply_kernel, select_bandwidth
from skda._numerics.matrices import (
    compute_matrix_power,
    compute_mean_and_covariance,
    compute_total_variance,
    normalize_signs,
    sample_rows,
)
from skda._numerics.solver_selection import SOLVERS, Solver, should_solve_exactly
from skda._utils.chunking import make_row_slices
from skda._utils.parameters import AUTO, POSITIVE, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sklearn_compat import StrOptions, validate_params
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._feature_mapping.base import Affine, BaseFeatureMapping
from skda.shallow._validation import validate_solver_inputs

_MAX_AUTO_COMPONENTS = 100
_MAX_LANDMARKS = 600
_CONSTRAINTS: Constraints = {
    "n_components": [POSITIVE_INTEGER, AUTO],
    "kernel": [StrOptions({"linear", "rbf"})],
    "bandwidth": [POSITIVE, AUTO],
    "regularization": [POSITIVE],
    "whiten": ["boolean"],
    "solver": [SOLVERS],
}


class TransferComponents(NamedTuple):
    """The callable map ``kernel(X, landmarks) @ vectors + offset``, for samples of either domain.

    With a linear kernel, ``bandwidth`` is ``None`` and the map is ``X @ vectors + offset``.
    """

    landmarks: np.ndarray
    bandwidth: float | None
    vectors: np.ndarray
    offset: np.ndarray

    def __call__(self, X: ArrayLike) -> np.ndarray:
        X = np.asarray(X)
        if self.bandwidth is None:
            return Affine(self.vectors, self.offset)(X)
        projections = multiply_kernel(X, self.landmarks, self.bandwidth, self.vectors)
        return np.asarray(projections + self.offset)


@validate_params(_CONSTRAINTS)
def tca_map(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    n_components: int | str = "auto",
    kernel: Literal["linear", "rbf"] = "linear",
    bandwidth: float | str = "auto",
    regularization: float = 1.0,
    whiten: bool = False,
    solver: Solver = "auto",
    random_state: Seed = None,
) -> TransferComponents:
    """The components that maximize variance relative to the difference of the domain means.

    They are uncorrelated, and have mean 0 over both domains. See :class:`TCAClassifier` for the
    parameters.
    """
    domains = X, X_target = validate_solver_inputs(X, X_target)
    rng = np.random.default_rng(random_state)
    sample_count = len(X) + len(X_target)
    proportions = np.divide([len(X), len(X_target)], sample_count)
    means = [samples.mean(axis=0) for samples in domains]
    # The pooled moments are the sum of the within-domain and the between-domain moments.
    between = np.sqrt(proportions.prod()) * (means[0] - means[1])
    total_variance = proportions @ list(map(compute_total_variance, domains)) + between @ between

    def fit_components(scatter: np.ndarray, difference: np.ndarray, ridge: float) -> np.ndarray:
        count = _MAX_AUTO_COMPONENTS if n_components == "auto" else int(n_components)
        eigenvalues, vectors = _solve_eigenproblem(scatter, difference, ridge, count)
        if n_components == "auto":
            shifts = abs(difference @ vectors) * np.sqrt(sample_count)  # in standard deviations
            standard_error = np.sqrt(1 / len(X) + 1 / len(X_target))
            is_aligned = shifts <= max(0.25, 4 * standard_error, shifts.min())
            eigenvalues, vectors = eigenvalues[is_aligned], vectors[:, is_aligned]
        # An eigenvalue is proportional to the squared variance in the kernel's feature space.
        roots = np.sqrt(eigenvalues)
        variances = 1.0 if whiten else total_variance * roots / roots.sum()
        return np.asarray(vectors * np.sqrt(sample_count * variances))

    if kernel == "linear":
        # K = R R' with R centered, so v = R (R'R)^-1/2 u has |v| = |u| and K v = R (R'R)^1/2 u.
        within = sum((len(rows) - 1) * compute_mean_and_covariance(rows)[1] for rows in domains)
        scatter = within + sample_count * np.outer(between, between)
        root = compute_matrix_power(scatter, 0.5)
        difference = root @ (means[0] - means[1])
        vectors = root @ fit_components(scatter @ scatter, difference, regularization)
        return TransferComponents(X[:0].copy(), None, vectors, -proportions @ means @ vectors)
    landmarks = np.concatenate(domains)
    if not should_solve_exactly(solver, sample_count, max_auto_size=_MAX_LANDMARKS, max_size=8000):
        landmarks = sample_rows(landmarks, _MAX_LANDMARKS, rng)
    bandwidth = select_bandwidth(X, X_target, rng, bandwidth)
    mean, difference, scatter = _compute_kernel_moments(X, X_target, landmarks, bandwidth)
    # Each landmark's coefficient replaces those of several samples.
    vectors = fit_components(scatter, difference, regularization * len(landmarks) / sample_count)
    return TransferComponents(landmarks, bandwidth, vectors, -mean @ vectors)


def _compute_kernel_moments(
    X: np.ndarray, X_target: np.ndarray, landmarks: np.ndarray, bandwidth: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pooled mean, the difference of the domain means and the scatter of kernel features."""
    sums = np.zeros((2, len(landmarks)))
    scatter = np.zeros((len(landmarks), len(landmarks)))
    for index, samples in enumerate((X, X_target)):
        for rows in make_row_slices(len(samples), min(len(landmarks), 1024)):
            features = compute_gaussian_kernel(samples[rows], landmarks, bandwidth)
            sums[index] += features.sum(axis=0)
            scatter += features.T @ features
    sample_count = len(X) + len(X_target)
    mean = sums.sum(axis=0) / sample_count
    scatter -= sample_count * np.outer(mean, mean)
    return mean, sums[0] / len(X) - sums[1] / len(X_target), scatter


def _solve_eigenproblem(
    scatter: np.ndarray, difference: np.ndarray, ridge: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs of ``scatter v = rho (d d' + ridge I) v``, with unit scatter."""
    size = len(difference)
    penalty = np.outer(difference, difference) + ridge * np.eye(size)
    index_range = max(0, size - count), size - 1
    eigenvalues, vectors = linalg.eigh(scatter, penalty, subset_by_index=index_range)
    is_nonzero = eigenvalues >= 1e-10 * eigenvalues[-1]
    eigenvalues = eigenvalues[is_nonzero][::-1].clip(1e-300)
    return eigenvalues, normalize_signs(vectors[:, is_nonzero][:, ::-1]) / np.sqrt(eigenvalues)


@estimator
class _TCA(BaseFeatureMapping):
    """
    Parameters
    ----------
    n_components : int or "auto"
        Maximum number of components. ``"auto"`` is 100, without those along which the domain means
        still differ significantly.
    whiten : bool
        Give every component variance 1, as the paper does. Otherwise they keep their relative
        variances, so that the wrapped model's penalty can suppress the minor ones.
    kernel : {"linear", "rbf"}
        The linear kernel is solved exactly for any number of samples.
    bandwidth : float or "auto"
        The ``h`` of the ``"rbf"`` kernel ``exp(-|a - b|^2 / h^2)``, on standardized columns.
        ``"auto"`` is the median distance between samples.
    regularization : float
        The paper's mu. Lower values match the domain means more exactly.
    solver : {"auto", "exact", "approximate"}
        For the ``"rbf"`` kernel: on all samples, at most 8000 in both domains together, or on 600
        landmarks, which the model stores. ``"auto"`` is exact up to 600 samples.

    References
    ----------
    Pan et al., "Domain Adaptation via Transfer Component Analysis", IEEE Transactions on Neural
    Networks 22, 2011.
    """

    n_components: int | str = "auto"
    kernel: Literal["linear", "rbf"] = "linear"
    bandwidth: float | str = "auto"
    regularization: float = 1.0
    whiten: bool = False
    solver: Solver = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS
    _scales_domains: ClassVar[bool] = False

    def _fit_mapping(self, X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator) -> object:
        params = self._get_solver_params(_CONSTRAINTS)
        return tuple(tca_map(X, X_target, random_state=rng, **params))

    def _apply_mapping(self, X: np.ndarray, domain_name: str) -> np.ndarray:
        return TransferComponents(*self._mapping)(X)


@estimator
class TCAClassifier(_TCA, ShallowClassifier):
    """Classifier on kernel components along which the domains have the same mean.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0)
    >>> model = task.fit(TCAClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """


@estimator
class TCARegressor(_TCA, ShallowRegressor):
    """Regressor on kernel components along which the domains have the same mean.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> model = task.fit(TCARegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """
