import re

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from skda.datasets import make_corrupted_digits, make_shift
from skda.experiments import Comparison, _config, compare, read_config
from skda.experiments.__main__ import main
from skda.nn import Backbone

CONFIG = """
seeds = 2
[data.sites]
loader = "csv"
path = "table.csv"
y = "label"
domain = "site"
target = "NA"
drop = ["id"]
few_labels = 2
[network]
max_steps = 5
hidden_layer_sizes = [4]
[methods.CORAL]
[methods.mine]
method = "DANN"
max_steps = 6
grid.adaptation_weight = [0.1, 1]
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = make_shift(n_samples=30, random_state=0)
    table = pd.DataFrame(np.r_[task.X, task.X_target], columns=["a", "b"])
    table = table.assign(label=np.r_[task.y, task.y_true], site=np.repeat(["EU", "NA"], 30), id=0)
    table.to_csv("table.csv", index=False)
    return tmp_path


def test_command_runs_a_config_file(directory, capsys):
    (directory / "mine.toml").write_text(CONFIG)
    assert main(["mine.toml"]) == 0
    methods = ["SourceOnly", "CORAL", "mine adaptation_weight=0.1", "mine adaptation_weight=1"]
    assert Comparison.load("results/mine").runs.method.tolist() == 2 * methods
    assert "| sites | CORAL |" in capsys.readouterr().out
    settings = read_config("mine.toml")
    task = settings["tasks"]["sites"](0)
    model = settings["estimators"][methods[-1]](task)
    assert (model.max_steps, model.hidden_layer_sizes, model.adaptation_weight) == (6, [4], 1)
    assert list(task.X) == ["a", "b"]
    assert pd.notna(task.y_target).sum() == 4


@pytest.mark.parametrize(
    "token",
    [
        "seeds",
        "loader",
        "csv",
        "path",
        "drop",
        "few_labels",
        "network",
        "hidden_layer_sizes",
        "CORAL",
        "method",
        "DANN",
        "grid",
        "adaptation_weight",
        "label",
        "id",
    ],
)
def test_error_names_a_misspelled_key_or_value(token, directory, capsys):
    (directory / "mine.toml").write_text(re.sub(rf"\b{token}\b", f"{token}x", CONFIG, count=1))
    with pytest.raises(SystemExit, match="2"):
        main(["mine.toml"])
    assert f"{token}x" in capsys.readouterr().err
    assert not (directory / "results").exists()


@pytest.mark.parametrize("name", ["toys", "digits", "office"])
def test_bundled_configs_run(name, directory, monkeypatch):
    def fetch_fake_digits(source, target):
        return make_corrupted_digits(random_state=0)

    monkeypatch.setitem(_config.LOADERS, "fetch_digits", fetch_fake_digits)
    monkeypatch.setattr(Backbone, "from_pretrained", lambda name: Backbone(torch.nn.Flatten(), 2))
    for number, domain in enumerate(["amazon", "dslr", "webcam"] * 10):
        images = directory / "office31" / domain / "images" / f"class {number % 2}"
        images.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number).save(images / f"{number}.png")
    text = (_config.BUNDLED_CONFIG_DIRECTORY / f"{name}.toml").read_text()
    (directory / "short.toml").write_text(text.replace("max_steps = ", "max_steps = 2 # "))
    settings = read_config("short.toml") | {"seeds": 1, "figures": False}
    assert compare(**settings).runs.score.notna().all()
    assert read_config(name)["folder"] == f"results/{name}"
