"""Estimate the label distribution of the target."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from skda._data.labels import encode_classes, is_regression_target, read_labels, to_numbers
from skda._utils.sampling import sample_indices
from skda._utils.types import UserData
from skda.shallow import LabelShiftClassifier, UnadaptedClassifier

TaskType = Literal["auto", "classification", "regression"]

_MAX_CLASSES = 200
_BIN_COUNT = 5
_MAX_EM_ROWS = 2000  # on more, EM does not converge if the features are uninformative
_MIN_PRIOR_DISTANCE = 0.05


class DiscreteLabels(NamedTuple):
    """The class of each source sample, or the quantile bin of its continuous label."""

    codes: np.ndarray
    names: pd.Index


def discretize_labels(y: UserData, row_count: int, task: TaskType) -> DiscreteLabels:
    is_categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    y, *_ = read_labels(y, None, row_count, 0)
    if y.size != len(y):
        raise ValueError(f"y must have one column, got shape {y.shape}. Diagnose each separately.")
    y = y.ravel()
    if task == "regression" or (task == "auto" and not is_categorical and is_regression_target(y)):
        values = to_numbers(y, "y")
        if values.min() == values.max():
            raise ValueError("y is constant. Pass y=None to compare only the features.")
        # Bins are closed on the right, so that a value that most samples have is a bin too.
        edges = np.quantile(values, np.arange(1, _BIN_COUNT) / _BIN_COUNT, method="lower")
        edges = np.unique(edges.clip(max=values[values < values.max()].max()))
        codes = np.searchsorted(edges, values)
        bounds = pd.Series(values).groupby(codes).agg(["min", "max"]).to_numpy()
        names = [f"{low:.4g} to {high:.4g}" for low, high in bounds]
        return DiscreteLabels(codes, pd.Index(names, name="range"))
    classes, codes, _ = encode_classes(y, y[:0])
    if len(classes) > _MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes, and the limit is {_MAX_CLASSES}. Merge some, or pass "
            "task='regression' for a continuous y, or y=None to compare only the features."
        )
    return DiscreteLabels(codes, pd.Index(classes, name="class"))


def estimate_priors(
    X: np.ndarray, y: np.ndarray, X_target: np.ndarray, class_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Two rows: the target's class priors assuming label shift, and assuming covariate shift."""
    priors = np.zeros((2, class_count))
    classes = np.unique(y)
    priors[:, classes] = 1.0
    if len(classes) > 1:
        X_sample = X_target[sample_indices(len(X_target), _MAX_EM_ROWS, rng)]
        label_shift = LabelShiftClassifier(shrinkage=0, random_state=int(rng.integers(2**31)))
        priors[0, classes] = label_shift.fit(X, y, X_target=X_sample).target_prior_
        unadapted = UnadaptedClassifier(random_state=0).fit(X, y, X_target=X_sample)
        priors[1, classes] = unadapted.predict_proba(X_target).mean(axis=0)
    return priors


def is_prior_shifted(
    source: np.ndarray, target: np.ndarray, source_count: int, target_count: int
) -> bool:
    """Whether the total variation distance of two priors exceeds a minimum and sampling error."""
    sampling_error = np.sqrt(source * (1 - source) * (1 / source_count + 1 / target_count)).sum()
    return bool(abs(source - target).sum() / 2 > max(_MIN_PRIOR_DISTANCE, sampling_error))
