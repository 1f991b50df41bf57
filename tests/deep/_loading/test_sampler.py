import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skda.deep._loading.sampler import Sampler


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=20), st.integers(0, 99))
def test_samples_are_drawn_in_proportion_to_their_weights(weights, seed):
    weights = np.array(weights)
    draws = Sampler(np.arange(len(weights)), weights, [seed]).draw_batches(50, 20)
    counts = np.bincount(draws.ravel(), minlength=len(weights))
    assert_allclose(counts, 1000 * weights / weights.sum(), atol=2)


@given(st.lists(st.floats(0.1, 10), min_size=4, max_size=20), st.booleans(), st.randoms())
def test_excluded_samples_are_skipped_and_others_keep_proportions(weights, is_uniform, random):
    weights = np.ones(len(weights)) if is_uniform else np.array(weights)
    excluded = np.sort([random.sample(range(len(weights)), 3) for _ in range(2)])
    draws = Sampler(np.arange(len(weights)), weights, [0, 1], excluded).draw_batches(50, 20)
    for index in range(2):
        expected = np.where(np.isin(np.arange(len(weights)), excluded[index]), 0, weights)
        counts = np.bincount(draws[:, index].ravel(), minlength=len(weights))
        assert not counts[excluded[index]].any()
        assert_allclose(counts, 1000 * expected / expected.sum(), atol=2)
