"""The frozen model, options and task runner that the benchmarks of `skda.uncertainty` share."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import add_seeds_option, import_from_directory, make_parser
from joblib import Parallel, delayed, parallel_config
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import skda

CONFIDENCE_LEVEL = 0.9
TRAINING_FRACTION = 0.65


def make_task_parser(description, draw_count):
    parser = make_parser(description)
    parser.add_argument("directory")
    parser.add_argument("--tables", type=Path, help="another directory with a tasks.csv")
    parser.add_argument("--tasks", nargs="+", help="only the tasks with these names")
    add_seeds_option(parser)
    parser.add_argument("--labels", type=int, default=50, help="number of labelled target samples")
    parser.add_argument("--draws", type=int, default=draw_count, help="label draws for each model")
    parser.add_argument("--by-task", action="store_true")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", help="also write every run to this file")
    return parser


def make_encoder(X):
    """Standardized numeric columns, which keep their missing values, and one-hot categories."""
    if not isinstance(X, pd.DataFrame):
        return StandardScaler()
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=64, sparse_output=False)
    is_categorical = make_column_selector(dtype_exclude=["number", "bool"])
    is_empty = X.isna().all().to_numpy()
    return make_column_transformer(
        (one_hot, is_categorical), ("drop", is_empty), remainder=StandardScaler()
    )


def fit_frozen_model(X, y, is_regression, seed):
    """The average of a regularized linear model and small boosted trees."""
    options = {"max_leaf_nodes": 8, "learning_rate": 0.05, "random_state": seed}
    if is_regression:
        linear, trees = RidgeCV(np.logspace(0, 4, 9)), HistGradientBoostingRegressor(**options)
    else:
        linear = LogisticRegression(alpha=10, max_iter=1000)
        trees = HistGradientBoostingClassifier(**options)
    members = [("linear", make_pipeline(SimpleImputer(), linear)), ("trees", trees)]
    model = VotingRegressor(members) if is_regression else VotingClassifier(members, voting="soft")
    return FrozenEstimator(make_pipeline(make_encoder(X), model).fit(X, y))


def fit_and_hold_out(task, seed):
    """A frozen model, and `task` with only the source samples that it was not trained on."""
    is_regression = task.kind == "regression"
    X_train, X, y_train, y = train_test_split(
        task.X,
        task.y,
        train_size=TRAINING_FRACTION,
        stratify=None if is_regression else task.y,
        random_state=seed,
    )
    return fit_frozen_model(X_train, y_train, is_regression, seed), task._replace(X=X, y=y)


def get_estimator_class(method, is_regression):
    return getattr(skda, method + ("Regressor" if is_regression else "Classifier"))


def mask_labels(y, indices):
    """`y` at `indices`, and NaN elsewhere."""
    y_target = np.full(len(y), np.nan)
    y_target[indices] = y[indices]
    return y_target


def measure_cpu_seconds(function, /, *args, **kwargs):
    """The result of the call, and its CPU time."""
    start = time.process_time()
    result = function(*args, **kwargs)
    return result, time.process_time() - start


def load_table_tasks(args):
    tables = import_from_directory("tables", args.directory)
    return tables.load_tasks(args.tables or tables.DATA_DIRECTORY)


def run_in_parallel(calls, job_count):
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        return Parallel(job_count)(calls)


def run_tasks(evaluate_task, tasks, args):
    """The records that `evaluate_task(args, task, seed)` yields, over all tasks and seeds."""
    calls = (
        delayed(_collect_records)(evaluate_task, args, type(task).__module__, tuple(task), seed)
        for task in tasks
        if not args.tasks or task.name in args.tasks
        for seed in args.seeds
    )
    results = run_in_parallel(calls, args.jobs)
    return pd.DataFrame(record for records in results for record in records)


def _collect_records(evaluate_task, args, module_name, task_fields, seed):
    task = import_from_directory(module_name, args.directory).Task(*task_fields)
    records = evaluate_task(args, task, seed)
    return [{"task": task.name, "seed": seed} | record for record in records]


def print_table(title, table):
    """Floats have three decimals, and integer columns have none."""
    print(f"\n{title}\n\n{table.astype(object).to_markdown(floatfmt='.3f')}", flush=True)
