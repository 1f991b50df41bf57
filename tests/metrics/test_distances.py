import numpy as np
import ot
import pytest
from helpers import to_mixed_frame
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist

from skda import metrics
from skda._numerics.domain_classifier import estimate_density_ratio
from skda._numerics.two_sample import compute_sliced_wasserstein, run_mmd_permutation_test

DISTANCES = [
    metrics.domain_auc,
    metrics.proxy_a_distance,
    metrics.sliced_wasserstein,
    lambda *tables, **params: metrics.mmd_test(*tables, **params).statistic,
]


def make_gaussians(offset, source_count=2000, target_count=2000, feature_count=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(source_count, feature_count))
    return X, rng.normal(size=(target_count, feature_count)) + offset


@pytest.mark.parametrize("target_count", [2000, 500])
def test_domain_classifier_reaches_the_gaussian_optimum(target_count):
    X, X_target = make_gaussians(1.0, target_count=target_count)
    assert metrics.domain_auc(X, X_target) == pytest.approx(stats.norm.cdf(2**-0.5), abs=0.03)
    optimum = 2 * (1 - 2 * stats.norm.cdf(-0.5))
    assert metrics.proxy_a_distance(X, X_target) == pytest.approx(optimum, abs=0.1)
    log_ratio = estimate_density_ratio(X, X_target, np.random.default_rng(0)).log_ratio[: len(X)]
    assert np.mean(abs(log_ratio - (X[:, 0] - 0.5))) < 0.2


def test_mmd_is_the_unbiased_estimate():
    X, X_target = make_gaussians(0.5, 40, 30, 3)
    bandwidth = np.median(pdist(np.r_[X, X_target]))
    within = sum(np.exp(-((pdist(sample) / bandwidth) ** 2)).mean() for sample in (X, X_target))
    between = np.exp(-((cdist(X, X_target) / bandwidth) ** 2)).mean()
    result = run_mmd_permutation_test(X, X_target, np.random.default_rng(0), 99)
    assert result.statistic == pytest.approx(within - 2 * between)


def test_mmd_p_values_are_uniform_without_a_shift():
    tables = (make_gaussians(0, 30, 12, 2, seed) for seed in range(150))
    p_values = [metrics.mmd_test(*pair, n_permutations=99).pvalue for pair in tables]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_sliced_wasserstein_agrees_with_pot():
    X, X_target = make_gaussians([1, 0, -2], 200, 150, 3)
    directions = np.random.default_rng(0).standard_normal((20, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    expected = ot.sliced_wasserstein_distance(X, X_target, p=1, projections=directions.T)
    actual = compute_sliced_wasserstein(X, X_target, np.random.default_rng(0), 20)
    assert actual == pytest.approx(expected)


def test_pca_does_not_introduce_a_shift():
    X, X_target = make_gaussians(0, 5000, 500, 400)
    assert metrics.domain_auc(X, X_target) < 0.54


@pytest.mark.parametrize("distance", DISTANCES)
def test_distance_grows_with_the_shift_on_any_table(distance):
    unshifted, shifted = (make_gaussians(offset, 200, 150, 4) for offset in (0, 1))
    for to_container in (to_mixed_frame, sparse.csr_array, np.ndarray.tolist):
        assert distance(*map(to_container, unshifted)) + 0.1 < distance(*map(to_container, shifted))
    assert np.isfinite(distance(np.ones((20, 2)), np.ones((20, 2))))


@pytest.mark.parametrize("distance", DISTANCES)
@settings(max_examples=5)
@given(scale=st.floats(1e-6, 1e6), order=st.permutations("abcd"))
def test_distance_is_invariant_to_units_and_column_order(distance, scale, order):
    X, X_target = map(to_mixed_frame, make_gaussians(0.5, 60, 50, 4))
    transformed = X.assign(a=X.a * scale), X_target.assign(a=X_target.a * scale)[order]
    assert distance(*transformed) == pytest.approx(distance(X, X_target), abs=1e-3)


@pytest.mark.parametrize("distance", DISTANCES)
def test_invalid_tables(distance):
    X, X_target = map(to_mixed_frame, make_gaussians(0, 20, 20, 4))
    with pytest.raises(ValueError, match="missing: 'a'"):
        distance(X, X_target.drop(columns="a"))
    with pytest.raises(ValueError, match="X_target has 3 row"):
        distance(X, X_target[:3])
