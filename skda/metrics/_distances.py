"""Distances between two tables.

All accept tables as ``fit`` does, and compare their standardized, encoded columns, without the
dates, counters and identifiers that separate them.
"""

from typing import Any

import numpy as np

from skda._numerics.domain_classifier import estimate_density_ratio
from skda._numerics.two_sample import (
    N_PERMUTATIONS,
    N_PROJECTIONS,
    MMDResult,
    compute_sliced_wasserstein,
    run_mmd_permutation_test,
)
from skda._preprocessing.table_pair import MAX_COMPARED_ROWS, TablePair
from skda._utils.parameters import POSITIVE_INTEGER
from skda._utils.random_state import Seed, make_generator
from skda._utils.sklearn_compat import validate_params
from skda._utils.types import UserData


def domain_auc(X: Any, X_target: Any, *, random_state: Seed = 0) -> float:
    """The out-of-fold ROC AUC of a classifier that distinguishes source from target samples.

    It is 0.5 for identical distributions and 1 for disjoint ones. The classifier combines logistic
    regression with gradient-boosted trees, on up to 10,000 samples of each domain.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> tasks = [make_shift("blobs", translation=offset, random_state=0) for offset in (0, 5)]
    >>> [round(domain_auc(task.X, task.X_target), 1) for task in tasks]
    [0.5, 1.0]
    """
    rng = make_generator(random_state)
    return estimate_density_ratio(
        *_preprocess_pair(X, X_target, "domain_auc", rng), rng
    ).compute_auc()


def proxy_a_distance(X: Any, X_target: Any, *, random_state: Seed = 0) -> float:
    """``2 (1 - 2 e)``, with ``e`` the balanced error of the classifier of :func:`domain_auc`.

    It is 0 for identical distributions and 2 for disjoint ones (Ben-David et al., 2007).
    """
    rng = make_generator(random_state)
    source, target = _preprocess_pair(X, X_target, "proxy_a_distance", rng)
    return estimate_density_ratio(source, target, rng).compute_proxy_a_distance()


@validate_params({"n_permutations": [POSITIVE_INTEGER]})
def mmd_test(
    X: Any, X_target: Any, *, n_permutations: int = N_PERMUTATIONS, random_state: Seed = 0
) -> MMDResult:
    """A permutation test of the maximum mean discrepancy (Gretton et al., 2012).

    The kernel is ``exp(-|a - b|^2 / m^2)``, with ``m`` the median distance between samples. It uses
    up to 1500 samples of each domain. The minimum p-value is ``1 / (n_permutations + 1)``.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> tasks = [make_shift("blobs", translation=offset, random_state=0) for offset in (0, 1)]
    >>> [mmd_test(task.X, task.X_target).pvalue < 0.01 for task in tasks]
    [False, True]
    """
    rng = make_generator(random_state)
    source, target = _preprocess_pair(X, X_target, "mmd_test", rng)
    return run_mmd_permutation_test(source, target, rng, n_permutations)


@validate_params({"n_projections": [POSITIVE_INTEGER]})
def sliced_wasserstein(
    X: Any, X_target: Any, *, n_projections: int = N_PROJECTIONS, random_state: Seed = 0
) -> float:
    """The mean 1-Wasserstein distance along random directions, in standard deviations.

    It uses up to 10,000 samples of each domain. For identical distributions it is not 0, but about
    ``sqrt(1 / len(X) + 1 / len(X_target))``.
    """
    rng = make_generator(random_state)
    source, target = _preprocess_pair(X, X_target, "sliced_wasserstein", rng)
    return compute_sliced_wasserstein(source, target, rng, n_projections)


def _preprocess_pair(
    X: UserData, X_target: UserData, caller_name: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    pair = TablePair.read(X, X_target, caller_name).drop_duplicates()
    return pair.subsample(MAX_COMPARED_ROWS, rng).to_arrays(rng)
