"""Error of a frozen model's estimated target score on the raw tables, and its 90% intervals.

    python benchmarks/estimates.py DIRECTORY [--nannyml PYTHON] [--tables PATH]

DIRECTORY contains `tables.py` and its `data/`. The true score is the accuracy or the mean absolute
error (MAE) on the whole target. For the MAE, errors and widths are relative to the true score. The
source score and the labels alone have Wilson or t intervals. NannyML's interval is the normal one
of its `sampling_error`; PYTHON is an interpreter below 3.13 with nannyml==0.13.1. Times are CPU
times on one thread, and include the model's predictions.
"""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from frozen_models import (
    CONFIDENCE_LEVEL,
    fit_and_hold_out,
    load_table_tasks,
    make_task_parser,
    mask_labels,
    measure_cpu_seconds,
    print_table,
    run_tasks,
)
from scipy import stats
from sklearn.base import is_classifier

import skda

SOURCE = "Held-out source score"
NANNYML = "NannyML"


def compute_row_scores(model, X, y):
    predictions = model.predict(X)
    return predictions == y if is_classifier(model) else abs(predictions - y)


def estimate_from_sample(model, X, y):
    """The mean score, and the bounds of its Wilson or t interval."""
    scores = compute_row_scores(model, X, y)
    if is_classifier(model):
        test = stats.binomtest(int(scores.sum()), len(scores))
        return scores.mean(), *test.proportion_ci(CONFIDENCE_LEVEL, "wilson")
    return scores.mean(), *stats.ttest_1samp(scores, 0).confidence_interval(CONFIDENCE_LEVEL)


def estimate_with_skda(model, task, seed, y_target=None):
    scoring = "accuracy" if is_classifier(model) else "neg_mean_absolute_error"
    report = skda.estimate_performance(
        model,
        task.X,
        task.y,
        X_target=task.X_target,
        y_target=y_target,
        scoring=scoring,
        confidence_level=CONFIDENCE_LEVEL,
        random_state=seed,
    )
    _, estimate, lower, upper = report.scores.loc[scoring]
    return (estimate, lower, upper) if is_classifier(model) else (-estimate, -upper, -lower)


def make_nannyml_input(model, task):
    """Both domains, with the columns that `nannyml_worker.py` reads, and no target labels."""
    X = pd.concat([task.X, task.X_target], ignore_index=True)
    table = X.set_axis([f"feature_{index}" for index in range(X.shape[1])], axis=1)
    if is_classifier(model):
        table = table.join(pd.DataFrame(model.predict_proba(X)).add_prefix("probability_"))
    return table.assign(y_pred=model.predict(X), y_true=pd.Series(task.y))


def evaluate_task(input_directory, args, task, seed):
    model, task = fit_and_hold_out(task, seed)
    true_score = compute_row_scores(model, task.X_target, task.y_true).mean()
    shared = {"metric": "Accuracy" if is_classifier(model) else "Relative MAE", "true": true_score}

    def make_record(method, estimate_score, *arguments):
        (estimate, lower, upper), seconds = measure_cpu_seconds(estimate_score, model, *arguments)
        result = {"estimate": estimate, "lower": lower, "upper": upper, "seconds": seconds}
        return shared | {"method": method} | result

    yield make_record(SOURCE, estimate_from_sample, task.X, task.y)
    yield make_record("skda", estimate_with_skda, task, seed)
    if args.nannyml:
        table, seconds = measure_cpu_seconds(make_nannyml_input, model, task)
        table.to_parquet(Path(input_directory, f"{task.name}.{seed}.parquet"))
        yield shared | {"method": NANNYML, "seconds": seconds}
    rng = np.random.default_rng(seed)
    for _ in range(args.draws):
        indices = rng.choice(len(task.y_true), args.labels, replace=False)
        sample = task.X_target.iloc[indices], task.y_true[indices]
        yield make_record(f"{args.labels} labels alone", estimate_from_sample, *sample)
        y_target = mask_labels(task.y_true, indices)
        yield make_record(f"skda, {args.labels} labels", estimate_with_skda, task, seed, y_target)


def add_nannyml_estimates(runs, python, input_directory):
    worker = Path(__file__).with_name("nannyml_worker.py")
    output_path = Path(input_directory, "estimates.csv")
    subprocess.run([python, worker, input_directory, output_path], check=True)
    results = runs[runs["method"] == NANNYML][["task", "seed"]].join(
        pd.read_csv(output_path, index_col=["task", "seed"]), on=["task", "seed"]
    )
    radius = stats.norm.ppf((1 + CONFIDENCE_LEVEL) / 2) * results["sampling_error"]
    for column, offset in {"estimate": 0, "lower": -radius, "upper": radius}.items():
        runs.loc[results.index, column] = results["estimate"] + offset
    runs.loc[results.index, "seconds"] += results["seconds"]


def print_summary(metric, runs, args):
    scale = 1 if metric == "Accuracy" else runs["true"]
    runs = runs.assign(
        error=abs(runs["estimate"] - runs["true"]) / scale,
        is_covered=runs["true"].between(runs["lower"], runs["upper"]),
        width=(runs["upper"] - runs["lower"]) / scale,
    )
    methods = runs.groupby("method", sort=False)
    errors = methods["error"].mean(skipna=False)
    summary = {
        "mean error": errors,
        "ratio to source score": errors / errors[SOURCE],
        "ratio to labels alone": errors / errors[f"{args.labels} labels alone"],
        "interval coverage": methods["is_covered"].mean(),
        "median width": methods["width"].median(),
        "median seconds": methods["seconds"].median(),
    }
    print_table(f"{metric}, {runs['task'].nunique()} tasks", pd.DataFrame(summary))
    if args.by_task:
        print_table("Mean error", runs.pivot_table("error", "task", "method", sort=False))


def main():
    parser = make_task_parser(__doc__, draw_count=3)
    parser.add_argument("--nannyml", metavar="PYTHON", help="an interpreter that has NannyML")
    args = parser.parse_args()
    with TemporaryDirectory() as input_directory:
        runs = run_tasks(partial(evaluate_task, input_directory), load_table_tasks(args), args)
        if args.nannyml:
            add_nannyml_estimates(runs, args.nannyml, input_directory)
    if args.csv:
        runs.to_csv(args.csv, index=False)
    for metric, metric_runs in runs.groupby("metric"):
        print_summary(metric, metric_runs, args)


if __name__ == "__main__":
    main()
