"""How well each unsupervised scorer ranks candidate models, compared with their target scores.

    python benchmarks/scorers.py DIRECTORY [--groups tabular ...] [--seeds 0 1 2]

On each task, diverse candidates are fitted on 80% of the source and scored on the other 20%.
Regret is the best candidate's target score minus that of the candidate that a scorer selects.
"""

import numpy as np
import pandas as pd
from accuracy import SUITE_GROUPS, iter_tasks
from common import add_seeds_option, import_from_directory, make_parser
from joblib import Parallel, delayed
from sklearn import ensemble
from sklearn.model_selection import train_test_split

import skda
from skda.metrics import get_target_scorer_names, make_target_scorer

NETWORK_PARAMS = {"n_networks": 1, "max_steps": 400}
PAPER_PARAMS = {"adaptation_weight": 1, "label_shift": None}
NON_SCORER_COLUMNS = ["group", "task", "seed", "candidate", "truth"]
# The scorers that support regression come first in get_target_scorer_names().
REGRESSION_SCORER_COUNT = 3


def iter_candidates(suffix, seed):
    def make_model(method, **params):
        return getattr(skda, method + suffix)(random_state=seed, **params)

    forest = getattr(ensemble, "RandomForest" + suffix)(50, min_samples_leaf=3, max_features="sqrt")
    yield "source-only", make_model("SourceOnly", **NETWORK_PARAMS)
    yield "linear", make_model("KLIEP", min_effective_share=1)
    yield "forest", make_model("KLIEP", estimator=forest, min_effective_share=1)
    yield "NeighborWeighted", make_model("NeighborWeighted")
    yield "SubspaceAlignment", make_model("SubspaceAlignment")
    yield "DANN", make_model("DANN", **NETWORK_PARAMS)
    yield "DANN, paper", make_model("DANN", **NETWORK_PARAMS, **PAPER_PARAMS)
    yield "DeepCORAL", make_model("DeepCORAL", **NETWORK_PARAMS)
    if suffix == "Classifier":
        yield "LabelShift", make_model("LabelShift")
        yield "MCC", make_model("MCC", **NETWORK_PARAMS, adaptation_weight=1)


def score_candidates(directory, group, task_fields, seed):
    suite = import_from_directory("suite", directory)
    task = suite.Task(*task_fields)
    is_regression = task.metric == "r2"
    strata = None if is_regression else task.ys
    X, X_test, y, y_test = train_test_split(
        task.Xs, task.ys, test_size=0.2, random_state=seed, stratify=strata
    )
    names = get_target_scorer_names()
    if is_regression:
        names = names[:REGRESSION_SCORER_COUNT]
    scorers = {name: make_target_scorer(name, task.Xt, random_state=seed) for name in names}
    scorers["held-out source score"] = lambda model, X, y: model.as_source().score(X, y)
    rows = []
    for candidate, model in iter_candidates("Regressor" if is_regression else "Classifier", seed):
        model.fit(X, y, X_target=task.Xt)
        scores = {name: scorer(model, X_test, y_test) for name, scorer in scorers.items()}
        row = {"group": group, "task": task.name, "seed": seed, "candidate": candidate}
        rows.append(row | {"truth": suite.score(task, model)} | scores)
    return pd.DataFrame(rows)


def evaluate_scorers(runs):
    runs = runs.set_index("candidate", drop=False)
    target_scores = runs["truth"]
    best_score = target_scores.max()
    rows = {}
    for name, scores in runs.drop(columns=NON_SCORER_COLUMNS).dropna(axis=1).items():
        correlation = scores.corr(target_scores, method="spearman") if scores.nunique() > 1 else 0.0
        # The expected score when ties are broken at random.
        selected_score = target_scores[scores == scores.max()].mean()
        rows[name] = correlation, best_score - selected_score
    rows["a random candidate"] = np.nan, best_score - target_scores.mean()
    rows["always source-only"] = np.nan, best_score - target_scores["source-only"]
    return pd.DataFrame(rows, ["rank correlation", "regret"]).T.assign(group=runs["group"].iloc[0])


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--groups", nargs="+", default=SUITE_GROUPS)
    add_seeds_option(parser)
    parser.add_argument("--csv", help="also write every candidate's scores to this file")
    args = parser.parse_args()
    suite = import_from_directory("suite", args.directory)
    runs = Parallel(-1)(
        delayed(score_candidates)(args.directory, group, tuple(task), seed)
        for group in args.groups
        for task in iter_tasks(suite, group)
        for seed in args.seeds
    )
    if args.csv:
        pd.concat(runs).to_csv(args.csv, index=False)
    for group, results in pd.concat(map(evaluate_scorers, runs)).groupby("group", sort=False):
        means = results.drop(columns="group").groupby(level=0, sort=False).mean()
        print(f"\n{group}\n" + means.to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    main()
