import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import skda
from skda.datasets import make_shift
from skda.model_selection import TargetSearchCV
from skda.plot import CoverageDisplay, LabelCurveDisplay, PerformanceDisplay, ReliabilityDisplay

SHIFT_PARAMS = {"translation": 1, "noise": 1.5, "n_samples": 120, "random_state": 0}
BINARY = make_shift("blobs", n_classes=2, **SHIFT_PARAMS)
MULTICLASS = make_shift("blobs", n_classes=3, **SHIFT_PARAMS)
REGRESSION = make_shift("blobs", regression=True, **SHIFT_PARAMS)
CLASS_NAMES = np.array(["$\\nonsense$", "_$a^$", "b"])
IS_LABELLED = np.arange(120) % 3 > 0


def mask_labels(y):
    return pd.Series(y, dtype=object).where(IS_LABELLED, None)


def make_table(X):
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": np.where(X[:, 0] > 0, "u", None)})


def draw_label_curve(model, task=BINARY, **params):
    params = {"X_target": task.X_target, "y_target": mask_labels(task.y_true), **params}
    return LabelCurveDisplay.from_estimator(model, task.X, task.y, **params)


@pytest.mark.parametrize("gain", [False, True])
def test_performance_panels_show_the_report(gain):
    report = skda.estimate_performance(
        LogisticRegression(),
        BINARY.X,
        BINARY.y,
        X_target=BINARY.X_target,
        scoring=["accuracy", "neg_log_loss"],
        baseline=DummyClassifier(),
        confidence_level=0.8,
    )
    display = PerformanceDisplay.from_report(report, gain=gain)
    expected = report.gains if gain else report.scores
    for ax, (metric, row) in zip(display.ax_, expected.iterrows(), strict=True):
        values = np.concatenate([line.get_ydata() for line in ax.lines])
        np.testing.assert_array_equal(values, [*row, 0, 0] if gain else row)
        assert ax.get_title() == metric
        assert "80% interval" in ax.get_xticklabels()[1].get_text()


def test_performance_without_source_or_baseline():
    model = FrozenEstimator(BINARY.fit(LogisticRegression()))
    report = skda.estimate_performance(
        model, None, None, X_target=BINARY.X_target, y_target=BINARY.y_true
    )
    assert "no score" in PerformanceDisplay.from_report(report).ax_.get_xticklabels()[0].get_text()
    with pytest.raises(ValueError, match="Pass baseline="):
        PerformanceDisplay.from_report(report, gain=True)
    with pytest.raises(TypeError, match="got a DataFrame"):
        PerformanceDisplay.from_report(report.scores)


@pytest.mark.parametrize("classes", [CLASS_NAMES[:2], np.array([False, True]), np.array([-1, 7])])
def test_binary_reliability_equals_calibration_curve(classes):
    X, X_target = make_table(BINARY.X), make_table(BINARY.X_target + 3)
    y, y_true = classes[BINARY.y], classes[BINARY.y_true]
    model = skda.CORALClassifier().fit(X, y, X_target=X_target)
    display = ReliabilityDisplay.from_estimator(
        model, X, y, X_target, mask_labels(y_true), n_bins=5
    )
    for domain, labels, probabilities in (
        ("source", BINARY.y, model.as_source().predict_proba(X)),
        ("target", BINARY.y_true[IS_LABELLED], model.predict_proba(X_target[IS_LABELLED])),
    ):
        expected = calibration_curve(labels, probabilities[:, 1], n_bins=5, strategy="uniform")
        np.testing.assert_allclose(display.curves[domain][["frequency", "probability"]].T, expected)


def test_multiclass_reliability_has_the_wilson_interval_of_the_accuracy():
    X, y = MULTICLASS.X, MULTICLASS.y
    model = LogisticRegression().fit(X, y)
    (curve,) = ReliabilityDisplay.from_estimator(model, X, y, n_bins=1).curves.values()
    accuracy, confidence = model.score(X, y), model.predict_proba(X).max(axis=1).mean()
    # The bounds solve (accuracy - p)² = z² p (1 - p) / n.
    ratio = 1.959964**2 / len(y)
    bounds = sorted(np.roots([1 + ratio, -2 * accuracy - ratio, accuracy**2]))
    np.testing.assert_allclose(curve.iloc[0], [confidence, accuracy, len(y), *bounds], rtol=1e-6)


