"""Validation sets, weight selection, calibration, and the defaults that depend on them."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import get_all_estimators, is_deep, is_indexed, make_shift, make_small_estimator
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error, recall_score
from skorch.callbacks import Callback, Checkpoint, EpochScoring, LoadInitState, TrainEndCheckpoint
from torch import nn

import skda
from skda import (
    ADDAClassifier,
    CIDAClassifier,
    DANNClassifier,
    DANNRegressor,
    SourceOnlyClassifier,
    SourceOnlyRegressor,
)
from skda.datasets import make_circle

SHIFT = make_shift(DANNClassifier())
RANDOM_LABELS = SHIFT.replace(y=np.random.default_rng(0).integers(2, size=120))


def make_noisy_problem(model, column_count=20, row_count=1000):
    """X, y, X_target and y_target. Two columns explain a small part of the labels' variance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * row_count, column_count))
    y = X[:, 1] - X[:, 2] / 2 + rng.logistic(size=len(X))
    y = (y > 1).astype(int) if is_classifier(model) else y
    return X[:row_count], y[:row_count], X[row_count:], y[row_count:]


def compute_loss(model, X, y):
    if is_classifier(model):
        return log_loss(y, model.predict_proba(X))
    return mean_squared_error(y, model.predict(X))


def test_validation_samples_are_not_trained_on():
    class RecordLabels(Callback):
        monitor = "valid_loss"

        def on_batch_end(self, net, batch=None, training=None, **kwargs):
            labels[training].update(batch[1].ravel().tolist())

    labels = {True: set(), False: set()}
    SHIFT.replace(y=np.arange(120.0)).fit(
        make_small_estimator(DANNRegressor, callbacks=[RecordLabels()])
    )
    assert (len(labels[True]), len(labels[False])) == (108, 12)
    assert not labels[True] & labels[False]


def test_validation_loss_and_weight_selection_share_one_forward_pass():
    class CountEvaluations(Callback):
        def on_train_begin(self, net, **kwargs):
            net.module_["encoder"].register_forward_hook(
                lambda module, *_: is_evaluation.append(not module.training)
            )

    is_evaluation = []
    model = SHIFT.fit(make_small_estimator(SourceOnlyClassifier, callbacks=[CountEvaluations()]))
    assert sum(is_evaluation) == len(model.history_["valid_loss"])


@pytest.mark.parametrize("encoder", [None, nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16))])
def test_each_network_ends_with_the_weights_of_its_own_step(encoder):
    class RecordStates(Callback):
        def on_epoch_end(self, net, **kwargs):
            networks[net.history[-1, "step"]] = copy.deepcopy(net.module_).eval()
            selected_steps[:] = net.selector_.selected_steps

    networks, selected_steps = {}, []
    params = {"max_steps": 100, "n_networks": 6, "encoder": encoder}
    model = RANDOM_LABELS.fit(
        make_small_estimator(SourceOnlyClassifier, callbacks=[RecordStates()], **params)
    )
    assert len(set(selected_steps)) > 1
    x = torch.ones(3, 4, device=model.net_.device)
    for index, step in enumerate(selected_steps):
        expected = networks[step].features(x)[index]
        torch.testing.assert_close(model.net_.module_.features(x)[index], expected)


def test_training_stops_on_noise_after_adaptation_has_full_strength():
    history = RANDOM_LABELS.fit(make_small_estimator(DANNClassifier, max_steps=1000)).history_
    assert history["step"][-1] < 1000
    assert history["adaptation_weight"][0] >= 0.09
    model = make_small_estimator(DANNClassifier, max_steps=100, early_stopping=False)
    assert RANDOM_LABELS.fit(model).history_["step"][-1] == 100


