"""Input validation of the public solver functions."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skda import shallow

X, X_TARGET = np.random.default_rng(0).normal(size=(2, 40, 3))
EXPORTS = [getattr(shallow, name) for name in shallow.__all__]
SOLVERS = pytest.mark.parametrize(
    "solve",
    [f for f in EXPORTS if inspect.isfunction(f) and "X_target" in inspect.signature(f).parameters],
)


def get_positional_arguments(solve, X_target=X_TARGET):
    return (X, X[:, 0], X_target) if solve is shallow.jdot_labels else (X, X_target)


@SOLVERS
def test_every_hyperparameter_is_validated(solve):
    names = inspect.getfullargspec(inspect.unwrap(solve)).kwonlyargs
    hyperparameters = sorted(set(names) - {"sample_weight", "random_state"})
    assert hyperparameters
    for name in hyperparameters:
        with pytest.raises(ValueError, match=f"'{name}' parameter of {solve.__name__}"):
            solve(*get_positional_arguments(solve), **{name: object()})


@SOLVERS
def test_column_counts_must_match(solve):
    with pytest.raises(ValueError, match="X has 3 columns and X_target has 2"):
        solve(*get_positional_arguments(solve, X_TARGET[:, :2]))


def test_unknown_kernel_is_rejected():
    with pytest.raises(ValueError, match="'kernel' parameter"):
        shallow.tca_map(X, X_TARGET, kernel="poly")


def test_class_transport_requires_classes():
    with pytest.raises(ValueError, match=r"requires y of shape \(40,\)"):
        shallow.ot_mapped(X, X_TARGET, transport="class")
    with pytest.raises(ValueError, match="'transport' parameter"):
        shallow.OTMappingRegressor(transport="class").fit(X, X[:, 0], X_target=X_TARGET)


def test_frame_columns_are_matched_by_name():
    source, target = (pd.DataFrame(rows, columns=list("abc")) for rows in (X, X_TARGET))
    assert_allclose(shallow.ot_mapped(source, target[list("cab")]), shallow.ot_mapped(X, X_TARGET))


@pytest.mark.parametrize(
    "solve", [shallow.kmm_weights, shallow.ot_mapped, partial(shallow.tca_map, kernel="rbf")]
)
def test_exact_solver_rejects_a_large_problem(solve):
    with pytest.raises(ValueError, match=r"at most \d+ samples, got \d+"):
        solve(np.zeros((50_000, 2)), np.zeros((50_000, 2)), solver="exact")
