"""scikit-learn's held-out source samples go to ``as_source()``, and target samples do not."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.pipeline
from helpers import make_small_estimator
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.preprocessing import StandardScaler

import skda
from skda import CORALClassifier, make_pipeline
from skda._core.meta_estimators import get_source_predictor
from skda._data.row_matching import contains_rows
from skda.metrics import make_target_scorer
from skda.model_selection import cross_validate_target

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] > 0
X_TARGET = 2 * X[:-10] + 4
Y_TRUE = Y[:-10]
FIT_PARAMS = {"X_target": X_TARGET}
CORAL = CORALClassifier(random_state=0)
FOLDS = list(KFold(2).split(X))


@pytest.fixture
def routing_enabled():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def fit_folds(model, y=Y):
    return [(clone(model).fit(X[train], y[train], **FIT_PARAMS), test) for train, test in FOLDS]


def predict_folds(folds, method):
    return np.concatenate([getattr(fitted, method)(X[test]) for fitted, test in folds])


@pytest.mark.parametrize(
    "model",
    [
        *(
            make_small_estimator(getattr(skda, name + suffix))
            for name in ("CORAL", "SubspaceAlignment", "LinearOT", "OTMapping", "JDOT")
            for suffix in ("Classifier", "Regressor")
        ),
        make_small_estimator(skda.ADDAClassifier),
        make_small_estimator(skda.AdaBNRegressor),
        make_pipeline(StandardScaler(), CORAL),
        make_pipeline(CORAL, LogisticRegression()),
        skda.LabelShiftClassifier(estimator=CORAL, random_state=0),
        skda.AutoAdaptClassifier(candidates=[CORAL], random_state=0),
        skda.AutoAdaptRegressor(candidates=[skda.CORALRegressor()], random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_cross_val_predict_uses_the_source_predictor(model):
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
    y = Y if methods else X[:, 0]
    folds = fit_folds(model, y)
    source_folds = [(get_source_predictor(fitted), test) for fitted, test in folds]
    for method in methods or ["predict"]:
        expected = predict_folds(source_folds, method)
        assert not np.allclose(predict_folds(folds, method), expected)
        actual = cross_val_predict(model, X, y, cv=FOLDS, params=FIT_PARAMS, method=method)
        assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("backend", ["sequential", "threading", "loky"])
def test_cross_validate_scores_the_source_predictor(backend, is_routed):
    scoring = {
        "builtin": "neg_log_loss",
        "function": lambda model, X, y: -log_loss(y, model.predict_proba(X)),
        "subgroup": lambda model, X, y: model.score(X[::2], y[::2]),
        "target": lambda model, X, y: -log_loss(Y_TRUE, model.predict_proba(X_TARGET)),
        "target_subset": lambda model, X, y: model.score(X_TARGET[:30], Y_TRUE[:30]),
        "entropy": make_target_scorer("entropy", X_TARGET),
        "reverse": make_target_scorer("reverse_validation", X_TARGET),
    }
    model = make_pipeline(StandardScaler(), CORAL)
    options = {"return_estimator": True, "return_train_score": True, "n_jobs": 2}
    with joblib.parallel_config(backend), sklearn.config_context(enable_metadata_routing=is_routed):
        results = cross_validate(
            model, X, Y, cv=FOLDS, params=FIT_PARAMS, scoring=scoring, **options
        )
    for index, (fitted, test) in enumerate(fit_folds(model)):
        source = fitted.as_source()
        expected = -log_loss(Y[test], source.predict_proba(X[test]))
        assert_allclose(results["test_builtin"][index], expected)
        assert_allclose(results["test_function"][index], expected)
        assert results["test_subgroup"][index] == source.score(X[test][::2], Y[test][::2])
        for name in ("target", "target_subset", "entropy", "reverse"):
            assert_allclose(results[f"test_{name}"][index], scoring[name](fitted, X[test], Y[test]))
        assert_array_equal(results["estimator"][index].predict(X_TARGET), fitted.predict(X_TARGET))
    assert results["train_subgroup"].min() > 0.9


@pytest.mark.parametrize("name", ["GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV"])
@pytest.mark.filterwarnings("ignore:The total space of parameters")
def test_search_scores_source_samples_and_predicts_target_samples(name):
    search = getattr(model_selection, name)(CORAL, {"regularization": [0.01, 0.1]}, cv=2)
    search.fit(X, Y, **FIT_PARAMS)
    assert search.best_score_ > 0.9
    assert search.score(X_TARGET, Y_TRUE) > 0.9


def test_curves_and_permutation_test():
    options = {"cv": FOLDS, "params": FIT_PARAMS}
    _, _, learning_scores = model_selection.learning_curve(
        CORAL, X, Y, train_sizes=[1.0], **options
    )
    _, validation_scores = model_selection.validation_curve(
        CORAL, X, Y, param_name="regularization", param_range=["auto"], **options
    )
    score, *_ = model_selection.permutation_test_score(CORAL, X, Y, n_permutations=1, **options)
    expected = [fitted.as_source().score(X[test], Y[test]) for fitted, test in fit_folds(CORAL)]
    assert_allclose(learning_scores[0], expected)
    assert_allclose(validation_scores[0], expected)
    assert_allclose(score, np.mean(expected))


@pytest.mark.parametrize(
    "wrapper",
    [
        CalibratedClassifierCV(CORAL, cv=2),
        CalibratedClassifierCV(CORAL, cv=2, ensemble=False, method="isotonic"),
        CalibratedClassifierCV(skda.JDOTClassifier(random_state=0), cv=2),
        TunedThresholdClassifierCV(CORAL, cv=2),
        VotingClassifier([("coral", CORAL)]),
        BaggingClassifier(CORAL, n_estimators=3, random_state=0),
        GridSearchCV(CORAL, {}, cv=2),
        "imblearn",
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
@pytest.mark.usefixtures("routing_enabled")
def test_wrappers_are_accurate_in_both_domains(wrapper):
    if wrapper == "imblearn":
        imblearn = pytest.importorskip("imblearn")  # optional, as it requires an older scikit-learn
        sampler = imblearn.over_sampling.RandomOverSampler(random_state=0)
        wrapper = imblearn.pipeline.make_pipeline(sampler, clone(CORAL))
    y = Y.astype(int)
    fitted = clone(wrapper).fit(X, y, **FIT_PARAMS)
    assert accuracy_score(y, get_source_predictor(fitted).predict(X)) > 0.9
    assert accuracy_score(Y_TRUE, fitted.predict(X_TARGET)) > 0.88
    assert cross_val_score(wrapper, X, y, cv=2, params=FIT_PARAMS, scoring="accuracy").min() > 0.88
    assert make_target_scorer("dev", X_TARGET)(fitted, X, y) > 0.85


@pytest.mark.usefixtures("routing_enabled")
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:invalid value")
def test_out_of_bag_samples_use_the_source_predictor():
    bagging = BaggingClassifier(CORAL, n_estimators=20, oob_score=True, random_state=0)
    assert bagging.fit(X, Y, **FIT_PARAMS).oob_score_ > 0.9


@pytest.mark.parametrize("model", [CORAL, make_pipeline(StandardScaler(), CORAL)])
def test_prefit_models_keep_the_target_predictor(model):
    fitted = clone(model).fit(X, Y, **FIT_PARAMS)
    frozen = FrozenEstimator(fitted)
    frozen_pipeline = FrozenEstimator(sklearn.pipeline.make_pipeline(fitted))
    assert get_source_predictor(frozen_pipeline).score(X, Y) > 0.9
    for wrapper in (
        CalibratedClassifierCV(frozen),
        CalibratedClassifierCV(make_pipeline(frozen), cv=2),
        TunedThresholdClassifierCV(frozen, cv=2),
        TunedThresholdClassifierCV(fitted, cv="prefit", refit=False),
    ):
        assert wrapper.fit(X_TARGET, Y_TRUE).score(X_TARGET, Y_TRUE) > 0.9
    expected = fitted.score(X_TARGET, Y_TRUE)
    assert cross_val_score(frozen, X_TARGET, Y_TRUE).mean() == pytest.approx(expected)


def test_cross_validate_target_scores_the_target_predictor_of_a_search():
    search = GridSearchCV(CORAL, {"regularization": [0.01, 0.1]}, cv=2)
    results = cross_validate_target(search, X, Y, y_target=Y_TRUE, cv=2, **FIT_PARAMS)
    assert results["test_score"].min() > 0.9


@pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X).assign(text="a")]
)
def test_contains_rows(convert):
    table = np.array([[0.0, 1], [2, np.nan], [4, 5]])
    assert contains_rows(convert(table), convert(table[[1, 0]]))
    assert not contains_rows(convert(table), convert(table[[0, 0]]))
    assert not contains_rows(convert(table), convert(table[:2] + 1))