@pytest.mark.parametrize(
    "cls", [cls for cls in get_all_estimators() if is_deep(cls())], ids=lambda cls: cls.__name__
)
def test_no_method_overfits_noisy_labels(cls):
    model = cls(random_state=0, hidden_layer_sizes=(64, 64), n_networks=2)
    model.set_params(**{"index_columns": 0} if is_indexed(model) else {})
    X, y, X_target, y_true = make_noisy_problem(model)
    reference = LogisticRegression() if is_classifier(model) else LinearRegression()
    expected = compute_loss(reference.fit(X, y), X_target, y_true)
    assert compute_loss(model.fit(X, y, X_target=X_target), X_target, y_true) < 1.08 * expected


@pytest.mark.parametrize("cls", [DANNClassifier, DANNRegressor])
def test_wide_input_is_trained_to_the_end_and_calibrated(cls):
    model = cls(random_state=0, hidden_layer_sizes=32, max_steps=300)
    X, y, X_target, y_true = make_noisy_problem(model, 300)
    constant_loss = log_loss(y_true, [y.mean()] * len(y)) if is_classifier(model) else y_true.var()
    model.fit(X, y, X_target=X_target)
    assert model.history_["step"][-1] == 300
    for predictor in (model, pickle.loads(pickle.dumps(model))):
        assert compute_loss(predictor, X_target, y_true) < constant_loss


