"""Reweighting applies a correction as far as the data support it."""

import numpy as np
import pandas as pd
import pytest
from helpers import ShiftedData, predict_outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skda
from skda.exceptions import NoAdaptationWarning
from skda.shallow._reweighting.shrinkage import estimate_weight_shrinkage, split_halves

PRIOR_METHODS = pytest.mark.parametrize("method", ["em", "bbse"])
REWEIGHTING_METHODS = pytest.mark.parametrize(
    "name", ["ImportanceWeighted", "KMM", "KLIEP", "RuLSIF", "NeighborWeighted"]
)


def make_parabola_shift():
    """A parabola, of which the target covers one branch."""
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(2, 600, 3))
    X_target[:, 0] = 1 + X_target[:, 0] / 2
    y, y_target = (rows[:, 0] ** 2 + rows[:, 1] + rng.normal(size=600) for rows in (X, X_target))
    return ShiftedData(X, y, X_target, y_target)


def make_covariate_shift(offset, slopes, intercepts, seed=0):
    """A softmax model with ``slopes`` of shape (columns, classes), on translated columns."""
    rng = np.random.default_rng(seed)
    X, X_target = rng.normal(size=(2, 3000, len(slopes)))
    X_target[:, : len(offset)] += offset
    noise = rng.gumbel(size=(2, 3000, len(intercepts)))
    y, y_target = (np.array([X, X_target]) @ slopes + intercepts + noise).argmax(axis=2)
    return ShiftedData(X, y, X_target, y_target)


def make_label_shift(separation):
    """The prior goes from 0.5 to 0.85. The last of three columns is irrelevant."""
    rng = np.random.default_rng(0)
    y, y_target = (rng.random(2000) < prior for prior in (0.5, 0.85))
    X, X_target = (
        rng.normal(size=(2000, 3)) + np.outer(labels, [0.8, 0.6, 0]) * separation
        for labels in (y, y_target)
    )
    return ShiftedData(X, y, X_target, y_target)


@REWEIGHTING_METHODS
def test_flexible_model_is_trained_without_weights(name):
    shift = make_parabola_shift()
    trees = HistGradientBoostingRegressor(max_iter=40, random_state=0)
    fitted = shift.fit(getattr(skda, name + "Regressor")(estimator=trees, random_state=0))
    assert fitted.shrinkage_ == 1
    assert fitted.importances_.std() > 0.5
    assert_array_equal(fitted.sample_weight_, 1)
    assert_array_equal(fitted.predict(shift.X), clone(trees).fit(shift.X, shift.y).predict(shift.X))


@REWEIGHTING_METHODS
def test_misspecified_model_keeps_the_weights(name):
    model = getattr(skda, name + "Regressor")(random_state=0)
    assert make_parabola_shift().fit(model).shrinkage_ < 0.05


def test_output_units_do_not_affect_the_shrinkage():
    shift = make_parabola_shift()
    model = skda.KLIEPRegressor(random_state=0)
    y = np.c_[shift.y, np.random.default_rng(1).normal(size=600), np.zeros(600)]
    expected = shift.replace(y=y).fit(model).shrinkage_
    assert expected < 0.1
    assert shift.replace(y=y * [1, 1e6, 1]).fit(model).shrinkage_ == pytest.approx(expected)


@pytest.mark.parametrize("shrinkage", [0, 0.25, 1])
@pytest.mark.parametrize("cls", [skda.KMMClassifier, skda.LabelShiftClassifier])
def test_fixed_shrinkage_interpolates_the_weights(cls, shrinkage):
    shift = make_label_shift(2)
    sample_weight = np.linspace(1, 2, 2000)
    model = cls(estimator=LogisticRegression(), shrinkage=shrinkage, random_state=0)
    fitted = shift.fit(model, sample_weight=sample_weight)
    expected = sample_weight * (shrinkage + (1 - shrinkage) * fitted.importances_)
    assert fitted.shrinkage_ == shrinkage
    assert_allclose(fitted.sample_weight_, expected)
    reference = LogisticRegression().fit(shift.X, shift.y, sample_weight=expected)
    assert_allclose(predict_outputs(fitted, shift.X), predict_outputs(reference, shift.X))


def test_model_that_fails_on_half_the_samples_is_trained_without_weights():
    X = np.r_[np.arange(200) % 4, 9][:, None]
    model = skda.KMMRegressor(estimator=make_pipeline(OneHotEncoder(), Ridge()), random_state=0)
    with pytest.warns(NoAdaptationWarning, match="shrinkage=0.*unknown categories"):
        model.fit(X, X[:, 0], X_target=X[X[:, 0] < 2])
    assert model.shrinkage_ == 1


@pytest.mark.parametrize(
    ("changed_count", "loss_reduction", "expected"), [(100, 0, 0), (5, 0, 1), (100, -1, 1)]
)
def test_weights_need_a_broad_effect_that_does_not_increase_the_loss(
    changed_count, loss_reduction, expected
):
    rng = np.random.default_rng(0)

    def compare_fits(train, test):
        change = rng.normal(size=100) + 30 * (np.arange(100) < changed_count)
        return change[:, None], np.full(len(test), loss_reduction)

    shrinkage = estimate_weight_shrinkage(compare_fits, np.zeros(200, int), rng)
    assert shrinkage == pytest.approx(expected, abs=0.01)


