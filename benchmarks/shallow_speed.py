"""Time the shallow methods against skada and on large tables, and measure approximation errors.

    python benchmarks/shallow_speed.py [peer] [scale] [approximation]

Every fit includes a logistic regression, on 20 Gaussian columns of which five are shifted. skada
runs in a separate process, since it changes global settings on import.
"""

import resource
import warnings

import numpy as np
import pandas as pd
from common import make_parser, make_process_executor, make_skada_fit_params, measure_seconds
from scipy.linalg import subspace_angles
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

EXACT_TRANSPORT = {"transport": "exact"}
RBF_KERNEL = {"kernel": "rbf"}
LINEAR_DOMAIN_CLASSIFIER = {"domain_classifier": LogisticRegression()}  # as in skada
# The method, its parameters, its name in skada, and the row count.
SKADA_CASES = [
    ("KMM", {}, "KMMReweight", 2000),
    ("OTMapping", EXACT_TRANSPORT, "OTMapping", 2000),
    ("OTMapping", {"transport": "entropic"}, "EntropicOTMapping", 2000),
    ("TCA", RBF_KERNEL, "TransferComponentAnalysis", 2000),
    ("CORAL", {}, "CORAL", 100_000),
    ("LinearOT", {}, "LinearOTMapping", 100_000),
    ("SubspaceAlignment", {}, "SubspaceAlignment", 100_000),
    ("KLIEP", {}, "KLIEPReweight", 100_000),
    ("ImportanceWeighted", LINEAR_DOMAIN_CLASSIFIER, "DiscriminatorReweight", 100_000),
    ("ImportanceWeighted", {}, "DiscriminatorReweight", 100_000),
]
MMD_BANDWIDTH = 6.3  # about the median distance between samples
_MAX_REPEAT_SECONDS = 4


def make_dataset(row_count):
    X, X_target = np.random.default_rng(0).normal(size=(2, row_count, 20))
    X_target[:, :5] += 0.5
    noise = np.random.default_rng(1).normal(size=row_count)
    y, y_target = ((rows[:, 3:8].sum(axis=1) + noise > 0).astype(int) for rows in (X, X_target))
    return X, y, X_target, y_target


def fit_skda(name, params, X, y, X_target, y_target):
    import skda

    labels = None
    if name in ("FeatureAugmentation", "TrAdaBoost"):
        labels = np.ma.array(y_target, mask=np.arange(len(y_target)) >= 100)
    getattr(skda, f"{name}Classifier")(**params).fit(X, y, X_target=X_target, y_target=labels)


def fit_skada(name, params, X, y, X_target, y_target):
    import skada

    classifier = LogisticRegression().set_fit_request(sample_weight=True)
    getattr(skada, name)(classifier, **params).fit(**make_skada_fit_params(X, y, X_target))


def measure_fit(fit, name, params, row_count, max_repeats):
    """The minimum time in seconds, and the peak memory of the process in GB (on Linux)."""
    warnings.simplefilter("ignore")
    fit(name, params, *make_dataset(120))  # exclude imports from the timings
    dataset = make_dataset(row_count)
    timings = []
    while len(timings) < max_repeats and sum(timings) < _MAX_REPEAT_SECONDS:
        timings.append(measure_seconds(fit, name, params, *dataset))
    return min(timings), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure_in_process(executor, *args, max_repeats):
    return executor.submit(measure_fit, *args, max_repeats).result()


def compare_with_skada():
    with make_process_executor() as skda_executor, make_process_executor() as skada_executor:
        for name, params, skada_name, row_count in SKADA_CASES:
            skada_params = {"gamma": 1 / 20} if name == "KLIEP" else {}
            skada_seconds, _ = measure_in_process(
                skada_executor, fit_skada, skada_name, skada_params, row_count, max_repeats=5
            )
            skda_seconds, _ = measure_in_process(
                skda_executor, fit_skda, name, params, row_count, max_repeats=5
            )
            yield {
                "method": f"{name} {params or ''}",
                "rows": row_count,
                "skada, s": skada_seconds,
                "skda, s": skda_seconds,
                "ratio": skada_seconds / skda_seconds,
            }


def measure_scaling():
    from skda import shallow

    classifiers = [name for name in shallow.__all__ if name.endswith("Classifier")]
    cases = [(name.removesuffix("Classifier"), {}) for name in classifiers]
    for name, params in [*cases, ("OTMapping", EXACT_TRANSPORT), ("TCA", RBF_KERNEL)]:
        row = {"method": f"{name} {params or ''}"}
        with make_process_executor() as executor:
            for row_count in (20_000, 200_000):
                row[f"{row_count:,}, s"], peak_memory = measure_in_process(
                    executor, fit_skda, name, params, row_count, max_repeats=1
                )
        yield row | {"GB": peak_memory}


def run_both_solvers(solve, *args, **params):
    solvers = "exact", "approximate"
    return [solve(*args, solver=solver, random_state=0, **params) for solver in solvers]


def measure_approximation_errors():
    from skda import shallow

    X, y, X_target, _ = make_dataset(2400)
    kernel = rbf_kernel(np.r_[X, X_target], gamma=MMD_BANDWIDTH**-2)

    def compute_mmd(weights):
        signed_weights = np.r_[weights, -np.ones(len(X))] / len(X)
        return np.sqrt(signed_weights @ kernel @ signed_weights)

    def make_row(label, exact, approximate):
        return {"2400 + 2400 rows": label, "exact": exact, "approximate": approximate}

    initial_mmd = compute_mmd(np.ones(len(X)))
    solutions = run_both_solvers(shallow.kmm_weights, X, X_target)
    ratios = [compute_mmd(weights) / initial_mmd for weights in solutions]
    yield make_row("KMM: share of the MMD that is left", *ratios)

    solutions = run_both_solvers(shallow.tca_map, X, X_target, kernel="rbf", n_components=20)
    angles = subspace_angles(*(transform(X) for transform in solutions))
    yield make_row("TCA: mean cosine to the exact components", 1, np.cos(angles).mean())

    solutions = run_both_solvers(shallow.ot_mapped, X, X_target)
    displacements = [np.square(X_mapped - X).sum(axis=1).mean() for X_mapped in solutions]
    yield make_row("OTMapping: mean squared move", *displacements)

    solutions = run_both_solvers(shallow.jdot_labels, X, y, X_target)
    y_true = (X_target - X_target.mean(axis=0))[:, 3:8].sum(axis=1) > 0
    accuracies = [np.mean((labels[:, 0] > 0.5) == y_true) for labels in solutions]
    yield make_row("JDOT: first labels that are right", *accuracies)


BENCHMARKS = {
    "peer": compare_with_skada,
    "scale": measure_scaling,
    "approximation": measure_approximation_errors,
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("benchmarks", nargs="*", choices=list(BENCHMARKS), help="default: all")
    selected_names = parser.parse_args().benchmarks or BENCHMARKS
    for name, run_benchmark in BENCHMARKS.items():
        if name in selected_names:
            table = pd.DataFrame(run_benchmark())
            print(table.to_markdown(index=False, floatfmt=".3f") + "\n", flush=True)


if __name__ == "__main__":
    main()
