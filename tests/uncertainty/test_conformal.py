import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import to_mixed_frame
from hypothesis import given
from hypothesis import strategies as st
from known_shifts import make_covariate_shift, make_label_shift
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import skda
from skda import ConformalClassifier, ConformalRegressor
from skda.uncertainty._conformal import compute_conformal_quantile

for_both_types = pytest.mark.parametrize("is_classification", [True, False])


def make_conformal(is_classification, model, **params):
    cls = ConformalClassifier if is_classification else ConformalRegressor
    return cls(estimator=model, random_state=0, **params)


def predict_region(model, X):
    return model.predict_set(X) if hasattr(model, "predict_set") else model.predict_interval(X)


def compute_coverage(model, X, y):
    region = predict_region(model, X)
    if region.dtype == bool:
        return region[np.arange(len(y)), y].mean()
    return ((region[..., 0] <= y) & (y <= region[..., 1])).mean()


@given(st.integers(1, 60), st.sampled_from([50, 80, 90, 95]))
def test_unweighted_quantile_has_the_split_conformal_rank(count, percent):
    scores = np.random.default_rng(0).permutation(count)[:, None] + 1.0
    rank = -(-(count + 1) * percent // 100)
    quantile = compute_conformal_quantile(scores, np.ones(count), 1 - percent / 100)
    assert quantile == (rank if rank <= count else np.inf)


def test_weighted_quantile_at_known_values():
    scores, weights = np.array([[1.0], [2], [3]]), np.array([1.0, 1, 2])  # one more weighs 1.5
    quantiles = [compute_conformal_quantile(scores, weights, rate)[0] for rate in (0.7, 0.5, 0.2)]
    assert quantiles == [2, 3, np.inf]


@for_both_types
@pytest.mark.parametrize("mean", [0, 1.2])
def test_coverage_under_covariate_shift(is_classification, mean):
    shift, frozen = make_covariate_shift(is_classification, mean)
    model = shift.fit(make_conformal(is_classification, frozen))
    assert 0.88 < compute_coverage(model, shift.X_target, shift.y_target) < 0.97
    assert compute_coverage(model.as_source(), shift.X, shift.y) == pytest.approx(0.9, abs=0.015)


def test_coverage_under_label_shift():
    shift, frozen = make_label_shift()
    model = shift.fit(make_conformal(True, frozen))
    assert compute_coverage(model.as_source(), shift.X_target, shift.y_target) < 0.7
    assert 0.87 < compute_coverage(model, shift.X_target, shift.y_target) < 0.94


def test_width_follows_the_noise():
    shift, frozen = make_covariate_shift(False, 0)
    intervals = shift.fit(make_conformal(False, frozen)).predict_interval([[-1, 0, 0], [1, 0, 0]])
    narrow, wide = np.diff(intervals).ravel()
    assert wide > 2 * narrow


@for_both_types
@pytest.mark.parametrize("has_source", [True, False])
def test_target_labels_restore_coverage_under_concept_shift(is_classification, has_source):
    shift, frozen = make_covariate_shift(is_classification, 0)
    shift = shift.replace(y_target=1 - shift.y_target)
    model = make_conformal(is_classification, frozen)
    assert compute_coverage(shift.fit(model), shift.X_target, shift.y_target) < 0.5
    shift = shift if has_source else shift.replace(X=None, y=None)
    fitted = shift.fit(model, y_target=shift.make_partial_labels(300))
    assert 0.86 < compute_coverage(fitted, shift.X_target, shift.y_target) < 0.96


def test_fewer_labels_than_the_level_requires_only_widen():
    shift, frozen = make_covariate_shift(False, 0)
    shift = shift.replace(y_target=shift.y_target + 20)
    model = shift.fit(make_conformal(False, frozen), y_target=shift.make_partial_labels(3))
    assert compute_coverage(model, shift.X_target[:3], shift.y_target[:3] - 1e-9) == 1
    with pytest.raises(ValueError, match=r"3 label\(s\).*requires 9"):
        shift.replace(X=None, y=None).fit(model, y_target=shift.make_partial_labels(3))


def test_labels_selected_by_uncertainty_keep_the_coverage():
    shift, frozen = make_covariate_shift(True, 2)
    is_selected = np.isin(range(1500), skda.select_samples(frozen, shift.X_target, 50))
    y_target = np.where(is_selected, shift.y_target, None)
    model = shift.fit(make_conformal(True, frozen), y_target=y_target)
    assert compute_coverage(model, shift.X_target, shift.y_target) > 0.87
    with pytest.warns(UserWarning, match="random labels"):
        shift.replace(X=None, y=None).fit(model, y_target=y_target)


def test_irrelevant_column_does_not_widen_the_intervals():
    shift, frozen = make_covariate_shift(False, 0)
    model = shift.fit(make_conformal(False, frozen))
    widths = np.diff(model.predict_interval([[0, 0, 0], [0, 0, 100]])).ravel()
    assert widths[1] < 1.3 * widths[0]


@for_both_types
def test_memorizing_model_is_cross_fitted(is_classification):
    shift, _ = make_covariate_shift(is_classification, 0, row_count=600)
    model = KNeighborsClassifier() if is_classification else KNeighborsRegressor()
    model = make_conformal(is_classification, model.set_params(weights="distance"))
    for y_target in (None, shift.make_partial_labels(200)):
        fitted = shift.fit(model, y_target=y_target)
        assert compute_coverage(fitted, shift.X_target[200:], shift.y_target[200:]) > 0.85


def test_corrected_frozen_model_keeps_its_correction():
    shift, frozen = make_covariate_shift(False, 0)
    shift = shift.replace(y_target=shift.y_target + 20)
    model = make_conformal(False, skda.ResidualCorrectionRegressor(estimator=frozen))
    fitted = shift.fit(model, y_target=shift.make_partial_labels(100))
    assert compute_coverage(fitted, shift.X_target, shift.y_target) > 0.84
    assert np.diff(fitted.predict_interval(shift.X_target)).mean() < 6


@for_both_types
@pytest.mark.parametrize(("mean", "source_count"), [(30, 1500), (0, 8)])
def test_no_overlap_or_too_few_samples_give_unbounded_regions(
    is_classification, mean, source_count
):
    shift, frozen = make_covariate_shift(is_classification, mean)
    shift = shift.replace(X=shift.X[:source_count], y=shift.y[:source_count])
    with pytest.warns(UserWarning, match="unbounded"):
        model = shift.fit(make_conformal(is_classification, frozen))
    assert compute_coverage(model, shift.X_target, shift.y_target) == 1


def test_samples_outside_the_source_get_wider_intervals():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    X[1500:, 0] += 8
    y = X[:, 0] + rng.normal(0, 0.1, 2000)
    model = make_conformal(False, DecisionTreeRegressor()).fit(
        X[:1000], y[:1000], X_target=X[1000:]
    )
    assert compute_coverage(model, X[1500:], y[1500:]) > 0.9
    assert np.diff(model.predict_interval(X[1000:1500])).mean() < 1


def test_column_that_names_the_domain_is_not_a_lack_of_overlap():
    shift, _ = make_covariate_shift(False, 0, row_count=300)
    X, X_target = (
        pd.DataFrame(shift.X).add_prefix("x"),
        pd.DataFrame(shift.X_target).add_prefix("x"),
    )
    model = make_conformal(False, None)
    assert (
        model.fit(X.assign(site="a"), shift.y, X_target=X_target.assign(site="b")).coverage_ > 0.9
    )


def test_several_outputs_have_their_own_intervals():
    shift, _ = make_covariate_shift(False, 0, row_count=400)
    y, y_target = (np.c_[y, 1000 * y] for y in (shift.y, shift.y_target))
    model = shift.replace(y=y).fit(make_conformal(False, None))
    intervals = model.predict_interval(shift.X_target)
    assert_allclose(intervals[:, 1], 1000 * intervals[:, 0], rtol=1e-3, atol=1)
    assert compute_coverage(model, shift.X_target, y_target) > 0.85


@for_both_types
def test_pipeline_transforms_the_samples(is_classification):
    shift, _ = make_covariate_shift(is_classification, row_count=200)
    model = make_conformal(is_classification, None)
    pipeline = shift.fit(skda.make_pipeline(StandardScaler(), clone(model)))
    scaled = shift.map(pipeline[0].transform)
    expected = predict_region(scaled.fit(model), scaled.X_target)
    assert_array_equal(predict_region(pipeline, shift.X_target), expected)


@for_both_types
def test_raw_table_with_a_frozen_skda_model_and_weights(is_classification):
    shift, _ = make_covariate_shift(is_classification, row_count=300)
    shift = shift.map(lambda X: to_mixed_frame(X[:, [1, 0, 2, 2]]))
    inner = skda.CORALClassifier() if is_classification else skda.CORALRegressor()
    model = make_conformal(is_classification, FrozenEstimator(shift.fit(inner)))
    fitted = shift.fit(model, sample_weight=np.linspace(1, 2, 300))
    loaded = pickle.loads(pickle.dumps(fitted))
    actual = predict_region(loaded, shift.X_target.iloc[:, ::-1])
    assert_array_equal(actual, predict_region(fitted, shift.X_target))
