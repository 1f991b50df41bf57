import numpy as np
import pandas as pd
import pytest
from helpers import ShiftedData, make_shift, predict_outputs, to_frame
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from xgboost import XGBClassifier

import skda
from skda import ResidualCorrectionClassifier, ResidualCorrectionRegressor

for_both_tasks = pytest.mark.parametrize(
    ("cls", "inner"),
    [
        (ResidualCorrectionClassifier, LogisticRegression()),
        (ResidualCorrectionRegressor, LinearRegression()),
    ],
)


def make_offset_shift(model):
    """The target's labels are those of a first column that is larger by 1.5."""
    data = make_shift(model, 200, 400)
    return data.replace(X_target=data.X_target - [1.5, 0, 0, 0]).map(to_frame)


@for_both_tasks
def test_predictions_without_labels_and_for_the_source_are_the_wrapped_models(cls, inner):
    data = make_offset_shift(inner)
    expected = predict_outputs(clone(inner).fit(data.X, data.y), data.X_target)
    assert_allclose(data.predict_outputs(cls(estimator=inner)), expected)
    model = data.fit(cls(estimator=inner), y_target=data.make_partial_labels(20))
    assert_allclose(predict_outputs(model.as_source(), data.X_target), expected)


@for_both_tasks
@pytest.mark.parametrize(("label_count", "max_ratio"), [(10, 0.95), (30, 0.5)])
def test_few_labels_reduce_the_error_of_an_offset(cls, inner, label_count, max_ratio):
    data, model = make_offset_shift(inner), cls(estimator=inner, random_state=0)
    errors = [
        data.predict_outputs(model, y_target=y_target).reshape(400, -1)[:, -1] - data.y_target
        for y_target in (data.make_partial_labels(label_count), None)
    ]
    corrected_error, uncorrected_error = np.square(errors).mean(axis=1)
    assert corrected_error < max_ratio * uncorrected_error


@for_both_tasks
def test_frozen_model_needs_no_source_and_matches_columns_by_name(cls, inner):
    data = make_offset_shift(inner)
    y_target = data.make_partial_labels(30)
    expected = data.predict_outputs(cls(estimator=inner, random_state=0), y_target=y_target)
    fitted = clone(inner).fit(data.X, data.y)
    coefficients = fitted.coef_.copy()
    model = cls(estimator=FrozenEstimator(fitted), random_state=0)
    X_target = data.X_target.iloc[:, ::-1]
    for X, y in ((None, None), (data.X[:1], data.y[:1])):
        model.fit(X, y, X_target=X_target, y_target=y_target)
        assert_allclose(predict_outputs(model, X_target), expected, atol=1e-9)
    assert_array_equal(fitted.coef_, coefficients)


def test_frozen_booster_receives_its_own_categories():
    X = pd.DataFrame({"shop": pd.Categorical(list("abc") * 20, list("cba")), "size": range(60)})
    y = (X.shop == "a").astype(int)
    booster = XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1).fit(X, y)
    model = ResidualCorrectionClassifier(estimator=FrozenEstimator(booster))
    assert_allclose(model.fit(None, None, X_target=X).predict_proba(X), booster.predict_proba(X))


def test_unsuitable_frozen_model_is_rejected():
    data = make_shift(LogisticRegression())
    for inner, error, message in [
        (LogisticRegression().fit(data.X, data.y + 1), ValueError, "frozen estimator lacks: 0"),
        (LinearRegression().fit(data.X, data.y), TypeError, "must be a classifier"),
        (LogisticRegression(), ValueError, "not fitted"),
    ]:
        with pytest.raises(error, match=message):
            data.fit(ResidualCorrectionClassifier(estimator=FrozenEstimator(inner)))


def test_missing_source_is_rejected_unless_the_model_is_frozen():
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        ResidualCorrectionRegressor().fit(None, None, X_target=X, y_target=y)


@pytest.mark.parametrize(
    "cls", [skda.CORALClassifier, skda.KMMClassifier, skda.SelfTrainingClassifier]
)
def test_methods_that_refit_reject_a_frozen_model(cls):
    data = make_shift(cls())
    frozen = FrozenEstimator(LogisticRegression().fit(data.X, data.y))
    with pytest.raises(TypeError, match=r"FrozenEstimator.*ResidualCorrection"):
        data.fit(cls(estimator=frozen))


def test_decision_function_agrees_with_predict_without_probabilities():
    data = make_offset_shift(SVC())
    model = ResidualCorrectionClassifier(estimator=SVC(kernel="linear"), random_state=0)
    model = data.fit(model, y_target=data.make_partial_labels(40))
    assert_array_equal(model.decision_function(data.X_target) > 0, model.predict(data.X_target))
    assert model.score(data.X_target, data.y_target) > 0.85


def test_free_text_is_corrected_without_feature_terms():
    X = pd.DataFrame({"text": [f"{'good' if i % 2 else 'poor'} item{i}x" for i in range(80)]})
    y = np.arange(80) % 2.0
    inner = make_pipeline(
        make_column_transformer((CountVectorizer(vocabulary=["good"]), "text")), LinearRegression()
    )
    data = ShiftedData(X[:40], y[:40], X[40:], 3 * y[40:] + 5)
    model = ResidualCorrectionRegressor(estimator=inner)
    assert data.score(model, y_target=data.make_partial_labels(20)) > 0.95