def test_reliability_rejects_invalid_input():
    X, y = BINARY.X, BINARY.y
    model = LogisticRegression().fit(X, y)
    for target, message in (
        ((X, None), "Pass both"),
        ((X, [None] * len(X)), "y_target has no labels"),
        ((X, y[:5]), r"y_target.*\(5,\).*X_target"),
        ((X, CLASS_NAMES[y]), "but the classes are 0, 1"),
    ):
        with pytest.raises(ValueError, match=message):
            ReliabilityDisplay.from_estimator(model, X, y, *target)
    with pytest.raises(ValueError, match="both None"):
        ReliabilityDisplay.from_estimator(model, None, None)
    with pytest.raises(ValueError, match="n_bins"):
        ReliabilityDisplay.from_estimator(model, X, y, n_bins=0)
    with pytest.raises(TypeError, match="no predict_proba"):
        ReliabilityDisplay.from_estimator(LinearRegression().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        ReliabilityDisplay.from_estimator(LogisticRegression(), X, y)


def test_set_coverage_of_a_search_over_a_pipeline():
    task = MULTICLASS
    pipeline = skda.make_pipeline(StandardScaler(), skda.ConformalClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"conformalclassifier__confidence_level": [0.8]}, cv=2)
    search.fit(task.X, CLASS_NAMES[task.y], X_target=task.X_target[:100])
    y = mask_labels(CLASS_NAMES[task.y_true])
    y[0] = "unseen"
    display = CoverageDisplay.from_estimator(search, task.X_target, y)
    assert display.confidence_level == 0.8
    assert display.groups.loc["unseen", "coverage"] == 0
    for index, name in enumerate(CLASS_NAMES):
        sets = search.best_estimator_.predict_set(task.X_target[y == name])
        expected = [sets[:, index].mean(), sets.sum() / len(sets), len(sets)]
        np.testing.assert_allclose(
            display.groups.loc[name, ["coverage", "size", "count"]], expected
        )


def test_interval_coverage_by_quantile_of_the_prediction():
    X_target, y_true = make_table(REGRESSION.X_target), REGRESSION.y_true
    model = skda.ConformalRegressor(random_state=0)
    model.fit(make_table(REGRESSION.X), REGRESSION.y, X_target=X_target)
    groups = CoverageDisplay.from_estimator(model, X_target, mask_labels(y_true)).groups
    X, y = X_target[IS_LABELLED], y_true[IS_LABELLED]
    predictions, (lower, upper) = model.predict(X), model.predict_interval(X).T
    bins = np.argsort(predictions).reshape(8, 10)
    np.testing.assert_allclose(groups.index, predictions[bins].mean(axis=1))
    np.testing.assert_allclose(groups["coverage"], (y.clip(lower, upper) == y)[bins].mean(axis=1))
    np.testing.assert_allclose(groups["size"], (upper - lower)[bins].mean(axis=1))


def test_coverage_of_infinite_intervals_and_constant_predictions():
    model = skda.ConformalRegressor(estimator=DummyRegressor(), confidence_level=0.999)
    with pytest.warns(UserWarning, match="unbounded"):
        model.fit(REGRESSION.X, REGRESSION.y, X_target=REGRESSION.X_target)
    display = CoverageDisplay.from_estimator(model, REGRESSION.X_target, REGRESSION.y_true)
    assert display.groups[["coverage", "size"]].to_numpy().tolist() == [[1, np.inf]]
    assert display.ax_[1].get_legend().texts[0].get_text() == "infinite"


def test_coverage_rejects_invalid_input():
    X, y = REGRESSION.X, REGRESSION.y
    with pytest.raises(TypeError, match="no predict_set or predict_interval"):
        CoverageDisplay.from_estimator(LinearRegression().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        CoverageDisplay.from_estimator(skda.ConformalRegressor(), X, y)
    model = skda.ConformalRegressor(random_state=0).fit(X, np.c_[y, y], X_target=X)
    with pytest.raises(ValueError, match="2 outputs"):
        CoverageDisplay.from_estimator(model, X, np.c_[y, y])


class LabelRecordingClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, X_target=None, y_target=None):
        is_labelled = np.zeros(len(X_target), bool) if y_target is None else pd.notna(y_target)
        self.labelled_indices_ = np.flatnonzero(is_labelled)
        self.labels_ = [y_target[index] for index in self.labelled_indices_]
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(X[:, 0] > 0).astype(int)]


