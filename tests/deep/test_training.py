"""The training loop and the parameters that all deep estimators share."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from helpers import (
    assert_predictions_close,
    make_shift,
    make_small_estimator,
    predict_outputs,
    to_mixed_frame,
)
from numpy.testing import assert_allclose, assert_array_equal
from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    LRScheduler,
    PrintLog,
    ProgressBar,
)
from torch import nn

from skda import ADDAClassifier, DANNClassifier, DANNRegressor, MCDClassifier, SourceOnlyClassifier
from skda.deep import Criterion, Update, estimator
from skda.deep._loading import dataset

make_dann = partial(make_small_estimator, DANNClassifier)
SHIFT = make_shift(make_dann())
RANDOM_LABELS = SHIFT.replace(y=np.random.default_rng(0).integers(2, size=120))


def get_network_features(model):
    """Each network's features of the target."""
    return np.split(model.transform(SHIFT.X_target), model.net_.module_.n_networks, axis=1)


def test_networks_are_independent():
    single = get_network_features(SHIFT.fit(make_dann(n_networks=1, adaptation_weight=0.5)))
    mixed = get_network_features(
        SHIFT.fit(make_dann(n_networks="auto", adaptation_weight=[0.5, 0.5, 3.0]))
    )
    uniform = get_network_features(SHIFT.fit(make_dann(n_networks=3, adaptation_weight=0.5)))
    assert_allclose(mixed[0], single[0], atol=1e-4)
    assert_allclose(mixed[1], uniform[1], atol=1e-4)
    assert not np.allclose(mixed[0], mixed[1], atol=1e-2)
    assert not np.allclose(mixed[2], uniform[2], atol=1e-2)


def test_prediction_is_the_mean_of_the_networks():
    model = SHIFT.fit(make_dann(n_networks=3, device="cpu"))
    head = model.net_.module_["head"](torch.tensor(np.stack(get_network_features(model))))
    assert_allclose(
        predict_outputs(model, SHIFT.X_target), head.softmax(-1).mean(0).detach(), atol=1e-6
    )
    assert len(model.get_feature_names_out()) == 48


def test_history_follows_the_schedules():
    params = {"max_steps": 40, "warm_up": 0.28, "learning_rate_schedule": "inverse"}
    model = SHIFT.fit(make_dann(adaptation_weight=2.0, **params))
    history = model.history_
    assert history["step"].tolist() == list(range(4, 41, 4))
    last_steps = history["step"] - 1
    assert_allclose(history["learning_rate"], 0.02 / (1 + 10 * last_steps / 40) ** 0.75)
    progress = ((last_steps - 12) / 28).clip(0)
    assert_allclose(history["adaptation_weight"], 2 * (2 / (1 + np.exp(-10 * progress)) - 1))
    for name in ("adaptation_loss", "domain_accuracy"):
        assert_array_equal(np.isnan(history[name]), history["step"] <= 12)
    assert history["task_loss"][-1] < history["task_loss"][0]
    loaded = pickle.loads(pickle.dumps(model))
    for net in (model.net_, loaded.net_):
        assert isinstance(net, NeuralNet)
        assert net.history[:, "task_loss"] == history["task_loss"].tolist()
        assert net.predict_proba(SHIFT.X.astype("f4")).shape == (120, 2)


def test_learning_rate_schedule_applies_to_the_optimizer():
    outputs = [
        SHIFT.predict_outputs(make_dann(learning_rate_schedule=lambda _: 0, max_steps=n))
        for n in (5, 9)
    ]
    assert_array_equal(*outputs)


@pytest.mark.parametrize("optimizer", ["sgd", torch.optim.RMSprop])
def test_other_optimizers(optimizer):
    assert SHIFT.score(make_dann(optimizer=optimizer, max_steps=100)) > 0.85


class LabelRecorder(Callback):
    def initialize(self):
        self.labels_ = []

    def on_batch_end(self, net, batch=None, **kwargs):
        self.labels_ += batch[1].tolist()


@pytest.mark.parametrize(("balance", "expected_fraction"), [(False, 0.1), (True, 0.5)])
def test_class_balanced_sampling(balance, expected_fraction):
    imbalanced = SHIFT.replace(y=np.arange(120) < 12)
    model = imbalanced.fit(make_dann(balance_classes=balance, callbacks=[LabelRecorder()]))
    assert np.mean(model.net_.callbacks_[0][1].labels_) == pytest.approx(
        expected_fraction, abs=0.03
    )


