import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import make_shift, make_small_estimator, to_mixed_frame
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_validate
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import skda
from skda._utils.sklearn_compat import make_logistic_regression
from skda.metrics import _confidence, get_target_scorer_names, make_target_scorer
from skda.metrics._mixval import mix_samples
from skda.metrics._risks import estimate_importance_weights, estimate_risk

SCORER_NAMES = get_target_scorer_names()
RISK_SCORER_NAMES = SCORER_NAMES[:3]
SHIFT = make_shift(LogisticRegression())
FRAMES = SHIFT.map(to_mixed_frame).replace(y=np.array(["no", "yes"])[SHIFT.y])


def make_frame_pipeline(model):
    columns = make_column_transformer((OneHotEncoder(), ["b"]), (SimpleImputer(), ["a", "c"]))
    return skda.make_pipeline(columns, model)


def test_criteria_at_known_values():
    uniform = np.full((12, 3), 1 / 3)
    one_hot = np.eye(3)[np.arange(12) % 3]
    assert _confidence.compute_negative_entropy(uniform) == pytest.approx(-np.log(3))
    assert _confidence.compute_mutual_information(uniform) == pytest.approx(0, abs=1e-12)
    assert _confidence.compute_mutual_information(one_hot) == pytest.approx(np.log(3))
    assert _confidence.compute_nuclear_norm(one_hot) == pytest.approx(np.sqrt(3 / 12))
    assert _confidence.compute_neighborhood_density(uniform) == pytest.approx(np.log(11))
    large_one_hot = np.eye(3)[np.arange(1500) % 3]  # several chunks
    assert _confidence.compute_neighborhood_density(large_one_hot) == pytest.approx(
        np.log(499), abs=1e-5
    )


@given(st.integers(0, 1000), st.floats(0, 5))
def test_control_variate_recovers_a_constant_loss(seed, loss):
    ratios = np.random.default_rng(seed).lognormal(size=30)
    assert estimate_risk(np.full(30, loss), ratios, None) == pytest.approx(loss)


def test_control_variate_is_the_regression_estimate():
    losses, ratios = np.random.default_rng(0).lognormal(size=(2, 50))
    coefficients = np.polyfit(ratios, ratios * losses, 1)
    assert estimate_risk(losses, ratios, None) == pytest.approx(np.polyval(coefficients, 1))
    assert estimate_risk(losses, np.ones(50), None) == pytest.approx(losses.mean())


@pytest.mark.parametrize("name", ["importance_weighted", "dev"])
def test_estimate_of_the_target_risk(name):
    X, X_target = np.random.default_rng(0).normal([[[0]], [[0.7]]], 1, (2, 4000, 1))
    model = DummyRegressor(strategy="constant", constant=-1).fit(X, X[:, 0])
    scorer = make_target_scorer(name, X_target, metric="neg_mean_squared_error")
    assert scorer(model, X, X[:, 0]) == pytest.approx(-(1.7**2 + 1), rel=0.12)  # -2 on the source


@pytest.mark.parametrize("name", SCORER_NAMES)
@pytest.mark.parametrize("threshold", [0, 0.8], ids=["balanced", "imbalanced"])
def test_constant_model_scores_lower(name, threshold):
    X, X_target = np.random.default_rng(0).normal([[[0]], [[0.2]]], 1, (2, 400, 2))
    y = X[:, 0] > threshold
    scorer = make_target_scorer(name, X_target)
    informative_score = scorer(make_logistic_regression(10.0).fit(X, y), X, y)
    for constant in (
        DummyClassifier(),
        DummyClassifier(strategy="most_frequent"),
        DummyClassifier(strategy="constant", constant=True),
        make_logistic_regression(1e7),
    ):
        assert scorer(constant.fit(X, y), X, y) < informative_score


@pytest.mark.filterwarnings("error", "ignore:scipy.optimize")
@pytest.mark.parametrize("name", SCORER_NAMES)
def test_search_over_a_pipeline_on_raw_frames(name):
    model = make_frame_pipeline(skda.ImportanceWeightedClassifier())
    grid = {"importanceweightedclassifier__estimator": [DummyClassifier(), LogisticRegression()]}
    X_target = FRAMES.X_target[list("dcba")]
    search = GridSearchCV(model, grid, scoring=make_target_scorer(name, X_target), cv=2)
    assert search.fit(FRAMES.X, FRAMES.y, X_target=X_target).best_index_ == 1


@pytest.mark.filterwarnings("error", "ignore:scipy.optimize")
def test_scores_are_independent_of_n_jobs_and_metadata_routing():
    scoring = {name: make_target_scorer(name, FRAMES.X_target) for name in SCORER_NAMES}
    model = skda.CORALClassifier(random_state=0)
    params = {"X_target": FRAMES.X_target}

    def compute_scores(**options):
        results = cross_validate(
            model, FRAMES.X, FRAMES.y, cv=2, scoring=scoring, params=params, **options
        )
        return [results[f"test_{name}"] for name in SCORER_NAMES]

    expected = compute_scores()
    assert_allclose(compute_scores(n_jobs=2), expected, atol=1e-6)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(compute_scores(), expected)
    grid = {"regularization": [0.1, 1]}
    search = RandomizedSearchCV(model, grid, n_iter=2, scoring=scoring, refit="dev", cv=2)
    params["sample_weight"] = np.linspace(0.1, 2, 120)
    unrouted = search.fit(FRAMES.X, FRAMES.y, **params).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        routed = search.fit(FRAMES.X, FRAMES.y, **params).best_score_
    assert routed == pytest.approx(unrouted)


