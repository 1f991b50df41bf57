"""Loss on shifted raw tables, as a ratio to that of boosted trees fitted on the source.

    python benchmarks/raw_tables.py DIRECTORY [--methods DANN ...] [--labels 50] [--indexed]

DIRECTORY contains `tables.py` and its `data/`. The loss is the Brier score or the squared error on
the target, and ratios are averaged geometrically over seeds and tasks. Reweighting methods and
ResidualCorrection wrap the reference model. Times are CPU times of `fit` on one thread. Target
labels are used only for scoring, except the `--labels` random ones, whose samples are not scored.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    add_params_option,
    add_seeds_option,
    import_from_directory,
    make_parser,
    set_supported_params,
)
from joblib import Parallel, delayed, parallel_config
from scipy.stats import gmean
from sklearn.base import is_classifier

import skda

REFERENCE = "Reference"


def make_model(method, task, reference, seed, params):
    """`None` if the method has no estimator for this kind of task."""
    if method == REFERENCE:
        return reference
    suffix = "Regressor" if task.kind == "regression" else "Classifier"
    if not hasattr(skda, method + suffix):
        return None
    model = getattr(skda, method + suffix)(random_state=seed)
    if hasattr(model, "shrinkage") or method == "ResidualCorrection":
        model.set_params(estimator=reference)
    return set_supported_params(model, params)


def evaluate_model(args, task_fields, method, seed):
    tables = import_from_directory("tables", args.directory)
    task = tables.Task(*task_fields)
    model = make_model(method, task, tables.make_reference_model(task, seed), seed, args.params)
    if model is None:
        return None
    if args.indexed and hasattr(model, "index_columns"):
        model.set_params(index_columns="__index__")
        task = task._replace(
            X=task.X.assign(__index__=task.index),
            X_target=task.X_target.assign(__index__=task.index_target),
        )
    is_scored = np.random.default_rng(seed).permutation(len(task.y_true)) >= args.labels
    fit_params = {} if method == REFERENCE else {"X_target": task.X_target}
    if args.labels and fit_params:
        fit_params["y_target"] = np.where(is_scored, np.nan, task.y_true)
    start = time.process_time()
    model.fit(task.X, task.y, **fit_params)
    seconds = time.process_time() - start
    predictions = tables.predict_target(task, model)[is_scored]
    y_true = task.y_true[is_scored]
    return {
        "method": method,
        "task": task.name,
        "seed": seed,
        "loss": tables.compute_row_losses(y_true, predictions).mean(),
        "accuracy": np.mean(predictions.argmax(1) == y_true) if is_classifier(model) else np.nan,
        "seconds": seconds,
    }


def summarize_runs(runs):
    """A row for each method, and the loss ratio of each method on each task."""
    runs = runs.set_index(["method", "task", "seed"])
    ratios = runs[["loss", "seconds"]].div(runs.loc[REFERENCE, ["loss", "seconds"]])
    by_task = ratios["loss"].groupby(["method", "task"]).agg(gmean).unstack("method")
    by_seed = ratios["loss"].groupby(["method", "seed"]).agg(gmean)
    summary = {
        "loss ratio": by_seed.groupby("method").agg(gmean),
        "sd over seeds": by_seed.groupby("method").std(),
        "worst ratio": by_task.max(),
        "worst task": by_task.idxmax(),
        "accuracy": runs["accuracy"].groupby("method").mean(),
        "median seconds": runs["seconds"].groupby("method").median(),
        "median time ratio": ratios["seconds"].groupby("method").median(),
    }
    return pd.DataFrame(summary), by_task


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--tables", type=Path, help="another directory of tasks, with tasks.csv")
    parser.add_argument("--methods", nargs="+", default=["SourceOnly", "DANN"])
    add_seeds_option(parser)
    parser.add_argument("--labels", type=int, default=0, help="number of labelled target samples")
    parser.add_argument("--indexed", action="store_true", help="only the tasks with an index")
    add_params_option(parser, "all tasks")
    parser.add_argument("--by-task", action="store_true")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", help="also write every run to this file")
    args = parser.parse_args()
    tables = import_from_directory("tables", args.directory)
    methods = [REFERENCE, *args.methods]
    jobs = (
        delayed(evaluate_model)(args, tuple(task), method, seed)
        for task in tables.load_tasks(args.tables or tables.DATA_DIRECTORY)
        if task.index is not None or not args.indexed
        for method in methods
        for seed in args.seeds
    )
    with parallel_config("loky", inner_max_num_threads=1):
        runs = pd.DataFrame(filter(None, Parallel(args.jobs)(jobs)))
    if args.csv:
        runs.to_csv(args.csv, index=False)
    summary, by_task = summarize_runs(runs)
    print(summary.loc[methods].to_markdown(floatfmt=".3f"))
    if args.by_task:
        print(by_task[args.methods].to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    main()
