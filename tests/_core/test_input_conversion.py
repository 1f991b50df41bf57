"""Conversion of string columns for wrapped gradient boosting models and pipelines."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import skda

RNG = np.random.default_rng(0)
WEIGHTS_KG = RNG.uniform(40, 120, 600).round(1)
DAYS = RNG.integers(1000, size=600)
RAW_FRAME = pd.DataFrame(
    {
        "region": RNG.choice(["north", "south", "east"], 600),
        "weight": [f"{weight} kg" for weight in WEIGHTS_KG],
        "day": pd.to_datetime(DAYS, unit="D").strftime("%Y-%m-%d"),
        "id": [f"row {index}" for index in range(600)],
    }
)
LABELS = ((RAW_FRAME.region == "north") | (WEIGHTS_KG > 100) | (DAYS > 800)).to_numpy()
TARGET = RAW_FRAME[400:].assign(region=RAW_FRAME.region.str.title() + " ")
CONTAINERS = [
    pd.DataFrame,
    lambda frame: frame.astype(object),
    lambda frame: frame.astype({"region": "category"}),
    lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    pl.from_pandas,
    lambda frame: pl.from_pandas(frame.astype({"region": "category"})),
    lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    np.asarray,
]
HISTOGRAM_BOOSTING = HistGradientBoostingClassifier(
    max_iter=10, learning_rate=0.5, min_samples_leaf=5
)
LIGHTGBM = LGBMClassifier(n_estimators=10, learning_rate=0.5, verbose=-1, n_jobs=1)
XGBOOST = XGBClassifier(n_estimators=10, n_jobs=1)


def fit_wrapper(estimator, X, y, X_target, **params):
    """Fit a reweighting wrapper, and return it after a pickle round trip."""
    model = skda.NeighborWeightedClassifier(estimator=estimator, random_state=0)
    return pickle.loads(pickle.dumps(model.fit(X, y, X_target=X_target, **params)))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "booster", [HISTOGRAM_BOOSTING, LIGHTGBM, XGBOOST], ids=lambda model: type(model).__name__
)
def test_boosters_learn_from_strings(booster, container):
    y_target = np.where(np.arange(200) < 10, LABELS[400:], None)
    X_target = container(TARGET)
    model = fit_wrapper(
        booster, container(RAW_FRAME[:400]), LABELS[:400], X_target, y_target=y_target
    )
    assert model.score(X_target, LABELS[400:]) > 0.97
    assert_allclose(model.predict_proba(container(TARGET[:1])), model.predict_proba(X_target)[:1])


@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(LIGHTGBM, {"num_leaves": [4, 8]}, cv=2),
        GridSearchCV(Pipeline([("model", LogisticRegression())]), {"model": [XGBOOST]}, cv=2),
        CalibratedClassifierCV(HISTOGRAM_BOOSTING, cv=2),
        XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=False),
    ],
)
def test_booster_inside_a_wrapper_learns_from_strings(estimator):
    model = fit_wrapper(estimator, RAW_FRAME[:400], LABELS[:400], TARGET)
    assert model.score(TARGET, LABELS[400:]) > 0.97


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_boosters_as_candidates(container):
    model = skda.AutoAdaptClassifier(
        candidates=[HISTOGRAM_BOOSTING, LIGHTGBM, XGBOOST], random_state=0
    )
    model.fit(container(RAW_FRAME[:400]), LABELS[:400], X_target=container(TARGET))
    assert model.leaderboard_["source_error"].notna().all()
    assert model.score(container(TARGET), LABELS[400:]) > 0.97


@pytest.mark.parametrize("dtype", [str, "category"])
def test_histogram_boosting_learns_more_categories_than_it_has_bins(dtype):
    codes = np.tile(np.arange(600), 16)
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes]}, dtype=dtype)
    y = np.random.default_rng(0).random(600)[codes] > 0.5
    assert fit_wrapper(HISTOGRAM_BOOSTING, X, y, X[:600]).score(X[:600], y[:600]) > 0.99


@pytest.mark.parametrize("container", CONTAINERS)
def test_pipeline_receives_parsed_numbers_and_source_categories(container):
    def make_model():
        one_hot = OneHotEncoder(categories=[[" east", " north", " south"]])
        encoder = make_column_transformer((one_hot, [0]), (StandardScaler(), [1]))
        return make_pipeline(encoder, LogisticRegression())

    source = RAW_FRAME.assign(region=" " + RAW_FRAME.region)
    parsed = source.assign(weight=WEIGHTS_KG)
    expected = fit_wrapper(make_model(), parsed[:400], LABELS[:400], parsed[400:])
    actual = fit_wrapper(make_model(), container(source[:400]), LABELS[:400], container(TARGET))
    assert_allclose(actual.predict_proba(container(TARGET)), expected.predict_proba(parsed[400:]))


def test_vectorizers_and_dtype_selectors_receive_unchanged_strings():
    frame = pd.DataFrame({"region": RAW_FRAME.region, "text": np.where(LABELS, "Very Good ", "")})
    encoder = make_column_transformer(
        (TfidfVectorizer(lowercase=False), "text"),
        (OneHotEncoder(), make_column_selector(dtype_exclude=["number", "category"])),
    )
    model = fit_wrapper(make_pipeline(encoder, LIGHTGBM), frame[:400], LABELS[:400], frame[400:])
    expected = encoder.fit(frame[:400]).get_feature_names_out()
    assert_array_equal(model.estimator_[0].get_feature_names_out(), expected)
    assert_array_equal(model.predict(frame[400:]), LABELS[400:])


def parse_weights(frame):
    return frame["weight"].str.removesuffix(" kg").astype(float).to_frame()


def test_custom_transformer_receives_unparsed_strings():
    pipeline = make_pipeline(FunctionTransformer(parse_weights), HISTOGRAM_BOOSTING)
    model = fit_wrapper(pipeline, RAW_FRAME[:400], WEIGHTS_KG[:400] > 80, TARGET)
    assert model.score(TARGET, WEIGHTS_KG[400:] > 80) > 0.97


@pytest.mark.parametrize("source_dtype", ["category", str])
def test_encoder_receives_codes_in_the_source_dtype(source_dtype):
    codes = pd.DataFrame({"code": np.arange(100) % 4})
    if source_dtype is str:
        source, target = codes.map("{:03d}".format), codes
    else:
        source, target = codes.astype("category"), codes.astype(str)
    y = codes["code"] % 2
    model = fit_wrapper(make_pipeline(OneHotEncoder(), LogisticRegression()), source, y, target)
    assert_array_equal(model.predict(target), y)
