"""The preprocessor keeps what a model can learn from, and masks sentinel and corrupt values."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_small_estimator
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

import skda
from skda._data.domain import Domain
from skda._data.schema import read_tables
from skda._preprocessing.model_input import fit_model_preprocessor

LINEAR_MODEL = skda.NeighborWeightedRegressor(shrinkage=1, random_state=0)


def fit_preprocessor(X, X_target, consumer="estimator"):
    schema, source, target = read_tables(X, X_target, "a model")
    y = np.zeros(len(source), int)
    domains = [Domain(source, y, np.arange(len(y))), Domain(target, y[:0], np.arange(0))]
    return fit_model_preprocessor(domains, schema, consumer), source, target


def score_on_second_half(model, X, y):
    half = len(y) // 2
    return model.fit(X[:half], y[:half], X_target=X[half:]).score(X[half:], y[half:])


@pytest.mark.parametrize("name", ["KLIEP", "SourceOnly", "DeepCORAL", "AutoAdapt"])
@pytest.mark.parametrize("tail", ["mixture", "lognormal"])
def test_heavy_tail_is_learned(name, tail):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    X[:, 1] = rng.lognormal(0, 2, 2000) if tail == "lognormal" else rng.uniform(0, 5, 2000)
    if tail == "mixture":
        X[::67, 1] = -rng.uniform(300, 900, 30)
    model = getattr(skda, name + "Regressor")(random_state=0)
    if "max_steps" in model.get_params():
        model.set_params(max_steps=300)
    assert score_on_second_half(model, X, 2 * X[:, 1] + X[:, 0]) > 0.95


def test_a_few_extreme_values_that_explain_the_label_are_valid():
    X = np.random.default_rng(0).uniform(1, 10, (400, 2))
    X[[5, 305], 0] = 700, 900
    assert score_on_second_half(LINEAR_MODEL, X, X.sum(axis=1)) > 0.999


def test_classifier_resolves_the_bulk_and_the_tail_of_a_column():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(3000) < 0.2, rng.uniform(2000, 9000, 3000), rng.random(3000))
    y = (x > 6000) | (x < 0.4)
    assert score_on_second_half(skda.SourceOnlyClassifier(random_state=0), x[:, None], y) > 0.96


@pytest.mark.parametrize("model", [LINEAR_MODEL, skda.CORALRegressor()], ids=["weighted", "mapped"])
def test_linear_model_extrapolates(model):
    X = np.random.default_rng(0).normal(size=(500, 1))
    model.fit(X, 3 * X[:, 0] + 1, X_target=X)
    assert_allclose(model.predict([[-40], [10], [150]]), [-119, 31, 451], rtol=0.01)


def test_auto_adapt_extrapolates_a_linear_relation():
    rng = np.random.default_rng(1)
    X, X_target = rng.normal(size=(2, 600, 3))
    X_target[:, 2] -= 5
    y = X @ [1, 0, 3] + 0.5 * rng.normal(size=600)
    model = skda.AutoAdaptRegressor(max_steps=100, random_state=0).fit(X, y, X_target=X_target)
    assert model.score(X_target, X_target @ [1, 0, 3]) > 0.95


@given(
    st.sampled_from([-999, 9999, -99, 777, 1e7, -1e30]),
    st.sampled_from([[3], [403], [3, 403], range(0, 800, 20), range(400, 800, 9)]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_sentinel_and_corrupt_values_are_imputed(value, rows, container):
    clean = np.random.default_rng(0).normal(size=(800, 2))
    X = clean.copy()
    y = clean.sum(axis=1)
    X[rows, 0] = value
    predicted = LINEAR_MODEL.fit(container(X[:400]), y[:400], X_target=container(X[400:])).predict(
        X
    )
    is_clean = X[:, 0] == clean[:, 0]
    assert_allclose(predicted[is_clean], y[is_clean], atol=0.15)
    assert_allclose(predicted[~is_clean], clean[~is_clean, 1], atol=0.6)


@pytest.mark.parametrize(
    ("values", "rows", "offset"),
    [
        (1e6 * np.arange(1, 8), range(7), 0),
        (1e6 * np.arange(1, 8), range(400, 407), 0),
        (np.resize([-999, -998, -997, -996], 80), range(0, 800, 10), 0),
        (-999, np.flatnonzero(np.arange(800) % 5 < 3), 0),
        (-999, range(0, 800, 10), 6000),
    ],
    ids=["source", "target", "four sentinels", "majority", "only negative value"],
)
def test_many_invalid_values_do_not_change_the_slope(values, rows, offset):
    X = np.random.default_rng(0).normal(size=(800, 2))
    y = X.sum(axis=1)
    X[:, 0] = offset + max(1, offset / 4) * X[:, 0]
    X[rows, 0] = values
    LINEAR_MODEL.fit(X[:400], y[:400], X_target=X[400:])
    assert LINEAR_MODEL.score(np.delete(X, rows, axis=0), np.delete(y, rows)) > 0.98


def test_corrupt_value_with_an_unrelated_label_outlier_is_masked():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    y = X.sum(axis=1)
    X[3, 0], y[3] = 1e6, 40
    assert score_on_second_half(LINEAR_MODEL, X, y) > 0.97


def test_outliers_of_many_classes_are_classified_without_dense_one_hot_labels():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 1000
    X = (y + rng.normal(size=len(y)))[:, None]
    X[::400, 0] = rng.uniform(1e6, 2e6, 50)
    schema, source, _ = read_tables(X, None, "a model")
    tracemalloc.start()
    preprocessor = fit_model_preprocessor(
        [Domain(source, y, np.arange(len(y)))], schema, "estimator"
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert preprocessor.valid_bounds.max() < 1e6
    assert peak_bytes < 2**24  # dense float32 labels take 80 MB


def test_mapping_clips_a_tail_that_the_label_does_not_follow():
    X = np.random.default_rng(0).lognormal(0, [2, 0.1], (4000, 2))
    assert score_on_second_half(skda.CORALClassifier(), X, X[:, 0] > 1) > 0.85


@pytest.mark.parametrize("value", [-999, 999, 1e9])
@pytest.mark.parametrize(
    "model", [LINEAR_MODEL, make_small_estimator(skda.DANNRegressor)], ids=["linear", "network"]
)
def test_invalid_value_in_predict_is_a_missing_value(model, value):
    X = np.random.default_rng(0).normal(50, 10, (300, 2))
    model.fit(X, X[:, 0], X_target=X + 1)
    assert_array_equal(model.predict([[value, 50]]), model.predict([[np.nan, 50]]))


@given(st.sampled_from(["normal", "exponential", "standard_t", "poisson"]), st.integers(0, 99))
def test_clean_data_gives_the_linear_model_of_scikit_learn(distribution, seed):
    rng = np.random.default_rng(seed)
    X = getattr(rng, distribution)(4, size=(600, 3)).astype(float)
    y = X @ [1, -2, 3] + rng.normal(size=600)
    expected = LinearRegression().fit(X[:300], y[:300]).predict(X)
    actual = LINEAR_MODEL.fit(X[:300], y[:300], X_target=X[300:]).predict(X)
    assert_allclose(actual - y.mean(), expected - y.mean(), rtol=0.02, atol=0.15)


@pytest.mark.parametrize("name", ["KLIEP", "SourceOnly", "AdaBN", "DLID"])
def test_hundreds_of_categories_are_learned_and_stored(name):
    rng = np.random.default_rng(0)
    codes = rng.integers(400, size=10_000)
    X = pd.DataFrame({"product": [f"p{code}" for code in codes], "x": rng.normal(size=10_000)})
    model = getattr(skda, name + "Regressor")(random_state=0)
    if name != "KLIEP":
        model.set_params(max_steps=400, n_networks=2, hidden_layer_sizes=32)
    assert score_on_second_half(model, X, rng.normal(size=400)[codes] + X.x / 2) > 0.9
    rows = pd.DataFrame({"product": ["p1", "new", "other"], "x": 0.0})
    predicted = pickle.loads(pickle.dumps(model)).predict(rows)
    assert_allclose(predicted, model.predict(rows), atol=1e-4)
    assert predicted[1] == pytest.approx(predicted[2])
    assert abs(predicted[1]) < 0.4


def test_one_hot_columns_of_many_categories_are_never_dense():
    X = pd.DataFrame({"user": [f"u{index}" for index in range(20_000)] * 2})
    preprocessor, source, _ = fit_preprocessor(X, X[:10])
    tracemalloc.start()
    encoded = preprocessor.transform_sparse(source)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (encoded.shape, encoded.nnz) == ((40_000, 20_000), 40_000)
    assert peak_bytes < 2**24


@given(st.lists(st.tuples(st.sampled_from([0, 1, 7, None]), st.sampled_from([*"abc", None]))))
def test_sparse_output_is_the_dense_one_plus_an_offset(rows):
    X = pd.DataFrame([(0, "a"), (2, "a"), *rows], columns=["x", "word"]).astype({"x": float})
    preprocessor, source, _ = fit_preprocessor(X, X[:1])
    offsets = preprocessor.transform(source) - preprocessor.transform_sparse(source).toarray()
    assert_allclose(np.ptp(offsets, axis=0), 0, atol=1e-5)


def test_category_without_labels_is_encoded_as_the_source_mean():
    X = pd.DataFrame({"site": [*"aaab"] * 5})
    X_target = pd.DataFrame({"site": [*"cd", None] * 5})
    for consumer, width in (("network", 2), ("module", 5)):
        preprocessor, source, target = fit_preprocessor(X, X_target, consumer)
        assert_allclose(preprocessor.transform(source).mean(axis=0), np.zeros(width), atol=1e-6)
        assert_allclose(preprocessor.transform(target)[:, 2:], 0)
    preprocessor, _, target = fit_preprocessor(X, X_target, "network")
    assert_array_equal(preprocessor.transform(target), 0)


def test_column_that_is_constant_in_the_source_has_no_effect():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=200), np.full(200, 5)]
    X_target = rng.normal(size=(200, 2))
    model = make_small_estimator(skda.SourceOnlyRegressor).fit(X, X[:, 0], X_target=X_target)
    assert np.ptp(model.predict([[1, 5], [1, 0], [1, -2]])) < 1e-6


def test_user_encoder_gets_one_input_for_each_numeric_column():
    X = np.random.default_rng(0).lognormal(0, 2, (600, 3))
    X[::10, 0] = -99999
    model = make_small_estimator(skda.DANNRegressor, encoder=torch.nn.Linear(3, 4))
    assert model.fit(X[:300], X[:300, 1], X_target=X[300:]).transform(X).shape == (600, 8)
