"""Estimates from a small forest, which set defaults before a network is trained."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

MAX_FOREST_ROWS = 1000
_MIN_SAMPLES = 20
_MAX_SPLIT_FEATURES = 32


def to_output_matrix(y: np.ndarray) -> np.ndarray:
    """One-hot encode class indices; return regression targets unchanged."""
    return y if y.ndim > 1 else np.asarray(y[:, None] == np.unique(y), float)


def estimate_predictability(X: np.ndarray, outputs: np.ndarray) -> float:
    """The held-out R², clipped to [0, 1]."""
    if len(X) < _MIN_SAMPLES:
        return 0.0
    predictions = _fit_predict(X[::2], outputs[::2], X[1::2])
    return max(0.0, float(r2_score(outputs[1::2], predictions, multioutput="variance_weighted")))


def estimate_error_ratio(X: np.ndarray, outputs: np.ndarray, source_count: int) -> float:
    """A lower bound, of at least 1, on a source model's target error over its source error.

    The first ``source_count`` rows are source samples, and the others labelled target samples.
    """
    if source_count < _MIN_SAMPLES:
        return 1.0
    train = np.arange(0, source_count, 2)
    predictions = _fit_predict(X[train], outputs[train], np.delete(X, train, axis=0))
    errors = np.square(predictions - np.delete(outputs, train, axis=0)).sum(axis=1)
    source_errors, target_errors = np.split(errors, [source_count - len(train)])
    standard_error = max(source_errors.std(), target_errors.std()) / np.sqrt(len(target_errors))
    lower_bound = target_errors.mean() - 2 * standard_error
    return max(1.0, float(lower_bound / (source_errors.mean() + 1e-3)))


def _fit_predict(X: np.ndarray, outputs: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    max_features = min(X.shape[1], _MAX_SPLIT_FEATURES)
    forest = ExtraTreesRegressor(10, min_samples_leaf=2, max_features=max_features, random_state=0)
    # Rounded, or the splits would differ between equivalent tables.
    forest.fit(X.round(2), outputs.round(2).squeeze())
    return np.reshape(forest.predict(X_test.round(2)), (len(X_test), -1))
