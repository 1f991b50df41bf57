"""Time every estimator, scorer, `diagnose` and `compare`, on tables of several sizes and kinds.

    python benchmarks/entry_points.py [--rows 200 20000] [--kinds narrow] [--only DANN KMM]
        [--through alone pipeline search] [--regressors] [--csv FILE]

Each domain has `--rows` rows. Deep methods train one network for `--steps` steps, which exposes the
cost that grows with the table; speed.py times the steps. A search has 2 candidates, 2 folds and
n_jobs=2. skada runs in a separate process with its defaults, on the tables that it supports. GB is
the peak memory of the process, including the data. Linux only.
"""

import os
import resource
import warnings
from concurrent.futures import BrokenExecutor
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import (
    SKADA_TARGET_DOMAIN,
    make_parser,
    make_process_executor,
    make_skada_fit_params,
    measure_seconds,
    read_memory_bytes,
    set_supported_params,
)
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import MaxAbsScaler

import skda
from skda.metrics import get_target_scorer_names, make_target_scorer

COLUMN_COUNTS = {"narrow": 20, "wide": 500, "sparse": 5000, "categorical": 20}
WRAPPERS = ["alone", "pipeline", "search"]
TOOLS = [*get_target_scorer_names(), "diagnose", "compare"]
# The name in skada, and the maximum row count that it fits in reasonable time and memory.
SKADA_METHODS = {
    "CORAL": ("CORAL", np.inf),
    "LinearOT": ("LinearOTMapping", np.inf),
    "SubspaceAlignment": ("SubspaceAlignment", np.inf),
    "KLIEP": ("KLIEPReweight", np.inf),
    "ImportanceWeighted": ("DiscriminatorReweight", np.inf),
    "KMM": ("KMMReweight", 2000),
    "TCA": ("TransferComponentAnalysis", 2000),
    "OTMapping": ("OTMapping", 2000),
    "NeighborWeighted": ("NearestNeighborReweight", 2000),
}
_MAX_REPEATS = 3
_MAX_REPEAT_SECONDS = 3


@lru_cache(1)
def make_dataset(kind, row_count):
    rng = np.random.default_rng(1)
    shape = 2 * row_count, COLUMN_COUNTS[kind]
    if kind == "sparse":
        X = sparse.random_array(shape, density=0.005, format="csr", dtype="f4", rng=rng)
        y = X @ rng.normal(size=shape[1])
        return X[:row_count], 1.3 * X[row_count:], y[:row_count], y[row_count:]
    X = rng.standard_normal(shape, "f4")
    y = X[:, :5].sum(axis=1) + rng.normal(size=len(X))
    X[row_count:, 3:] += 0.3
    if kind == "categorical":
        X = pd.DataFrame(X).add_prefix("c")
        categories = np.array([f"word {index}" for index in range(12)], object)
        codes = {name: (2 * X[name] + 6).clip(0, 11).astype(int) for name in X.columns[::2]}
        X = X.assign(**{name: categories[values] for name, values in codes.items()})
    return X[:row_count], X[row_count:], y[:row_count], y[row_count:]


def make_estimator(name, steps):
    params = {"max_steps": steps, "n_networks": 1, "device": "cpu"}
    if "CIDA" in name:
        params["index_columns"] = 1
    return set_supported_params(getattr(skda, name)(random_state=0), params)


def wrap_estimator(model, wrapper, kind):
    if wrapper == "alone":
        return model
    if wrapper == "search":
        return GridSearchCV(model, {"random_state": [0, 1]}, cv=2, n_jobs=2, error_score="raise")
    scaler = MaxAbsScaler()
    if kind == "categorical":
        numeric_columns = make_column_selector(dtype_include="number")
        scaler = make_column_transformer((scaler, numeric_columns), remainder="passthrough")
        scaler.set_output(transform="pandas")
    return skda.make_pipeline(scaler, model)


def time_estimator(name, kind, row_count, wrapper, steps):
    X, X_target, y, y_true = make_dataset(kind, row_count)
    if name.endswith("Classifier"):
        y, y_true = y > 0, y_true > 0
    model = wrap_estimator(make_estimator(name, steps), wrapper, kind)
    fit_params = {"X_target": X_target}
    if name.startswith(("TrAdaBoost", "FeatureAugmentation")):
        fit_params["y_target"] = np.ma.array(y_true, mask=np.arange(row_count) % 20 > 0)
    timings = {"fit": measure_seconds(model.fit, X, y, **fit_params)}
    timings["predict"] = measure_seconds(getattr(model, "predict_proba", model.predict), X_target)
    if hasattr(model, "transform"):
        timings["transform"] = measure_seconds(model.transform, X_target)
    return timings


