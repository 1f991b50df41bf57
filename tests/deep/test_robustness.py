"""Interrupted fits, other processes, and memory use over repeated fits."""

import gc
import tracemalloc

import joblib
import numpy as np
import pytest
import torch
from helpers import (
    assert_predictions_close,
    get_all_estimators,
    is_deep,
    make_shift,
    make_small_estimator,
    predict_outputs,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from skorch.callbacks import LRScheduler, ProgressBar
from torch import nn

from skda import CIDAClassifier, CORALClassifier, DANNClassifier
from skda.deep._training.trainer import AdaptationNet

DEEP_CLASSES = [cls for cls in get_all_estimators() if is_deep(cls())]


class EpochMonitor:
    """Records the first step of each trained epoch, and can interrupt a fit."""

    def __init__(self):
        self.start_steps = []
        self.interrupt_step = None

    def interrupt_fit(self, model, shift, step):
        """Fit ``model`` in place until the epoch that starts at ``step``."""
        self.interrupt_step = step
        with pytest.raises(KeyboardInterrupt):
            model.fit(shift.X, shift.y, X_target=shift.X_target)
        self.interrupt_step = None


@pytest.fixture
def monitor(monkeypatch):
    monitor = EpochMonitor()
    train_epoch = AdaptationNet._train_epoch

    def train_monitored_epoch(self, loader, steps, run_step):
        if steps.start == monitor.interrupt_step:
            raise KeyboardInterrupt
        monitor.start_steps.append(steps.start)
        train_epoch(self, loader, steps, run_step)

    monkeypatch.setattr(AdaptationNet, "_train_epoch", train_monitored_epoch)
    return monitor


def fit_with_interruptions(model, shift, monitor, directory, steps):
    model = clone(model).set_params(checkpoint=directory, checkpoint_interval=0)
    for step in steps:
        monitor.interrupt_fit(model, shift, step)
        with pytest.raises(NotFittedError):
            model.predict(shift.X)
    return model.fit(shift.X, shift.y, X_target=shift.X_target)


@pytest.mark.parametrize("cls", DEEP_CLASSES, ids=lambda cls: cls.__name__)
def test_every_method_resumes_to_the_same_model(cls, monitor, tmp_path):
    shift = make_shift(model := make_small_estimator(cls))
    resumed = fit_with_interruptions(model, shift, monitor, tmp_path, steps=(2, 4, 14))
    assert monitor.start_steps == list(range(0, 20, 2))
    assert not list(tmp_path.iterdir())
    uninterrupted = shift.fit(model)
    np.testing.assert_array_equal(
        predict_outputs(resumed, shift.X_target), predict_outputs(uninterrupted, shift.X_target)
    )
    np.testing.assert_equal(resumed.history_, uninterrupted.history_)


def test_curriculum_resumes_to_the_same_model(monitor, tmp_path):
    shift = make_shift(model := make_small_estimator(CIDAClassifier, curriculum=True))
    resumed = fit_with_interruptions(model, shift, monitor, tmp_path, steps=(8, 14))
    np.testing.assert_array_equal(
        resumed.predict_proba(shift.X_target), shift.predict_outputs(model)
    )


class JitteredDataset(torch.utils.data.Dataset):
    def __init__(self, X):
        self.samples = torch.tensor(X).view(-1, 2, 2)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index] + torch.rand(2, 2)


def test_user_modules_callbacks_and_augmentation_resume(monitor, tmp_path):
    model = make_small_estimator(
        DANNClassifier,
        encoder=nn.Sequential(nn.Flatten(), nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Dropout(0.5)),
        callbacks=[LRScheduler("StepLR", step_size=3, gamma=0.5), ProgressBar()],
        early_stopping=True,
        optimizer="sgd",
        verbose=1,
    )
    shift = make_shift(model).map(JitteredDataset)
    resumed = fit_with_interruptions(model, shift, monitor, tmp_path, steps=(10,))
    np.testing.assert_array_equal(
        resumed.predict_proba(shift.X_target), shift.predict_outputs(model)
    )


def test_only_an_identical_fit_resumes(monitor, tmp_path):
    model = make_small_estimator(
        DANNClassifier, checkpoint=tmp_path, checkpoint_interval=0, random_state=None
    )
    shift = make_shift(model)
    monitor.interrupt_fit(model, shift, 10)
    for data, estimator, expected_step in [
        (shift.replace(y=1 - shift.y), model, 0),
        (shift, clone(model).set_params(dropout=0.1), 0),
        (shift, model, 10),
    ]:
        monitor.start_steps.clear()
        data.fit(estimator)
        assert monitor.start_steps[0] == expected_step


@pytest.mark.parametrize(
    "corrupt", [lambda b: b"", lambda b: b[:99], lambda b: b[:-9] + b"123456789"]
)
def test_corrupt_checkpoint_restarts_training(corrupt, monitor, tmp_path):
    model = make_small_estimator(DANNClassifier, checkpoint=tmp_path, checkpoint_interval=0)
    shift = make_shift(model)
    monitor.interrupt_fit(model, shift, 10)
    monitor.start_steps.clear()
    (path,) = tmp_path.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.warns(UserWarning, match=f"{path.name} is corrupt"):
        actual = shift.predict_outputs(model)
    assert monitor.start_steps[0] == 0
    np.testing.assert_array_equal(actual, shift.predict_outputs(model))


def test_different_initial_weights_restart_training_with_a_warning(monitor, tmp_path):
    model = make_small_estimator(DANNClassifier, checkpoint=tmp_path, encoder=nn.Linear(4, 8))
    shift = make_shift(model)
    monitor.interrupt_fit(model, shift, 10)
    monitor.start_steps.clear()
    with pytest.warns(UserWarning, match="torch.manual_seed"):
        shift.fit(model.set_params(encoder=nn.Linear(4, 8)))
    assert monitor.start_steps[0] == 0


def test_file_as_checkpoint_directory_raises_before_training(monitor):
    model = make_small_estimator(DANNClassifier, checkpoint=__file__)
    with pytest.raises(ValueError, match=r"checkpoint=.* is not a writable directory"):
        make_shift(model).fit(model)
    assert not monitor.start_steps


def test_other_processes_fit_the_same_models():
    models = [
        make_small_estimator(cls)
        for cls in get_all_estimators()
        if cls.__name__.endswith("Classifier")
    ]
    shift = make_shift(models[0])
    fits = (
        joblib.delayed(clone(m).fit)(
            shift.X, shift.y, X_target=shift.X_target, **shift.get_required_params(m)
        )
        for m in models
    )
    for model, fitted in zip(models, joblib.Parallel(2)(fits), strict=True):
        assert_predictions_close(
            predict_outputs(fitted, shift.X_target), shift.predict_outputs(model), atol=1e-12
        )


@pytest.mark.filterwarnings("ignore")  # pytest would retain every warning
@pytest.mark.parametrize("cls", [DANNClassifier, CORALClassifier])
def test_200_fits_do_not_leak_memory(cls):
    shift = make_shift(model := make_small_estimator(cls))
    model.set_params(**{"max_steps": 2} if is_deep(model) else {})

    def fit_and_measure(fit_count):
        for _ in range(fit_count):
            model.fit(shift.X, shift.y, X_target=shift.X_target)
        gc.collect()
        return len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    object_count = fit_and_measure(30)[0]
    assert fit_and_measure(150)[0] - object_count < 150  # less than an object for each fit
    tracemalloc.start()
    _, first_bytes = fit_and_measure(10)
    _, second_bytes = fit_and_measure(10)
    tracemalloc.stop()
    assert second_bytes - first_bytes < 50_000
