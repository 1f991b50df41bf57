"""Importance weights from nearest neighbors."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import NearestNeighbors

from skda._numerics.importance_weights import normalize_to_unit_mean
from skda._utils.parameters import AUTO, NON_NEGATIVE, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sampling import iter_paired_batches
from skda._utils.sklearn_compat import validate_params
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._reweighting.base import BaseReweighting
from skda.shallow._validation import validate_solver_inputs

_BATCH_SIZE = 5000
_CONSTRAINTS: Constraints = {"n_neighbors": [POSITIVE_INTEGER, AUTO], "smoothing": [NON_NEGATIVE]}


@validate_params(_CONSTRAINTS)
def neighbor_weights(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    n_neighbors: int | str = "auto",
    smoothing: float = 1.0,
    random_state: Seed = None,
) -> np.ndarray:
    """Source weights of mean 1: how often each sample is a nearest neighbor of a target sample.

    Above 5000 samples, neighbors are searched in random batches of that size. See
    :class:`NeighborWeightedClassifier` for the parameters.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    rng = np.random.default_rng(random_state)
    votes, batch_counts = np.zeros((2, len(X)))
    for indices, target_indices in iter_paired_batches(len(X), len(X_target), _BATCH_SIZE, rng):
        votes[indices] += _count_votes(X[indices], X_target[target_indices], n_neighbors)
        batch_counts[indices] += 1
    return normalize_to_unit_mean(votes / batch_counts + smoothing)


def _count_votes(X: np.ndarray, X_target: np.ndarray, n_neighbors: int | str) -> np.ndarray:
    points, inverse, multiplicities = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    if n_neighbors == "auto":  # about ten votes per point, from neighborhoods that stay local
        n_neighbors = max(1, round(min(10 * len(points) / len(X_target), np.sqrt(len(points)))))
    k = min(len(points), int(n_neighbors))
    search = NearestNeighbors(n_neighbors=k).fit(points)
    neighbors = search.kneighbors(X_target, return_distance=False)
    # Duplicates count as one neighbor; the k votes are divided among all the samples reached.
    vote_weights = np.repeat(k / multiplicities[neighbors].sum(axis=1), k)
    return np.asarray(np.bincount(neighbors.ravel(), vote_weights, len(points))[inverse.ravel()])


@estimator
class _NeighborWeighted(BaseReweighting):
    """
    Parameters
    ----------
    n_neighbors : int or "auto"
        Number of source samples that each target sample votes for. The paper uses 1; ``"auto"``
        gives a source sample about ten votes, which is less noisy.
    smoothing : float
        Additive smoothing: the votes added to every source sample.

    References
    ----------
    Loog, "Nearest Neighbor-Based Importance Weighting", MLSP 2012.
    """

    n_neighbors: int | str = "auto"
    smoothing: float = 1.0

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS

    def _estimate_ratios(self, X: np.ndarray, X_target: np.ndarray, seed: Seed) -> np.ndarray:
        params = self._get_solver_params(_CONSTRAINTS)
        return neighbor_weights(X, X_target, random_state=seed, **params)


@estimator
class NeighborWeightedClassifier(_NeighborWeighted, ShallowClassifier):
    """Classifier on source samples weighted by the number of target samples near them.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(500, noise=0.1, factor=0.3, random_state=0)
    >>> model = NeighborWeightedClassifier(random_state=0).fit(X, y, X_target=abs(X))
    >>> model.score(abs(X), y) > 0.85
    True
    """


@estimator
class NeighborWeightedRegressor(_NeighborWeighted, ShallowRegressor):
    """Regressor on source samples weighted by the number of target samples near them.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("moons", "covariate", regression=True, random_state=0)
    >>> model = task.fit(NeighborWeightedRegressor(random_state=0))
    >>> task.score(model) > 0.2
    True
    """
