from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import make_shift, make_small_estimator, to_mixed_frame
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import skda
from skda.model_selection import (
    TargetSearchCV,
    cross_validate_target,
    forward_in_time,
    leave_one_domain_out,
)

SHIFT = make_shift(LogisticRegression())
DOMAINS = np.array(["north", "east", "south"])[np.arange(120) % 3]


class SpyClassifier(ClassifierMixin, BaseEstimator):
    """Records the inputs of each fit and score. The first column identifies a sample."""

    calls: ClassVar[list] = []

    def fit(self, X, y, X_target=None, y_target=None):
        self.fit_inputs_ = {"source": X[:, 0], "target": X_target[:, 0], "y_target": y_target}
        return self

    def score(self, X, y):
        self.calls.append(self.fit_inputs_ | {"test": X[:, 0], "y_test": y})
        return 0.0


@given(st.lists(st.sampled_from(["a", "b", None]), min_size=4, max_size=30), st.integers(2, 4))
def test_held_out_labels_never_reach_the_fit(labels, cv):
    labels = np.array([*labels, *"abab"], dtype=object)
    SpyClassifier.calls = []
    X = np.arange(len(labels))[:, None]
    cross_validate_target(SpyClassifier(), X[:2], ["a", "b"], X_target=X, y_target=labels, cv=cv)
    for call in SpyClassifier.calls:
        expected = labels.copy()
        expected[call["test"]] = None
        assert_array_equal(call["y_target"], expected)
        assert_array_equal(call["y_test"], labels[call["test"]])
        assert_array_equal(call["target"], X[:, 0])
    test_indices = np.sort(np.concatenate([call["test"] for call in SpyClassifier.calls]))
    assert_array_equal(test_indices, np.flatnonzero(pd.notna(labels)))


def test_memorizing_model_scores_at_chance_level():
    random_labels = np.random.default_rng(0).integers(2, size=90)
    model = skda.FeatureAugmentationClassifier(estimator=DecisionTreeClassifier())
    assert SHIFT.replace(y_target=random_labels).score(model, y_target=random_labels) > 0.95
    results = cross_validate_target(
        model, SHIFT.X, SHIFT.y, X_target=SHIFT.X_target, y_target=random_labels
    )
    assert results["test_score"].mean() < 0.65


def test_frames_with_several_metrics_in_parallel():
    shift = SHIFT.map(to_mixed_frame).map(lambda X: X.set_axis(X.index[::-1]))
    labels = pd.Series(shift.make_partial_labels(30), dtype="Int64")
    options = {"X_target": shift.X_target, "y_target": labels, "scoring": ["f1", "roc_auc"]}
    model = skda.KMMClassifier(random_state=0)
    sequential, parallel = (
        cross_validate_target(model, shift.X, shift.y, n_jobs=n_jobs, **options)
        for n_jobs in (1, 2)
    )
    assert_allclose(sequential["test_roc_auc"], parallel["test_roc_auc"])
    assert sequential["test_f1"].mean() > 0.7


def test_regression_with_two_outputs():
    shift = make_shift(Ridge())
    y, y_target = (np.c_[labels, -labels] for labels in (shift.y, shift.y_target))
    y_target[20:] = np.nan
    model = skda.TrAdaBoostRegressor()
    results = cross_validate_target(
        model, shift.X, y, X_target=shift.X_target, y_target=y_target, cv=2
    )
    assert results["test_score"].min() > 0.9


@pytest.mark.parametrize("routing", [False, True])
def test_search_by_target_labels(routing):
    grid = {"estimator": [DummyClassifier(), LogisticRegression()]}
    search = TargetSearchCV(skda.CORALClassifier(), grid, cv=LeaveOneOut())
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = SHIFT.fit(
            skda.make_pipeline(StandardScaler(), search), y_target=SHIFT.make_partial_labels()
        )
    assert pipeline[-1].cv_results_["rank_test_score"].tolist() == [2, 1]
    assert pipeline.score(SHIFT.X_target, SHIFT.y_target) > 0.8
    assert pipeline.as_source().predict_proba(SHIFT.X).shape == (120, 2)
    assert pipeline.as_source().score(SHIFT.X, SHIFT.y) > 0.9


