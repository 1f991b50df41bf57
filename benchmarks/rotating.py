"""Accuracy on rotating MNIST, in bins of 45 degrees. The first bin is the source.

    python benchmarks/rotating.py DIRECTORY [--copies 6] [--steps 1500]

MNIST is loaded as in digits.py. Each training image is used at `--copies` fixed angles, whereas the
paper draws a new angle each time. Scores are computed on the test images, at independent angles.
"""

import numpy as np
import pandas as pd
import torch
from common import make_parser, set_supported_params
from digits import add_training_options, load_dataset
from joblib import Parallel, delayed
from scipy import stats

import skda
from skda.datasets import make_rotating_digits
from skda.nn import CNN, IndexedRotation

METHODS = ["SourceOnly", "DANN", "CIDA", "PCIDA"]
BIN_DEGREES = 45


def evaluate_model(args, method, seed):
    mnist = load_dataset(args.directory, "mnist")
    task = make_rotating_digits(
        mnist["X_train"], mnist["y_train"], n_copies=args.copies, random_state=seed
    )
    torch.manual_seed(seed)
    encoder = torch.nn.Sequential(
        CNN((1, 28, 28), 12, seed), torch.nn.LazyLinear(128), torch.nn.ReLU()
    )
    params = {"adaptation_weight": 1, "label_shift": None, "curriculum": False, **args.params}
    model = getattr(skda, f"{method}Classifier")(max_steps=args.steps, random_state=seed)
    set_supported_params(model, params)
    is_indexed = "CIDA" in method
    model = task.fit(model.set_params(encoder=IndexedRotation(encoder) if is_indexed else encoder))

    test_task = make_rotating_digits(mnist["X_test"], mnist["y_test"], random_state=1000 + seed)
    X = np.r_[test_task.X, test_task.X_target]
    y = np.r_[test_task.y, test_task.y_true]
    angles = np.r_[test_task.index, test_task.index_target]
    predictions = model.predict(X, domain=angles) if is_indexed else model.predict(X)
    bin_starts = BIN_DEGREES * (angles // BIN_DEGREES)
    accuracies = pd.Series(predictions == y).groupby(bin_starts).mean().rename("{:.0f}".format)
    return {"method": method, **accuracies, "target": accuracies.iloc[1:].mean()}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--copies", type=int, default=6)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    add_training_options(parser, default_steps=1500, is_resumable=False)
    args = parser.parse_args()
    jobs = (
        delayed(evaluate_model)(args, method, seed)
        for method in args.methods
        for seed in range(args.seeds)
    )
    runs = 100 * pd.DataFrame(Parallel(args.jobs)(jobs)).set_index("method")
    groups = runs.groupby("method", sort=False)
    # Half-width of the 95% confidence interval over seeds.
    margins = stats.t.ppf(0.975, args.seeds - 1) * groups["target"].sem()
    print(groups.mean().assign(margin=margins).to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
