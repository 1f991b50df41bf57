"""False positives of `diagnose` on real tables, and the run time of `diagnose` and AutoAdapt.

    python benchmarks/diagnosis.py speed
    python benchmarks/diagnosis.py alarms DIRECTORY

DIRECTORY contains `data/`. Each trial splits a random sample of one raw table into two domains.
"""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from common import make_parser, measure_seconds
from joblib import Parallel, delayed

import skda
from skda.metrics import get_target_scorer_names, make_target_scorer

DOMAIN_SIZES = [(150, 150), (600, 60), (400, 400)]
TRIAL_COUNT = 60


def diagnose_random_split(table, seed):
    source_count, target_count = DOMAIN_SIZES[seed % len(DOMAIN_SIZES)]
    samples = table.sample(source_count + target_count, random_state=seed)
    report = skda.diagnose(samples[:source_count], None, samples[source_count:], random_state=seed)
    return report.shifted, bool(report.moved_columns)


def count_false_positives(directory):
    for path in sorted(Path(directory, "data").glob("*.csv*")):
        table = pd.read_csv(path)
        jobs = (delayed(diagnose_random_split)(table, seed) for seed in range(TRIAL_COUNT))
        shift_count, column_shift_count = np.sum(Parallel(-1)(jobs), axis=0)
        yield {
            "table": path.name,
            "trials": TRIAL_COUNT,
            "shifts": shift_count,
            "with moved columns": column_shift_count,
        }


def make_dataset(row_count, numeric_count, string_count=0):
    rng = np.random.default_rng(0)
    X, X_target = rng.normal(size=(2, row_count, numeric_count))
    X_target[:, :10] += 1
    y = X[:, 5:15].sum(axis=1) + X[:, 0] * X[:, 20] + rng.normal(size=row_count)
    if not string_count:
        return X, y, X_target
    categories = np.array([f"level {index}" for index in range(30)])

    def add_string_columns(values):
        columns = {f"t{index}": rng.choice(categories, row_count) for index in range(string_count)}
        return pd.DataFrame(values).assign(**columns)

    return add_string_columns(X), y, add_string_columns(X_target)


def time_call(label, function, *args, **kwargs):
    return {"what": label, "seconds": measure_seconds(function, *args, **kwargs)}


def measure_speed():
    shapes = [(500, 50, 0), (500_000, 50, 0), (500_000, 40, 10)]
    for row_count, numeric_count, string_count in shapes:
        X, y, X_target = make_dataset(row_count, numeric_count, string_count)
        label = f"diagnose, 2 x {row_count} rows, {numeric_count} + {string_count} text columns"
        yield time_call(label, skda.diagnose, X, y > 0, X_target)
    import_module("skda.deep")  # exclude the import of torch from the timings
    for row_count, n_jobs in [(300, None), (5000, None), (5000, 2), (200_000, None)]:
        X, y, X_target = make_dataset(row_count, 50)
        for cls, labels in [(skda.AutoAdaptClassifier, y > 0), (skda.AutoAdaptRegressor, y)]:
            model = cls(n_jobs=n_jobs, random_state=0)
            label = f"{cls.__name__}, 2 x {row_count} rows, n_jobs={n_jobs}"
            yield time_call(label, model.fit, X, labels, X_target=X_target)
            yield time_call("  predict", model.predict, X_target)
    X, y, X_target = make_dataset(5000, 50)
    model = skda.DANNClassifier(random_state=0).fit(X[1000:], y[1000:] > 0, X_target=X_target)
    for name in get_target_scorer_names():
        yield time_call(name, make_target_scorer(name, X_target), model, X[:1000], y[:1000] > 0)


def main():
    parser = make_parser(__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("speed")
    commands.add_parser("alarms").add_argument("directory")
    args = parser.parse_args()
    rows = measure_speed() if args.command == "speed" else count_false_positives(args.directory)
    print(pd.DataFrame(rows).to_markdown(index=False, floatfmt=".2f"))


if __name__ == "__main__":
    main()
