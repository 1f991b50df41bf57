import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skda._data.domain import Domain
from skda._data.table import read_table
from skda.auto._candidate_fits import split_target_labels, subsample_source, subsample_target


def make_domain(row_count, y, labelled_indices):
    """A domain whose only feature is the row index."""
    return Domain(read_table(np.arange(row_count)[:, None], "X"), y, labelled_indices)


@given(
    st.lists(st.integers(1, 30), min_size=2, max_size=5),
    st.sampled_from([0, 20_000]),
    st.booleans(),
)
def test_training_part_contains_every_class(class_counts, extra_count, has_index):
    y = np.repeat(range(len(class_counts)), [class_counts[0] + extra_count, *class_counts[1:]])
    source = make_domain(len(y), y, np.arange(len(y)))
    times = np.arange(len(y)) if has_index else None
    sample, is_held_out = subsample_source(source, times, True, np.random.default_rng(0))
    assert set(sample.y[~is_held_out]) == set(y)
    assert_array_equal(sample.y, y[sample.X.get_column(0)])
    assert len(sample.y) < 6010


def test_holdout_is_random_if_most_samples_share_the_latest_time():
    source = make_domain(100, np.zeros((100, 1)), np.arange(100))
    times = (np.arange(100) > 2).astype(float)
    assert subsample_source(source, times, False, np.random.default_rng(0))[1].sum() == 20


def test_backtest_holds_out_the_latest_fifth():
    times = np.random.default_rng(0).permutation(100)
    source = make_domain(100, np.zeros((100, 1)), np.arange(100))
    sample, is_held_out = subsample_source(source, times, False, np.random.default_rng(0))
    held_out_times = times[sample.X.get_column(0)[is_held_out]]
    assert len(held_out_times) >= 19
    assert held_out_times.min() >= 80


@pytest.mark.parametrize(
    ("label_count", "expected"), [(1, 1), (200, 200), (600, 300), (5000, 1000)]
)
def test_target_labels_are_partitioned_into_training_and_validation(label_count, expected):
    rng = np.random.default_rng(0)
    indices = np.sort(rng.permutation(20_000)[:label_count])
    train, validation = split_target_labels(make_domain(20_000, indices, indices), rng)
    sample = subsample_target(train, rng)
    assert_array_equal(sample.X.get_column(0)[sample.labelled_indices], sample.y)
    assert_array_equal(validation.labelled_indices, validation.y)
    assert len(validation.y) == expected
    assert sorted([*sample.y, *validation.y]) == list(indices)
