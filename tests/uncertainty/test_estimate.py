import numpy as np
import pandas as pd
import pytest
from helpers import ShiftedData, to_mixed_frame
from known_shifts import make_covariate_shift, make_label_shift
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import skda
from skda.uncertainty._metrics import REGRESSION_METRICS

CLASS_NAMES = ["accuracy", "balanced_accuracy", "precision", "recall", "f1", "roc_auc"]
CLASS_NAMES += ["average_precision", "neg_log_loss", "neg_brier_score"]
for_both_types = pytest.mark.parametrize("is_classification", [True, False])


def estimate(model, shift, **params):
    return skda.estimate_performance(model, shift.X, shift.y, X_target=shift.X_target, **params)


def compute_true_scores(model, shift, names):
    return pd.Series({n: get_scorer(n)(model, shift.X_target, shift.y_target) for n in names})


def get_names(is_classification):
    return CLASS_NAMES if is_classification else list(REGRESSION_METRICS)


@for_both_types
def test_estimate_under_covariate_shift_beats_the_source_score(is_classification):
    shift, model = make_covariate_shift(is_classification, 1.3)
    scores = estimate(model, shift, scoring=get_names(is_classification)).scores
    expected = compute_true_scores(model, shift, scores.index)
    assert expected.between(scores["lower"], scores["upper"]).all()
    errors = scores.sub(expected, axis=0).abs()
    assert (errors["estimate"] / errors["source"]).median() < 0.6


def test_estimate_under_label_shift():
    shift, model = make_label_shift()
    report = estimate(model, shift)
    source, actual, *_ = report.scores.loc["accuracy"]
    assert actual == pytest.approx(model.score(shift.X_target, shift.y_target), abs=0.06)
    assert source > actual + 0.25
    assert "P(X | y)" in repr(report)


@for_both_types
def test_interval_widens_with_the_shift_and_the_level(is_classification):
    def get_width(mean, **params):
        shift, model = make_covariate_shift(is_classification, 0, row_count=500)
        scores = estimate(model, shift.replace(X_target=shift.X_target + mean), **params).scores
        return (scores["upper"] - scores["lower"]).item()

    assert get_width(0, confidence_level=0.5) < get_width(0) < get_width([0, 0, 30]) / 2


@for_both_types
@pytest.mark.parametrize("has_source", [True, False])
def test_labels_reveal_concept_shift(is_classification, has_source):
    shift, model = make_covariate_shift(is_classification, 0, row_count=500)
    shift = shift.replace(y_target=1 - shift.y_target)
    shift = shift if has_source else shift.replace(X=None, y=None)
    names = get_names(is_classification)
    y_target = shift.make_partial_labels(150)
    scores = estimate(model, shift, y_target=y_target, scoring=names, confidence_level=0.99).scores
    assert compute_true_scores(model, shift, names).between(scores["lower"], scores["upper"]).all()
    assert scores["source"].isna().all() != has_source


@for_both_types
def test_fully_labelled_target_gives_the_exact_scores(is_classification):
    shift, model = make_covariate_shift(is_classification, row_count=100)
    names = get_names(is_classification)
    scores = estimate(model, shift, y_target=shift.y_target, scoring=names).scores
    for column in ("estimate", "lower", "upper"):
        assert_allclose(scores[column], compute_true_scores(model, shift, names))
    assert_allclose(scores["source"], [get_scorer(n)(model, shift.X, shift.y) for n in names])


@pytest.mark.parametrize("gap", [4, 12])
def test_labels_overrule_a_nearly_perfect_source(gap):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    X = rng.normal(size=(1500, 2)) + gap * y[:, None]
    model = FrozenEstimator(LogisticRegression().fit(X[:500], y[:500]))
    shift = ShiftedData(X[500:1000], y[500:1000], X[1000:], y[1000:] ^ (np.arange(500) % 10 < 3))
    assert estimate(model, shift).scores["lower"].item() < 0.995
    scores = estimate(model, shift, y_target=shift.make_partial_labels(50)).scores
    assert 0.55 < scores["lower"].item() < 0.7 < scores["upper"].item() < 0.85


def test_labels_overrule_an_exact_regressor():
    X, noise = np.random.default_rng(0).normal(size=(2, 600, 1))
    model = FrozenEstimator(LinearRegression().fit(X, X[:, 0]))
    shift = ShiftedData(X[:300], X[:300, 0], X[300:], (X + noise / 2)[300:, 0])
    scores = estimate(model, shift, y_target=shift.make_partial_labels(100)).scores
    assert_allclose(scores[["lower", "upper"]], [[0.8, 0.8]], atol=0.15)


def test_few_correct_labels_do_not_prove_a_perfect_model():
    shift, model = make_covariate_shift(True, row_count=300)
    shift = shift.replace(X=None, y=None, y_target=model.predict(shift.X_target))
    assert (
        estimate(model, shift, y_target=shift.make_partial_labels(12)).scores["lower"].item() < 0.85
    )


def test_bounds_stay_in_range_without_overlap():
    shift, model = make_covariate_shift(True, row_count=300)
    shift = shift.replace(X_target=shift.X_target + 20)
    names = ["accuracy", "neg_brier_score", "neg_log_loss"]
    scores = estimate(model, shift, scoring=names, confidence_level=0.999).scores
    assert (scores["lower"] >= [0, -1, -37]).all()
    assert (scores["upper"] <= [1, 0, 0]).all()


