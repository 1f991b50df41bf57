"""Target scores of default estimators over several seeds, compared with source-only training.

    python benchmarks/accuracy.py DIRECTORY [--methods DANN ...] [--groups tabular ...]

DIRECTORY contains `suite.py` and its `data/`. Target labels are used only for scoring, except those
that `--few-labels` passes to `fit`, whose samples are not scored.

`--methods` accepts two more baselines. `Unadapted` is the shallow methods' default model with
uniform weights. `Pooled` is the source-only network, with the labelled target samples added to the
source.
"""

import further_tasks
import numpy as np
import pandas as pd
from common import (
    add_params_option,
    add_seeds_option,
    import_from_directory,
    make_parser,
    set_supported_params,
)
from joblib import Parallel, delayed

import skda

SUITE_GROUPS = ["tabular", "features", "regression"]
BASELINE_METHODS = {
    "SourceOnly": "SourceOnly",
    "Unadapted": "NeighborWeighted",
    "Pooled": "SourceOnly",
}


def iter_tasks(suite, group):
    if group in further_tasks.GROUPS:
        return further_tasks.GROUPS[group](suite)
    return suite.tasks(group)


def sample_labelled_mask(y, count_per_class, seed):
    shuffled = pd.Series(y).sample(frac=1, random_state=seed)
    indices = shuffled.groupby(shuffled).head(count_per_class).index
    return np.isin(np.arange(len(y)), indices)


def evaluate_model(args, group, task_fields, method, seed):
    """`None` if the method has no estimator for this kind of task."""
    suite = import_from_directory("suite", args.directory)
    # An optional seventh field holds the target samples for `fit`, if they are not the scored ones.
    task = suite.Task(*task_fields[:6])
    X_target = task_fields[6] if len(task_fields) > 6 else task.Xt
    suffix = "Regressor" if task.metric == "r2" else "Classifier"
    estimator_class = getattr(skda, BASELINE_METHODS.get(method, method) + suffix, None)
    if estimator_class is None:
        return None
    model = set_supported_params(estimator_class(random_state=seed), args.params)
    if method == "Unadapted":
        model.set_params(min_effective_share=1)
    y_target = None
    if args.few_labels:
        is_labelled = sample_labelled_mask(task.yt, args.few_labels, seed)
        y_target = np.ma.array(task.yt, mask=~is_labelled)
        task = task._replace(Xt=task.Xt[~is_labelled], yt=task.yt[~is_labelled])
    if method == "Pooled":
        X = np.r_[task.Xs, X_target[is_labelled]]
        model.fit(X, np.r_[task.ys, y_target.compressed()], X_target=X_target)
    else:
        model.fit(task.Xs, task.ys, X_target=X_target, y_target=y_target)
    return group, task.name, method, seed, suite.score(task, model)


def print_summary(scores, by_task):
    for group, runs in scores.groupby("group", sort=False):
        task_means = runs.pivot_table("score", "task", "method", sort=False)
        seed_means = runs.pivot_table("score", "seed", "method", sort=False)
        summary = {"mean": task_means.mean(), "sd over seeds": seed_means.std()}
        baselines = task_means.columns.intersection(list(BASELINE_METHODS))
        if len(baselines):
            gains = task_means.sub(task_means[baselines[0]], axis=0)
            summary |= {"gain": gains.mean(), "worst task": gains.min()}
        print(f"\n{group}\n" + pd.DataFrame(summary).to_markdown(floatfmt=".3f"))
        if by_task:
            print(task_means.to_markdown(floatfmt=".3f"))


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--methods", nargs="+", default=["SourceOnly", "DANN"])
    groups = [*SUITE_GROUPS, *further_tasks.GROUPS]
    parser.add_argument("--groups", nargs="+", default=SUITE_GROUPS, choices=groups)
    add_seeds_option(parser)
    add_params_option(parser, "all tasks")
    parser.add_argument("--few-labels", type=int, default=0, help="target labels for each class")
    parser.add_argument("--by-task", action="store_true")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--csv", help="also write every run's score to this file")
    args = parser.parse_args()
    suite = import_from_directory("suite", args.directory)
    jobs = (
        delayed(evaluate_model)(args, group, tuple(task), method, seed)
        for group in args.groups
        for task in iter_tasks(suite, group)
        for method in args.methods
        for seed in args.seeds
    )
    rows = filter(None, Parallel(args.jobs)(jobs))
    scores = pd.DataFrame(rows, columns=["group", "task", "method", "seed", "score"])
    if args.csv:
        scores.to_csv(args.csv, index=False)
    print_summary(scores, args.by_task)


if __name__ == "__main__":
    main()
