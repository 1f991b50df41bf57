"""make_shift, make_circle and make_sine."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from skda import datasets
from skda.datasets import make_shift
from skda.datasets._synthetic import SHIFTS


def compute_class_means(X, y):
    return pd.DataFrame(X).groupby(y).mean().to_numpy()


@given(
    st.sampled_from(["moons", "blobs"]),
    st.sampled_from(SHIFTS),
    st.booleans(),
    st.integers(1, 3),
    st.integers(2, 4),
)
def test_shapes_and_seeds(shape, shift, regression, n_sources, n_features):
    settings = {"regression": regression, "n_sources": n_sources, "n_features": n_features}
    settings |= {"n_samples": 40, "n_target": 30, "random_state": 1}
    task = make_shift(shape, shift, **settings)
    assert task.X.shape == (40 * n_sources, n_features)
    assert task.X_target.shape == (30, n_features)
    assert task.is_regression == regression
    assert (task.domain is None) == (n_sources == 1)
    np.testing.assert_array_equal(task.X_target, make_shift(shape, shift, **settings).X_target)


def test_target_is_scaled_then_translated_then_rotated():
    task = make_shift(
        "blobs", centers=[[1, 0], [0, 1]], noise=0, scale=2, translation=[1, 0], rotation=90
    )
    np.testing.assert_allclose(
        compute_class_means(task.X_target, task.y_true), [[0, 3], [-2, 1]], atol=1e-9
    )


def test_translation_differs_by_class_and_domain():
    task = make_shift("blobs", centers=[[1, 0], [0, 1]], noise=0, translation={"1": 2}, n_targets=2)
    for name, offset in (("target 0", 1), ("target 1", 2)):
        rows = task.domain_target == name
        np.testing.assert_allclose(
            compute_class_means(task.X_target[rows], task.y_true[rows]),
            [[1, 0], [offset, 1 + offset]],
        )


def test_each_shift_preserves_its_invariant():
    tasks = {
        shift: make_shift("blobs", shift, n_samples=20_000, noise=1, random_state=0)
        for shift in SHIFTS
    }

    def compute_posterior_difference(task):
        X_eval = tasks["none"].X
        source = LogisticRegression().fit(task.X, task.y).predict_proba(X_eval)
        target = LogisticRegression().fit(task.X_target, task.y_true).predict_proba(X_eval)
        return np.abs(source - target).mean()

    covariate, label, concept = tasks["covariate"], tasks["label"], tasks["concept"]
    assert covariate.X_target[:, 0].mean() > covariate.X[:, 0].mean() + 1
    assert compute_posterior_difference(covariate) < 0.02
    np.testing.assert_allclose(
        np.bincount(label.y_true) / 20_000, np.array([16, 4, 1]) / 21, atol=0.01
    )
    np.testing.assert_allclose(
        compute_class_means(label.X_target, label.y_true),
        compute_class_means(label.X, label.y),
        atol=0.1,
    )
    np.testing.assert_allclose(concept.X_target.mean(0), concept.X.mean(0), atol=0.05)
    assert compute_posterior_difference(concept) > 0.05


def test_circle_matches_its_definition():
    circle = datasets.make_circle(random_state=0)
    angles = np.pi * circle.index_target / 29
    centers = 5 * np.c_[np.cos(angles), np.sin(angles)]
    assert np.linalg.norm(circle.X_target - centers, axis=1).max() < 1
    np.testing.assert_array_equal(circle.y, np.hypot(*circle.X.T) > 5)


def test_sine_matches_its_definition():
    sine = datasets.make_sine(random_state=0)
    np.testing.assert_array_equal(
        sine.y_true, sine.X_target[:, 1] > np.sin(3 * sine.X_target[:, 0])
    )
    np.testing.assert_array_equal(sine.index, sine.X[:, 0] // (np.pi / 9))
    centered = datasets.make_sine(centred=True)
    np.testing.assert_allclose(compute_class_means(centered.X, centered.index), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_shift("moon"), "'shape'"),
        (lambda: make_shift(n_classes=3), "two moons"),
        (lambda: make_shift(rotation={2: 10}), "no class '2'"),
        (lambda: make_shift(target_shares=[1]), "Class priors"),
        (lambda: make_shift(translation=[1, 2, 3]), "translation"),
        (lambda: make_shift(noise=[1, 2, 3]), r"noise .* got shape \(3,\)"),
        (lambda: datasets.make_circle(5), "no target"),
    ],
)
def test_invalid_parameters_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()
