"""Read a comparison from a TOML file."""

import inspect
import tomllib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

import skda
from skda import datasets
from skda._data.hashing import compute_fingerprint
from skda._utils.types import UserData
from skda.datasets import Task
from skda.experiments._csv import load_csv
from skda.experiments._methods import Method, method_names
from skda.experiments._validation import check_known_names

BUNDLED_CONFIG_DIRECTORY = Path(__file__).with_name("configs")
_SETTING_KEYS = ("seeds", "scoring", "baseline", "folder", "figures", "retry_failed", "n_jobs")
_TABLE_KEYS = ("data", "network", "methods")
# The keys of a [data.NAME] table that are not arguments of its loader.
_TASK_KEYS = ("loader", "few_labels", "keep_source_shares", "keep_target_shares", "features")

type TomlTable = dict[str, UserData]


def _load_images(root: str, target: UserData, source: UserData = None, size: int = 224) -> Task:
    domains = None if source is None else [*pd.Series(source), *pd.Series(target)]
    images = datasets.load_image_folders(root, domains=domains, size=size)
    return datasets.split_by_domain(images.X, images.y, images.domain, target=target, source=source)


LOADERS: dict[str, Callable[..., Task]] = {
    "csv": load_csv,
    "folders": _load_images,
    "make_shift": datasets.make_shift,
    "make_circle": datasets.make_circle,
    "make_sine": datasets.make_sine,
    "make_corrupted_digits": datasets.make_corrupted_digits,
    "make_rotating_digits": datasets.make_rotating_digits,
    "fetch_digits": datasets.fetch_digits,
    "fetch_table": datasets.fetch_table,
}


def read_config(path: str | Path) -> dict[str, Any]:
    """The arguments of :func:`compare` that a TOML file describes.

    ``path`` may also name a bundled file: "toys", "digits" or "office". All keys are checked
    before any data is loaded.
    """
    bundled_path = BUNDLED_CONFIG_DIRECTORY / f"{path}.toml"
    path = bundled_path if not Path(path).is_file() and bundled_path.is_file() else Path(path)
    config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    check_known_names(config, (*_SETTING_KEYS, *_TABLE_KEYS), f"at the top of {path}")
    # In [data], "none" stays a string: it is a value of `shift`, and may be a domain name.
    data = _read_table(config.pop("data", {}), "data")
    config = _replace_none_strings(config)
    network = _read_table(config.pop("network", {}), "network")
    methods = _read_table(config.pop("methods", {}), "methods")
    if not (data and methods):
        raise ValueError(f"{path} needs at least one [data.NAME] and one [methods.NAME].")
    for name, table in data.items():
        _check_data_table(_read_table(table, f"data.{name}"), f"in [data.{name}]")
    estimators = _make_methods(methods, network)
    if "backbone" in network:  # every `Method` refers to this dict
        network["encoder"] = skda.nn.Backbone.from_pretrained(network.pop("backbone"))
    feature_cache: dict[str, np.ndarray] = {}
    tasks = {name: _load_task(name, table, feature_cache) for name, table in data.items()}
    return {"estimators": estimators, "tasks": tasks, "folder": f"results/{path.stem}", **config}


def _replace_none_strings(value: UserData) -> UserData:
    """TOML has no null, so "none" stands for ``None``."""
    if isinstance(value, dict):
        return {key: _replace_none_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_replace_none_strings, value))
    return None if value == "none" else value


def _read_table(value: object, name: str) -> TomlTable:
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a table, written [{name}], got {value!r}.")
    return dict(value)


def _check_data_table(table: TomlTable, context: str) -> None:
    if "loader" not in table:
        raise ValueError(f"'loader' is missing {context}, which has the keys {list(table)}.")
    check_known_names([table["loader"]], LOADERS, f"as a loader {context}")
    parameters = inspect.signature(LOADERS[table["loader"]]).parameters
    check_known_names(table, [*parameters, *_TASK_KEYS], context)
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in table:
            raise ValueError(f"{name!r} is missing {context}.")


def _make_methods(tables: TomlTable, network: TomlTable) -> dict[str, Method]:
    """A method for each grid point of each [methods.NAME] table."""
    methods = {}
    network_keys = {"backbone"}
    for name, table in tables.items():
        context = f"in [methods.{name}]"
        params = _read_table(table, f"methods.{name}")
        method = params.pop("method", name)
        method_context = f"as a method {context}, with the keys {list(table)}"
        check_known_names([method], method_names(), method_context)
        defaults = getattr(skda, f"{method}Classifier")().get_params()
        network_keys |= defaults.keys()
        grid = _read_table(params.pop("grid", {}), f"methods.{name}.grid")
        check_known_names([*params, *grid], [*defaults, "grid", "method"], context)
        for point in ParameterGrid(grid):
            label = " ".join([name, *(f"{key}={value}" for key, value in point.items())])
            methods[label] = Method(method, params | point, network)
    check_known_names(network, sorted(network_keys), "in [network], for these methods")
    return methods


def _load_task(
    name: str, table: TomlTable, feature_cache: dict[str, np.ndarray]
) -> Task | Callable[[int], Task]:
    """The task of a [data.NAME] table, or a function of the seed if the task depends on it."""
    loader = LOADERS[table["loader"]]
    arguments = {key: value for key, value in table.items() if key not in _TASK_KEYS}
    priors = (table.get("keep_source_shares"), table.get("keep_target_shares"))
    needs_seed = "random_state" in inspect.signature(loader).parameters.keys() - arguments.keys()
    fixed_task = None if needs_seed else loader(**arguments)

    def make_task(seed: int) -> Task:
        task = fixed_task or loader(**arguments, random_state=seed)
        if table.get("features"):
            task = _extract_features(task, table["features"], feature_cache)
        if any(priors):
            task = task.with_class_shares(*priors, random_state=seed)
        if table.get("few_labels"):
            task = task.with_few_labels(table["few_labels"], seed)
        return replace(task, name=name)

    return make_task if needs_seed or any(priors) or table.get("few_labels") else make_task(0)


def _extract_features(task: Task, backbone_name: str, cache: dict[str, np.ndarray]) -> Task:
    """Replace the images by their features. ``cache`` serves images that several tasks share."""
    features: dict[str, UserData] = {}
    for name in ("X", "X_target", "X_test"):
        if (images := getattr(task, name)) is not None:
            key = compute_fingerprint((images, backbone_name))
            if key not in cache:
                backbone = skda.nn.Backbone.from_pretrained(backbone_name)
                cache[key] = skda.deep.extract_features(backbone, images)
            features[name] = cache[key]
    return replace(task, **features)
