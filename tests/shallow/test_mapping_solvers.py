"""The solvers of the mapping and the supervised methods, against POT, SciPy or a closed form."""

import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel

from skda import shallow

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) @ RNG.normal(size=(3, 3))
X_TARGET = RNG.normal(size=(45, 3)) @ RNG.normal(size=(3, 3)) + 2
CLASSES = (X[:, 0] > 0).astype(int)
COST_SCALE = X.var(axis=0).sum() + X_TARGET.var(axis=0).sum()


@pytest.mark.parametrize("solve", [shallow.coral_map, shallow.linear_ot_map])
def test_mapped_source_has_the_target_moments(solve):
    mapped = solve(X, X_TARGET, regularization=0)(X)
    assert_allclose(mapped.mean(axis=0), X_TARGET.mean(axis=0))
    assert_allclose(np.cov(mapped.T), np.cov(X_TARGET.T))


def test_coral_matches_scipy():
    source_root, target_root = (linalg.sqrtm(np.cov(rows.T) + np.eye(3)) for rows in (X, X_TARGET))
    expected = linalg.solve(source_root, target_root)
    assert_allclose(shallow.coral_map(X, X_TARGET, regularization=1).matrix, expected)


def test_linear_ot_matches_pot():
    matrix, offset = ot.gaussian.empirical_bures_wasserstein_mapping(X[:45], X_TARGET, reg=0)
    assert_allclose(
        shallow.linear_ot_map(X[:45], X_TARGET, regularization=0)(X), X @ matrix + offset
    )


@pytest.mark.parametrize("regularization", [0, "auto"])
@pytest.mark.parametrize("solve", [shallow.coral_map, shallow.linear_ot_map])
def test_singular_covariance_of_one_hot_columns(solve, regularization):
    source, target = np.eye(4)[np.arange(60) % 3], np.eye(4)[np.arange(50) % 4]
    mapped = solve(source, target, regularization=regularization)(source)
    assert_allclose(mapped.mean(axis=0), target.mean(axis=0), atol=1e-6)
    assert_allclose(mapped.sum(axis=1), 1, atol=1e-5)


def test_subspace_alignment_matches_pca():
    source_pca, target_pca = (PCA(2).fit(rows) for rows in (X, X_TARGET))
    source_map, target_map = shallow.subspace_maps(X, X_TARGET, n_components=2)
    assert_allclose(target_map(X_TARGET), target_pca.transform(X_TARGET))
    assert_allclose(
        source_map(X), source_pca.transform(X) @ source_pca.components_ @ target_pca.components_.T
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tca_solves_the_papers_eigenproblem(kernel):
    rows = np.r_[X, X_TARGET] - np.r_[X, X_TARGET].mean(axis=0)
    K = rows @ rows.T if kernel == "linear" else rbf_kernel(rows, gamma=1 / 9)
    centering = np.eye(105) - 1 / 105
    difference = K @ np.repeat([1 / 60, -1 / 45], [60, 45])
    penalty = np.outer(difference, difference) + 0.5 * np.eye(105)
    values, vectors = linalg.eigh(K @ centering @ K, penalty)
    expected = (centering @ K @ vectors[:, -2:] / np.sqrt(values[-2:] / 105))[:, ::-1]
    params = {"kernel": kernel, "bandwidth": 3.0, "regularization": 0.5, "n_components": 2}
    actual = shallow.tca_map(X, X_TARGET, whiten=True, **params)(np.r_[X, X_TARGET])
    assert_allclose(actual * np.sign(actual[0] * expected[0]), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tca_is_centered_and_keeps_the_variance_of_both_domains(kernel):
    rows = np.r_[X, X_TARGET]
    actual = shallow.tca_map(X, X_TARGET, kernel=kernel, n_components=2)(rows)
    assert_allclose(actual.mean(axis=0), 0, atol=1e-8)
    assert_allclose(actual.var(axis=0).sum(), rows.var(axis=0).sum())


def test_tca_on_landmarks_approximates_the_exact_solution():
    source, target = np.random.default_rng(0).normal(size=(2, 450, 3)) * [3, 2, 1]
    params = {"kernel": "rbf", "n_components": 3, "random_state": 0}
    exact, approximate = (
        shallow.tca_map(source, target + 1, solver=solver, **params)(source)
        for solver in ("exact", "approximate")
    )
    assert linalg.subspace_angles(exact, approximate).max() < 0.15


@pytest.mark.parametrize("source_count", [45, 60])
def test_exact_mapping_matches_pot(source_count):
    expected = ot.da.EMDTransport().fit_transform(X[:source_count], Xt=X_TARGET)
    assert_allclose(shallow.ot_mapped(X[:source_count], X_TARGET), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("regularization", [0.003, 0.1])
def test_entropic_mapping_matches_pot(regularization):
    problem = (
        ot.unif(60),
        ot.unif(45),
        cdist(X, X_TARGET, "sqeuclidean"),
        regularization * COST_SCALE,
    )
    plan = ot.sinkhorn(*problem, method="sinkhorn_log", numItermax=50_000, stopThr=1e-6)
    actual = shallow.ot_mapped(X, X_TARGET, transport="entropic", regularization=regularization)
    assert_allclose(actual, 60 * plan @ X_TARGET, atol=0.03)


@pytest.mark.parametrize("sizes", [(1700, 1700), (1700, 500), (500, 1700)])
def test_mapping_in_batches_recovers_a_translation(sizes):
    source, target = (np.random.default_rng(n).normal(size=(n + i, 2)) for i, n in enumerate(sizes))
    mapped = shallow.ot_mapped(source, target + 5, solver="approximate", random_state=0)
    assert abs(mapped - source - 5).mean() < 0.2


@pytest.mark.parametrize("is_weighted", [False, True])
def test_jdot_step_matches_pot(is_weighted):
    rng = np.random.default_rng(1)
    Y = np.eye(2)[CLASSES]
    predictions = rng.dirichlet([1, 1], 45)
    cost = 2 * cdist(X, X_TARGET, "sqeuclidean") / COST_SCALE
    cost += cdist(Y, predictions, "sqeuclidean") / (2 * Y.var(axis=0).sum())
    weights = rng.random(60) if is_weighted else None
    plan = ot.emd(weights / weights.sum() if is_weighted else [], [], cost)
    actual = shallow.jdot_labels(
        X, Y, X_TARGET, predictions, feature_weight=2, sample_weight=weights
    )
    assert_allclose(actual, 45 * plan.T @ Y, atol=1e-9)


def test_augmentation_doubles_the_kernel_within_a_domain():
    rows = shallow.augment(X[:4], np.eye(2)[[0, 0, 1, 1]])
    is_same_domain = np.kron(np.eye(2), np.ones((2, 2)))
    assert_allclose(rows @ rows.T, X[:4] @ X[:4].T * (1 + is_same_domain) + is_same_domain)


def test_tradaboost_step_matches_the_closed_form():
    errors = np.array([0, 1, 0, 1, 0, 0, 0.0])
    weights, estimator_weight = shallow.tradaboost_step(np.ones(7), errors, n_source=3, n_rounds=8)
    assert_allclose(weights / weights[0], [1, 1 / (1 + np.sqrt(np.log(3) / 4)), 1, 3, 1, 1, 1])
    assert estimator_weight == pytest.approx(np.log(3))