def time_tool(name, kind, row_count, wrapper, steps):
    X, X_target, y, y_true = make_dataset(kind, row_count)
    y = y > 0
    model = make_estimator("DANNClassifier", steps)
    if name == "diagnose":
        return {"call": measure_seconds(skda.diagnose, X, y, X_target)}
    if name == "compare":
        task = skda.datasets.Task(X, y, X_target, y_true > 0)
        options = {"seeds": 2, "progress": False}
        if wrapper == "search":  # compare runs its own parallel jobs
            options["n_jobs"] = 2
        else:
            model = wrap_estimator(model, wrapper, kind)
        return {"call": measure_seconds(skda.experiments.compare, [model], task, **options)}
    model = wrap_estimator(model, wrapper, kind)
    scorer = make_target_scorer(name, X_target)
    if wrapper == "search":
        model.set_params(scoring=scorer)
        return {"call": measure_seconds(model.fit, X, y, X_target=X_target)}
    model.fit(X, y, X_target=X_target)
    return {"call": measure_seconds(scorer, model, X[: row_count // 5], y[: row_count // 5])}


def time_skada(name, kind, row_count):
    import skada

    X, X_target, y, _ = make_dataset(kind, row_count)
    model = getattr(skada, name)(LogisticRegression().set_fit_request(sample_weight=True))
    fit_params = make_skada_fit_params(X, (y > 0).astype(int), X_target)
    target_domains = np.full(row_count, SKADA_TARGET_DOMAIN)
    return {
        "fit": measure_seconds(model.fit, **fit_params),
        "predict": measure_seconds(model.predict_proba, X_target, sample_domain=target_domains),
    }


def get_min_timings(time_function, *args):
    """The minimum over repeated runs, as the first run includes page faults."""
    runs = []
    while len(runs) < _MAX_REPEATS and sum(run["fit"] for run in runs) < _MAX_REPEAT_SECONDS:
        runs.append(time_function(*args))
    return pd.DataFrame(runs).min().to_dict()


def warm_up_process():
    """Exclude imports and the startup of a search's workers from the timings."""
    warnings.simplefilter("ignore")
    for name in ("DeepJDOTClassifier", "OTMappingClassifier"):
        time_estimator(name, "narrow", 50, "search", 2)


def run_with_peak_memory(time_function, *args):
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
    return time_function(*args) | {"GB": read_memory_bytes("VmHWM") / 1e9}


class WorkerProcess:
    """Runs functions in a process, which is restarted after a timeout or a crash."""

    def __init__(self, initializer, timeout):
        self.initializer = initializer
        self.timeout = timeout
        self.executor = None

    def run(self, time_function, *args):
        if self.executor is None:
            self.executor = make_process_executor()
            self.pid = self.executor.submit(os.getpid).result()
            self.executor.submit(self.initializer).result()
        try:
            future = self.executor.submit(run_with_peak_memory, time_function, *args)
            return future.result(self.timeout)
        except TimeoutError:
            self.terminate()
            return {"note": f"over {self.timeout} s"}
        except BrokenExecutor:
            self.executor = None
            return {"note": "the process died"}
        except Exception as error:
            return {"note": f"{type(error).__name__}: {error}"[:100]}

    def terminate(self):
        """Terminate the child processes too: a search's idle workers would block the exit."""
        if self.executor is not None:
            worker = psutil.Process(self.pid)
            for process in (*worker.children(), worker):
                process.terminate()
        self.executor = None


def parse_arguments():
    parser = make_parser(__doc__)
    kinds = list(COLUMN_COUNTS)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 20_000, 200_000])
    parser.add_argument("--kinds", nargs="+", default=kinds, choices=kinds)
    parser.add_argument("--through", nargs="+", default=WRAPPERS, choices=WRAPPERS)
    parser.add_argument("--only", nargs="+", default=[*skda.experiments.method_names(), *TOOLS])
    parser.add_argument("--skip", nargs="+", default=[])
    parser.add_argument("--regressors", action="store_true")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--limit", type=int, default=300, help="timeout of one case, in seconds")
    parser.add_argument("--memory", type=float, default=10, help="limit of one process, in GB")
    parser.add_argument("--csv", help="also write the results to this file")
    return parser.parse_args()


def main():
    args = parse_arguments()
    max_bytes = int(args.memory * 1e9)
    resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
    skda_worker = WorkerProcess(warm_up_process, args.limit)
    skada_worker = WorkerProcess(partial(time_skada, "CORAL", "narrow", 50), args.limit)
    suffix = "Regressor" if args.regressors else "Classifier"
    rows = []
    for row_count, kind, wrapper, name in product(args.rows, args.kinds, args.through, args.only):
        if name in args.skip or not (name in TOOLS or name + suffix in skda.__all__):
            continue
        if name in TOOLS:
            time_case = partial(time_tool, name, kind, row_count, wrapper, args.steps)
        else:
            time_case = partial(time_estimator, name + suffix, kind, row_count, wrapper, args.steps)
        row = {"name": name, "kind": kind, "rows": row_count, "through": wrapper}
        skada_name, max_row_count = SKADA_METHODS.get(name, (None, 0))
        is_comparable = kind in ("narrow", "wide") and wrapper == "alone" and not args.regressors
        if is_comparable and row_count <= max_row_count:
            timings = skada_worker.run(get_min_timings, time_skada, skada_name, kind, row_count)
            row |= {f"skada {column}": value for column, value in timings.items()}
            row |= skda_worker.run(get_min_timings, time_case)
        else:
            row |= skda_worker.run(time_case)
        rows.append(row)
        if args.csv:
            pd.DataFrame(rows).to_csv(args.csv, index=False)
    skda_worker.terminate()
    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
