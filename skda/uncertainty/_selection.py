"""Choose the target samples to label next."""

import math
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skda._core.scoring import predict_scores
from skda._core.wrapped_input import order_columns_for_model
from skda._data.containers import select_rows
from skda._data.labels import read_sample_array
from skda._data.schema import Schema, read_tables
from skda._data.table import Table
from skda._numerics.kernels import compute_squared_distances
from skda._numerics.matrices import sample_rows
from skda._preprocessing.projection import FeatureProjector
from skda._utils.random_state import Seed, make_generator
from skda._utils.sklearn_compat import Interval, StrOptions, validate_params
from skda._utils.types import Estimator
from skda.uncertainty._predictor import check_model

Strategy = Literal["auto", "random"]

_POOL_SIZE_RANGE = (500, 2000)
_MAX_SELECTED_PER_POOL = 100
_MAX_LABELLED_PER_POOL = 500
_MAX_FEATURES = 64
_PREDICTION_SCALE = 0.5  # relative to the features, in the distance between samples
_UNCERTAINTY_EXPONENT = 3
_MIN_UNCERTAINTY = 1e-3


@validate_params(
    {
        "n_samples": [Interval(Integral, 0, None, closed="left")],
        "strategy": [StrOptions(set(get_args(Strategy)))],
    }
)
def select_samples(
    estimator: Any,
    X_target: Any,
    n_samples: int,
    *,
    y_target: Any = None,
    strategy: Strategy = "auto",
    random_state: Seed = None,
) -> np.ndarray:
    """Choose the unlabelled target samples to label next.

    Parameters
    ----------
    estimator : estimator
        Any fitted scikit-learn classifier or regressor. It is not changed.
    X_target : table of shape (n_target, n_features)
    n_samples : int
        The number of samples to choose.
    y_target : array-like of shape (n_target,) or None, default=None
        The labels of earlier rounds, and ``None`` or NaN elsewhere. Those samples are not chosen
        again, and similar ones are less likely to be.
    strategy : {"auto", "random"}, default="auto"
        ``"auto"`` is for improving the model: it prefers uncertain samples that resemble many
        others and differ from each other. ``"random"`` is for :func:`skda.estimate_performance`
        and conformal calibration, whose labels must be a random sample.
    random_state : int, Generator or None, default=None

    Returns
    -------
    ndarray of shape (n_samples,)
        Row positions, as for ``DataFrame.iloc``. The most informative come first.

    References
    ----------
    Prabhu et al., "Active Domain Adaptation via Clustering Uncertainty-weighted Embeddings",
    ICCV 2021.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, translation=1, random_state=0)
    >>> model = task.fit(LogisticRegression())
    >>> indices = select_samples(model, task.X_target, 10, random_state=0)
    >>> confidence = model.predict_proba(task.X_target).max(axis=1)
    >>> bool(confidence[indices].mean() < confidence.mean() - 0.1)
    True
    """
    check_model(estimator, "estimator")
    check_is_fitted(estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator)
    X_target = order_columns_for_model(X_target, estimator)
    schema, table, _ = read_tables(X_target, None, "select_samples", "X_target")
    is_labelled = np.zeros(len(table), bool)
    if y_target is not None:
        labels = read_sample_array(y_target, "y_target", len(table), "X_target")
        is_labelled = pd.notna(labels).reshape(len(table), -1).any(axis=1)
    rng = make_generator(random_state)
    unlabelled = rng.permutation(np.flatnonzero(~is_labelled))
    if n_samples > len(unlabelled):
        raise ValueError(
            f"n_samples={n_samples}, but X_target has only {len(unlabelled)} unlabelled row(s). "
            "Lower n_samples."
        )
    if strategy == "random" or n_samples == 0:
        return unlabelled[:n_samples]

    # Disjoint random pools keep the time linear in `n_samples`, and independent of the row count.
    pool_count = math.ceil(n_samples / _MAX_SELECTED_PER_POOL)
    pool_size = max(_POOL_SIZE_RANGE[0], _POOL_SIZE_RANGE[1] // pool_count)
    labelled, selected = np.flatnonzero(is_labelled), np.empty(n_samples, np.intp)
    for index in range(pool_count):
        pool = unlabelled[index::pool_count][:pool_size]
        rows = np.r_[pool, sample_rows(labelled, _MAX_LABELLED_PER_POOL, rng)]
        points, weights = _embed_samples(estimator, table.take(rows), schema, rng)
        count = len(range(index, n_samples, pool_count))
        medoids = select_medoids(
            points[: len(pool)], weights[: len(pool)], points[len(pool) :], count
        )
        selected[index::pool_count] = pool[medoids]
        labelled = np.r_[labelled, pool[medoids]]
    return selected


def select_medoids(
    points: np.ndarray, weights: np.ndarray, fixed_points: np.ndarray, count: int
) -> list[int]:
    """Greedily minimize the weighted sum of distances to the nearest medoid or fixed point."""
    distances = np.sqrt(compute_squared_distances(np.r_[points, fixed_points], points, np.float32))
    nearest = distances[len(points) :].min(axis=0, initial=distances.max())
    distances, weights = distances[: len(points)], weights.astype(np.float32)
    medoids: list[int] = []
    for _ in range(count):
        costs = np.minimum(distances, nearest, out=distances) @ weights
        costs[medoids] = np.inf
        medoids.append(int(costs.argmin()))
        nearest = distances[medoids[-1]].copy()
    return medoids


def _embed_samples(
    model: Estimator, table: Table, schema: Schema, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points of features and predictions, and weights that grow as the class margin shrinks."""
    X = select_rows(table.original, table.get_original_indices(slice(None)))
    if is_classifier(model):
        outputs = predict_scores(model, X, lambda labels: labels[:, None] == model.classes_) * 1.0
        second, first = np.sort(outputs, axis=1)[:, -2:].T
        weights = (1 - (first - second) + _MIN_UNCERTAINTY) ** _UNCERTAINTY_EXPONENT
    else:
        outputs, weights = np.reshape(model.predict(X), (len(table), -1)), np.ones(len(table))
    points = _PREDICTION_SCALE * _normalize(outputs)
    if projector := FeatureProjector.fit_compact(table, schema, _MAX_FEATURES, rng):
        points = np.c_[points, _normalize(projector.transform(table))]
    return points, weights


def _normalize(X: np.ndarray) -> np.ndarray:
    """Center, and scale to a total variance of 1."""
    return np.asarray((X - X.mean(axis=0)) / (np.sqrt(X.var(axis=0).sum()) or 1))