def test_uncached_samples_give_the_same_model(monkeypatch):
    shift = SHIFT.map(to_mixed_frame)
    params = {"y_target": SHIFT.make_partial_labels()}
    expected = shift.predict_outputs(make_dann(early_stopping=True), **params)
    monkeypatch.setattr(dataset, "_MAX_HOST_CACHE_BYTES", 0)
    assert_array_equal(shift.predict_outputs(make_dann(early_stopping=True), **params), expected)


def test_skorch_callbacks(tmp_path):
    callbacks = [
        ("accuracy", EpochScoring("accuracy", name="valid_accuracy")),
        EpochScoring("roc_auc", name="auc", on_train=True),
        LRScheduler(torch.optim.lr_scheduler.StepLR, step_size=1, gamma=0.5),
        Checkpoint(dirname=tmp_path),
        PrintLog,
    ]
    model = SHIFT.fit(
        make_dann(callbacks=callbacks, learning_rate_schedule="constant", max_steps=100)
    )
    rates = model.history_["learning_rate"]
    assert_allclose(rates, 0.02 * 0.5 ** np.arange(len(rates)))
    assert model.history_["valid_accuracy"][-1] > 0.6
    assert model.history_["auc"][-1] > 0.8
    assert (tmp_path / "params.pt").exists()
    assert b"torch.optim.adam" not in pickle.dumps(model)


@pytest.mark.parametrize("callback", [print, "EarlyStopping", ("name", None)])
def test_invalid_callback_raises_an_error_that_names_the_parameter(callback):
    with pytest.raises(TypeError, match=r"callbacks has .*, which is not a skorch callback"):
        SHIFT.fit(make_dann(callbacks=[callback]))


def test_gradient_clipping_takes_effect():
    clipped = make_dann(optimizer="sgd", callbacks=[GradientNormClipping(1e-9)])
    untrained = make_dann(learning_rate_schedule=lambda _: 0)
    assert_allclose(SHIFT.predict_outputs(clipped), SHIFT.predict_outputs(untrained), atol=1e-6)


def test_skorch_early_stopping_stops():
    model = make_small_estimator(
        SourceOnlyClassifier, max_steps=1000, callbacks=[EarlyStopping(patience=1)]
    )
    assert RANDOM_LABELS.fit(model).history_["step"][-1] < 1000


def test_keyboard_interrupt_propagates():
    class Interrupt(Callback):
        def on_epoch_end(self, net, **kwargs):
            raise KeyboardInterrupt

    model = make_dann(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(SHIFT.X, SHIFT.y, X_target=SHIFT.X_target)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(SHIFT.X)


def test_progress_bar_only_when_verbose(capsys):
    SHIFT.fit(make_dann())
    assert capsys.readouterr() == ("", "")
    SHIFT.fit(make_dann(verbose=1))
    assert "20/20" in capsys.readouterr().err


def test_fit_in_inference_mode():
    with torch.inference_mode():
        actual = SHIFT.predict_outputs(make_dann())
    assert_array_equal(actual, SHIFT.predict_outputs(make_dann()))


def test_user_modules_are_copied_seeded_and_stored():
    encoder = nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1))
    head, critic = nn.Linear(8, 2).double(), nn.Linear(8, 1)
    initial_state = copy.deepcopy(head.state_dict()), torch.get_rng_state()
    model = make_dann(encoder=encoder, head=head, critic=critic, max_steps=60)
    expected = predict_outputs(model.fit(SHIFT.X, SHIFT.y, X_target=SHIFT.X_target), SHIFT.X_target)
    torch.testing.assert_close((head.state_dict(), torch.get_rng_state()), initial_state)
    assert encoder[0].has_uninitialized_params()
    assert model.score(SHIFT.X_target, SHIFT.y_target) > 0.8
    assert_predictions_close(
        predict_outputs(pickle.loads(pickle.dumps(model)), SHIFT.X_target), expected
    )
    with ThreadPoolExecutor(2) as executor:
        for result in executor.map(lambda _: SHIFT.predict_outputs(model), range(2)):
            assert_array_equal(result, expected)


