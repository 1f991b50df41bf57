"""Transport plans compared with SciPy's linear programming, and solvers that do not converge."""

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from skda.nn import transport_cost
from skda.shallow import ot_mapped

pytestmark = pytest.mark.filterwarnings("error")


def solve_linear_program(cost, weights, forbidden):
    row_count, column_count = cost.shape
    row_sums = np.repeat(np.eye(row_count), column_count, axis=1)
    column_sums = np.tile(np.eye(column_count), row_count)
    marginals = np.concatenate([part / part.sum() for part in np.split(weights, [row_count])])
    bounds = [(0, 0 if is_forbidden else None) for is_forbidden in forbidden.ravel()]
    result = linprog(cost.ravel(), A_eq=np.r_[row_sums, column_sums], b_eq=marginals, bounds=bounds)
    return result.x.reshape(cost.shape) if result.success else None


@settings(max_examples=200)
@given(
    seed=st.integers(0, 2**16),
    shape=st.sampled_from([(6, 6), (9, 6), (3, 8), (1, 4)]),
    offset=st.sampled_from([0, -0.5, -9, 1e6]),
    scale=st.sampled_from([1, 1e-200, 1e-20, 1e20, 1e200]),
    penalty=st.sampled_from([1e14, 1e30, np.inf]),
    forbidden_fraction=st.sampled_from([0, 0.1, 0.55]),
    weight_scale=st.sampled_from([None, 1, 1e-12]),
)
def test_plan_matches_linear_program(
    seed, shape, offset, scale, penalty, forbidden_fraction, weight_scale
):
    rng = np.random.default_rng(seed)
    unit_cost = rng.random(shape)
    forbidden = rng.random(shape) < forbidden_fraction
    weights = np.ones(sum(shape))
    if weight_scale:
        weights[1:-1] = rng.integers(4, size=sum(shape) - 2)
    cost = torch.tensor(np.where(forbidden, penalty, unit_cost + offset) * scale).requires_grad_()
    actual = transport_cost(cost, weight_scale and torch.tensor(weights * weight_scale))
    expected = solve_linear_program(unit_cost, weights, forbidden)
    if expected is None:
        assert actual.item() > penalty * scale / 1000 or actual.item() == np.inf
        return
    actual.backward()
    assert_allclose(cost.grad, expected, atol=1e-9)
    assert_allclose(actual.item(), ((expected * unit_cost).sum() + offset) * scale, rtol=1e-9)


@pytest.mark.parametrize("weights", [None, torch.ones(8)])
def test_share_counts_the_mass_with_the_lowest_cost(weights):
    cost = 9 - torch.diag(torch.tensor([8.0, 5.0, 7.0, 6.0]))
    assert_allclose(transport_cost(cost, weights, share=0.6), 1 / 4 + 2 / 4 + 0.1 * 3)


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16, torch.float16])
def test_cost_dtypes(dtype):
    assert transport_cost(torch.tensor([[5, 1], [2, 5]], dtype=dtype)) == 1.5


def test_nan_cost_propagates():
    assert transport_cost(torch.tensor([[torch.nan, 1], [2, 5]]), torch.ones(4)).isnan()


def test_invalid_arguments():
    for weights in torch.ones(3), -torch.ones(4):
        with pytest.raises(ValueError, match="weights must hold 4"):
            transport_cost(torch.eye(2), weights)
    with pytest.raises(ValueError, match="share"):
        transport_cost(torch.eye(2), share=0)


def test_iteration_limit_of_exact_solver_raises(monkeypatch):
    emd = ot.emd
    monkeypatch.setattr(ot, "emd", lambda *args, **kwargs: emd(*args, **kwargs | {"numItermax": 2}))
    X = np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises(ValueError, match="solver='approximate'"):
        ot_mapped(X[:20], X[20:])


def test_convergence_warning_of_sinkhorn_names_regularization():
    X = np.random.default_rng(0).normal(size=(25, 2))
    with pytest.warns(ConvergenceWarning, match="regularization=1e-07") as records:
        ot_mapped(X[:10], X[10:], transport="entropic", regularization=1e-7)
    assert len(records) == 1


def test_outlier_keeps_the_monotone_plan():
    X, X_target = np.random.default_rng(0).normal(size=(2, 30, 1))
    X[0] = 1e9
    expected = np.sort(X_target, axis=0)[X.ravel().argsort().argsort()]
    assert_allclose(ot_mapped(X, X_target), expected)
