"""Each distance between domains, compared with an independent implementation."""

from functools import partial

import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from scipy.stats import moment
from sklearn.metrics.pairwise import rbf_kernel

from skda import nn

X_SOURCE, X_TARGET = np.split(np.random.default_rng(0).normal(size=(16, 4)), [9])
X_TARGET = 1 + 1.5 * X_TARGET
SOURCE = torch.tensor(X_SOURCE)
TARGET = torch.tensor(X_TARGET)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def compute_multi_kernel(samples, bandwidth=None):
    if bandwidth is None:
        bandwidth = pdist(samples, "sqeuclidean").mean()
    return sum(rbf_kernel(samples, gamma=1 / (bandwidth * 2.0**power)) for power in range(-2, 3))


def compute_squared_mmd(kernel, source_count, estimate):
    source, target = slice(source_count), slice(source_count, None)
    within = [kernel[source, source], kernel[target, target]]
    between = kernel[source, target]
    if estimate == "linear":
        indices = np.arange(source_count)
        return (sum(within) - between - between.T)[indices, np.roll(indices, -1)].mean()
    if estimate == "unbiased":
        within = [block[~np.eye(len(block), dtype=bool)] for block in within]
    return within[0].mean() + within[1].mean() - 2 * between.mean()


@pytest.mark.parametrize("bandwidth", [None, 3.0])
@pytest.mark.parametrize(
    ("estimate", "source_count"), [("biased", 9), ("unbiased", 9), ("linear", 7)]
)
def test_mmd(estimate, source_count, bandwidth):
    kernel = compute_multi_kernel(np.r_[X_SOURCE[:source_count], X_TARGET], bandwidth)
    actual = nn.mmd(SOURCE[:source_count], TARGET, estimate=estimate, bandwidth=bandwidth)
    assert_allclose(actual, compute_squared_mmd(kernel, source_count, estimate))


@pytest.mark.parametrize("estimate", ["biased", "unbiased", "linear"])
def test_joint_mmd_multiplies_the_kernels(estimate, rng):
    probabilities = torch.tensor(rng.dirichlet([1, 1, 1], 14))
    kernel = compute_multi_kernel(np.r_[X_SOURCE[:7], X_TARGET])
    kernel *= rbf_kernel(probabilities, gamma=1 / 1.68)
    actual = nn.joint_mmd((SOURCE[:7], TARGET), probabilities.chunk(2), estimate=estimate)
    assert_allclose(actual, compute_squared_mmd(kernel, 7, estimate))


@pytest.mark.parametrize("feature_count", [1, 4, 40])
def test_coral_distance(feature_count, rng):
    source = rng.normal(size=(9, feature_count))
    target = 3 + 2 * rng.normal(size=(7, feature_count))
    expected = np.square(np.cov(source.T) - np.cov(target.T)).sum() / (4 * feature_count**2)
    assert_allclose(nn.coral_distance(torch.tensor(source), torch.tensor(target)), expected)


def test_weighted_coral_distance(rng):
    weights = rng.random(16)
    difference = np.cov(X_SOURCE.T, aweights=weights[:9]) - np.cov(X_TARGET.T, aweights=weights[9:])
    actual = nn.coral_distance(SOURCE, TARGET, torch.tensor(weights))
    assert_allclose(actual, np.square(difference).sum() / 64)


def test_central_moment_discrepancy():
    differences = [X_SOURCE.mean(0) - X_TARGET.mean(0)]
    differences += [moment(X_SOURCE, order) - moment(X_TARGET, order) for order in range(2, 6)]
    expected = np.linalg.norm(differences, axis=1).sum()
    assert_allclose(nn.central_moment_discrepancy(SOURCE, TARGET), expected)


def compute_moment_distance(sources):
    total = 0
    for order in (1, 2):
        moments = [(source**order).mean(0) for source in sources]
        total += cdist(moments, [(X_TARGET**order).mean(0)]).mean()
        if len(sources) > 1:
            total += pdist(moments).mean()
    return total


def test_moment_distance_of_several_sources():
    domain_codes = torch.arange(9) % 3
    members = domain_codes == torch.arange(4)[:, None]  # the fourth source has no samples
    expected = compute_moment_distance([X_SOURCE[domain_codes == code] for code in range(3)])
    assert_allclose(nn.moment_distance(SOURCE, TARGET, members=members), expected)


@pytest.mark.parametrize("members", [None, torch.ones(1, 9)])
def test_moment_distance_of_one_source(members):
    actual = nn.moment_distance(SOURCE, TARGET, members=members)
    assert_allclose(actual, compute_moment_distance([X_SOURCE]))


@pytest.mark.parametrize(("source_count", "is_weighted"), [(7, False), (9, False), (7, True)])
def test_transport_cost_and_gradient_match_pot(source_count, is_weighted, rng):
    distances = cdist(X_SOURCE[:source_count], X_TARGET)
    weights = rng.random(source_count + 7) if is_weighted else np.ones(source_count + 7)
    marginals = [part / part.sum() for part in np.split(weights, [source_count])]
    cost = torch.tensor(distances, requires_grad=True)
    actual = nn.transport_cost(cost, torch.tensor(weights) if is_weighted else None)
    actual.backward()
    assert_allclose(actual.item(), ot.emd2(*marginals, distances))
    assert_allclose(cost.grad, ot.emd(*marginals, distances), atol=1e-12)


