"""Properties of the sampled row indices."""

import math

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_array_equal

from skda._utils.sampling import (
    get_evenly_spaced_indices,
    iter_paired_batches,
    resample_by_weight,
    sample_indices,
    sample_sorted_indices,
)

COUNTS = st.integers(1, 200)
SEEDS = st.integers(0, 2**32)
WEIGHTS = st.lists(st.just(0.0) | st.floats(1e-3, 1e3), min_size=1, max_size=50).filter(any)


@given(COUNTS, COUNTS, SEEDS)
def test_sample_indices_draws_without_replacement(row_count, max_count, seed):
    indices = sample_indices(row_count, max_count, default_rng(seed))
    assert len(set(indices)) == len(indices) == min(row_count, max_count)
    assert set(indices) <= set(range(row_count))


def test_sample_indices_is_uniform_from_the_first_draw():
    rng = default_rng(0)
    first_indices = [sample_indices(5, 3, rng)[0] for _ in range(2000)]
    frequencies = np.bincount(first_indices, minlength=5) / len(first_indices)
    assert np.abs(frequencies - 0.2).max() < 0.04


@given(COUNTS, COUNTS, SEEDS)
def test_sorted_indices_are_the_same_sample_in_ascending_order(row_count, max_count, seed):
    expected = np.sort(sample_indices(row_count, max_count, default_rng(seed)))
    assert_array_equal(sample_sorted_indices(row_count, max_count, default_rng(seed)), expected)


@given(COUNTS, COUNTS)
@example(10, 10)
def test_sorted_indices_advance_the_generator_only_when_subsampling(row_count, max_count):
    rng = default_rng(0)
    initial_state = rng.bit_generator.state
    sample_sorted_indices(row_count, max_count, rng)
    assert (rng.bit_generator.state != initial_state) == (row_count > max_count)


@given(st.integers(2, 10**6), st.integers(2, 200))
@example(50, 200)
def test_evenly_spaced_indices_span_all_rows(row_count, max_count):
    indices = get_evenly_spaced_indices(row_count, max_count)
    strides = np.diff(indices)
    assert len(indices) == min(row_count, max_count)
    assert (indices[0], indices[-1]) == (0, row_count - 1)
    assert strides.min() >= 1
    assert np.abs(strides - strides.mean()).max() <= 1


def test_zero_rows_give_no_indices():
    assert len(sample_indices(0, 5, default_rng(0))) == 0
    assert len(sample_sorted_indices(0, 5, default_rng(0))) == 0
    assert len(get_evenly_spaced_indices(0, 5)) == 0


@given(WEIGHTS.map(np.array))
def test_resampling_counts_are_proportional_to_the_weights(weights):
    counts = np.bincount(resample_by_weight(weights), minlength=len(weights))
    expected = len(weights) * weights / weights.sum()
    assert counts.sum() == len(weights)
    assert np.abs(counts - expected).max() <= 1
    assert not counts[weights == 0].any()


@given(COUNTS)
def test_resampling_with_uniform_weights_is_the_identity(row_count):
    assert_array_equal(resample_by_weight(np.full(row_count, 0.3)), np.arange(row_count))


@given(COUNTS, COUNTS, st.integers(1, 64), SEEDS)
def test_paired_batches_cover_both_domains(source_count, target_count, batch_size, seed):
    pairs = list(iter_paired_batches(source_count, target_count, batch_size, default_rng(seed)))
    assert len(pairs) == math.ceil(max(source_count, target_count) / batch_size)
    source_batches, target_batches = zip(*pairs, strict=True)
    for batches, row_count in [(source_batches, source_count), (target_batches, target_count)]:
        assert all(1 <= len(batch) <= batch_size for batch in batches)
        cycle_length = math.ceil(row_count / batch_size)
        assert sorted(np.concatenate(batches[:cycle_length])) == list(range(row_count))
        for index in range(cycle_length, len(batches)):
            assert_array_equal(batches[index], batches[index - cycle_length])


def test_paired_batches_are_shuffled_by_the_generator():
    def draw_first_pair(seed):
        return next(iter_paired_batches(100, 100, 10, default_rng(seed)))

    assert_array_equal(draw_first_pair(0), draw_first_pair(0))
    for first, second in zip(draw_first_pair(0), draw_first_pair(1), strict=True):
        assert set(first) != set(second)
