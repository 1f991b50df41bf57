"""CIDA and PCIDA, whose samples have a continuous domain index."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from helpers import make_small_estimator, predict_outputs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional

import skda
from skda.deep._methods.cida_curriculum import fit_logit_offsets, is_label_independent_of_index
from skda.metrics import get_target_scorer_names, make_target_scorer
from skda.nn import gaussian_index_loss, index_loss

METHODS = [skda.CIDAClassifier, skda.CIDARegressor, skda.PCIDAClassifier, skda.PCIDARegressor]


def make_arc(domain_count=12, size=20, angle=np.pi / 3):
    """Disks along a circular arc, labelled by whether a sample is outside the circle."""
    rng = np.random.default_rng(0)
    index = np.repeat(np.arange(domain_count), size)
    points = 5 * np.exp(1j * angle * index / (domain_count - 1))
    points += np.sqrt(rng.random(len(index))) * np.exp(2j * np.pi * rng.random(len(index)))
    X = pd.DataFrame({"a": points.real, "age": index, "b": points.imag})
    return X, 1 * (abs(points) > 5), index < domain_count / 4


X, Y, IS_SOURCE = make_arc()
FEATURES = X.drop(columns="age")


@pytest.fixture(params=METHODS, ids=lambda cls: cls.__name__)
def model(request):
    return make_small_estimator(request.param, index_columns="age")


def fit_clone(model, table=X, **params):
    return clone(model).fit(table[IS_SOURCE], Y[IS_SOURCE], X_target=table[~IS_SOURCE], **params)


def fit_with_separate_index(model, table, index):
    model = clone(model).set_params(index_columns=None)
    return fit_clone(model, table, domain=index[IS_SOURCE], domain_target=index[~IS_SOURCE])


def predict_with_params(model, table, **params):
    return (model.predict_proba if is_classifier(model) else model.predict)(table, **params)


def test_losses_agree_with_torch():
    means, log_variances, index = torch.randn(
        3, 2, 30, 4, generator=torch.Generator().manual_seed(0)
    )
    log_variances = log_variances.clamp(-3, 3)
    expected = functional.gaussian_nll_loss(means[1], index[1], log_variances[1].exp())
    assert gaussian_index_loss(means, log_variances, index)[1].item() == pytest.approx(
        expected.item(), rel=1e-5
    )
    assert index_loss(means, index)[1].item() == pytest.approx(
        float(functional.mse_loss(means[1], index[1]))
    )
    assert_allclose(
        gaussian_index_loss(means, 0 * log_variances, index), index_loss(means, index) / 2
    )
    assert gaussian_index_loss(index, log_variances - 1e4, index).tolist() == [-2, -2]
    with pytest.raises(ValueError, match="shape"):
        index_loss(means[..., :1], index)


def test_logit_offsets_match_the_class_priors():
    logits = special.log_softmax(np.random.default_rng(0).normal(size=(200, 3)), axis=1)
    priors = np.array([0.6, 0.3, 0.1])
    probabilities = special.softmax(logits + fit_logit_offsets(logits, priors), axis=1)
    assert_allclose(probabilities.mean(axis=0), priors, atol=1e-3)


def test_independence_of_label_and_index_is_detected():
    index = np.arange(100.0)[:, None]
    assert is_label_independent_of_index(np.arange(100) % 2, index)
    assert not is_label_independent_of_index(np.arange(100) // 50, index)
    assert not is_label_independent_of_index(np.arange(100) % 2, 0 * index)


@pytest.mark.parametrize("cls", METHODS[::2])
def test_adapts_to_a_large_gradual_shift(cls):
    X, y, is_source = make_arc(24, 80, 0.8 * np.pi)
    params = {"n_networks": 1, "max_steps": 1200, "random_state": 0}
    scores = [
        model.fit(X[is_source], y[is_source], X_target=X[~is_source]).score(
            X[~is_source], y[~is_source]
        )
        for model in (skda.SourceOnlyClassifier(**params), cls(index_columns="age", **params))
    ]
    assert scores[0] < 0.7 < 0.85 < scores[1]


def test_regressor_interpolates_along_the_index():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "age"])
    y, is_source = table.a + table.age, abs(table.age) > 0.7
    model = skda.CIDARegressor(index_columns="age", n_networks=1, max_steps=400, random_state=0)
    model.fit(table[is_source], y[is_source], X_target=table[~is_source])
    assert model.score(table[~is_source], y[~is_source]) > 0.93  # .86 without the index
    assert fit_clone(model.set_params(max_steps=10)).index_scale_ == 0.03


def test_critic_and_curriculum_each_change_the_model(model):
    param_sets = [
        {"curriculum": False, "adaptation_weight": 0},
        {"curriculum": False},
        {"curriculum": False, "label_shift": None},
        {"curriculum": True},
    ]
    outputs = [
        predict_outputs(fit_clone(clone(model).set_params(**params)), X) for params in param_sets
    ]
    assert len({values.round(4).tobytes() for values in outputs}) == len(param_sets)


def test_each_network_uses_its_own_adaptation_weight(model):
    def get_network_features(weights):
        model.set_params(adaptation_weight=weights, curriculum=False)
        return np.split(fit_clone(model).transform(X), 2, axis=1)

    uniform, mixed = get_network_features([0.3, 0.3]), get_network_features([0.3, 3.0])
    assert_allclose(mixed[0], uniform[0], atol=1e-5)
    assert not np.allclose(mixed[1], uniform[1], atol=1e-3)


def test_index_in_any_form_and_unit(model):
    expected = predict_outputs(fit_clone(model), X)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.age, "D")
    for table in (
        X.assign(age=1e6 * X.age + 1e9),
        X.assign(age=days),
        X.astype({"age": "category"}),
    ):
        assert_allclose(predict_outputs(fit_clone(model, table), table), expected, atol=1e-3)
    by_column_index = clone(model).set_params(index_columns=[-2])
    assert_allclose(
        predict_outputs(fit_clone(by_column_index, X.to_numpy()), X.to_numpy()), expected, atol=1e-6
    )
    for index in (X.age, X.age.to_numpy(), X[["age"]], days):
        fitted = pickle.loads(pickle.dumps(fit_with_separate_index(model, FEATURES, index)))
        assert_allclose(predict_with_params(fitted, FEATURES, domain=index), expected, atol=1e-3)
    assert fitted.transform(FEATURES, domain=days).shape == (len(X), 32)
    assert fitted.score(FEATURES, Y, domain=days) == pytest.approx(
        fit_clone(model).score(X, Y), abs=0.01
    )


def test_index_of_two_coordinates(model):
    table = X.assign(health=np.arange(len(X)) % 7)
    expected = predict_outputs(
        fit_clone(model.set_params(index_columns=["age", "health"]), table), table
    )
    fitted = fit_with_separate_index(model, FEATURES, table[["age", "health"]])
    assert_allclose(
        predict_with_params(fitted, FEATURES, domain=table[["health", "age"]]), expected, atol=1e-6
    )
    with pytest.raises(ValueError, match="expecting 2"):
        fitted.predict(FEATURES, domain=table[["age"]].to_numpy())


def test_user_modules_with_early_stopping(model):
    width = 2 if "PCIDA" in repr(model) else 1
    model.set_params(encoder=nn.Linear(3, 8), critic=nn.Linear(8, width), early_stopping=True)
    assert np.isfinite(predict_outputs(fit_clone(model), X)).all()
    with pytest.raises(ValueError, match="critic returns"):
        fit_clone(model.set_params(critic=nn.Linear(8, 3 - width)))


def test_invalid_index_raises(model):
    for table, message in [
        (FEATURES, "index_columns has 'age', but X has the columns 'a', 'b'"),
        (X.assign(age=5), "is constant"),
        (X.assign(age=X.age.where(X.age < 11)), "'age' in X_target has missing"),
        (X.assign(age="old"), "holds text"),
        (X[["age"]], "leave at least one"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_clone(model, table)
    with pytest.raises(ValueError, match="domain has shape"):
        fit_clone(clone(model).set_params(index_columns=None), FEATURES, domain=[1, 2])
    with pytest.raises(ValueError, match="index is read from index_columns"):
        fit_clone(model).predict(X, domain=X.age)
    with pytest.raises(ValueError, match="needs the index of each row of X"):
        fit_with_separate_index(model, FEATURES, X.age).predict(FEATURES)
    with pytest.raises(ValueError, match=r"each row of X_target\. Pass domain_target="):
        fit_clone(model.set_params(index_columns=None), FEATURES, domain=X.age[IS_SOURCE])


@pytest.mark.parametrize("routing", [False, True])
def test_index_bypasses_the_transformers_of_a_pipeline(model, routing):
    rotated = PCA().fit(FEATURES[IS_SOURCE]).transform(FEATURES)
    expected = predict_with_params(
        fit_with_separate_index(model, rotated, X.age), rotated, domain=X.age
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = fit_clone(skda.make_pipeline(PCA(), model))
        assert_allclose(
            predict_outputs(pickle.loads(pickle.dumps(pipeline)), X.iloc[:, ::-1]),
            expected,
            atol=1e-4,
        )
        assert pipeline.score(X, Y) == pytest.approx(pipeline[-1].score(rotated, Y, domain=X.age))
        pipeline = skda.make_pipeline(PCA(), model.set_params(index_columns=1))
        for table in (X.to_numpy(), pytest.importorskip("polars").from_pandas(X)):
            source, target = (table[np.flatnonzero(mask)] for mask in (IS_SOURCE, ~IS_SOURCE))
            pipeline.fit(source, Y[IS_SOURCE], X_target=target)
            assert_allclose(predict_outputs(pipeline, table), expected, atol=1e-4)


def test_index_is_never_read_from_a_transformed_table():
    model = make_small_estimator(skda.CIDAClassifier, index_columns=1)
    for steps in (
        [skda.make_pipeline(StandardScaler(), model)],
        [GridSearchCV(model, {"curriculum": [True]})],
        [model, skda.CORALClassifier()],
    ):
        with pytest.raises(ValueError, match="from a transformed table"):
            fit_clone(skda.make_pipeline(PCA(), *steps))
    with pytest.raises(ValueError, match="not on both"):
        fit_clone(skda.AutoAdaptClassifier(index_columns=1, candidates=[model]))
    with pytest.raises(TypeError, match="column names or indices; got False"):
        fit_clone(model.set_params(index_columns=[False, True]))


def test_fitted_pipeline_finds_its_index():
    transformer = make_column_transformer((StandardScaler(), ["a", "b"]))
    table = X[["a", "b", "age"]]
    model = make_small_estimator(skda.CIDAClassifier, index_columns=-1)
    pipeline = fit_clone(skda.make_pipeline(transformer, model), table)
    assert_array_equal(
        predict_outputs(pipeline, table.assign(extra=0)), predict_outputs(pipeline, table)
    )
    assert_array_equal(predict_outputs(pipeline[:], table), predict_outputs(pipeline, table))
    with pytest.raises(ValueError, match="index is read from index_columns"):
        pipeline.predict(table, domain=table.age)
    for fitted in (pipeline, fit_clone(model, table)):
        assert fitted.set_output(transform="pandas").transform(table[5:]).index[0] == 5
    model.set_params(index_columns=None)
    fitted = fit_clone(
        pipeline.set_params(cidaclassifier=model),
        domain=X.age[IS_SOURCE],
        domain_target=X.age[~IS_SOURCE],
    )
    assert fitted.score(X, Y, domain=X.age) == np.mean(fitted.predict(X, domain=X.age) == Y)


@pytest.mark.filterwarnings("error", "ignore:scipy.optimize")
def test_search_with_every_scorer():
    transformer = make_column_transformer((StandardScaler(), ["a", "b"]))
    pipeline = skda.make_pipeline(
        transformer, make_small_estimator(skda.CIDAClassifier, index_columns="age")
    )
    scoring = {name: make_target_scorer(name, X[~IS_SOURCE]) for name in get_target_scorer_names()}
    grid = {"cidaclassifier__adaptation_weight": [0.1, 1]}
    search = fit_clone(GridSearchCV(pipeline, grid, scoring=scoring, refit="dev", cv=2))
    assert all(np.isfinite(search.cv_results_[f"mean_test_{name}"]).all() for name in scoring)


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("cls", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
def test_auto_adapt_accepts_an_index(cls):
    model = cls(index_columns="age", max_steps=20, random_state=0)
    fitted = fit_clone(model, domain=["north", "south"] * 30)
    assert (fitted.leaderboard_.loc[["CIDA", "recent trees", "linear trend"], "fit_time"] > 0).all()
    assert all(member.n_features_in_ == 2 for member in fitted.estimators_.values())
    pipeline = fit_clone(skda.make_pipeline("passthrough", model), domain=["north", "south"] * 30)
    assert_array_equal(predict_outputs(pipeline, X), predict_outputs(fitted, X))
    with pytest.raises(ValueError, match="is constant"):
        fit_clone(model, X.assign(age=1))
