"""The exact transport solver that deep and shallow methods share."""

import warnings
from contextlib import suppress

import numpy as np
from scipy.optimize import linear_sum_assignment

_OPTIMAL_RESULT_CODE = 1  # of ot.emd
_MAX_COST_RATIO = 1e3
_MAX_RESIDUAL_MASS = 1e-14

type SparsePlan = tuple[np.ndarray, np.ndarray, np.ndarray]


def solve_exact_transport(
    cost: np.ndarray, a: np.ndarray | None = None, b: np.ndarray | None = None
) -> SparsePlan:
    """The rows, columns and masses of an optimal plan.

    ``a`` and ``b`` are non-negative weights of the rows and of the columns; ``None`` is uniform.
    Costs may have any sign and scale. An entry of ``inf`` is used only if every plan needs one.
    """
    if not cost.min() > -np.inf:
        raise ValueError("The transport cost contains NaN or -inf. Rescale X and X_target.")
    if a is None and b is None and len(cost) == cost.shape[1]:
        # An assignment is solved several times faster. SciPy rejects one of infinite cost.
        with suppress(ValueError):
            rows, columns = linear_sum_assignment(cost)
            return rows, columns, np.full(len(cost), 1 / len(cost))
    a = np.ones(len(cost)) if a is None else a
    b = np.ones(cost.shape[1]) if b is None else b
    active_rows, active_columns = np.flatnonzero(a), np.flatnonzero(b)
    rows, columns, masses = _solve_with_clipping(
        cost[np.ix_(active_rows, active_columns)].astype(float, copy=False),
        a[active_rows] / a.sum(),
        b[active_columns] / b.sum(),
    )
    return active_rows[rows], active_columns[columns], masses


def _solve_with_clipping(cost: np.ndarray, a: np.ndarray, b: np.ndarray) -> SparsePlan:
    """Overwrite ``cost`` with an equivalent one that is non-negative and of unit scale, and solve.

    POT reports negative or huge costs as infeasible. It also ignores cost differences below about
    1e-13, or that fraction of the largest entry, and then reports a suboptimal plan as optimal.
    """
    cost /= 2  # differences must not overflow
    for axis in (1, 0):
        cost -= np.nan_to_num(cost.min(axis=axis, keepdims=True), posinf=0)
    # Two plans differ by cycles, so no optimal plan uses an entry that exceeds the largest entry
    # of a feasible plan by this factor. Clipping there keeps the optimal plans.
    clip_factor = 2 * min(cost.shape)
    scale = cost.max(initial=0, where=np.isfinite(cost)) or 1.0
    while True:
        with np.errstate(over="ignore"):
            cost /= scale
        np.minimum(cost, clip_factor, out=cost)
        rows, columns, masses = _run_network_simplex(cost, a, b)
        scale = cost[rows, columns].max()
        if scale == 0 or cost.max() <= _MAX_COST_RATIO * clip_factor * scale:
            return rows, columns, masses


def _run_network_simplex(cost: np.ndarray, a: np.ndarray, b: np.ndarray) -> SparsePlan:
    import ot

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ot\.")  # the result code is checked instead
        plan, log = ot.emd(
            a, b, cost, numItermax=10**9, log=True, center_dual=False, check_marginals=False
        )
    if log["result_code"] != _OPTIMAL_RESULT_CODE:
        raise ValueError(
            f"Exact transport between {len(a)} and {len(b)} samples stopped before the optimum "
            f"(result code {log['result_code']}). Use solver='approximate' or a smaller batch_size."
        )
    # Rounding of the marginals leaves residual masses, which a huge cost would amplify.
    rows, columns = np.nonzero(plan > min(_MAX_RESIDUAL_MASS, a.min() / 1000, b.min() / 1000))
    return rows, columns, plan[rows, columns]