@pytest.mark.parametrize("name", RISK_SCORER_NAMES[:2])
def test_scores_are_stable_on_disjoint_domains(name):
    for seed in range(5):
        X, X_target = np.random.default_rng(seed).normal([[[0]], [[2]]], 1, (2, 150, 6))
        y = X[:, 0] > X[:, 1]
        scorer = make_target_scorer(name, X_target)
        random_model = DummyClassifier(strategy="stratified", random_state=0).fit(X, y)
        assert (
            0.1 < scorer(random_model, X, y) < 0.85 < scorer(LogisticRegression().fit(X, y), X, y)
        )


@pytest.mark.parametrize("name", RISK_SCORER_NAMES)
def test_source_samples_are_scored_with_the_source_predictor(name):
    shift = make_shift(LinearRegression())
    shift = shift.replace(X_target=shift.X_target + 50)
    fitted = shift.fit(skda.CORALRegressor())
    assert fitted.score(shift.X, shift.y) < -100
    scorer = make_target_scorer(name, shift.X_target, metric="neg_mean_absolute_error")
    assert -0.3 < scorer(fitted, shift.X, shift.y) < 0.01


@pytest.mark.parametrize("name", RISK_SCORER_NAMES)
def test_sample_weight_is_applied(name):
    scorer = make_target_scorer(name, SHIFT.X)
    model = LogisticRegression().fit(SHIFT.X, SHIFT.y)
    weights = np.arange(120) % 2
    y = np.where(weights, SHIFT.y, 1 - SHIFT.y)
    assert scorer(model, SHIFT.X, y) < 0.6 < 0.85 < scorer(model, SHIFT.X, y, sample_weight=weights)


@pytest.mark.parametrize("name", SCORER_NAMES)
def test_containers_and_deep_models(name):
    model = SHIFT.fit(make_small_estimator(skda.ADDAClassifier))
    expected = make_target_scorer(name, SHIFT.X_target)(model, SHIFT.X, SHIFT.y)
    for to_container in (np.ndarray.tolist, pd.DataFrame, sparse.coo_matrix):
        actual = make_target_scorer(name, to_container(SHIFT.X_target))(
            model, to_container(SHIFT.X), list(SHIFT.y)
        )
        assert actual == pytest.approx(expected, abs=0.15 if name == "mixval" else 1e-4)
    frames = FRAMES.map(pl.from_pandas)
    model = frames.fit(skda.KMMClassifier())
    assert np.isfinite(make_target_scorer(name, frames.X_target)(model, frames.X, frames.y))


@pytest.mark.parametrize("metric", ["neg_log_loss", make_scorer(f1_score, average="macro")])
@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), XGBClassifier(n_estimators=9, n_jobs=1)]
)
def test_reverse_validation_with_a_class_absent_from_the_target(metric, model):
    X, y = np.arange(60.0)[:, None], 2 - np.arange(60) // 20
    model.fit(X, y)
    scores = [
        make_target_scorer("reverse_validation", X[:stop], metric=metric)(model, X, y)
        for stop in (20, 40, 60)
    ]
    assert scores[0] < scores[1] < scores[2]


def test_reverse_validation_scores_a_search_with_sample_weights():
    X, y = np.arange(60.0)[:, None], np.arange(60) // 30
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1]}).fit(X, y)
    scorer = make_target_scorer("reverse_validation", X)
    mislabelled = np.r_[1 - y[:10], y[10:]]
    assert scorer(search, X, mislabelled, sample_weight=np.ones(60)) == pytest.approx(5 / 6)
    assert scorer(search, X, mislabelled, sample_weight=np.arange(60) >= 10) == 1


def test_mixup_interpolates_only_continuous_columns():
    rng = np.random.default_rng(0)
    X = FRAMES.X.assign(a=rng.normal(size=120), code=np.arange(120) % 5).set_axis([7] * 120)
    partners = rng.permutation(120)
    actual = mix_samples(X, partners, rng)
    assert_allclose(actual.a, 0.55 * X.a.to_numpy() + 0.45 * X.a.to_numpy()[partners])
    assert actual.dtypes.equals(X.dtypes)
    assert set(actual.code) == set(X.code)


def test_invalid_arguments():
    X, y = SHIFT.X, SHIFT.y
    for name, params, message in [
        ("entrophy", {}, "name must be one of"),
        ("entropy", {"metric": "accuracy"}, "does not support metric"),
        ("dev", {"metric": "f1"}, "metric must be one of"),
        ("importance_weighted", {"metric": "acuracy"}, "acuracy"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_target_scorer(name, X, **params)
    with pytest.raises(ValueError, match="For images, texts"):
        make_target_scorer("mixval", ["some words"] * 20)
    with pytest.raises(ValueError, match="too few"):
        make_target_scorer("snd", None)
    with pytest.raises(TypeError, match="scores classifiers"):
        make_target_scorer("mixval", X)(LinearRegression().fit(X, y), X, y)
    with pytest.raises(TypeError, match="needs predict_proba"):
        make_target_scorer("snd", X)(LinearSVC().fit(X, y), X, y)


@pytest.mark.parametrize(
    "identifiers",
    [np.arange(600), pd.date_range("2020", periods=300).repeat(2)],
    ids=["row number", "date"],
)
def test_identifier_column_does_not_change_the_importance_weights(identifiers):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    frame.loc[300:, "a"] += 1
    expected, actual = (
        estimate_importance_weights(
            table[:300], table[300:].iloc[:, ::-1], np.random.default_rng(0)
        )
        for table in (frame, frame.assign(identifier=identifiers))
    )
    np.testing.assert_allclose(actual, expected)