def test_label_curve_adds_labels_in_rounds_and_never_fits_on_test_labels():
    calls = []

    def record_call(model, X, y):
        test_indices = [np.flatnonzero((row == BINARY.X_target).all(axis=1))[0] for row in X]
        np.testing.assert_array_equal(y, BINARY.y_true[test_indices])
        np.testing.assert_array_equal(model.labels_, BINARY.y_true[model.labelled_indices_])
        calls.append((set(model.labelled_indices_), frozenset(test_indices)))
        return len(model.labels_)

    params = {"n_labels": [40, 5], "strategy": ["auto", "random"], "n_repeats": 2}
    scores = draw_label_curve(LabelRecordingClassifier(), scoring=record_call, **params).scores
    assert scores["score"].tolist() == scores["n_labels"].tolist() == [0, 5, 40] * 4
    train_sets, test_sets = zip(*calls, strict=True)
    assert all(train.isdisjoint(test) for train, test in calls)
    assert train_sets[1] < train_sets[2]
    assert train_sets[1] != train_sets[4]
    assert train_sets[2] | test_sets[2] == set(np.flatnonzero(IS_LABELLED))
    assert len(set(test_sets[:6])) == 1
    assert len(set(test_sets)) == 2


def test_label_curve_on_raw_tables_is_reproducible():
    X, X_target = make_table(BINARY.X), make_table(BINARY.X_target)
    y, y_target = CLASS_NAMES[BINARY.y], mask_labels(CLASS_NAMES[BINARY.y_true])
    params = {"X_target": X_target, "y_target": y_target, "n_labels": [10], "n_repeats": 2}
    by_name, by_callable = (
        LabelCurveDisplay.from_estimator(skda.CORALClassifier(), X, y, scoring=scoring, **params)
        for scoring in (
            "balanced_accuracy",
            lambda model, X, y: balanced_accuracy_score(y, model.predict(X)),
        )
    )
    pd.testing.assert_frame_equal(by_name.scores, by_callable.scores)
    expected = by_name.scores["score"].to_numpy().reshape(2, 2).mean(axis=0)
    np.testing.assert_allclose(by_name.ax_.lines[0].get_ydata(), expected)


def test_label_curve_of_a_regression_pipeline_with_default_counts():
    model = skda.make_pipeline(StandardScaler(), skda.CORALRegressor())
    display = draw_label_curve(model, REGRESSION, n_repeats=1)
    assert display.scores["n_labels"].tolist() == [0, 8, 16, 24, 32, 40]
    assert display.ax_.get_ylabel() == "held-out target R²"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_labels": [41]}, "from 0 to 40"),
        ({"n_labels": [-1]}, "n_labels must be"),
        ({"n_labels": 5}, "n_labels must be"),
        ({"strategy": ["auto", "margin"]}, "strategy must be"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"scoring": ["accuracy"]}, "scoring"),
        ({"y_target": [0, 1] + [None] * 118}, "at least 4"),
    ],
)
def test_label_curve_rejects_invalid_arguments(params, message):
    with pytest.raises(ValueError, match=message):
        draw_label_curve(LabelRecordingClassifier(), **params)


@pytest.mark.filterwarnings("error::skda.NoAdaptationWarning")
@pytest.mark.parametrize("cls", [skda.FeatureAugmentationClassifier, skda.TrAdaBoostClassifier])
def test_label_curve_of_a_method_that_requires_target_labels(cls):
    scores = draw_label_curve(cls(), n_labels=[10], n_repeats=1).scores
    assert scores["n_labels"].tolist() == [0, 10]
    assert (scores["score"] > 0.6).all()


def test_label_curve_rejects_unsupported_estimators():
    with pytest.raises(TypeError, match="0 target labels"):
        draw_label_curve(TargetSearchCV(skda.CORALClassifier(), {}))
    with pytest.raises(TypeError, match="does not use y_target"):
        draw_label_curve(LogisticRegression())