def test_gradient_penalty_trains_only_the_critic():
    weight = torch.tensor([3.0, 4.0, 0, 0], dtype=SOURCE.dtype, requires_grad=True)
    source = SOURCE[:7].clone()
    with torch.no_grad():
        assert nn.gradient_penalty(lambda z: z @ weight, source, TARGET) == 16
    nn.gradient_penalty(lambda z: z @ weight, source.requires_grad_(), TARGET).backward()
    assert_allclose(weight.grad, 2 * 4 * weight.detach() / 5)
    assert source.grad is None


def test_gradient_penalty_includes_interpolates():
    # The gradient of z^2 / 2 is 0 on the source, 1 on the target, and 1/4 and 3/4 between them.
    penalty = nn.gradient_penalty(lambda z: z**2 / 2, torch.zeros(2, 1), torch.ones(2, 1))
    assert_allclose(penalty.item(), (1 + 1 + 0.75**2 + 0.25**2) / 6)


def test_trained_linear_critic_estimates_the_wasserstein_distance():
    weight = torch.full((4, 1), -0.1, dtype=SOURCE.dtype, requires_grad=True)
    target = SOURCE + 1
    optimizer = torch.optim.SGD([weight], lr=0.02)
    for _ in range(500):
        optimizer.zero_grad()
        estimate = nn.wasserstein_estimate(SOURCE @ weight, target @ weight)
        (10 * nn.gradient_penalty(lambda z: z @ weight, SOURCE, target) - estimate).backward()
        optimizer.step()
    exact = ot.emd2([], [], cdist(X_SOURCE, X_SOURCE + 1))
    assert_allclose(estimate.item(), exact * (1 + exact / 20), rtol=1e-4)


def compute_first_feature_distance(source, target, weights=None):
    return nn.wasserstein_estimate(source[..., :1], target[..., :1], weights).abs()


def compute_euclidean_transport_cost(source, target, weights=None):
    return nn.transport_cost(torch.cdist(source, target), weights)


# Plug-in estimates depend only on the empirical distributions; the others also on the sample count.
PLUG_IN_DISTANCES = {
    "mmd": partial(nn.mmd, estimate="biased", bandwidth=4.0),
    "cmd": nn.central_moment_discrepancy,
    "moments": nn.moment_distance,
    "wasserstein": compute_first_feature_distance,
    "transport": compute_euclidean_transport_cost,
}
DISTANCES = PLUG_IN_DISTANCES | {
    "coral": nn.coral_distance,
    "unbiased": partial(nn.mmd, bandwidth=4.0),
    "linear": partial(nn.mmd, bandwidth=4.0, estimate="linear"),
}


@pytest.mark.parametrize("name", PLUG_IN_DISTANCES)
@given(st.lists(st.integers(1, 3), min_size=16, max_size=16).map(torch.tensor))
def test_integer_weights_equal_repeated_samples(name, counts):
    distance = DISTANCES[name]
    expected = distance(
        SOURCE.repeat_interleave(counts[:9], 0), TARGET.repeat_interleave(counts[9:], 0)
    )
    assert_allclose(distance(SOURCE, TARGET, counts.double()), expected, atol=1e-6)


@pytest.mark.parametrize("name", PLUG_IN_DISTANCES)
@given(st.permutations(range(7)))
def test_distance_is_symmetric_and_permutation_invariant(name, order):
    distance = DISTANCES[name]
    assert_allclose(distance(TARGET[order], SOURCE), distance(SOURCE, TARGET), atol=1e-6)
    assert_allclose(distance(TARGET, TARGET[order]), 0, atol=1e-6)


@pytest.mark.parametrize("feature_count", [3, 20])
@pytest.mark.parametrize("name", DISTANCES)
def test_gradients_and_leading_axes(name, feature_count, rng):
    distance = DISTANCES[name]
    source = torch.tensor(rng.random((2, 5, feature_count)), requires_grad=True)
    target = torch.tensor(rng.random((2, 5, feature_count)), requires_grad=True)
    weights = torch.tensor(rng.random((2, 10)))
    assert torch.autograd.gradcheck(distance, (source, target, weights), fast_mode=True)
    expected = distance(source[1], target[1], weights[1])
    torch.testing.assert_close(distance(source, target, weights)[1], expected)


@pytest.mark.parametrize("distance", [nn.mmd, *DISTANCES.values()])
def test_collapsed_features_have_finite_gradients(distance):
    features = torch.ones(2, 6, 3, requires_grad=True)
    distance(*features).backward()
    assert features.grad.isfinite().all()


@pytest.mark.parametrize(
    ("distance", "message"),
    [
        (partial(nn.mmd, estimate="exact"), "estimate must be one of .*; got 'exact'"),
        (partial(nn.mmd, estimate="linear"), r"same shape; got \(9, 4\) and \(7, 4\)"),
        (nn.wasserstein_estimate, r"source must have shape .*; got \(9, 4\)"),
        (nn.nuclear_norm_discrepancy, r"shape of source, \(9, 4\); got \(7, 4\)"),
        (nn.index_loss, r"estimates must have the shape of index, \(7, 4\); got \(9, 4\)"),
        (partial(nn.gaussian_index_loss, TARGET), "log_variances must have the shape of index"),
    ],
)
def test_invalid_arguments_raise(distance, message):
    with pytest.raises(ValueError, match=message):
        distance(SOURCE, TARGET)
