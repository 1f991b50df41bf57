"""Time of `skda.uncertainty` around a frozen model, beside 5 times its `predict` plus 5 seconds.

    python benchmarks/uncertainty_speed.py [--rows 1000 1000000]

The data are synthetic: 10,000 source samples, and 20 columns, of which 5 hold strings in the
DataFrame. "Conformal" is `fit` plus `predict_set` or `predict_interval` on the whole target, and
`select_samples` chooses 50 samples. Times are CPU times on one thread, as medians over seeds.
"""

from itertools import product

import numpy as np
import pandas as pd
from common import add_seeds_option, make_parser
from frozen_models import (
    fit_frozen_model,
    get_estimator_class,
    measure_cpu_seconds,
    print_table,
    run_in_parallel,
)
from joblib import delayed

import skda

SOURCE_ROW_COUNT = 10_000
COLUMN_COUNT = 20
STRING_COLUMN_COUNT = 5
CATEGORIES = np.array([f"category_{index}" for index in range(8)], object)
TARGET_MEAN = 0.2
SELECTED_COUNT = 50


def make_samples(row_count, mean, container, is_regression, rng):
    X = rng.normal(mean, size=(row_count, COLUMN_COUNT))
    y = X[:, 0] - X[:, -1] + X[:, -2] * X[:, -3] + rng.normal(size=row_count)
    if container == "DataFrame":
        X = pd.DataFrame(X).add_prefix("x")
        bin_edges = np.linspace(-1.5, 1.5, len(CATEGORIES) - 1)
        for column in X.columns[:STRING_COLUMN_COUNT]:
            X[column] = CATEGORIES[np.digitize(X[column], bin_edges)]
    return X, y if is_regression else (y > 0).astype(int)


def predict_conformal(model, X, y, X_target, is_regression, seed):
    conformal = get_estimator_class("Conformal", is_regression)(estimator=model, random_state=seed)
    conformal.fit(X, y, X_target=X_target)
    return (conformal.predict_interval if is_regression else conformal.predict_set)(X_target)


def measure_case(row_count, container, kind, seed):
    is_regression = kind == "regressor"
    options = container, is_regression, np.random.default_rng(seed)
    model = fit_frozen_model(*make_samples(SOURCE_ROW_COUNT, 0, *options), is_regression, seed)
    X, y = make_samples(SOURCE_ROW_COUNT, 0, *options)
    X_target, _ = make_samples(row_count, TARGET_MEAN, *options)
    calls = {
        "predict": lambda: model.predict(X_target),
        "estimate_performance": lambda: skda.estimate_performance(
            model, X, y, X_target=X_target, random_state=seed
        ),
        "Conformal": lambda: predict_conformal(model, X, y, X_target, is_regression, seed),
        "select_samples": lambda: skda.select_samples(
            model, X_target, SELECTED_COUNT, random_state=seed
        ),
    }
    seconds = {name: measure_cpu_seconds(call)[1] for name, call in calls.items()}
    return {"case": f"{row_count:,} target rows, {container}, {kind}"} | seconds


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 1_000_000])
    add_seeds_option(parser)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    cases = product(args.rows, ["array", "DataFrame"], ["classifier", "regressor"], args.seeds)
    runs = pd.DataFrame(run_in_parallel((delayed(measure_case)(*c) for c in cases), args.jobs))
    seconds = runs.groupby("case", sort=False).median()
    limit = 5 * seconds["predict"] + 5
    summary = seconds.assign(limit=limit, **{"within limit": seconds.max(axis=1) <= limit})
    print_table("CPU seconds", summary)


if __name__ == "__main__":
    main()
