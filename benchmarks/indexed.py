"""CIDA and PCIDA on the paper's synthetic tasks and on real tables, with source-only and DANN.

    python benchmarks/indexed.py DIRECTORY [--tasks half_circle ...] [--methods CIDA ...]

DIRECTORY contains `data/`. Source-only and DANN do not receive the index column, unless their name
ends in "+index". Scores are computed on the target samples. The sine task follows the paper: each
domain is centered, and all domains are scored.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import add_params_option, add_seeds_option, make_parser
from joblib import Parallel, delayed

import skda


def load_synthetic_task(name, data_directory):
    arrays = np.load(data_directory / f"cida_{name}.npz")
    X = pd.DataFrame(arrays["X"], columns=["x1", "x2"])
    if name == "sine":
        X = X - X.groupby(arrays["domain"]).transform("mean")
    return X.assign(index=arrays["domain"]), arrays["y"], arrays["is_source"]


def load_flchain_task(data_directory):
    table = pd.read_csv(data_directory / "flchain.csv.gz")
    X = table[["sex", "sample.yr", "kappa", "lambda", "creatinine", "mgus"]]
    return X.assign(index=table.age), table.death, table.age < 65


def load_weather_task(data_directory):
    table = pd.read_csv(data_directory / "weather_nebraska.csv.gz")
    X = table.drop(columns="rain")
    return X.rename(columns={"t": "index"}), table.rain, table.t < 4000


def load_gas_task(data_directory):
    table = pd.read_csv(data_directory / "gas_sensor_drift.csv.gz")
    X = table.drop(columns=["gas", "concentration"])
    return X.rename(columns={"batch": "index"}), table.gas, table.batch <= 2


def load_housing_task(data_directory):
    table = pd.read_csv(data_directory / "california_housing.csv.gz")
    X = table.drop(columns=["longitude", "median_house_value"])
    y = np.log(table.median_house_value)
    return X.rename(columns={"latitude": "index"}), y, table.latitude < 36


# A loader returns X with an "index" column, y, and the mask of the source samples.
TASK_LOADERS = {
    "half_circle": partial(load_synthetic_task, "half_circle"),
    "quarter_circle": partial(load_synthetic_task, "quarter_circle"),
    "sine": partial(load_synthetic_task, "sine"),
    "flchain_age": load_flchain_task,
    "weather_time": load_weather_task,
    "gas_time": load_gas_task,
    "housing_latitude": load_housing_task,
}


def evaluate_model(args, task_name, method, seed):
    X, y, is_source = TASK_LOADERS[task_name](Path(args.directory, "data"))
    suffix = "Regressor" if task_name == "housing_latitude" else "Classifier"
    model = getattr(skda, method.removesuffix("+index") + suffix)(random_state=seed)
    if "CIDA" in method:
        model.set_params(index_columns="index", **args.params)
    elif method == "AutoAdapt":
        model.set_params(index_columns="index")
    elif not method.endswith("+index"):
        X = X.drop(columns="index")
    model.fit(X[is_source], y[is_source], X_target=X[~is_source])
    scored_rows = slice(None) if task_name == "sine" else ~is_source
    return task_name, method, model.score(X[scored_rows], y[scored_rows])


def format_scores(scores):
    return f"{scores.mean():.3f} ({scores.std():.3f})"


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    task_names = list(TASK_LOADERS)
    parser.add_argument("--tasks", nargs="+", default=task_names, choices=task_names)
    methods = ["SourceOnly", "SourceOnly+index", "DANN", "CIDA", "PCIDA"]
    parser.add_argument("--methods", nargs="+", default=methods)
    add_seeds_option(parser)
    add_params_option(parser, "CIDA and PCIDA")
    args = parser.parse_args()
    runs = Parallel(-1)(
        delayed(evaluate_model)(args, task_name, method, seed)
        for task_name in args.tasks
        for method in args.methods
        for seed in args.seeds
    )
    scores = pd.DataFrame(runs, columns=["task", "method", "score"])
    summary = scores.groupby(["task", "method"], sort=False)["score"].agg(format_scores)
    print(summary.unstack(sort=False).to_markdown())


if __name__ == "__main__":
    main()
