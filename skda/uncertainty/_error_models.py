"""Models of how large a sample's error is, inside and outside the range of the source."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import RidgeCV

from skda._data.domain import Domain
from skda._data.schema import Schema
from skda._data.table import Table
from skda._numerics.predictability import to_output_matrix
from skda._preprocessing.projection import FeatureProjector
from skda._preprocessing.tabular import split_columns
from skda._utils.chunking import make_row_slices
from skda._utils.types import State
from skda.uncertainty._cross_fitting import PredictedSamples

_CHANCE_CORRELATION = 3  # standard errors
_MIN_ROWS = 50
_MAX_FEATURES = 64
_KNOT_COUNT = 6
_PENALTIES = np.logspace(0, 6, 13)
_MIN_RELATIVE_SCALE = 0.3


@dataclass(frozen=True)
class Extrapolation:
    """How much the label may change between the source's range and a sample outside it.

    That is the distance beyond the range of each numeric column, times the column's correlation
    with the label beyond chance. Its unit is the label's standard deviation.
    """

    columns: np.ndarray
    bounds: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(cls, source: Domain, schema: Schema) -> Self:
        columns, _ = split_columns(schema, ())
        if source.table.is_sparse or len(source.y) < 2:
            return cls(columns[:0], np.zeros((2, 0)), np.zeros(0))
        X = source.table.to_matrix(columns, slice(None))
        bounds = np.array([np.fmin.reduce(X), np.fmax.reduce(X)])
        is_varying = bounds[1] > bounds[0]
        X = X[:, is_varying]
        scale = np.nanstd(X, axis=0)
        X = np.nan_to_num((X - np.nanmean(X, axis=0)) / scale)
        outputs = _standardize(to_output_matrix(source.y))
        # The absolute value finds a symmetric effect, which has no linear correlation.
        correlations = np.hypot(X.T @ outputs, _standardize(abs(X)).T @ outputs) / len(X)
        relevance = (correlations.max(axis=1) - _CHANCE_CORRELATION / np.sqrt(len(X))).clip(min=0)
        is_relevant = relevance > 0
        indices = np.flatnonzero(is_varying)[is_relevant]
        return cls(columns[indices], bounds[:, indices], (relevance / scale)[is_relevant])

    def compute_distances(self, table: Table) -> np.ndarray:
        distances = np.zeros(len(table))
        if table.is_sparse or len(self.columns) == 0:
            return distances
        for rows in make_row_slices(len(table), 8 * len(self.columns)):
            X = table.to_matrix(self.columns, rows)
            excess = np.fmax(np.fmax(self.bounds[0] - X, X - self.bounds[1]), 0) * self.slopes
            distances[rows] = np.sqrt(np.einsum("ij,ij->i", excess, excess))
        return distances

    def to_state(self) -> State:
        return {"columns": self.columns, "bounds": self.bounds, "slopes": self.slopes}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["columns"], state["bounds"], state["slopes"])


@dataclass(frozen=True)
class ErrorScale:
    """A regressor's expected absolute error for each output.

    It is linear in the encoded columns and piecewise linear in the prediction, with ``knots``.
    """

    projector: FeatureProjector | None
    knots: np.ndarray
    coefficients: np.ndarray
    mean_error: np.ndarray

    @classmethod
    def fit(
        cls, source: PredictedSamples, schema: Schema, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """The model, and its leave-one-out scales of the source samples."""
        table, errors = source.domain.table, abs(source.domain.y - source.predictions)
        mean_error = errors.sum(axis=0) / max(1, len(errors))
        mean_error = np.where(mean_error > 0, mean_error, np.finfo(np.float32).tiny)
        if len(errors) < _MIN_ROWS:
            empty = np.zeros((0, len(mean_error)))
            model = cls(None, empty, np.ones((1, len(mean_error))), mean_error)
            return model, np.broadcast_to(mean_error, errors.shape)
        projector = FeatureProjector.fit_compact(table, schema, _MAX_FEATURES, rng)
        knots = np.quantile(source.predictions, np.linspace(0.01, 0.99, _KNOT_COUNT), axis=0)
        features = _compute_features(projector, knots, table, source.predictions)
        # With `scoring`, `cv_results_` holds the leave-one-out predictions.
        ridge = RidgeCV(_PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
        ridge.fit(features, errors / mean_error)
        held_out = ridge.cv_results_[..., np.argmax(ridge.alpha_ == _PENALTIES)]
        coefficients = np.c_[np.atleast_2d(ridge.coef_), np.ravel(ridge.intercept_)].T
        scales = mean_error * held_out.reshape(errors.shape).clip(min=_MIN_RELATIVE_SCALE)
        return cls(projector, knots, coefficients, mean_error), scales

    def predict(self, table: Table, predictions: np.ndarray) -> np.ndarray:
        features = _compute_features(self.projector, self.knots, table, predictions)
        relative = features @ self.coefficients[:-1] + self.coefficients[-1]
        return np.asarray(self.mean_error * relative.clip(min=_MIN_RELATIVE_SCALE))

    def to_state(self) -> State:
        return {
            "projector": self.projector and self.projector.to_state(),
            "knots": self.knots,
            "coefficients": self.coefficients,
            "mean_error": self.mean_error,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        projector = state["projector"] and FeatureProjector.from_state(state["projector"])
        return cls(projector, state["knots"], state["coefficients"], state["mean_error"])


def _compute_features(
    projector: FeatureProjector | None, knots: np.ndarray, table: Table, predictions: np.ndarray
) -> np.ndarray:
    widths = np.diff(knots, axis=0)
    ramps = (predictions[:, None] - knots[:-1]) / np.where(widths > 0, widths, np.inf)
    # The factor lowers their penalty, as the error often depends on the prediction.
    ramps = 4 * ramps.clip(0, 1).reshape(len(predictions), widths.size)
    return ramps if projector is None else np.hstack([projector.transform(table), ramps])


def _standardize(X: np.ndarray) -> np.ndarray:
    std = X.std(axis=0)
    return np.asarray((X - X.mean(axis=0)) / np.where(std > 0, std, np.inf))
