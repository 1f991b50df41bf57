import numpy as np
import pytest
from helpers import make_shift, to_mixed_frame
from hypothesis import given, settings
from hypothesis import strategies as st
from known_shifts import make_covariate_shift
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression

import skda
from skda import select_samples
from skda.uncertainty._selection import select_medoids

SHIFT, MODEL = make_covariate_shift(True, row_count=300)


@settings(max_examples=15)
@given(st.integers(0, 300), st.floats(0, 1), st.sampled_from(["auto", "random"]))
def test_indices_are_distinct_unlabelled_and_reproducible(label_count, fraction, strategy):
    count = int(fraction * (300 - label_count))
    X_target = SHIFT.X_target.round()  # has duplicate rows
    params = {"y_target": SHIFT.make_partial_labels(label_count), "strategy": strategy}
    indices = select_samples(MODEL, X_target, count, **params, random_state=0)
    assert len(set(indices)) == len(indices) == count
    assert (indices >= label_count).all()
    assert_array_equal(select_samples(MODEL, X_target, count, **params, random_state=0), indices)


def test_medoids_at_known_values():
    points, weights = np.array([[0.0], [1], [2], [10], [11], [12]]), np.array([1, 1, 1, 1, 3, 1])
    assert select_medoids(points, weights, points[:0], 2) in ([3, 1], [4, 1])
    assert select_medoids(points, weights, np.array([[11.0]]), 1) == [1]


def test_uncertain_samples_are_preferred():
    margins = abs(MODEL.decision_function(SHIFT.X_target))
    assert margins[select_samples(MODEL, SHIFT.X_target, 20)].mean() < margins.mean() / 3


def test_rounds_cover_every_cluster():
    rng = np.random.default_rng(0)
    clusters = np.repeat(range(6), 50)
    X = 10 * np.eye(6)[clusters] + rng.normal(size=(300, 6))
    model, y_target = LinearRegression().fit(X, X[:, 0]), np.full(300, np.nan)
    for _ in range(3):
        y_target[select_samples(model, X, 2, y_target=y_target, random_state=0)] = 0
    assert sorted(clusters[y_target == 0]) == list(range(6))


def test_equivalent_tables_give_the_same_rows():
    shift = make_shift(MODEL).map(to_mixed_frame)
    model = shift.fit(skda.CORALClassifier())
    expected = select_samples(model, shift.X_target, 5, random_state=0)
    shuffled = shift.X_target.iloc[:, ::-1].set_axis(range(90, 0, -1))
    assert_array_equal(select_samples(model, shuffled, 5, random_state=0), expected)
    dense, compressed = (
        select_samples(MODEL, X, 5, random_state=0)
        for X in (SHIFT.X_target, sparse.csr_matrix(SHIFT.X_target))
    )
    assert_array_equal(compressed, dense)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_samples": 301}, "only 300 unlabelled"),
        ({"n_samples": 0.5}, "n_samples"),
        ({"strategy": "best"}, "strategy"),
        ({"estimator": LogisticRegression()}, "not fitted"),
        ({"y_target": [0, 1]}, "y_target has shape"),
        ({"X_target": np.full((9, 3), np.inf)}, "X_target contains infinity"),
    ],
)
def test_invalid_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        select_samples(**{"estimator": MODEL, "X_target": SHIFT.X_target, "n_samples": 5} | changes)
