"""The solvers for importance weights and class priors, against independent values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

from skda import shallow
from skda._numerics import domain_classifier
from skda.shallow._reweighting import importance_weighted, kliep, kmm, neighbor_weighted, rulsif
from skda.shallow._reweighting.density_ratio import Design

SOLVERS = pytest.mark.parametrize(
    "solve",
    [
        shallow.classifier_weights,
        shallow.kmm_weights,
        shallow.kliep_weights,
        shallow.rulsif_weights,
        shallow.neighbor_weights,
    ],
)


def draw_gaussian_domains(sample_count, shift=1.0, feature_count=1):
    X, X_target = np.random.default_rng(0).normal(size=(2, sample_count, feature_count))
    X_target[:, 0] += shift
    return X, X_target


@SOLVERS
@pytest.mark.parametrize("feature_count", [1, 5])
def test_weights_follow_the_true_ratio(solve, feature_count):
    X, X_target = draw_gaussian_domains(1500, feature_count=feature_count)
    weights = solve(X, X_target, random_state=0)
    assert weights.mean() == pytest.approx(1)
    assert weights.min() >= 0
    assert 0.5 < np.average(X[:, 0], weights=weights) < 1.2
    assert np.corrcoef(weights, np.exp(X[:, 0]).clip(max=12))[0, 1] > 0.6


@SOLVERS
def test_no_shift_gives_nearly_uniform_weights(solve):
    X, X_target = draw_gaussian_domains(600, 0, 5)
    for target in (X_target, X):
        assert shallow.effective_sample_size(solve(X, target, random_state=0)) > 0.7 * 600


@SOLVERS
@pytest.mark.parametrize("target", [np.zeros((12, 2)), np.full((12, 2), 1e3), np.eye(2)])
def test_degenerate_samples_give_finite_weights(solve, target):
    for X in (np.zeros((20, 2)), draw_gaussian_domains(20, feature_count=2)[0]):
        assert solve(X, target, random_state=0).mean() == pytest.approx(1)


def test_log_odds_have_the_slope_of_the_shift():
    X, X_target = draw_gaussian_domains(3000, 0.7)
    for classifier in (None, KNeighborsClassifier(100)):
        weights = shallow.classifier_weights(
            X, X_target[:1000], classifier=classifier, random_state=0
        )
        assert np.polyfit(X[:, 0], np.log(weights), 1)[0] == pytest.approx(0.7, abs=0.12)


def test_domain_classifier_detects_a_change_of_variance():
    X, X_target = draw_gaussian_domains(1500, 0)
    weights = shallow.classifier_weights(X, X_target / 2, random_state=0)
    assert np.average(X[:, 0] ** 2, weights=weights) < 0.4


@pytest.mark.parametrize("max_weight", [2.0, 1000.0])
def test_kmm_matches_scipy(max_weight):
    X, X_target = draw_gaussian_domains(30, feature_count=2)
    K = rbf_kernel(X, gamma=1 / 4) + 0.05 * np.eye(30)
    kappa = 30 * rbf_kernel(X, X_target[:20], gamma=1 / 4).mean(axis=1)
    expected = optimize.minimize(
        lambda w: (w @ K @ w / 2 - kappa @ w, K @ w - kappa),
        np.ones(30),
        jac=True,
        bounds=[(0, max_weight)] * 30,
        constraints=optimize.LinearConstraint(np.ones(30), 30, 30),
        options={"ftol": 1e-12, "maxiter": 500},
    ).x
    params = {"bandwidth": 2.0, "regularization": 0.05, "max_weight": max_weight, "random_state": 0}
    assert_allclose(shallow.kmm_weights(X, X_target[:20], **params), expected, atol=0.03)
    assert_allclose(shallow.kmm_weights(X, X, **params), 1, atol=1e-3)


def test_kmm_on_landmarks_approximates_the_exact_solution():
    X, X_target = draw_gaussian_domains(1200, feature_count=3)
    exact, approximate = (
        shallow.kmm_weights(X, X_target, solver=solver, random_state=0)
        for solver in ("exact", "approximate")
    )
    assert np.corrcoef(exact, approximate)[0, 1] > 0.98


def test_kmm_warns_if_it_does_not_converge(monkeypatch):
    monkeypatch.setattr(kmm, "_MAX_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="in 2 iterations. Increase regularization"):
        shallow.kmm_weights(*draw_gaussian_domains(50))


def make_design():
    X, X_target = draw_gaussian_domains(60)
    return Design(*(rbf_kernel(rows, X_target[:8], gamma=1) for rows in (X, X_target)))


def test_kliep_matches_scipy():
    source, target = design = make_design()
    optimum = optimize.minimize(
        lambda coefficients: -np.log(target @ coefficients).mean(),
        np.ones(8),
        bounds=[(1e-9, None)] * 8,
        constraints=optimize.LinearConstraint(source.mean(axis=0), 1, 1),
        options={"ftol": 1e-10},
    )
    actual = kliep._fit_coefficients(design, 1e-8)
    assert actual.min() >= 0
    assert (source @ actual).mean() == pytest.approx(1)
    assert -np.log(target @ actual).mean() == pytest.approx(optimum.fun, abs=1e-4)


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_rulsif_minimizes_its_squared_error(alpha):
    source, target = design = make_design()

    def compute_loss(coefficients):
        squares = alpha * np.mean((target @ coefficients) ** 2) + (1 - alpha) * np.mean(
            (source @ coefficients) ** 2
        )
        return squares / 2 - np.mean(target @ coefficients) + 0.01 * coefficients @ coefficients / 2

    expected = optimize.minimize(compute_loss, np.ones(8), tol=1e-10).x
    actual = rulsif._fit_coefficients(design, alpha, np.array([0.01]))
    assert_allclose(actual[:, 0], expected, atol=1e-3)


def test_neighbor_votes_are_divided_among_duplicates():
    paper_params = {"n_neighbors": 1, "smoothing": 0}
    weights = shallow.neighbor_weights([[0], [5], [9], [9]], [[1], [-1], [2], [8]], **paper_params)
    assert_array_equal(weights, [3, 0, 0.5, 0.5])
    X = draw_gaussian_domains(40)[0]
    assert_array_equal(shallow.neighbor_weights(X, X, **paper_params), 1)


@pytest.mark.parametrize("sizes", [(2000, 2000), (2000, 300), (300, 2000)])
def test_neighbor_weights_in_batches_match_the_target_mean(sizes, monkeypatch):
    monkeypatch.setattr(neighbor_weighted, "_BATCH_SIZE", 450)
    X, X_target = (rows[:n] for rows, n in zip(draw_gaussian_domains(2000), sizes, strict=True))
    weights = shallow.neighbor_weights(X, X_target, smoothing=0, random_state=0)
    assert np.average(X[:, 0], weights=weights) == pytest.approx(X_target.mean(), abs=0.1)


def test_bbse_inverts_the_confusion_matrix():
    y, predicted = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [40, 10, 10, 40], axis=1)
    assert_allclose(shallow.bbse_prior(y, predicted, [0] * 32 + [1] * 68), [0.2, 0.8], atol=1e-4)
    # An asymmetric confusion matrix detects a transposition.
    y, predicted = np.repeat([[0, 0, 1], [0, 1, 1]], [30, 30, 40], axis=1)
    assert_allclose(shallow.bbse_prior(y, predicted, [0] * 10 + [1] * 90), [0.2, 0.8], atol=1e-4)
    assert_allclose(shallow.bbse_prior(y, 0 * y, [0] * 9), [0.6, 0.4])


def test_em_maximizes_the_likelihood():
    probabilities = np.random.default_rng(0).dirichlet([0.3, 0.6], 200)
    optimum = optimize.minimize_scalar(
        lambda prior: -np.log(probabilities @ [prior / 0.7, (1 - prior) / 0.3]).sum(), bounds=(0, 1)
    )
    assert_allclose(
        shallow.em_prior(probabilities, [0.7, 0.3]), [optimum.x, 1 - optimum.x], atol=1e-4
    )
    assert_allclose(
        shallow.em_prior(probabilities, probabilities.mean(axis=0)), probabilities.mean(axis=0)
    )


def test_calibration_inverts_a_temperature_and_a_bias():
    rng = np.random.default_rng(0)
    probabilities = special.softmax(rng.normal(size=(5000, 3)), axis=1)
    y = (rng.random((5000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    miscalibrated = special.softmax(1.5 * np.log(probabilities) + [1, 0, 0], axis=1)
    assert abs(shallow.calibrate(miscalibrated, y, miscalibrated)[1] - probabilities).mean() < 0.015


def test_classifier_weights_follow_the_true_ratio_when_subsampled(monkeypatch):
    monkeypatch.setattr(domain_classifier, "_MAX_TRAINING_SAMPLES", 3000)
    monkeypatch.setattr(importance_weighted, "_MAX_TARGET_SAMPLES", 4000)
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(12_000, 1)), rng.normal(0.7, size=(9000, 1))
    weights = shallow.classifier_weights(X, X_target, random_state=0)
    assert abs(weights - np.exp(0.7 * X[:, 0] - 0.7**2 / 2)).mean() < 0.08
