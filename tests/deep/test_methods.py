"""Checks that apply to every adaptive deep method that skda exports."""

import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import (
    ShiftedData,
    assert_predictions_close,
    get_all_estimators,
    is_indexed,
    make_shift,
    make_small_estimator,
    predict_outputs,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from skorch.callbacks import Callback
from torch import nn

import skda
from skda.deep import Adaptive

# The methods that require a continuous index are tested in test_cida.py.
METHODS = [c for c in get_all_estimators() if issubclass(c, Adaptive) and not is_indexed(c)]


@pytest.fixture(params=METHODS, ids=lambda cls: cls.__name__)
def model(request):
    return make_small_estimator(request.param)


def make_baseline(model):
    cls = skda.SourceOnlyClassifier if is_classifier(model) else skda.SourceOnlyRegressor
    shared = {k: v for k, v in model.get_params().items() if k in cls().get_params()}
    return cls(**{k: v for k, v in shared.items() if k != "nwd_weight"})


def test_weight_zero_is_source_only_and_the_default_is_not(model, shift):
    expected = shift.predict_outputs(make_baseline(model))
    loss_only = clone(model).set_params(shift_decay=0, early_stopping=False)
    assert not np.allclose(
        shift.predict_outputs(loss_only), shift.predict_outputs(make_baseline(loss_only)), atol=1e-4
    )
    assert_array_equal(shift.predict_outputs(model.set_params(adaptation_weight=0)), expected)


def test_each_network_uses_its_own_adaptation_weight(model, shift):
    def get_network_features(weights):
        model.set_params(n_networks="auto", adaptation_weight=weights, max_steps=10)
        return np.split(shift.fit(model).transform(shift.X_target), len(weights), axis=1)

    (single,) = get_network_features([0.3])
    uniform = get_network_features([0.3, 0.3])
    mixed = get_network_features([0.3, 1.0])
    assert abs(mixed[0] - single).mean() < 3e-4  # Adam amplifies rounding in a few inactive units
    assert not np.allclose(mixed[1], uniform[1], atol=2e-3)


def test_label_shift_is_used_by_the_methods_that_align_marginals(model, shift):
    if type(model).__name__.startswith(("MCC", "MCD", "MME", "DALN", "DLID")):
        assert "label_shift" not in model.get_params()
    else:
        uncorrected = shift.predict_outputs(clone(model).set_params(label_shift=None))
        assert not np.allclose(uncorrected, shift.predict_outputs(model), atol=1e-5)


def test_nwd_weight_changes_every_classifier(classifier):
    if "nwd_weight" not in classifier.get_params():
        pytest.skip("not a deep method")
    shift = make_shift(classifier)
    without_nwd = shift.predict_outputs(classifier.set_params(nwd_weight=0))
    assert not np.allclose(
        shift.predict_outputs(classifier.set_params(nwd_weight=0.5)), without_nwd, atol=1e-3
    )


def test_user_modules_with_named_domains_and_early_stopping(model, shift):
    encoder = nn.Sequential(nn.Linear(4, 12), nn.BatchNorm1d(12), nn.ReLU(), nn.Dropout(0.05))
    parts = {"encoder": encoder, "head": nn.LazyLinear(2 if is_classifier(model) else 1)}
    if "critic" in model.get_params():
        parts["critic"] = nn.Sequential(nn.LazyLinear(8), nn.ReLU(), nn.Linear(8, 1))
    model.set_params(max_steps=100, early_stopping=True, **parts)
    names = {"domain": np.arange(120) % 3, "domain_target": np.arange(90) % 2}
    fitted = shift.fit(model, y_target=shift.make_partial_labels(), **names)
    assert fitted.score(shift.X_target, shift.y_target) > 0.6
    assert encoder[1].num_batches_tracked == 0
    loaded = pickle.loads(pickle.dumps(fitted))
    for actual, expected in ((loaded, fitted), (loaded.as_source(), fitted.as_source())):
        assert_predictions_close(
            predict_outputs(actual, shift.X), predict_outputs(expected, shift.X)
        )


def test_only_methods_with_a_source_encoder_have_a_separate_source_predictor(model, shift):
    fitted = shift.fit(model)
    has_source_encoder = type(model).__name__.startswith(("ADDA", "AdaBN"))
    assert (fitted.as_source() is not fitted) == has_source_encoder
    source_outputs = predict_outputs(fitted.as_source(), shift.X)
    assert np.allclose(source_outputs, predict_outputs(fitted, shift.X)) != has_source_encoder
    features = clone(model).fit_transform(shift.X, shift.y, X_target=shift.X_target)
    assert_array_equal(features, fitted.as_source().transform(shift.X))


def make_offset_features(model, row_count=400):
    """Twelve noisy measurements of one quantity. In the target, four of them have an offset."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=2 * row_count)
    y = rng.integers(2, size=2 * row_count) if is_classifier(model) else signal
    X = (1.2 * y if is_classifier(model) else y)[:, None] + 0.7 * rng.normal(
        size=(2 * row_count, 12)
    )
    X[row_count:, :4] += 3
    return ShiftedData(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


def make_disjoint_features(model, row_count=400):
    """Each domain has ten informative features of its own, and they share two noisy ones."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2 * row_count)
    X = y[:, None] - 0.5 + rng.normal(size=(2 * row_count, 22)) * np.r_[1, 1, [0.5] * 20]
    X[:row_count, 12:] = X[row_count:, 2:12] = 0
    return ShiftedData(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


def make_target_only_features(model, row_count=400):
    """Six features are informative in both domains, and sixteen better ones in the target only."""
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=2 * row_count)
    X = y[:, None] - 0.5 + rng.normal(size=(2 * row_count, 22)) * np.repeat([1, 0.5], [6, 16])
    X[:row_count, 6:] = 0.2 * rng.normal(size=(row_count, 16))
    return ShiftedData(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


# Methods that need another type of shift, or stronger adaptation than their defaults.
SHIFT_OVERRIDES = {
    "ADDAClassifier": (make_offset_features, {"adaptation_weight": 1.0}),
    "DALNClassifier": (make_disjoint_features, {"adaptation_weight": 0.2}),
    "DANNRegressor": (make_offset_features, {"adaptation_weight": 0.1}),
    "DLIDClassifier": (make_target_only_features, {"adaptation_weight": 0.1}),
    "DLIDRegressor": (make_offset_features, {"adaptation_weight": 1.0, "warm_up": 0.15}),
    "MCDClassifier": (make_offset_features, {"adaptation_weight": 3.0}),
    "MCDRegressor": (make_offset_features, {"adaptation_weight": 1.0}),
    "MDDClassifier": (make_disjoint_features, {"adaptation_weight": 0.1}),
    "MMEClassifier": (make_disjoint_features, {"adaptation_weight": 0.15}),
}


def test_outperforms_source_only_on_a_suitable_shift(model):
    model = type(model)(max_steps=300, n_networks=2, hidden_layer_sizes=(48, 48), random_state=0)
    # The gain must come from the method's own loss.
    model.set_params(shift_decay=0, early_stopping=False, dropout=0.3)
    model.set_params(n_bins=0, learning_rate=0.002)
    model.set_params(device="cpu")  # a GPU draws other dropout masks, as another seed would
    if "label_shift" in model.get_params():
        model.set_params(label_shift=None)
    make_data, params = SHIFT_OVERRIDES.get(type(model).__name__, (make_offset_features, {}))
    shift = make_data(model)
    adapted_error = 1 - shift.score(model.set_params(**params))
    baseline_error = 1 - shift.score(make_baseline(model))
    assert adapted_error < 0.9 * baseline_error


def test_adda_freezes_the_source_encoder_and_head():
    class Snapshot(Callback):
        def on_epoch_end(self, net, **kwargs):
            if net.history[-1, "step"] == 10:
                warm_up_outputs.append(net.predict_proba(shift.X.astype("f4")))

    warm_up_outputs = []
    shift = make_shift(skda.ADDAClassifier())
    encoder = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU())
    head = nn.Sequential(nn.BatchNorm1d(8), nn.Linear(8, 2))
    params = {"encoder": encoder, "head": head, "warm_up": 0.5, "scale_features": False}
    model = make_small_estimator(skda.ADDAClassifier, callbacks=[Snapshot()], **params)
    assert_array_equal(shift.fit(model).as_source().predict_proba(shift.X), warm_up_outputs[0])


@pytest.mark.parametrize("has_user_encoder", [False, True])
def test_adabn_undoes_a_scale_and_an_offset(has_user_encoder):
    layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 8), nn.BatchNorm1d(8)
    params = {"adaptation_weight": 1, "label_shift": None, "scale_features": False}
    encoder = nn.Sequential(*layers) if has_user_encoder else None
    model = make_small_estimator(
        skda.AdaBNClassifier, encoder=encoder, hidden_layer_sizes=(8, 8), **params
    )
    shift = make_shift(model)
    shift = shift.replace(X_target=3 * shift.X + [1, -2, 0, 5])
    fitted = shift.fit(model)
    expected = shift.replace(X_target=shift.X).predict_outputs(model)
    assert_allclose(fitted.predict_proba(shift.X_target), expected, atol=1e-3)
    baseline = shift.fit(make_baseline(model))
    if has_user_encoder:
        adapted, unadapted = (
            copy.deepcopy(m.net_.module_["encoder"]).cpu() for m in (fitted, baseline)
        )
        torch.testing.assert_close([*adapted.parameters()], [*unadapted.parameters()])
        inputs = adapted[0][0](torch.tensor(shift.X_target).float())
        torch.testing.assert_close(adapted[0][1].running_mean, inputs.mean(0))
    assert_array_equal(
        predict_outputs(fitted.as_source(), shift.X), predict_outputs(baseline, shift.X)
    )


def test_m3sda_predicts_a_class_that_one_source_has():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3
    source = rng.integers(3, size=600)
    X = 4 * np.eye(3)[y] + rng.normal(size=(600, 3))
    is_kept = (y < 2) | (source == 0)
    model = make_small_estimator(skda.M3SDAClassifier, max_steps=200)
    assert ShiftedData(X[is_kept], y[is_kept], X, y).score(model, domain=source[is_kept]) > 0.95


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("AdaBN", {"encoder": nn.Linear(4, 8)}, "batch normalization"),
        ("ADDA", {"warm_up": 0}, "warm_up"),
        ("DAN", {"layers": 2}, "an integer from 1 to 1"),
        ("DAN", {"layers": ["x"], "encoder": nn.Sequential(nn.Linear(4, 8))}, r"submodules \('0'"),
        ("DLID", {"n_path_points": 17}, "at least n_path_points"),
    ],
)
def test_unsupported_parameters_raise(name, params, message):
    model = make_small_estimator(getattr(skda, f"{name}Classifier"), **params)
    with pytest.raises(ValueError, match=message):
        make_shift(model).fit(model)
