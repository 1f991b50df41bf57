"""Time skda's own numerical routines against the library calls that they replace.

    python benchmarks/fast_paths.py

Each figure is the minimum of 5 interleaved runs, on one thread.
"""

from functools import partial
from timeit import timeit
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from threadpoolctl import threadpool_limits

from skda import DANNClassifier
from skda._numerics.kernels import compute_gaussian_kernel, compute_squared_distances
from skda._numerics.matrices import compute_mean_and_covariance
from skda.nn import _matmul

rng = np.random.default_rng(0)


def make_fit(column_count, **params):
    X = rng.normal(size=(1000, column_count)).astype(np.float32)
    model = DANNClassifier(max_steps=200, early_stopping=False, device="cpu", **params)
    return partial(model.fit, X, X[:, 0] > 0, X_target=X + 1)


def iter_cases():
    """The name of each routine, a call that uses it, and a call that uses the library's."""
    adamw = partial(torch.optim.AdamW, betas=(0.5, 0.999), fused=True)
    small = {"hidden_layer_sizes": (64, 64), "n_networks": 1}
    yield "AdamW, 20 columns", make_fit(20, **small), make_fit(20, optimizer=adamw, **small)
    if _matmul._PREFERS_ONEDNN:  # only on AMD processors with AVX-512
        fit = make_fit(2048, hidden_layer_sizes=(256, 256), n_networks=1, batch_size=128)
        yield "oneDNN, 2048 columns", fit, patch.object(_matmul, "_PREFERS_ONEDNN", False)(fit)
    fit = make_fit(20, hidden_layer_sizes=(64, 64), n_networks=8, batch_size=128)
    untransposed_fit = patch.object(_matmul, "_MAX_TRANSPOSED_COLUMNS", 0)(fit)
    yield "Transposed products, 8 networks", fit, untransposed_fit
    A, B, X = (rng.normal(size=(row_count, 20)) for row_count in (2000, 2000, 200_000))
    yield (
        "Distances",
        lambda: compute_squared_distances(A, B),
        lambda: euclidean_distances(A, B, squared=True),
    )
    yield (
        "Gaussian kernel",
        lambda: compute_gaussian_kernel(A, B, 5),
        lambda: rbf_kernel(A, B, 0.04),
    )
    yield "Covariance", lambda: compute_mean_and_covariance(X), lambda: np.cov(X.T)


def main():
    torch.set_num_threads(1)
    milliseconds = {}
    with threadpool_limits(1):
        for name, *calls in iter_cases():
            runs = [[timeit(call, number=1) for call in calls] for _ in range(5)]
            milliseconds[name] = 1000 * np.min(runs, axis=0)
    table = pd.DataFrame(milliseconds, ["skda, ms", "library, ms"]).T
    table["speedup"] = table["library, ms"] / table["skda, ms"]
    print(table.to_markdown(floatfmt=".2f"))


if __name__ == "__main__":
    main()
