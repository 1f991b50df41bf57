"""Optimal transport plans between source and target samples."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skda._numerics.exact_transport import solve_exact_transport
from skda._numerics.matrices import compute_total_variance
from skda._numerics.solver_selection import Solver, should_solve_exactly
from skda._utils.sampling import iter_paired_batches
from skda._utils.types import Matrix
from skda._utils.user_warnings import warn_user

_MAX_SINKHORN_ITERATIONS = 5000
_MAX_SINKHORN_EXPONENT = 300
_CLASS_PENALTY_UPDATES = 9


def iter_transport_batches(
    source_count: int, target_count: int, solver: Solver, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The source and the target indices of each transport problem."""
    size = max(source_count, target_count)
    if should_solve_exactly(solver, size, max_auto_size=2500, max_size=10_000):
        return iter([(np.arange(source_count), np.arange(target_count))])
    return iter_paired_batches(source_count, target_count, batch_size, rng)


def compute_cost_scale(X: np.ndarray, X_target: np.ndarray) -> float:
    """The mean squared distance between the centered domains, as an offset changes no plan."""
    return compute_total_variance(X) + compute_total_variance(X_target) or 1.0


def compute_exact_plan(cost: np.ndarray, source_weights: np.ndarray | None = None) -> Matrix:
    marginal = None if source_weights is None else _make_source_marginal(source_weights)
    rows, columns, masses = solve_exact_transport(_reduce_cost(cost), marginal)
    return sparse.csr_array((masses, (rows, columns)), shape=cost.shape)


def compute_entropic_plan(
    cost: np.ndarray, regularization: float, source_weights: np.ndarray | None = None
) -> np.ndarray:
    """The Sinkhorn plan, with ``regularization`` in the units of ``cost``."""
    import ot
    import torch

    cost = _reduce_cost(cost) / regularization
    source_count, target_count = cost.shape
    a = _make_source_marginal(np.ones(source_count) if source_weights is None else source_weights)
    b = np.full(target_count, 1 / target_count)
    tolerance = 1e-3 / np.sqrt(target_count)  # about a thousandth of each sample's mass
    options = {"stopThr": tolerance, "numItermax": _MAX_SINKHORN_ITERATIONS}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ot\.")  # the marginal error is checked instead
        if cost.max() < _MAX_SINKHORN_EXPONENT:
            plan = np.asarray(ot.sinkhorn(a, b, cost, 1.0, **options))
        else:
            # The log-domain iteration does not overflow. POT runs it far faster on tensors.
            tensors = map(torch.from_numpy, (a, b, cost))
            plan = np.asarray(ot.sinkhorn(*tensors, 1.0, method="sinkhorn_log", **options))
    remedy = f"Increase regularization={regularization:g}, or use transport='exact'."
    if not (np.isfinite(plan).all() and plan.any(axis=1).all()):
        raise ValueError(f"The Sinkhorn iteration overflowed. {remedy}")
    if np.linalg.norm(plan.sum(axis=0) - b) > tolerance:
        warn_user(
            f"Sinkhorn did not converge in {_MAX_SINKHORN_ITERATIONS} iterations. {remedy}",
            ConvergenceWarning,
        )
    return plan


def compute_class_regularized_plan(
    cost: np.ndarray,
    y: np.ndarray,
    regularization: float,
    class_regularization: float,
    source_weights: np.ndarray | None = None,
) -> np.ndarray:
    """An entropic plan with Courty et al.'s "lpl1" group-sparsity penalty on the source classes.

    Unlike ``ot.da.sinkhorn_lpl1_mm``, it switches to the log domain and checks convergence.
    """
    one_hot = np.eye(y.max() + 1)[y]
    plan = compute_entropic_plan(cost, regularization, source_weights)
    for _ in range(_CLASS_PENALTY_UPDATES):
        # Relative to one target sample, so that the penalty does not depend on their number.
        class_masses = cost.shape[1] * one_hot.T @ plan
        penalty = 0.5 / np.sqrt(class_masses + 1e-3)
        penalized_cost = cost + class_regularization * penalty[y]
        plan = compute_entropic_plan(penalized_cost, regularization, source_weights)
    return plan


def _reduce_cost(cost: np.ndarray) -> np.ndarray:
    """Subtract row and column constants, which keeps the plan and speeds up the solvers."""
    # Row minima first, or an outlier row would dominate the column means.
    cost = np.asarray(cost - cost.min(axis=1, keepdims=True))
    cost -= cost.mean(axis=0)
    cost -= cost.min(axis=1, keepdims=True)
    cost -= cost.min(axis=0)
    return cost


def _make_source_marginal(weights: np.ndarray) -> np.ndarray:
    """Strictly positive masses, so that every source sample has a barycenter."""
    masses = weights.clip(1e-9 * weights.max() or 1.0)
    return np.asarray(masses / masses.sum())
