"""The initial weights of a user's torch modules."""

import copy
import pickle

import pytest
import torch
from matplotlib.figure import Figure
from sklearn.preprocessing import StandardScaler
from torch import nn

import skda
from skda import DANNClassifier
from skda.datasets import make_shift
from skda.experiments import Comparison, compare
from skda.experiments._initialization import is_untrained, reinitialize_module
from skda.nn import Backbone
from skda.plot import ComparisonDisplay

TASK = make_shift(n_samples=60, random_state=0)
FIXED_WEIGHTS_NOTE = "Every seed starts from the same weights"


def run_comparison(estimators, tasks=TASK, **settings):
    return compare(
        estimators, tasks, **{"seeds": 2, "baseline": None, "progress": False} | settings
    )


def get_axis_labels(comparison):
    axes = Figure().subplots(comparison.runs.task.nunique(), squeeze=False).ravel()
    ComparisonDisplay.from_comparison(comparison, ax=axes)
    return [ax.get_xlabel() for ax in axes]


def make_encoder():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 4))


def train_module(module, step_count=20, **options):
    optimizer = torch.optim.Adam(module.parameters(), **options)
    for _ in range(step_count):
        (module(torch.randn(8, 2)) - 1).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return module


def load_weights(module):
    module.load_state_dict(make_encoder().state_dict())
    return module


def scale_weights(module):
    module[0].weight.data *= 1.2
    return module


@pytest.mark.parametrize(
    "make_module",
    [
        make_encoder,
        lambda: nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.LazyLinear(1)).double(),
        lambda: nn.ModuleList([nn.Embedding(9, 4), nn.LSTM(4, 4), nn.LayerNorm(4), nn.PReLU()]),
        lambda: nn.TransformerEncoderLayer(8, 2, 16),
        lambda: nn.Linear(1000, 300),
    ],
)
def test_new_modules_are_untrained(make_module):
    torch.manual_seed(1)
    module, random_state = make_module(), torch.get_rng_state()
    assert is_untrained(module)
    weights = [
        next(reinitialize_module(module, seed, "encoder").parameters()) for seed in (0, 0, 1)
    ]
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    "modify",
    [
        lambda module: train_module(module, 1, lr=1e-6),
        lambda module: train_module(module, fused=True),
        lambda module: copy.deepcopy(train_module(module, 1)),
        lambda module: pickle.loads(pickle.dumps(train_module(module))),
        lambda module: module.requires_grad_(False),
        load_weights,
        scale_weights,
        Backbone,
    ],
)
def test_modules_that_may_be_trained_are_recognized(modify):
    assert not is_untrained(modify(make_encoder()))


def get_encoder_weight(model, X, y):
    model = model[-1] if isinstance(model, skda.Pipeline) else model
    return model.encoder[0].weight[0, 0].item()


@pytest.mark.parametrize(
    "wrap", [lambda model: skda.make_pipeline(StandardScaler(), model), lambda m: lambda task: m]
)
def test_each_seed_initializes_an_untrained_module(wrap):
    encoder = make_encoder()
    models = {"DANN": wrap(DANNClassifier(encoder=encoder, max_steps=2))}
    comparison = run_comparison(models, baseline="auto", scoring=get_encoder_weight)
    weights = comparison.runs.pivot(index="seed", columns="method", values="score")
    assert weights.DANN.nunique() == 2
    assert weights.DANN.equals(weights.SourceOnly)
    assert FIXED_WEIGHTS_NOTE not in comparison.to_markdown()
    assert torch.equal(encoder[0].weight, make_encoder()[0].weight)


@pytest.mark.parametrize(
    ("modify", "params"), [(train_module, {}), (lambda m: m, {"encoder_learning_rate": 1e-4})]
)
def test_pretrained_weights_are_kept_and_reported(modify, params, tmp_path):
    encoder = modify(make_encoder())
    model = DANNClassifier(encoder=encoder, max_steps=2, **params)
    run_comparison([model], scoring=get_encoder_weight, folder=tmp_path)
    comparison = Comparison.load(tmp_path)
    assert comparison.runs.score.tolist() == [encoder[0].weight[0, 0].item()] * 2
    assert f"{FIXED_WEIGHTS_NOTE} in DANN (encoder)" in comparison.to_markdown()
    assert f"{FIXED_WEIGHTS_NOTE} in DANN (encoder)" in comparison.to_latex()
    assert "same initial weights" in get_axis_labels(comparison)[0]


def test_module_of_a_candidate_is_reported():
    model = skda.AutoAdaptClassifier(
        candidates=[DANNClassifier(encoder=make_encoder(), max_steps=2)]
    )
    assert (
        f"{FIXED_WEIGHTS_NOTE} in AutoAdapt (candidates)"
        in run_comparison([model], seeds=1).to_markdown()
    )
