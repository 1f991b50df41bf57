import pickle

import numpy as np
import pytest
from helpers import ShiftedData, make_shift, make_small_estimator, predict_outputs, to_mixed_frame
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skda
from skda import AutoAdaptClassifier, AutoAdaptRegressor

SHIFT = make_shift(LogisticRegression())
for_both_estimators = pytest.mark.parametrize("cls", [AutoAdaptClassifier, AutoAdaptRegressor])

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")


def make_auto(*candidates, cls=AutoAdaptClassifier, **params):
    return cls(candidates=list(candidates) or None, max_steps=40, random_state=0, **params)


def make_blobs(positive_fraction, seed, row_count=600):
    rng = np.random.default_rng(seed)
    y = rng.random(row_count) < positive_fraction
    return rng.normal(size=(row_count, 3)) + rng.normal(size=(row_count, 1)) + 2 * y[:, None], y


def get_fitted_names(model):
    leaderboard = model.leaderboard_
    return set(leaderboard.index[leaderboard["fit_time"] > 0])


@for_both_estimators
def test_default_candidates_on_a_raw_table_with_every_argument(cls):
    shift = make_shift(cls()).map(to_mixed_frame)
    model = shift.fit(
        make_auto(cls=cls),
        y_target=shift.make_partial_labels(45),
        sample_weight=np.linspace(0, 2, 120),
        domain=["a", "b"] * 60,
        domain_target=["c", "d"] * 45,
    )
    assert model.score(shift.X_target, shift.y_target) > 0.75
    assert set(model.leaderboard_["target_error"].dropna().index) == get_fitted_names(model)
    assert {"mapped linear", "trees", "DANN"} <= get_fitted_names(model)
    restored = pickle.loads(pickle.dumps(model))
    assert restored.leaderboard_.equals(model.leaderboard_)
    assert_allclose(
        predict_outputs(restored, shift.X_target), predict_outputs(model, shift.X_target)
    )


@for_both_estimators
def test_default_candidates_on_a_wide_sparse_table(cls):
    shift = make_shift(cls()).map(lambda X: sparse.csr_array(np.tile(X, 70)))
    assert shift.score(make_auto(cls=cls)) > 0.8


def test_default_candidates_with_two_outputs():
    shift = make_shift(LinearRegression())
    y, y_target = (np.c_[labels, 1e6 * labels] for labels in (shift.y, shift.y_target))
    assert shift.replace(y=y, y_target=y_target).score(make_auto(cls=AutoAdaptRegressor)) > 0.9


def test_prediction_is_the_weighted_average():
    model = SHIFT.fit(make_auto())
    leaderboard = model.leaderboard_
    kept = leaderboard[leaderboard["weight"] > 0]
    predictions = [model.estimators_[name].predict_proba(SHIFT.X_target) for name in kept.index]
    average = np.tensordot(kept["weight"], predictions, 1)
    assert_allclose(model.predict_proba(SHIFT.X_target), average, atol=1e-6)
    assert leaderboard["reason"].str.startswith("kept").equals(leaderboard["weight"] > 0)
    assert {"DANN", "trees", "network"} <= get_fitted_names(model)


def test_only_unadapted_candidates_are_fitted_without_a_shift():
    model = ShiftedData(*make_blobs(0.5, 0), *make_blobs(0.5, 1)).fit(make_auto())
    assert (model.family_, get_fitted_names(model)) == ("none", {"linear", "trees", "network"})
    assert model.leaderboard_.loc["DANN", "reason"] == "not fitted: no shift detected"


def test_label_shift_is_corrected():
    shift = ShiftedData(*make_blobs(0.7, 0), *make_blobs(0.1, 1))
    model = shift.fit(make_auto())
    assert model.family_ == "label shift"
    baseline_score = (
        LogisticRegression().fit(shift.X, shift.y).score(shift.X_target, shift.y_target)
    )
    assert model.score(shift.X_target, shift.y_target) > baseline_score + 0.1


def test_unit_change_is_corrected_with_target_labels():
    X_target, y_target = make_blobs(0.5, 1)
    shift = ShiftedData(*make_blobs(0.5, 0), X_target * [1, 9 / 5, 100] + [0, 32, 0], y_target)
    model = shift.fit(make_auto(), y_target=shift.make_partial_labels(20))
    assert model.family_ == "mapping"
    assert model.score(shift.X_target, y_target) > 0.72
    assert model.as_source().score(shift.X, shift.y) > 0.72


@pytest.mark.parametrize(
    ("cls", "min_score"), [(AutoAdaptClassifier, 0.95), (AutoAdaptRegressor, 0)]
)
def test_covariate_shift_is_not_removed_by_a_mapping(cls, min_score):
    def make_domain(mean, seed):
        x0, noise, x2 = np.random.default_rng(seed).normal([[mean], [0], [0]], 1, (3, 500))
        y = x0 + x2
        return np.c_[x0, x0 + noise / 3, x2], y if cls is AutoAdaptRegressor else y > 0.5

    shift = ShiftedData(*make_domain(0, 0), *make_domain(4, 1))
    model = shift.fit(make_auto(cls=cls))
    assert model.family_ == "mapping"
    assert model.score(shift.X_target, shift.y_target) > min_score