def test_frozen_booster_gets_its_own_column_order_and_spelling():
    shift, _ = make_covariate_shift(True, 0, row_count=400)
    shift = shift.map(
        lambda X: pd.DataFrame(
            {"noise level": X[:, 0], "other": X[:, 2], "group": np.where(X[:, 1] > 0, "up", "down")}
        ).astype({"group": "category"})
    )
    model = FrozenEstimator(LGBMClassifier(n_estimators=10, verbose=-1).fit(shift.X, shift.y))
    X_target = shift.X_target.assign(group=shift.X_target["group"].str.upper())
    changed = shift.replace(X=shift.X.iloc[:, ::-1], X_target=X_target)
    scores = estimate(model, changed, y_target=shift.y_target).scores
    assert scores["estimate"].item() == pytest.approx(model.score(shift.X_target, shift.y_target))


def test_interval_with_labels_is_narrower_than_the_wald_interval():
    shift, model = make_covariate_shift(True)
    scores = estimate(model, shift, y_target=shift.make_partial_labels(50)).scores
    accuracy = model.score(shift.X_target[:50], shift.y_target[:50])
    width = 2 * 1.645 * np.sqrt(accuracy * (1 - accuracy) / 50)
    assert (scores["upper"] - scores["lower"]).item() < width


@for_both_types
def test_gain_is_paired(is_classification):
    shift, model = make_covariate_shift(is_classification, row_count=500)
    assert (estimate(model, shift, baseline=model).gains == 0).all(axis=None)
    baseline = DummyClassifier() if is_classification else DummyRegressor()
    gains = estimate(model, shift, baseline=baseline).gains
    target = shift.X_target, shift.y_target
    expected = model.score(*target) - baseline.fit(shift.X, shift.y).score(*target)
    assert gains["lower"].item() < expected < gains["upper"].item()
    assert gains["estimate"].item() > expected / 2


def test_labels_show_that_adaptation_helped():
    shift, _ = make_covariate_shift(True, 0, row_count=500)
    shift = shift.replace(X_target=shift.X_target + 3)
    params = {"baseline": LogisticRegression(), "y_target": shift.make_partial_labels(60)}
    assert estimate(skda.CORALClassifier(), shift, **params).gains["lower"].item() > 0.1


def test_unfitted_model_is_cross_fitted():
    shift, _ = make_covariate_shift(True, 0, row_count=400)
    model = KNeighborsClassifier(1)
    scores = estimate(model, shift, y_target=shift.make_partial_labels(100)).scores
    assert not hasattr(model, "classes_")
    expected = model.fit(shift.X, shift.y).score(shift.X_target, shift.y_target)
    assert_allclose(scores[["source", "estimate"]], [[expected] * 2], atol=0.06)


def test_decision_threshold_is_respected():
    shift, model = make_covariate_shift(True, 0, row_count=300)
    model = FixedThresholdClassifier(model, threshold=0.95).fit(shift.X, shift.y)
    scores = estimate(FrozenEstimator(model), shift).scores
    assert scores["source"].item() == pytest.approx(model.score(shift.X, shift.y))


def test_many_string_classes_on_a_raw_table():
    shift, _ = make_covariate_shift(False, 0, row_count=400)
    y, y_target = (
        np.array(list("abc"))[np.digitize(y, [-1, 1])] for y in (shift.y, shift.y_target)
    )
    shift = shift.replace(y=y, y_target=y_target).map(lambda X: to_mixed_frame(X[:, [1, 0, 2, 2]]))
    model = skda.ResidualCorrectionClassifier()
    names = ["accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]
    scores = estimate(model, shift, scoring=names).scores
    expected = compute_true_scores(shift.fit(model), shift, names)
    assert expected.between(scores["lower"], scores["upper"]).all()


def test_selected_labels_are_reported():
    shift, model = make_covariate_shift(True)
    is_selected = np.isin(range(1500), skda.select_samples(model, shift.X_target, 50))
    with pytest.warns(UserWarning, match="no random sample"):
        report = estimate(model, shift, y_target=np.where(is_selected, shift.y_target, None))
    assert "NOT a random sample" in report.to_html()


def test_report_prints_its_scores_and_assumptions():
    shift, model = make_covariate_shift(True, row_count=100)
    report = estimate(model, shift, baseline=DummyClassifier(), confidence_level=0.8)
    for text in (repr(report), report._repr_html_()):
        for part in (f"{report.scores['upper'].item():.3f}", "80% intervals", "Gains", "P(y | X)"):
            assert part in text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scoring": "r2"}, "Choose from 'accuracy'"),
        ({"scoring": []}, "not supported"),
        ({"estimator": LinearSVC(), "scoring": "neg_log_loss"}, "requires predict_proba"),
        ({"estimator": LogisticRegression}, "estimator must be a scikit-learn classifier"),
        ({"estimator": FrozenEstimator(LogisticRegression())}, "not fitted"),
        ({"baseline": LinearRegression()}, "both be classifiers"),
        ({"confidence_level": 90}, "confidence_level"),
        ({"X_target": None}, "X_target is None"),
        ({"X_target": np.zeros((3, 3))}, r"X_target has 3 row\(s\)"),
        ({"X_target": np.zeros((50, 2))}, "estimate_performance is expecting 3 features"),
        ({"y_target": [0, 1]}, "y_target has shape"),
        ({"estimator": LogisticRegression(), "X": None, "y": None}, "FrozenEstimator"),
        ({"X": None, "y": None}, "Pass X and y, or at least 10 labels"),
    ],
)
def test_invalid_arguments(changes, message):
    shift, model = make_covariate_shift(True, row_count=50)
    arguments = {"estimator": model, "X": shift.X, "y": shift.y, "X_target": shift.X_target}
    with pytest.raises((ValueError, TypeError), match=message):
        skda.estimate_performance(**arguments | changes)