def test_halves_are_bounded_and_contain_every_class():
    y = np.repeat([0, 1, 2], [100_000, 6, 1])
    first, second = split_halves(y, np.random.default_rng(0))
    assert_array_equal(np.intersect1d(first, second), [len(y) - 1])
    for half in (first, second):
        assert_array_equal(np.bincount(y[half]), [5000, 3, 1])


@PRIOR_METHODS
@pytest.mark.parametrize(
    ("offset", "slopes", "intercepts"),
    [
        ([1], [[0, 0.5]] + [[0, 0]] * 4, [0, -3]),
        ([0.3], [[0, 0.5]] + [[0, 0]] * 4, [0, -3]),
        ([0.5], [[0, 1]], [0, 0]),
        ([-1], [[0, 2]], [0, 1]),
        ([0.5, 0.5], [[0, 0.5], [0, 0.5]], [0, -2]),
        ([0.7], [[0, 0.5, 1], [1, 0, -1]], [0, -1, -2]),
    ],
)
def test_label_shift_is_not_applied_to_covariate_shift(offset, slopes, intercepts, method):
    shift = make_covariate_shift(offset, slopes, intercepts)
    fitted = shift.fit(skda.LabelShiftClassifier(method=method, random_state=0))
    expected = np.bincount(shift.y_target) / len(shift.y_target)
    assert_allclose(fitted.target_prior_, expected, atol=0.03)
    assert_allclose(predict_outputs(fitted, shift.X_target).mean(axis=0), expected, atol=0.03)


@PRIOR_METHODS
@pytest.mark.parametrize("offset", [0, 4])
def test_label_shift_is_applied_whether_or_not_an_irrelevant_column_shifted(offset, method):
    shift = make_label_shift(2)
    shift.X_target[:, 2] += offset
    fitted = shift.fit(skda.LabelShiftClassifier(method=method, random_state=0))
    assert fitted.shrinkage_ < 0.1
    assert fitted.target_prior_[1] == pytest.approx(0.85, abs=0.05)


def test_label_shift_is_identified_from_weak_categorical_columns():
    rng = np.random.default_rng(0)
    y, y_target = (rng.random(3000) < prior for prior in (0.5, 0.85))
    X, X_target = (
        pd.DataFrame(rng.random((3000, 4)) < 0.1 + 0.1 * labels[:, None])
        for labels in (y, y_target)
    )
    fitted = skda.LabelShiftClassifier(random_state=0).fit(X, y, X_target=X_target)
    assert fitted.score(X, y) < 0.65
    assert fitted.target_prior_[1] == pytest.approx(0.85, abs=0.1)


def test_label_shift_around_a_text_pipeline():
    def make_documents(X):
        words = np.round(2 * X[:, :2] + 20).astype(int)
        return pd.DataFrame(
            {"text": [f"a{a} b{b} {x}" for (a, b), x in zip(words, X[:, 2], strict=True)]}
        )

    vectorizer = make_column_transformer((CountVectorizer(token_pattern=r"[ab]\d+"), "text"))
    pipeline = make_pipeline(vectorizer, LogisticRegression())
    model = skda.LabelShiftClassifier(estimator=pipeline, random_state=0)
    fitted = make_label_shift(2).map(make_documents).fit(model)
    assert fitted.target_prior_[1] == pytest.approx(0.85, abs=0.05)


def test_label_shift_is_tested_on_the_weighted_source():
    shift = make_label_shift(2)
    sample_weight = np.where(shift.y, 0.85, 0.15)
    fitted = shift.fit(skda.LabelShiftClassifier(random_state=0), sample_weight=sample_weight)
    assert fitted.shrinkage_ == 1
    assert fitted.target_prior_[1] == pytest.approx(0.85, abs=0.03)


def test_target_labels_identify_a_label_shift_that_the_columns_cannot():
    shift = make_label_shift(0.4)
    model = skda.LabelShiftClassifier(random_state=0)
    assert shift.fit(model).shrinkage_ == 1
    fitted = shift.fit(model, y_target=shift.make_partial_labels(60))
    assert fitted.target_prior_[1] == pytest.approx(0.85, abs=0.1)


def test_target_labels_reject_a_label_shift_that_the_columns_suggest():
    shift = make_label_shift(1.5)
    model = skda.LabelShiftClassifier(random_state=0)
    assert shift.fit(model).shrinkage_ < 0.1
    # Selection on x alone can give the same columns, with the source's p(y|x).
    probabilities = LogisticRegression().fit(shift.X, shift.y).predict_proba(shift.X_target)
    shift = shift.replace(y_target=np.random.default_rng(1).random(2000) < probabilities[:, 1])
    assert shift.fit(model, y_target=shift.make_partial_labels(200)).shrinkage_ > 0.7