def test_invalid_cross_validation_arguments():
    def run_cross_validation(model=None, **params):
        model = model or skda.CORALClassifier()
        cross_validate_target(model, SHIFT.X, SHIFT.y, X_target=SHIFT.X_target, **params)

    with pytest.raises(ValueError, match="make_target_scorer"):
        run_cross_validation(y_target=None)
    with pytest.raises(ValueError, match="y_target has 3 labelled sample"):
        run_cross_validation(y_target=SHIFT.make_partial_labels(3))
    with pytest.raises(ValueError, match="disjoint"):
        run_cross_validation(y_target=SHIFT.make_partial_labels(), cv=[([0, 1], [1, 2])])
    with pytest.raises(TypeError, match="cannot take X_target"):
        run_cross_validation(LogisticRegression(), y_target=SHIFT.make_partial_labels())


def test_held_out_domain_is_the_unlabelled_target():
    SpyClassifier.calls = []
    results = leave_one_domain_out(SpyClassifier(), np.arange(120)[:, None], SHIFT.y, DOMAINS)
    assert results["domain"].tolist() == ["north", "east", "south"]
    for domain, call in zip(results["domain"], SpyClassifier.calls, strict=True):
        assert_array_equal(call["source"], np.flatnonzero(domain != DOMAINS))
        assert_array_equal(call["target"], np.flatnonzero(domain == DOMAINS))
        assert_array_equal(call["test"], call["target"])
        assert call["y_target"] is None


@pytest.mark.parametrize("to_container", [np.array, pd.DataFrame, pl.DataFrame, sparse.coo_array])
def test_unadapted_model_agrees_with_scikit_learn(to_container):
    model = LogisticRegression()
    domains = np.sort(DOMAINS)
    expected = cross_val_score(model, SHIFT.X, SHIFT.y, groups=domains, cv=LeaveOneGroupOut())
    results = leave_one_domain_out(model, to_container(SHIFT.X), list(SHIFT.y), pl.Series(domains))
    assert_allclose(results["test_score"], expected)


def test_weights_and_source_names_reach_the_fit():
    model = make_small_estimator(skda.DANNClassifier)
    weights = np.linspace(0.1, 2, 120)
    is_target = DOMAINS == "north"
    options = {"sample_weight": weights, "pass_domain": True}
    results = leave_one_domain_out(
        model,
        SHIFT.X,
        SHIFT.y,
        DOMAINS,
        scoring=lambda m, X, y: m.predict_proba(X)[0, 0],
        **options,
    )
    expected = clone(model).fit(
        SHIFT.X[~is_target],
        SHIFT.y[~is_target],
        X_target=SHIFT.X[is_target],
        sample_weight=weights[~is_target],
        domain=DOMAINS[~is_target],
    )
    assert results["test_score"][0] == expected.predict_proba(SHIFT.X[is_target])[0, 0]


@given(st.lists(st.integers(0, 12), max_size=40), st.integers(1, 3))
def test_source_contains_all_earlier_samples(times, n_splits):
    times = np.array([*times, 3, 2, 1, 0])
    SpyClassifier.calls = []
    results = forward_in_time(SpyClassifier(), times[:, None], times, times, n_splits=n_splits)
    assert len(SpyClassifier.calls) == n_splits
    for start, end, call in zip(results["start"], results["end"], SpyClassifier.calls, strict=True):
        assert_array_equal(call["source"], times[times < start])
        assert_array_equal(call["target"], times[(times >= start) & (times <= end)])
    assert results["end"][-1] == times.max()


def test_time_dtypes():
    months = np.arange(120) % 4
    model = skda.CORALClassifier(random_state=0)
    names = ["Jan", "Feb", "Mar", "Apr"]
    dates = pd.date_range("2020-01-01", periods=4, freq="MS")[months]

    def compute_scores(time):
        return forward_in_time(model, SHIFT.X, SHIFT.y, time, n_splits=3)["test_score"]

    ordered = pd.Categorical.from_codes(months, names, ordered=True)
    for time in (dates, dates.to_period("M"), dates.tz_localize("UTC"), dates.astype(str), ordered):
        assert_array_equal(compute_scores(time), compute_scores(months))
    for time, message in [
        (np.array(names)[months], "order is unknown"),
        (months % 2, "Lower n_splits"),
        (months[:9], "time has shape"),
        (np.where(months, months, np.nan), "missing values"),
    ]:
        with pytest.raises(ValueError, match=message):
            compute_scores(time)
