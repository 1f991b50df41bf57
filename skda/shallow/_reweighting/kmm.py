"""Kernel mean matching."""

from collections.abc import Callable
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from skda._numerics.kernels import compute_gaussian_kernel, multiply_kernel, select_bandwidth
from skda._numerics.matrices import compute_matrix_power, sample_rows
from skda._numerics.solver_selection import SOLVERS, Solver, should_solve_exactly
from skda._utils.parameters import AUTO, NON_NEGATIVE, POSITIVE, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sklearn_compat import Interval, validate_params
from skda._utils.user_warnings import warn_user
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._reweighting.base import BaseReweighting
from skda.shallow._validation import validate_solver_inputs

_MAX_LANDMARKS = 200  # per domain
_MAX_ITERATIONS = 3000
_POWER_ITERATIONS = 12
_CONSTRAINTS: Constraints = {
    "bandwidth": [POSITIVE, AUTO],
    "regularization": [NON_NEGATIVE, AUTO],
    "max_weight": [Interval(Real, 1, None, closed="neither")],
    "solver": [SOLVERS],
}


@validate_params(_CONSTRAINTS)
def kmm_weights(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    bandwidth: float | str = "auto",
    regularization: float | str = "auto",
    max_weight: float = 1000.0,
    solver: Solver = "auto",
    random_state: Seed = None,
) -> np.ndarray:
    """Source weights of mean 1 that bring the source's kernel mean nearest to the target's.

    They minimize ``w (K + regularization I) w / 2 - kappa w`` in ``[0, max_weight]``. See
    :class:`KMMClassifier` for the parameters.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    rng = np.random.default_rng(random_state)
    is_exact = should_solve_exactly(solver, len(X), max_auto_size=4000, max_size=15_000)
    bandwidth = select_bandwidth(X, X_target, rng, bandwidth)
    ridge = np.sqrt(len(X)) / 200 if regularization == "auto" else float(regularization)
    target_weights = np.full(len(X_target), len(X) / len(X_target), np.float32)
    if is_exact:
        kernel = compute_gaussian_kernel(X, X, bandwidth, np.float32)
        kappa = multiply_kernel(X, X_target, bandwidth, target_weights)
        gradient = kernel.sum(axis=1, dtype=float) - kappa
        return _solve_quadratic_program(lambda v: kernel @ v, gradient, ridge, max_weight, rng)
    # The inner products of the Nystroem features Z approximate the kernel.
    landmarks = np.concatenate([sample_rows(rows, _MAX_LANDMARKS, rng) for rows in (X, X_target)])
    gram = compute_gaussian_kernel(landmarks, landmarks, bandwidth) + 1e-4 * np.eye(len(landmarks))
    whitening = compute_matrix_power(gram, -0.5)
    Z = multiply_kernel(X, landmarks, bandwidth, whitening.astype(np.float32))
    target_sums = multiply_kernel(landmarks, X_target, bandwidth, target_weights.astype(float))
    gradient = Z @ (Z.sum(axis=0, dtype=float) - target_sums @ whitening).astype(np.float32)
    return _solve_quadratic_program(lambda v: Z @ (v @ Z), gradient, ridge, max_weight, rng)


def _solve_quadratic_program(
    apply_kernel: Callable[[np.ndarray], np.ndarray],
    initial_gradient: np.ndarray,
    ridge: float,
    max_weight: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Accelerated projected gradient with adaptive restart, starting from uniform weights."""

    def apply_hessian(vector: np.ndarray) -> np.ndarray:
        # The mean is fixed, so the kernel's dominant, constant direction does not limit the step.
        product = apply_kernel(vector.astype(np.float32)) + ridge * vector
        return np.asarray(product - product.mean())

    eigenvector = rng.standard_normal(len(initial_gradient))
    max_eigenvalue = 1.0
    for _ in range(_POWER_ITERATIONS):
        eigenvector = apply_hessian((eigenvector - eigenvector.mean()) / max_eigenvalue)
        max_eigenvalue = max(float(np.linalg.norm(eigenvector)), 1e-3)
    weights = lookahead = np.ones(len(initial_gradient))
    momentum_steps = 0
    for iteration in range(_MAX_ITERATIONS):
        gradient = initial_gradient + apply_hessian(lookahead - 1)
        updated = _project_weights(lookahead - gradient / (1.2 * max_eigenvalue), max_weight)
        step_norm = np.linalg.norm(updated - lookahead)
        if iteration == 0:
            tolerance = max(1e-4 * step_norm, 1e-7 * np.sqrt(len(weights)))
        if step_norm <= tolerance:
            return updated
        should_restart = (lookahead - updated) @ (updated - weights) > 0
        momentum_steps = 1 if should_restart else momentum_steps + 1
        lookahead = updated + (momentum_steps - 1) / (momentum_steps + 2) * (updated - weights)
        weights = updated
    warn_user(
        f"KMM did not converge in {_MAX_ITERATIONS} iterations. Increase regularization={ridge:g}.",
        ConvergenceWarning,
    )
    return weights


def _project_weights(values: np.ndarray, max_weight: float) -> np.ndarray:
    """The Euclidean projection onto the weights in ``[0, max_weight]`` of mean 1."""

    def compute_excess(shift: float) -> float:
        return float(np.minimum(np.maximum(values - shift, 0), max_weight).sum() - len(values))

    shift = optimize.brentq(compute_excess, values.min() - 2, values.max())
    return np.asarray((values - shift).clip(0, max_weight))


@estimator
class _KMM(BaseReweighting):
    """
    Parameters
    ----------
    bandwidth : float or "auto"
        The ``h`` of ``exp(-|a - b|^2 / h^2)``, on standardized columns. ``"auto"`` is the median
        distance between samples.
    regularization : float or "auto"
        Added to the kernel's diagonal, which keeps the weights smooth. 0 is the paper's problem;
        ``"auto"`` is ``sqrt(n_source) / 200``.
    max_weight : float
        Upper bound on the weight of a sample.
    solver : {"auto", "exact", "approximate"}
        The full kernel, for at most 15,000 source samples, or its Nystroem approximation with 400
        landmarks. ``"auto"`` is exact up to 4000 samples.

    References
    ----------
    Huang et al., "Correcting Sample Selection Bias by Unlabeled Data", NeurIPS 2006.
    """

    bandwidth: float | str = "auto"
    regularization: float | str = "auto"
    max_weight: float = 1000.0
    solver: Solver = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS

    def _estimate_ratios(self, X: np.ndarray, X_target: np.ndarray, seed: Seed) -> np.ndarray:
        return kmm_weights(X, X_target, random_state=seed, **self._get_solver_params(_CONSTRAINTS))


@estimator
class KMMClassifier(_KMM, ShallowClassifier):
    """Classifier on source samples weighted to match the target's kernel mean.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(500, noise=0.1, factor=0.3, random_state=0)
    >>> model = KMMClassifier(random_state=0).fit(X, y, X_target=abs(X))
    >>> model.score(abs(X), y) > 0.85
    True
    """


@estimator
class KMMRegressor(_KMM, ShallowRegressor):
    """Regressor on source samples weighted to match the target's kernel mean.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("moons", "covariate", regression=True, random_state=0)
    >>> model = task.fit(KMMRegressor(random_state=0))
    >>> task.score(model) > 0.2
    True
    """
