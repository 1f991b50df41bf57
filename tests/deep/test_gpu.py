"""Training on a CUDA GPU; skipped without one."""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import is_deep, make_shift, make_small_estimator, predict_outputs
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback

from skda import DALNClassifier, DANNClassifier
from skda.datasets import make_corrupted_digits
from skda.nn import Backbone

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class BatchHook(Callback):
    """A batch hook disables CUDA graphs."""

    def on_batch_begin(self, net, **kwargs):
        pass


@pytest.fixture
def deep_model(model):
    if not is_deep(model):
        pytest.skip("not a deep method")
    return model.set_params(max_steps=40, learning_rate=2e-3)


def test_gpu_agrees_with_the_cpu(deep_model):
    shift = make_shift(deep_model)
    expected = shift.predict_outputs(deep_model.set_params(dropout=0.0, device="cpu"))
    assert_allclose(
        shift.predict_outputs(deep_model.set_params(device="cuda")), expected, atol=0.02
    )


def test_category_embeddings_agree_with_the_cpu():
    codes = np.arange(2000) % 200
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes], "x": np.sin(np.arange(2000))})
    model = make_small_estimator(
        DANNClassifier, dropout=0.0, max_steps=40, learning_rate=2e-3, batch_size=2000
    )
    on_cpu, on_gpu = (
        model.set_params(device=device).fit(X, codes % 2, X_target=X).predict_proba(X)
        for device in ("cpu", "cuda")
    )
    assert_allclose(on_gpu, on_cpu, atol=0.02)


def test_replayed_steps_agree_with_eager_ones(deep_model):
    shift = make_shift(deep_model)
    replayed = shift.fit(deep_model.set_params(device="cuda"))
    assert bool(replayed.net_.learning_rate_tensors_) == replayed.net_.criterion_.capturable
    eager = shift.predict_outputs(deep_model.set_params(callbacks=[BatchHook()]))
    assert_allclose(predict_outputs(replayed, shift.X_target), eager, atol=0.02)


def test_model_fitted_on_a_gpu_is_stored_without_it(deep_model):
    shift = make_shift(deep_model)
    encoder = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8)).cuda()
    fitted = shift.fit(deep_model.set_params(device="auto", encoder=encoder))
    stored = pickle.dumps(fitted)
    assert b"cuda" not in stored
    assert_allclose(
        predict_outputs(pickle.loads(stored), shift.X), predict_outputs(fitted, shift.X), atol=1e-4
    )


def test_process_without_a_gpu_gives_the_same_predictions():
    shift = make_shift(model := make_small_estimator(DANNClassifier, device="cuda"))
    fitted = shift.fit(model)
    script = (
        "import pickle, sys, torch; assert not torch.cuda.is_available();"
        "model, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump(model.predict_proba(X), sys.stdout.buffer)"
    )
    outputs = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps((fitted, shift.X)),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert_allclose(pickle.loads(outputs), fitted.predict_proba(shift.X), atol=1e-5)


@pytest.mark.parametrize("shape", [(-1, 4), (-1, 2, 2)])
def test_data_may_be_on_the_gpu(shape):
    model = make_small_estimator(DANNClassifier, device="cuda")
    shift = make_shift(model).map(lambda X: torch.tensor(X).view(shape))
    cuda_shift = shift.map(torch.Tensor.cuda).replace(y=torch.tensor(shift.y).cuda())
    assert_allclose(cuda_shift.predict_outputs(model), shift.predict_outputs(model), atol=1e-3)


def test_fits_in_threads_are_reproducible():
    """Graph captures run concurrently with eager fits and with users of the global generator."""
    encoder = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.5))
    variants = [
        make_small_estimator(DANNClassifier),
        make_small_estimator(DALNClassifier),
        make_small_estimator(DANNClassifier, encoder=encoder),
    ]
    models = [model.set_params(device="cuda", max_steps=60) for model in variants] * 8
    shift = make_shift(models[0])
    with ThreadPoolExecutor(6) as executor:
        outputs = list(executor.map(shift.predict_outputs, models))
    assert_array_equal(outputs, [shift.predict_outputs(model) for model in variants] * 8)


@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("shape", [(3, 28, 28), (300, 3)])
def test_convolutions_are_reproducible(shape, mixed_precision):
    X = np.random.default_rng(0).normal(size=(500, *shape))
    model = DANNClassifier(max_steps=40, mixed_precision=mixed_precision, random_state=0)
    outputs = [model.fit(X, np.arange(500) % 2, X_target=X + 1).predict_proba(X) for _ in range(2)]
    assert_array_equal(*outputs)
    assert not torch.backends.cudnn.deterministic


def test_200_fits_do_not_leak_gpu_memory():
    shift = make_shift(model := make_small_estimator(DANNClassifier, device="cuda"))

    def fit_and_measure(fit_count):
        for _ in range(fit_count):
            shift.fit(model)
        gc.collect()
        return np.array([torch.cuda.memory_allocated(), torch.cuda.memory_reserved()])

    initial_bytes = fit_and_measure(3)
    assert (fit_and_measure(200) - initial_bytes < 2**24).all()


@pytest.mark.parametrize("rate", [None, 0, 1e-4])
def test_images_in_mixed_precision_agree_with_the_cpu(rate):
    task = make_corrupted_digits("smudges", random_state=0)
    model = DANNClassifier(max_steps=200, dropout=0.0, random_state=0)
    if rate is not None:
        backbone = Backbone(torch.nn.Conv2d(3, 16, 3), size=8)
        model.set_params(encoder=backbone, encoder_learning_rate=rate)
    on_cpu, on_gpu = (task.fit(model.set_params(device=device)) for device in ("cpu", "cuda"))
    assert task.score(on_gpu) == pytest.approx(task.score(on_cpu), abs=0.1)
    assert task.score(pickle.loads(pickle.dumps(on_gpu))) == pytest.approx(
        task.score(on_gpu), abs=0.01
    )