def test_frozen_encoder_keeps_its_weights():
    encoder = nn.Linear(4, 8).requires_grad_(False)
    model = SHIFT.fit(make_dann(encoder=encoder, n_networks=1, scale_features=False))
    assert_allclose(model.transform(SHIFT.X), encoder(torch.tensor(SHIFT.X).float()), atol=1e-6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"encoder": nn.Linear(9, 8)}, r"encoder must map float32 samples of shape \(4,\)"),
        ({"head": nn.Linear(16, 5)}, "head returns 5 .* but 2 are required"),
        ({"critic": nn.Sequential(nn.Linear(16, 1), nn.Softmax(1))}, "critic must return raw"),
        ({"adaptation_weight": [1, 2, 3]}, "one for each of the 2 networks"),
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes must hold positive"),
        ({"adaptation_schedule": lambda _: -1}, "adaptation_schedule=.* non-negative factors"),
        ({"device": "cuda:99"}, "not available"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "holds out none"),
    ],
)
def test_invalid_parameters_raise(params, message):
    with pytest.raises(ValueError, match=message):
        SHIFT.fit(make_dann(**params))


def test_update_changes_only_its_parts():
    class HeadOnly(Criterion):
        def begin_adaptation(self, network):
            initial_states.append(copy.deepcopy(network.state_dict()))

        def updates(self, network, batch):
            for _ in range(2):
                yield Update(self.task_loss(self.infer(network, batch)), ("head",))

    @estimator
    class TwoStage(DANNClassifier):
        def _make_criterion(self, build):
            return HeadOnly()

    initial_states = []
    final_state = SHIFT.fit(make_small_estimator(TwoStage, warm_up=0.5)).net_.module_.state_dict()
    (initial_state,) = initial_states
    changed = [name for name, value in final_state.items() if not value.equal(initial_state[name])]
    assert {name.split(".")[0] for name in changed} == {"head"}


@pytest.mark.parametrize("width", [16, 20_000])
def test_adam_agrees_with_torch(width):
    params = {"weight_decay": 0.1, "hidden_layer_sizes": width, "learning_rate": 1e-3}
    reference = partial(torch.optim.AdamW, betas=(0.5, 0.999))
    expected = SHIFT.predict_outputs(make_dann(optimizer=reference, max_steps=6, **params))
    assert_allclose(SHIFT.predict_outputs(make_dann(max_steps=6, **params)), expected, atol=1e-4)


def test_callbacks_that_read_batches_or_the_training_set(tmp_path, capsys):
    SHIFT.fit(make_dann(callbacks=[Checkpoint(dirname=tmp_path)]))
    assert (tmp_path / "params.pt").exists()
    scoring = EpochScoring("accuracy", on_train=True, use_caching=False, name="fit")
    assert SHIFT.fit(make_dann(callbacks=[scoring, ProgressBar()])).history_["fit"][-1] > 0.8
    assert "0/2" in capsys.readouterr().err


def test_skorch_early_stopping_waits_for_adaptation():
    model = RANDOM_LABELS.fit(
        make_dann(max_steps=400, warm_up=0.5, callbacks=[EarlyStopping(patience=1)])
    )
    assert model.history_["adaptation_weight"][-1] >= 0.9 * 0.1


@pytest.mark.parametrize("cls", [ADDAClassifier, MCDClassifier])
def test_updates_of_parts_without_weights_are_skipped(cls):
    assert SHIFT.score(make_small_estimator(cls, hidden_layer_sizes=(), max_steps=200)) > 0.8


def test_output_scaling_uses_sample_weights():
    shift = make_shift(DANNRegressor())
    shift.y[0] = 1e5
    model = make_small_estimator(DANNRegressor, max_steps=80)
    assert shift.score(model, sample_weight=np.r_[1e-12, np.ones(119)]) > 0.8


def test_regressor_fits_a_heavy_tailed_feature():
    X = np.random.default_rng(0).lognormal(0, 1.5, (4000, 2))
    model = make_small_estimator(DANNRegressor, max_steps=400)
    model.fit(X[:2000], X[:2000, 0], X_target=X[2000:])
    assert_allclose(model.predict([[10, 1], [50, 1], [70, 1]]), [10, 50, 70], rtol=0.15)
