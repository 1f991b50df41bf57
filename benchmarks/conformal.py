"""Target coverage of 90% prediction sets and intervals around a frozen model, against MAPIE.

    python benchmarks/conformal.py DIRECTORY [--tables PATH]
    python benchmarks/conformal.py DIRECTORY --airfoil [--trials 200]

DIRECTORY contains `tables.py` and its `data/`. The width is the mean interval length or set size,
as a ratio to that of MAPIE's split conformal prediction with the same target labels. MAPIE's sets
may be empty, while skda's hold the most probable class. Labelled target samples are not scored. A
task is unbounded if `threshold_` is infinite in any run. Times are CPU times of calibration and
prediction on one thread.

`--airfoil` runs the experiment of Tibshirani et al. (2019): a linear model, 25% of the samples for
training, 25% for calibration, and the rest resampled in proportion to exp(x5 - x1).
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from frozen_models import (
    CONFIDENCE_LEVEL,
    fit_and_hold_out,
    get_estimator_class,
    load_table_tasks,
    make_task_parser,
    mask_labels,
    measure_cpu_seconds,
    print_table,
    run_in_parallel,
    run_tasks,
)
from joblib import delayed
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from scipy.special import softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression


def predict_with_mapie(model, X, y, X_test):
    """Sets or intervals, and whether they are unbounded. MAPIE raises an error in that case."""
    mapie_class = SplitConformalClassifier if is_classifier(model) else SplitConformalRegressor
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*conformalization dataset has less labels")
        conformal = mapie_class(model.estimator, CONFIDENCE_LEVEL).conformalize(X, y)
    predict = conformal.predict_set if is_classifier(model) else conformal.predict_interval
    return predict(X_test)[1][..., 0], False


def predict_with_skda(model, X, y, X_test, seed, **fit_params):
    """Sets or intervals, and whether they are unbounded."""
    conformal = get_estimator_class("Conformal", is_regressor(model))(
        estimator=model, confidence_level=CONFIDENCE_LEVEL, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sets or intervals are unbounded")
        conformal.fit(X, y, **fit_params)
    predict = conformal.predict_set if is_classifier(model) else conformal.predict_interval
    return predict(X_test), np.isinf(conformal.threshold_).any()


def compare_methods(model, X, y, X_target, y_true, seed, labelled_indices=()):
    """A record for MAPIE and one for skda."""
    is_scored = ~np.isin(np.arange(len(y_true)), labelled_indices)
    X_test, y_test = X_target[is_scored], y_true[is_scored]
    calibration_set, fit_params, suffix = (X, y), {"X_target": X_target}, "no labels"
    if len(labelled_indices):
        calibration_set = X_target[~is_scored], y_true[~is_scored]
        fit_params["y_target"] = mask_labels(y_true, labelled_indices)
        suffix = f"{len(labelled_indices)} labels"
    results = {
        "MAPIE": measure_cpu_seconds(predict_with_mapie, model, *calibration_set, X_test),
        "skda": measure_cpu_seconds(predict_with_skda, model, X, y, X_test, seed, **fit_params),
    }
    records = []
    for library, ((predictions, is_unbounded), seconds) in results.items():
        if is_classifier(model):
            is_covered, widths = predictions[range(len(y_test)), y_test], predictions.sum(axis=1)
        else:
            lower, upper = predictions.T
            is_covered, widths = (lower <= y_test) & (y_test <= upper), upper - lower
        records.append(
            {
                "kind": "Classification" if is_classifier(model) else "Regression",
                "method": f"{library}, {suffix}",
                "coverage": is_covered.mean(),
                "width": widths.mean(),
                "is_unbounded": is_unbounded,
                "seconds": seconds,
            }
        )
    return [record | {"baseline_width": records[0]["width"]} for record in records]


def evaluate_task(args, task, seed):
    model, task = fit_and_hold_out(task, seed)
    arguments = model, task.X, task.y, task.X_target, task.y_true, seed
    yield from compare_methods(*arguments)
    rng = np.random.default_rng(seed)
    for _ in range(args.draws):
        indices = rng.choice(len(task.y_true), args.labels, replace=False)
        yield from compare_methods(*arguments, indices)


def print_summary(kind, runs, args):
    columns = ["coverage", "width", "baseline_width", "is_unbounded", "seconds"]
    tasks = runs.groupby(["method", "task"], sort=False)[columns].mean().reset_index("method")
    tasks["width ratio"] = tasks["width"] / tasks["baseline_width"]
    tasks["is_unbounded"] = tasks["is_unbounded"] > 0
    tasks["bounded_coverage"] = tasks["coverage"].mask(tasks["is_unbounded"])
    methods = tasks.groupby("method", sort=False)
    summary = {
        "mean coverage": methods["coverage"].mean(),
        "median width ratio": methods["width ratio"].median(),
        "worst coverage": methods["coverage"].min(),
        "worst task": methods["coverage"].idxmin(),
        "unbounded tasks": methods["is_unbounded"].sum(),
        "coverage of the others": methods["bounded_coverage"].mean(),
        "median seconds": methods["seconds"].median(),
    }
    print_table(f"{kind}, {runs['task'].nunique()} tasks", pd.DataFrame(summary))
    if args.by_task:
        for column in ("coverage", "width ratio"):
            print_table(column.capitalize(), tasks.pivot(columns="method", values=column))


def run_airfoil_trial(X, y, seed):
    rng = np.random.default_rng(seed)
    train, calibration, test = np.split(rng.permutation(len(y)), [len(y) // 4, len(y) // 2])
    test = rng.choice(test, len(test), p=softmax(X[test, 4] - X[test, 0]))
    model = FrozenEstimator(LinearRegression().fit(X[train], y[train]))
    return compare_methods(model, X[calibration], y[calibration], X[test], y[test], seed)


def run_airfoil(args):
    data = np.loadtxt(Path(args.directory, "data", "airfoil.txt"))
    X, y = data[:, :-1], data[:, -1]
    X[:, [0, 4]] = np.log(X[:, [0, 4]])
    calls = (delayed(run_airfoil_trial)(X, y, seed) for seed in range(args.trials))
    results = run_in_parallel(calls, args.jobs)
    return pd.DataFrame(record for records in results for record in records)


def print_airfoil_summary(runs, args):
    methods = runs.assign(width=runs["width"].mask(runs["is_unbounded"])).groupby("method")
    summary = {
        "mean coverage": methods["coverage"].mean(),
        "standard error": methods["coverage"].sem(),
        "mean finite length": methods["width"].mean(),
        "unbounded trials": methods["is_unbounded"].sum(),
        "median seconds": methods["seconds"].median(),
    }
    print_table(f"Airfoil, {args.trials} trials", pd.DataFrame(summary))


def main():
    parser = make_task_parser(__doc__, draw_count=5)
    parser.add_argument("--airfoil", action="store_true", help="run this in place of the tables")
    parser.add_argument("--trials", type=int, default=200, help="random splits, for --airfoil")
    args = parser.parse_args()
    if args.airfoil:
        runs = run_airfoil(args)
        print_airfoil_summary(runs, args)
    else:
        runs = run_tasks(evaluate_task, load_table_tasks(args), args)
        for kind, kind_runs in runs.groupby("kind"):
            print_summary(kind, kind_runs, args)
    if args.csv:
        runs.to_csv(args.csv, index=False)


if __name__ == "__main__":
    main()
