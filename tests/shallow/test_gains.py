"""Each shallow method outperforms its unadapted model on a shift that meets its assumptions."""

import numpy as np
import pytest
from helpers import ShiftedData
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import skda

ESTIMATOR_TYPES = pytest.mark.parametrize("estimator_type", ["Classifier", "Regressor"])
SCALING_METHODS = pytest.mark.parametrize(
    "name", ["CORAL", "LinearOT", "SubspaceAlignment", "OTMapping", "JDOT"]
)


def compute_gain(name, estimator_type, shift, label_count=0, **params):
    """The target score minus the baseline's. A classifier predicts the sign of the labels."""
    baseline = Ridge()
    if estimator_type == "Classifier":
        baseline = LogisticRegression()
        shift = shift.replace(y=shift.y > 0, y_target=shift.y_target > 0)
    baseline.fit(
        np.r_[shift.X, shift.X_target[:label_count]], np.r_[shift.y, shift.y_target[:label_count]]
    )
    model = getattr(skda, name + estimator_type)(random_state=0, **params)
    fit_params = {"y_target": shift.make_partial_labels(label_count)} if label_count else {}
    return shift.score(model, **fit_params) - baseline.score(shift.X_target, shift.y_target)


def draw_gaussian_domains(feature_count):
    return np.random.default_rng(0).normal(size=(2, 600, feature_count))


@ESTIMATOR_TYPES
@pytest.mark.parametrize(
    "name", ["ImportanceWeighted", "KMM", "KLIEP", "RuLSIF", "NeighborWeighted"]
)
def test_reweighting_improves_a_misspecified_model(name, estimator_type):
    X, X_target = draw_gaussian_domains(2)
    X_target[:, 0] = 1 + X_target[:, 0] / 2
    y, y_target = (rows[:, 1] + rows[:, 0] ** 2 - 1 for rows in (X, X_target))
    assert compute_gain(name, estimator_type, ShiftedData(X, y, X_target, y_target)) > 0.08


@ESTIMATOR_TYPES
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("CORAL", {}),
        ("LinearOT", {}),
        ("SubspaceAlignment", {}),
        ("TCA", {"n_components": 2}),
        ("OTMapping", {}),
        ("OTMapping", {"transport": "exact"}),
        ("JDOT", {}),
    ],
)
def test_mapping_corrects_a_translation(name, params, estimator_type):
    signals = draw_gaussian_domains(1)
    X, X_target = signals + np.random.default_rng(1).normal(size=(2, 600, 3)) / 3
    X_target[:, 0] += 4
    y, y_target = signals[..., 0]
    assert (
        compute_gain(name, estimator_type, ShiftedData(X, y, X_target, y_target), **params) > 0.15
    )


@ESTIMATOR_TYPES
@pytest.mark.parametrize("name", ["FeatureAugmentation", "TrAdaBoost"])
def test_few_target_labels_correct_a_concept_shift(name, estimator_type):
    X, X_target = draw_gaussian_domains(4)
    shift = ShiftedData(X, X @ [1, 1, 1, 1], X_target, X_target @ [1, 1, 1, -1])
    assert compute_gain(name, estimator_type, shift, label_count=30) > 0.1


@pytest.mark.parametrize("method", ["em", "bbse"])
def test_label_shift_recovers_the_target_prior(method):
    rng = np.random.default_rng(0)
    y, y_target = (rng.choice(3, 2000, p=prior) for prior in ([0.6, 0.3, 0.1], [0.1, 0.2, 0.7]))
    X, X_target = (1.5 * np.eye(3)[labels] + rng.normal(size=(2000, 3)) for labels in (y, y_target))
    model = skda.LabelShiftClassifier(method=method, random_state=0).fit(X, y, X_target=X_target)
    assert_allclose(model.target_prior_, [0.1, 0.2, 0.7], atol=0.07)
    baseline_score = LogisticRegression().fit(X, y).score(X_target, y_target)
    assert model.score(X_target, y_target) > baseline_score + 0.1
    model.fit(X, y, X_target=X_target, y_target=y_target)
    assert_allclose(model.target_prior_, np.bincount(y_target) / 2000, atol=0.002)


@pytest.mark.parametrize("method", ["em", "bbse"])
def test_label_shift_with_a_singleton_class(method):
    X, X_target = draw_gaussian_domains(3)
    y = np.r_[2, X[1:, 0] > 0]
    model = skda.LabelShiftClassifier(method=method, random_state=0).fit(X, y, X_target=X_target)
    assert_allclose(model.target_prior_, model.source_prior_, atol=0.06)


@SCALING_METHODS
@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (0.01, 0), (1, 273)])
def test_mapping_corrects_a_change_of_units(name, scale, offset):
    X, X_target = draw_gaussian_domains(5)
    y, y_target = (rows[:, 0] + 0.3 * rows[:, 1] for rows in (X, X_target))
    X_target[:, 0] = scale * X_target[:, 0] + offset
    model = getattr(skda, f"{name}Regressor")(random_state=0).fit(X, y, X_target=X_target)
    assert model.score(X_target, y_target) > 0.93
    assert model.as_source().score(X, y) > 0.8


@SCALING_METHODS
def test_mapping_is_fitted_on_the_weighted_source(name):
    X, X_target = draw_gaussian_domains(2)
    X_target[:, 0] += 1
    shift = ShiftedData(X, X[:, 0] > 1, X_target, X_target[:, 0] > 1)
    model = getattr(skda, f"{name}Classifier")(random_state=0)
    assert shift.score(model, sample_weight=np.exp(X[:, 0])) > 0.9


@pytest.mark.parametrize(("offset", "component_count"), [(3, 4), (0, 5)])
def test_tca_drops_only_the_shifted_direction(offset, component_count):
    X, X_target = draw_gaussian_domains(5)
    X_target[:, 0] += offset
    model = skda.TCARegressor().fit(X, X[:, 1], X_target=X_target)
    mean_difference = model.transform(X).mean(axis=0) - model.transform(X_target).mean(axis=0)
    assert_allclose(mean_difference, np.zeros(component_count), atol=0.2)


@pytest.mark.parametrize(
    ("label_column", "min_score"), [(0, 0.95), (2, 0.65)], ids=["no shift", "concept shift"]
)
def test_tradaboost_with_trees_without_training_errors(label_column, min_score):
    X, X_target = draw_gaussian_domains(5)
    shift = ShiftedData(X, X[:, 0] > 0, X_target, X_target[:, label_column] > 0)
    trees = HistGradientBoostingClassifier(max_iter=15, learning_rate=0.5)
    model = skda.TrAdaBoostClassifier(estimator=trees, n_estimators=4, random_state=0)
    assert shift.score(model, y_target=shift.make_partial_labels(60)) > min_score