def test_custom_candidates_receive_the_original_table_and_labels():
    shift = SHIFT.map(to_mixed_frame).replace(y=np.array(["no", "yes"])[SHIFT.y])
    svc = make_pipeline(make_column_transformer(("passthrough", ["a"])), SVC())
    trees = HistGradientBoostingClassifier(max_iter=20, class_weight={0: 1, 1: 1})
    trees = make_pipeline(make_column_transformer(("passthrough", ["a", "c"])), trees)
    model = shift.fit(make_auto(svc, trees, ("custom", skda.KMMClassifier())))
    assert set(model.leaderboard_.index) == {"Pipeline", "Pipeline 2", "custom"}
    assert np.mean(model.predict(shift.X_target) == np.array(["no", "yes"])[SHIFT.y_target]) > 0.8
    assert not hasattr(svc[-1], "classes_")


def test_custom_candidate_with_the_default_candidates():
    assert {"SVC", "linear"} <= get_fitted_names(SHIFT.fit(make_auto("default", SVC())))


@pytest.mark.parametrize("label_count", [0, 20])
def test_constant_candidate_is_dropped(label_count):
    model = SHIFT.fit(
        make_auto(DummyClassifier(), SVC()), y_target=SHIFT.make_partial_labels(label_count)
    )
    assert list(model.estimators_) == ["SVC"]
    shift = make_shift(LinearRegression())
    model = shift.fit(
        make_auto(DummyRegressor(), LinearRegression(), cls=AutoAdaptRegressor),
        y_target=shift.make_partial_labels(label_count),
    )
    assert model.leaderboard_.loc["DummyRegressor", "reason"].startswith("dropped")


def test_target_labels_select_between_mapping_and_no_adaptation():
    X, X_target = np.random.default_rng(0).normal([[[0]], [[3]]], 1, (2, 200, 1))
    model = make_auto(LinearRegression(), skda.CORALRegressor(), cls=AutoAdaptRegressor)
    for offset, expected in [(0, "LinearRegression"), (3, "CORALRegressor")]:
        shift = ShiftedData(X, X[:, 0], X_target, X_target[:, 0] - offset)
        assert list(shift.fit(model, y_target=shift.make_partial_labels(6)).estimators_) == [
            expected
        ]


class NaNClassifier(LogisticRegression):
    def predict_proba(self, X):
        return np.nan * super().predict_proba(X)


class InterruptedClassifier(LogisticRegression):
    def fit(self, X, y):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("broken", "message"),
    [(LogisticRegression(tol=-1), "'tol' parameter"), (NaNClassifier(), "NaN or infinity")],
)
def test_failing_candidate(broken, message):
    with pytest.warns(FitFailedWarning, match=message):
        model = SHIFT.fit(make_auto(("broken", broken), SVC()))
    assert message in model.leaderboard_.loc["broken", "reason"]
    assert model.score(SHIFT.X_target, SHIFT.y_target) > 0.8
    with pytest.raises(ValueError, match=f"(?s)Every candidate failed.*{message}"):
        SHIFT.fit(make_auto(broken))


def test_exhausted_time_budget_keeps_only_the_first_candidate():
    model = SHIFT.fit(make_auto(time_budget=1e-6))
    assert list(model.estimators_) == ["linear"]
    assert model.leaderboard_.loc["network", "reason"] == "skipped: time_budget"
    assert model.score(SHIFT.X_target, SHIFT.y_target) > 0.8


def test_ample_time_budget_changes_nothing():
    expected = SHIFT.predict_outputs(make_auto())
    assert_allclose(SHIFT.predict_outputs(make_auto(time_budget=1e6)), expected)


def test_target_labels_correct_an_offset_that_no_candidate_has():
    shift = make_shift(LinearRegression())
    shift = shift.replace(y_target=shift.y_target + 10)
    model = make_auto(LinearRegression(), cls=AutoAdaptRegressor)
    model = shift.fit(model, y_target=shift.make_partial_labels(10))
    assert model.score(shift.X_target, shift.y_target) > 0.95
    assert model.as_source().score(shift.X, shift.y) > 0.99


def test_keyboard_interrupt_propagates():
    with pytest.raises(KeyboardInterrupt):
        SHIFT.fit(make_auto(InterruptedClassifier(), SVC()))


def test_parallel_fit_equals_sequential_fit():
    model = make_small_estimator(AutoAdaptClassifier)
    expected = SHIFT.predict_outputs(model)
    assert_allclose(SHIFT.predict_outputs(model.set_params(n_jobs=2)), expected, atol=1e-5)


def test_class_with_one_sample():
    y = np.r_[2, SHIFT.y[1:]]
    probabilities = SHIFT.replace(y=y).predict_outputs(make_auto())
    assert probabilities.shape == (90, 3)
    assert np.mean(probabilities.argmax(axis=1) == SHIFT.y_target) > 0.8


def test_invalid_candidates():
    for entry in (LinearRegression(), SVC, "svm", ("name", None)):
        with pytest.raises(TypeError, match="must be a classifier"):
            SHIFT.fit(make_auto(entry))
    with pytest.raises(ValueError, match="duplicate names: 'a'"):
        SHIFT.fit(make_auto(("a", SVC()), ("a", SVC())))
    with pytest.raises(ValueError, match="is empty"):
        SHIFT.fit(AutoAdaptClassifier(candidates=[]))
    with pytest.raises(ValueError, match="No model in candidates supports domain"):
        SHIFT.fit(make_auto(SVC()), domain=["a", "b"] * 60)


def test_unavailable_device_raises():
    model = make_small_estimator(AutoAdaptClassifier, device="cuda:99")
    with pytest.raises(ValueError, match="cuda:99"):
        make_shift(model).fit(model)
