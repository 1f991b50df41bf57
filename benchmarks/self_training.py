"""Accuracy of self-training on the gradual shifts of Kumar et al. (ICML 2020).

    python benchmarks/self_training.py DIRECTORY [--tasks gaussians mnist] [--seeds 0 1 2]

Gaussians: two classes in 100 dimensions move linearly to new random means and covariances, with 500
source and 5000 target samples, and the default linear model.

MNIST, loaded as in digits.py: 5000 source images at 0 to 5 degrees, 42,000 target ones at 5 to 60,
and 2000 test images at 55 to 60. The three sets are disjoint; if the dataset is too small, target
images recur at other angles. The model is kernel ridge on gradient histograms, not the paper's CNN.

Scores are computed on new samples at the end of the shift. Times are CPU times of the gradual fit.
"""

import time

import numpy as np
import pandas as pd
from common import add_seeds_option, make_parser
from digits import load_dataset
from PIL import Image
from scipy import ndimage, stats
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from skda import SelfTrainingClassifier

TEST_COUNT = 2000
DIMENSION = 100


def make_gaussians(directory, rng):
    index = np.r_[np.zeros(500), np.linspace(0, 1, 5001)[1:], np.ones(TEST_COUNT)]
    y = rng.integers(2, size=len(index))
    X = np.zeros((len(index), DIMENSION))
    for label in (0, 1):
        rows = np.flatnonzero(y == label)
        for fraction in (1 - index[rows, None], index[rows, None]):
            rotation = stats.ortho_group.rvs(DIMENSION, random_state=rng)
            deviations = np.sqrt(rng.uniform(0.05, 0.1, DIMENSION))
            noise = rng.normal(0, deviations, (len(rows), DIMENSION)) @ rotation
            mean = normalize(rng.normal(size=(1, DIMENSION)))
            X[rows] += fraction * mean + np.sqrt(fraction) * noise
    return None, X, y, index, 500


def compute_gradient_histograms(images):
    """The gradient's magnitude in 8 directions, pooled on a 7 by 7 grid."""
    vertical, horizontal = np.gradient(images.astype(np.float32), axis=(1, 2))
    pooling = ndimage.gaussian_filter1d(np.eye(28, dtype=np.float32), 2)[2::4]
    histograms = []
    for angle in np.arange(8, dtype=np.float32) * np.pi / 4:
        energy = np.maximum(np.cos(angle) * horizontal + np.sin(angle) * vertical, 0) ** 2
        histograms.append((pooling @ energy @ pooling.T).reshape(len(images), -1))
    return normalize(np.sqrt(np.hstack(histograms)))


def make_rotating_mnist(directory, rng):
    mnist = load_dataset(directory, "mnist")
    images, y = (np.r_[mnist[f"{name}_train"], mnist[f"{name}_test"]] for name in "Xy")
    source, test, target = np.split(rng.permutation(len(y)), [5000, 5000 + TEST_COUNT])
    rows = np.r_[source, np.resize(target, 42_000), test]
    angles = np.r_[
        rng.uniform(0, 5, len(source)), np.linspace(5, 60, 42_000), rng.uniform(55, 60, len(test))
    ]
    rotated = [
        np.asarray(Image.fromarray(image).rotate(angle, Image.BILINEAR))
        for image, angle in zip(images[rows], angles, strict=True)
    ]
    model = make_pipeline(Nystroem(gamma=2, n_components=500), RidgeClassifier(alpha=0.03))
    return model, compute_gradient_histograms(np.array(rotated)), y[rows], angles, len(source)


TASKS = {"gaussians": make_gaussians, "mnist": make_rotating_mnist}


def evaluate_task(directory, name, seed):
    estimator, X, y, index, source_count = TASKS[name](directory, np.random.default_rng(seed))
    source, target = slice(source_count), slice(source_count, -TEST_COUNT)
    test = slice(-TEST_COUNT, None)
    plain = SelfTrainingClassifier(estimator=estimator, random_state=seed)
    plain.fit(X[source], y[source], X_target=X[target])
    X_indexed = np.c_[X, index.astype(X.dtype)]
    gradual = SelfTrainingClassifier(estimator=estimator, index_columns=-1, random_state=seed)
    start = time.process_time()
    gradual.fit(X_indexed[source], y[source], X_target=X_indexed[target])
    seconds = time.process_time() - start
    return {
        "task": name,
        "source only": 100 * gradual.as_source().score(X_indexed[test], y[test]),
        "without index": 100 * plain.score(X[test], y[test]),
        "gradual": 100 * gradual.score(X_indexed[test], y[test]),
        "relative error": gradual.relative_error_,
        "seconds": seconds,
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    add_seeds_option(parser)
    args = parser.parse_args()
    runs = [evaluate_task(args.directory, name, seed) for name in args.tasks for seed in args.seeds]
    groups = pd.DataFrame(runs).groupby("task")
    summary = groups.mean().assign(**{"worst gradual": groups["gradual"].min()})
    print(summary.to_markdown(floatfmt=".2f"))


if __name__ == "__main__":
    main()
