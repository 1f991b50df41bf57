"""Candidates for drift along a continuous index: recency weights, or a linear trend."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from skda._core.domain_index_mixin import DomainIndexMixin
from skda._data.domain import Domain
from skda._data.samples import Samples
from skda._utils.parameters import Constraints, estimator
from skda._utils.sklearn_compat import StrOptions
from skda._utils.types import Matrix
from skda.shallow import UnadaptedClassifier, UnadaptedRegressor

# Both are in units of the source's range of the index.
_HALF_LIFE = 0.25
_MAX_EXTRAPOLATION = 1.0


def fit_time_axis(source: Domain, target: Domain | None) -> np.ndarray:
    """The weights, then the offset, of a map of the index onto the direction toward the target.

    The source's samples then lie from -1, the farthest from the target, to 0.
    """
    index = source.X.index
    assert index is not None
    scale = np.where(np.ptp(index, axis=0) > 0, np.ptp(index, axis=0), np.inf)
    weights = 1 / scale
    if target is not None and target.X.index is not None:
        direction = (target.X.index.mean(axis=0) - index.mean(axis=0)) / scale
        # A target on both sides of the source has no direction, but may still follow a trend.
        weights = direction / scale if abs(direction).max() > 1e-6 else weights
    times = index @ weights
    return np.asarray(np.r_[weights, -times.max()] / (np.ptp(times) or np.inf))


def compute_times(samples: Samples, time_axis: np.ndarray) -> np.ndarray:
    assert samples.index is not None
    return np.asarray(samples.index @ time_axis[:-1] + time_axis[-1])


@estimator
class _Temporal(DomainIndexMixin):
    """
    Parameters
    ----------
    strategy : {"recency", "trend"}
        ``"recency"`` halves the weight of a source sample for each quarter of the source's range
        that it lies further from the target. ``"trend"`` appends the index as a feature, which a
        linear ``estimator`` extrapolates by up to one such range.

    Attributes
    ----------
    time_axis_ : ndarray of shape (n_index_columns + 1,)
        The weights and the offset that map the index to [-1, 0] on the source.
    """

    strategy: Literal["recency", "trend"] = "recency"

    _parameter_constraints: ClassVar[Constraints] = {"strategy": [StrOptions({"recency", "trend"})]}

    def _fit(self, source: Domain, target: Domain | None) -> None:
        self.time_axis_ = fit_time_axis(source, target)
        if self.strategy == "recency":
            weights = 2 ** (compute_times(source.X, self.time_axis_) / _HALF_LIFE)
            weights *= 1 if source.weights is None else source.weights
            source = replace(source, weights=weights / weights.mean())
        super()._fit(source, target)

    def _to_model_input(self, samples: Samples) -> Matrix:
        X: Matrix = super()._to_model_input(samples)  # type: ignore[misc]
        if self.strategy == "recency":
            return X
        times = compute_times(samples, self.time_axis_).clip(
            -1 - _MAX_EXTRAPOLATION, _MAX_EXTRAPOLATION
        )
        column = np.sqrt(12) * times[:, None]  # of unit variance, like the other features
        return sparse.hstack([X, column], format="csr") if sparse.issparse(X) else np.c_[X, column]


@estimator
class TemporalClassifier(_Temporal, UnadaptedClassifier):
    """Classifier with recency weights or a trend; a candidate of AutoAdapt with an index."""


@estimator
class TemporalRegressor(_Temporal, UnadaptedRegressor):
    """Regressor with recency weights or a trend; a candidate of AutoAdapt with an index."""
