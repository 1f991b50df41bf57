"""Labels chosen by `select_samples` against random ones, for ResidualCorrection of a frozen model.

    python benchmarks/sample_selection.py DIRECTORY [--groups tables features] [--tables PATH]

DIRECTORY contains `tables.py`, `suite.py` and their `data/`. Each draw splits the target at random:
labels come from one half, and the other half is scored. On the tables, the loss is the Brier score
or the squared error with `--labels` labels, and ratios are averaged geometrically. On the feature
tasks, the frozen model is a logistic regression. Times are CPU times on one thread.
"""

import numpy as np
import pandas as pd
from common import import_from_directory
from frozen_models import (
    fit_and_hold_out,
    get_estimator_class,
    load_table_tasks,
    make_task_parser,
    mask_labels,
    measure_cpu_seconds,
    print_table,
    run_tasks,
)
from scipy.stats import gmean
from sklearn.base import is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skda

GROUPS = ["tables", "features"]
# The strategy of `select_samples`, and the number of labels in each round.
FEATURE_METHODS = {
    "no labels": ("random", []),
    "30 random": ("random", [30]),
    "30 selected": ("auto", [30]),
    "3 rounds of 10 selected": ("auto", [10, 10, 10]),
    "60 random": ("random", [60]),
}


def fit_in_rounds(frozen_model, X_pool, y_pool, strategy, label_counts, seed):
    """Each round selects samples with the model of the previous one, and corrects it again."""
    correction_class = get_estimator_class("ResidualCorrection", is_regressor(frozen_model))
    model, y_target, indices = frozen_model, None, []
    for label_count in label_counts:
        indices.extend(
            skda.select_samples(
                model, X_pool, label_count, y_target=y_target, strategy=strategy, random_state=seed
            )
        )
        y_target = mask_labels(y_pool, indices)
        model = correction_class(estimator=frozen_model, random_state=seed)
        model.fit(None, None, X_target=X_pool, y_target=y_target)
    return model


def evaluate_methods(frozen_model, X_target, y_true, methods, score_model, draw_count, seed):
    for draw_seed in np.random.default_rng(seed).integers(2**31, size=draw_count).tolist():
        X_pool, X_test, y_pool, y_test = train_test_split(
            X_target, y_true, test_size=0.5, random_state=draw_seed
        )
        for method, options in methods.items():
            model, seconds = measure_cpu_seconds(
                fit_in_rounds, frozen_model, X_pool, y_pool, *options, draw_seed
            )
            score = score_model(model, X_test, y_test)
            yield {"method": method, "score": score, "seconds": seconds}


def evaluate_table_task(args, task, seed):
    tables = import_from_directory("tables", args.directory)
    model, task = fit_and_hold_out(task, seed)

    def compute_loss(model, X, y):
        test_task = task._replace(X_target=X, y_true=y)
        return tables.compute_loss(test_task, tables.predict_target(test_task, model))

    methods = {
        "no labels": ("random", []),
        f"{args.labels} random": ("random", [args.labels]),
        f"{args.labels} selected": ("auto", [args.labels]),
    }
    for record in evaluate_methods(
        model, task.X_target, task.y_true, methods, compute_loss, args.draws, seed
    ):
        yield record | {"kind": task.kind}


def evaluate_feature_task(args, task, seed):
    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=10, max_iter=1000))
    model = FrozenEstimator(model.fit(task.Xs, task.ys))

    def compute_accuracy(model, X, y):
        return np.mean(model.predict(X) == y)

    return evaluate_methods(
        model, task.Xt, task.yt, FEATURE_METHODS, compute_accuracy, args.draws, seed
    )


def print_table_summary(runs, args):
    losses = runs.pivot_table("score", ["kind", "task", "seed"], "method", gmean, sort=False)
    ratios = losses.div(losses[f"{args.labels} random"], axis=0)
    by_task = ratios.groupby("task").agg(gmean)
    summary = {
        "loss ratio": by_task.agg(gmean),
        "sd over seeds": ratios.groupby("seed").agg(gmean).std(),
        **ratios.groupby("kind").agg(gmean).T,
        "worst ratio": by_task.max(),
        "worst task": by_task.idxmax(),
        "median seconds": runs.groupby("method", sort=False)["seconds"].median(),
    }
    print_table(f"Loss relative to random labels, {len(by_task)} tables", pd.DataFrame(summary))
    if args.by_task:
        print_table("Loss ratio", by_task)


def print_feature_summary(runs):
    accuracies = runs.pivot_table("score", "task", "method", sort=False)
    accuracies.loc["mean"] = accuracies.mean()
    print_table("Accuracy on the feature tasks", accuracies)


def main():
    parser = make_task_parser(__doc__, draw_count=1)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    args = parser.parse_args()
    runs = {}
    if "tables" in args.groups:
        runs["tables"] = run_tasks(evaluate_table_task, load_table_tasks(args), args)
        if len(runs["tables"]):
            print_table_summary(runs["tables"], args)
    if "features" in args.groups:
        tasks = import_from_directory("suite", args.directory).tasks("features")
        runs["features"] = run_tasks(evaluate_feature_task, tasks, args)
        if len(runs["features"]):
            print_feature_summary(runs["features"])
    if args.csv:
        pd.concat(runs, names=["group"]).droplevel(1).to_csv(args.csv)


if __name__ == "__main__":
    main()
