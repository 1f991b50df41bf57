"""Self-training: its windows, its training samples, and its gain on a gradual shift."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ShiftedData
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import skda
from skda import NoAdaptationWarning, SelfTrainingClassifier
from skda.shallow._self_training.selection import find_confident_samples
from skda.shallow._self_training.windows import plan_windows


class Spy(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.sample_weight_ = X, y, sample_weight
        return super().fit(X, y, sample_weight)


def draw_clusters(degrees, rng, class_count, noise):
    y = rng.integers(class_count, size=len(degrees))
    angles = np.radians(degrees + 360 * y / class_count)
    return np.c_[rng.normal(np.c_[np.cos(angles), np.sin(angles)], noise), degrees], y


def make_rotation(start=10, stop=180, target_count=1000, class_count=2, noise=0.2):
    """Clusters on the unit circle. Column 2 is their rotation, from -10 to 10 in the source."""
    rng = np.random.default_rng(0)
    source = draw_clusters(rng.uniform(-10, 10, 300), rng, class_count, noise)
    target = draw_clusters(rng.uniform(start, stop, target_count), rng, class_count, noise)
    return ShiftedData(*source, *target)


def make_gradual(**params):
    return SelfTrainingClassifier(**{"index_columns": 2, "random_state": 0} | params)


def drop_index(X):
    return X[:, :2]


def to_frame(X):
    return pd.DataFrame({"angle": X[:, 2], "a": X[:, 0], "b": X[:, 1]})


SHIFT = make_rotation()


def test_windows_start_at_the_source_on_each_side():
    index = np.array([13, -2, 11, 15, -4, 12, -1, 16, 14, -3.0])
    windows, lookup = plan_windows(np.c_[[0.0, 5, 10.2]], np.c_[index], 2)
    values = [sorted(index[window.rows]) for window in windows]
    assert values == [[11, 12], [-2, -1], [13, 14], [-4, -3], [15, 16]]
    assert [window.teacher for window in windows] == [0, 0, 1, 2, 3]
    queries = np.c_[[-99, -1.5, 0.1, 7, 12.4, 12.6, 99]]
    assert lookup.find_models(queries).tolist() == [4, 2, 0, 0, 1, 3, 5]


def test_gap_in_the_source_is_crossed_from_both_ends():
    index = np.arange(1.0, 9)
    windows, _ = plan_windows(np.c_[[0, 9.2]], np.c_[index], 2)
    assert [index[window.rows].tolist() for window in windows] == [[1, 2], [7, 8], [3, 4], [5, 6]]
    assert [window.teacher for window in windows] == [0, 0, 1, 2]


def test_equal_indices_share_a_window():
    index = np.repeat([1.0, 2, 3], [50, 7, 30])
    windows, _ = plan_windows(np.zeros((5, 1)), np.c_[index], 5)
    assert [set(index[window.rows]) for window in windows] == [{1}, {2}, {3}]


def test_windows_partition_two_columns_in_any_unit():
    rng = np.random.default_rng(0)
    source, target = rng.uniform(0, 1, (50, 2)), rng.uniform(1, 9, (800, 2))
    windows, lookup = plan_windows(source, target, 50)
    rows = np.concatenate([window.rows for window in windows])
    assert_array_equal(np.sort(rows), np.arange(800))
    assert all(40 <= len(window.rows) <= 60 for window in windows)
    assert all(window.teacher <= rank for rank, window in enumerate(windows))
    _, rescaled = plan_windows(source * [1, 1024], target * [1, 1024], 50)
    assert_array_equal(rescaled.find_models(target * [1, 1024]), lookup.find_models(target))


def test_least_confident_samples_of_each_class_are_dropped():
    probabilities = np.array([0.9, 0.6, 0.8, 0.7, 0.01, 0.04, 0.02, 0.03])
    is_kept = find_confident_samples(np.c_[1 - probabilities, probabilities], 0.25)
    assert probabilities[~is_kept].tolist() == [0.6, 0.04]
    assert find_confident_samples(np.eye(2)[[0, 0, 1, 1]], 0.5).all()


def test_gradual_fit_equals_a_direct_implementation():
    fitted = SHIFT.fit(make_gradual(estimator=Spy(), n_windows=10, drop_fraction=0.2))
    expected = LogisticRegression().fit(drop_index(SHIFT.X), SHIFT.y)
    windows = np.split(SHIFT.X_target[SHIFT.X_target[:, 2].argsort()], 10)
    for window, actual in zip(windows, fitted.estimators_[1:], strict=True):
        X = drop_index(window)
        y, margins = expected.predict(X), abs(expected.decision_function(X))
        is_kept = pd.Series(margins).groupby(y).rank(pct=True) > 0.2
        expected = LogisticRegression().fit(X[is_kept], y[is_kept])
        assert set(actual.X_[:, 0]) == set(X[is_kept, 0])
        assert_allclose(fitted.predict_proba(window), expected.predict_proba(X), atol=1e-6)
    assert fitted.n_iter_ == 10


@pytest.mark.parametrize("start", [10, -180])
def test_gradual_outperforms_plain_self_training_and_the_source_model(start):
    shift = make_rotation(start, target_count=2000)
    fitted = shift.fit(make_gradual())
    assert fitted.score(shift.X_target, shift.y_target) > 0.97
    assert fitted.score(shift.X, shift.y) > 0.97
    assert fitted.as_source().score(shift.X_target, shift.y_target) < 0.6
    assert shift.map(drop_index).score(SelfTrainingClassifier(random_state=0)) < 0.7


def test_gradual_follows_two_index_columns():
    rng = np.random.default_rng(0)
    index = rng.uniform(-90, 90, (5000, 2))
    X, y = draw_clusters(index.sum(axis=1), rng, 2, 0.2)
    X = np.c_[drop_index(X), index * [1, 1000]]
    is_source = abs(index).max(axis=1) < 20
    shift = ShiftedData(X[is_source], y[is_source], X[~is_source], y[~is_source])
    fitted = shift.fit(make_gradual(index_columns=[2, 3]))
    assert fitted.score(shift.X_target, shift.y_target) > 0.95
    assert fitted.as_source().score(shift.X_target, shift.y_target) < 0.8


def test_plain_self_training_outperforms_the_source_model():
    shift = make_rotation(70, 71).map(drop_index)
    fitted = shift.fit(SelfTrainingClassifier(random_state=0))
    assert fitted.score(shift.X_target, shift.y_target) > 0.99
    assert fitted.as_source().score(shift.X_target, shift.y_target) < 0.97


@pytest.mark.parametrize("index_columns", [None, 2])
def test_noisy_labels_disable_self_training_unless_it_is_forced(index_columns):
    shift = make_rotation(10, 30, noise=1.5)
    model = make_gradual(index_columns=index_columns)
    with pytest.warns(NoAdaptationWarning, match="self_train=True"):
        fitted = shift.fit(model)
    assert fitted.relative_error_ > 0.4
    assert fitted.n_iter_ == 0
    probabilities = fitted.predict_proba(shift.X_target)
    assert_array_equal(probabilities, shift.predict_outputs(model.set_params(self_train=False)))
    forced = shift.predict_outputs(model.set_params(self_train=True))
    assert forced.max(axis=1).mean() > probabilities.max(axis=1).mean() + 0.05


@pytest.mark.parametrize(
    ("estimator", "min_accuracy"),
    # Boosted trees have no margin, so their errors accumulate over the windows.
    [(None, 0.95), (XGBClassifier(n_estimators=5, n_jobs=1), 0.7)],
)
@pytest.mark.parametrize("kept_classes", [[0, 2], [1]])
def test_window_without_a_class_keeps_every_column(estimator, min_accuracy, kept_classes):
    shift = make_rotation(10, 30, class_count=3)
    is_kept = np.isin(shift.y_target, kept_classes)
    fitted = shift.replace(X_target=shift.X_target[is_kept]).fit(make_gradual(estimator=estimator))
    probabilities = fitted.predict_proba(shift.X_target)
    assert probabilities.shape == (1000, 3)
    is_correct = probabilities.argmax(axis=1) == shift.y_target
    assert is_correct[is_kept].mean() > min_accuracy


def test_small_window_keeps_the_samples_of_its_teacher():
    X_target = np.r_[SHIFT.X_target, [[1, 0, -20]]]
    fitted = SHIFT.replace(X_target=X_target).fit(make_gradual(estimator=Spy()))
    assert len(SHIFT.X) + 1 in [len(model.X_) for model in fitted.estimators_]


@pytest.mark.parametrize("index_columns", [None, 2])
def test_target_labels_replace_pseudo_labels_and_are_never_dropped(index_columns):
    y_target = SHIFT.replace(y_target=1 - SHIFT.y_target).make_partial_labels(30)
    model = make_gradual(estimator=Spy(), index_columns=index_columns, drop_fraction=0.5)
    models = SHIFT.fit(model, y_target=y_target).estimators_[1:]
    labels = {x: y for model in models for x, y in zip(model.X_[:, 0], model.y_, strict=True)}
    assert [labels[x] for x in SHIFT.X_target[:30, 0]] == list(y_target[:30])


def test_fully_labelled_target_needs_no_pseudo_labels():
    assert SHIFT.score(make_gradual(), y_target=SHIFT.y_target) > 0.99


def test_class_that_only_target_labels_contain():
    shift = make_rotation(10, 30, class_count=3)
    params = {"sample_weight": shift.y > 0, "y_target": shift.make_partial_labels(100)}
    assert shift.score(make_gradual(), **params) > 0.95


def test_source_predictor_is_the_weighted_source_model():
    weights = np.linspace(0.1, 3, len(SHIFT.y))
    model = make_gradual(estimator=LogisticRegression())
    actual = SHIFT.fit(model, sample_weight=weights).as_source().predict_proba(SHIFT.X_target)
    expected = LogisticRegression().fit(drop_index(SHIFT.X), SHIFT.y, weights)
    assert_allclose(actual, expected.predict_proba(drop_index(SHIFT.X_target)))


def test_cross_validation_scores_the_source_model():
    shift = make_rotation(-10, 10)
    params = {"X_target": shift.X_target, "y_target": 1 - shift.y_target}
    assert cross_val_score(make_gradual(), shift.X, shift.y, params=params, cv=2).min() > 0.95


@pytest.mark.parametrize(
    ("estimator", "convert", "index_columns"),
    [
        (LinearSVC(), sparse.csr_array, -1),
        (KNeighborsClassifier(), lambda X: pl.from_pandas(to_frame(X)), "angle"),
        (HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2), to_frame, "angle"),
    ],
)
def test_wrapped_model_does_not_receive_the_index(estimator, convert, index_columns):
    shift = make_rotation(10, 40, 300).map(convert)
    fitted = shift.fit(make_gradual(estimator=estimator, index_columns=index_columns))
    assert {model.n_features_in_ for model in fitted.estimators_} == {2}
    assert pickle.loads(pickle.dumps(fitted)).score(shift.X_target, shift.y_target) > 0.9


def test_pipeline_passes_a_date_index_to_the_model():
    def to_dated_frame(X):
        return to_frame(X).assign(angle=pd.Timestamp("2020") + pd.to_timedelta(X[:, 2], "D"))

    pipeline = skda.make_pipeline(
        StandardScaler(with_std=False), make_gradual(index_columns="angle")
    )
    assert SHIFT.map(to_dated_frame).score(pipeline) > 0.97


def test_number_of_fits_is_bounded():
    fitted = make_rotation(target_count=20_000).fit(make_gradual(estimator=Spy()))
    assert fitted.n_iter_ == 25
    assert sum(len(model.X_) for model in fitted.estimators_[1:]) < 20_000


def test_invalid_configurations_are_rejected():
    with pytest.raises(ValueError, match="n_windows=3 requires an index"):
        SHIFT.fit(SelfTrainingClassifier(n_windows=3))
    with pytest.raises(TypeError, match="FrozenEstimator"):
        SHIFT.fit(SelfTrainingClassifier(estimator=FrozenEstimator(Spy().fit(SHIFT.X, SHIFT.y))))
    with pytest.raises(TypeError, match="Wrap a model that does not adapt"):
        SHIFT.fit(SelfTrainingClassifier(estimator=skda.CORALClassifier()))
