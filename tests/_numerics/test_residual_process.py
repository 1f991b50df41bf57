import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.metrics.pairwise import rbf_kernel

from skda._numerics import residual_process
from skda._numerics.residual_process import ResidualProcess


def fit_process(predictions, X, y):
    return ResidualProcess.fit(predictions, X, y, np.random.default_rng(0))


def compute_kernels(X):
    """The offset, linear and Gaussian kernels of all pairs of rows."""
    standardized = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    return (
        np.ones((len(X), len(X))),
        standardized @ standardized.T,
        rbf_kernel(standardized, gamma=0.5),
    )


def test_regression_equals_the_posterior_mean_in_function_space(monkeypatch):
    monkeypatch.setattr(residual_process, "_REGRESSION_GRID", ([2], [0.5], [3], [0.7]))
    rng = np.random.default_rng(0)
    X, predictions = rng.normal(size=(40, 6)), rng.normal(size=(40, 1))
    y = 2 * predictions[:15] + np.sin(X[:15, :1]) + 1
    slope = (predictions - predictions.mean()) / predictions.std()
    kernel = np.tensordot([2, 0.5, 3, 0.7], [*compute_kernels(X), slope @ slope.T], 1)
    coefficients = np.linalg.solve(kernel[:15, :15] + np.eye(15), y - predictions[:15])
    expected = predictions + kernel[:, :15] @ coefficients
    assert_allclose(fit_process(predictions, X, y).correct(predictions, X), expected, atol=1e-8)


def test_two_classes_equal_the_posterior_mode_in_function_space(monkeypatch):
    monkeypatch.setattr(residual_process, "_CLASSIFICATION_GRID", ([1], [0.5], [2]))
    monkeypatch.setattr(residual_process, "_TEMPERATURE_GRID", [0.1])
    rng = np.random.default_rng(0)
    X, logits = rng.normal(size=(40, 6)), rng.normal(size=40)
    y = (X[:20, 0] > -0.5).astype(int)
    centered = logits - logits.mean()
    # Each class has its own function, so their difference has twice the variance.
    kernel = np.tensordot([2, 1, 4], compute_kernels(X), 1) + 0.1 * np.outer(centered, centered)
    coefficients = optimize.fsolve(
        lambda c: y - special.expit(logits[:20] + kernel[:20, :20] @ c) - c, np.zeros(20)
    )
    predictions = special.expit(np.c_[-logits, logits])
    actual = fit_process(predictions, X, y).correct(predictions, X)[:, 1]
    assert_allclose(actual, special.expit(logits + kernel[:, :20] @ coefficients), atol=1e-4)


def test_terms_without_evidence_are_shrunk():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    predictions = X[:, :1]
    y = predictions[:50] + 3 + rng.normal(size=(50, 1))
    corrected = fit_process(predictions, X, y).correct(predictions, X)
    assert np.mean(np.square(corrected - predictions - 3)) < 0.08  # least squares has about 0.28


@given(scale=st.sampled_from([1e-8, 1, 1e8]), offset=st.floats(-5, 5), count=st.integers(1, 12))
def test_regression_is_equivariant_to_the_unit_of_y(scale, offset, count):
    rng = np.random.default_rng(0)
    X, predictions, y = (
        rng.normal(size=(30, 2)),
        rng.normal(size=(30, 1)),
        rng.normal(size=(count, 1)),
    )
    expected = scale * (fit_process(predictions, X, y).correct(predictions, X) + offset)
    predictions, y = scale * (predictions + offset), scale * (y + offset)
    actual = fit_process(predictions, X, y).correct(predictions, X)
    assert_allclose(actual, expected, atol=1e-6 * scale)


@pytest.mark.parametrize("y", [np.zeros(5, int), np.full((5, 1), 2.0), np.ones((5, 1))])
def test_constant_input_gives_a_finite_correction(y):
    predictions = np.tile([0.0, 1.0] if y.ndim == 1 else [1.0], (9, 1))
    X = np.zeros((9, 1))
    corrected = fit_process(predictions, X, y).correct(predictions, X)
    assert np.isfinite(corrected).all()
    assert (
        corrected[0, 0] > 0 if y.ndim == 1 else corrected[0, 0] == pytest.approx(y[0, 0], abs=0.05)
    )


def test_temperature_is_shared_by_many_classes():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(600, 50))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    overconfident = special.softmax(1.5 * logits, axis=1)
    process = fit_process(overconfident, rng.normal(size=(600, 3)), y[:300])
    assert process.slope == pytest.approx(1 / 1.5, abs=0.07)