def test_few_target_labels_are_not_memorized():
    model = DANNClassifier(random_state=0)
    X, y, X_target, y_true = make_noisy_problem(model, 6, 2000)
    without_labels = compute_loss(model.fit(X, y, X_target=X_target), X_target, y_true)
    losses = []
    for draw in range(4):
        y_target = np.where(np.arange(len(y)) // 30 == draw, y_true, np.nan)
        model.fit(X, y, X_target=X_target, y_target=y_target)
        losses.append([compute_loss(m, X_target, y_true) for m in (model.as_source(), model)])
    network_loss, corrected_loss = np.mean(losses, axis=0)
    assert network_loss < 1.01 * without_labels
    assert corrected_loss < 1.025 * without_labels  # without a shift, a correction adds only noise


def test_target_labels_that_contradict_the_source_are_followed():
    X, X_target = np.random.default_rng(0).normal(size=(2, 2000, 4))
    X_target[:, 3] += 4
    y_true = X_target[:, 0] < 0
    y_target = np.where(np.arange(2000) < 100, y_true, np.nan)
    model = DANNClassifier(max_steps=400, random_state=0)
    model.fit(X, X[:, 0] > 0, X_target=X_target, y_target=y_target)
    assert model.score(X_target, y_true) > 0.85


def test_thirty_samples_do_not_give_overconfident_probabilities():
    model = DANNClassifier(random_state=0)
    X, y, X_target, y_true = make_noisy_problem(model, 8)
    assert compute_loss(model.fit(X[:30], y[:30], X_target=X_target), X_target, y_true) < 1


def test_checkpoint_callback_does_not_wait_until_the_network_overfits(tmp_path):
    model = DANNClassifier(callbacks=[Checkpoint(dirname=tmp_path, load_best=True)], random_state=0)
    X, y, X_target, y_true = make_noisy_problem(model)
    expected = compute_loss(LogisticRegression().fit(X, y), X_target, y_true)
    assert compute_loss(model.fit(X, y, X_target=X_target), X_target, y_true) < 1.08 * expected


def test_rare_class_recall_is_robust_to_a_shift_in_irrelevant_columns():
    rng = np.random.default_rng(3)
    y, y_true = rng.random((2, 3000)) < 0.02
    X, X_target = rng.normal(size=(2, 3000, 5))
    X[y, 0] += 4
    X_target[y_true, 0] += 4
    X_target[:, 2:] -= 2
    expected = recall_score(y_true, LogisticRegression().fit(X, y).predict(X_target))
    model = DANNClassifier(random_state=0).fit(X, y, X_target=X_target)
    assert recall_score(y_true, model.predict(X_target)) > expected - 0.1


class NoOpOptimizer(torch.optim.SGD):
    def step(self, closure=None):
        pass


def test_shift_decay_shrinks_weights_by_the_squared_mean_difference():
    X = np.tile([[-1.0], [1], [0], [0]], (25, 3)) * 2**0.5
    X_target = X + np.array([0, 0.5, 9])
    params = {"max_steps": 5, "learning_rate_schedule": "constant", "early_stopping": False}
    params["optimizer"] = NoOpOptimizer
    undecayed, decayed = (
        make_small_estimator(DANNRegressor, warm_up=0, shift_decay=strength, **params)
        .fit(X, X[:, 0], X_target=X_target)
        .net_.module_["encoder"]
        .layers[0]
        .weight[0, :3, 0]
        for strength in (0, 10)
    )
    squared_shifts = np.array([0, 0.25 / (1 + 0.25 / 4), 1])
    assert_allclose((decayed / undecayed).tolist(), (1 - 0.2 * squared_shifts) ** 5, rtol=1e-4)


@pytest.mark.parametrize("cls", [DANNRegressor, skda.DeepCORALRegressor])
def test_alignment_does_not_train_a_column_that_is_constant_in_the_source(cls):
    X, X_target = np.random.default_rng(0).normal(size=(2, 200, 3))
    X[:, 2] = 0
    model = make_small_estimator(cls).fit(X, X[:, 0], X_target=X_target + 1)
    assert_allclose(model.predict(X_target * [1, 1, 0]), model.predict(X_target), atol=1e-6)


@pytest.mark.parametrize(("shape", "expected"), [((-1, 4), 0.1), ((-1, 2, 2), 1.0)])
def test_default_adaptation_weight_is_higher_for_a_cnn(shape, expected):
    shift = SHIFT.map(lambda X: X.reshape(shape))
    history = shift.fit(make_small_estimator(DANNClassifier)).history_
    assert history["adaptation_weight"][-1] == pytest.approx(expected, rel=0.01)


def test_separable_classes_keep_the_warm_up():
    separable = SHIFT.replace(X=SHIFT.X + 9 * SHIFT.y[:, None])
    history = separable.fit(make_small_estimator(DANNClassifier, max_steps=100)).history_
    assert history["adaptation_weight"][0] == 0


def test_cida_uses_pseudo_labels_only_if_labels_are_predictable():
    model = CIDAClassifier(max_steps=10, random_state=0)
    assert make_circle(random_state=0).fit(model).curriculum_
    X, y, X_target, _ = make_noisy_problem(model)
    assert not model.set_params(index_columns=0).fit(X, y, X_target=X_target).curriculum_


@pytest.mark.parametrize("cls", [DANNClassifier, ADDAClassifier])
@pytest.mark.parametrize("monitor", ["valid_loss_best", "score_best"])
def test_checkpoint_callback_restores_an_adapted_epoch(cls, monitor, tmp_path):
    callbacks = [
        EpochScoring("neg_log_loss", lower_is_better=False, name="score"),
        Checkpoint(monitor, dirname=tmp_path, load_best=True),
    ]
    model = RANDOM_LABELS.fit(
        make_small_estimator(cls, max_steps=200, adaptation_weight=1, callbacks=callbacks)
    )
    assert model.history_["adaptation_weight"][-1] >= 0.9
    assert model.net_.history[-1, "event_cp"]


@pytest.mark.parametrize("cls", [DANNClassifier, ADDAClassifier])
def test_load_init_state_sets_initial_weights_and_trains_the_whole_schedule(cls, tmp_path):
    saver = TrainEndCheckpoint(dirname=tmp_path)
    first = SHIFT.fit(make_small_estimator(cls, callbacks=[saver])).history_
    second = SHIFT.fit(make_small_estimator(cls, callbacks=[LoadInitState(saver)])).history_
    assert_array_equal(second["adaptation_weight"], first["adaptation_weight"])
    assert second["task_loss"][0] < 0.7 * first["task_loss"][0]


def test_small_source_has_no_validation_set():
    X = pd.DataFrame({"x": np.arange(15.0)})
    model = make_small_estimator(SourceOnlyRegressor).fit(X, X.x, X_target=X)
    assert "valid_loss" not in model.history_
