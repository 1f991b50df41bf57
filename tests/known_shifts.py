"""Shifts with a known rule, and frozen models for the tests of ``skda.uncertainty``."""

import numpy as np
from helpers import ShiftedData
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression


def draw_samples(is_classification, row_count, mean, seed):
    """The first column sets the noise, which grows with it, and the second the label."""
    rng = np.random.default_rng(seed)
    X = rng.normal([mean, 0, 0], 1, (row_count, 3))
    y = 2 * X[:, 1] + rng.normal(0, np.exp(0.5 * X[:, 0]))
    return X, (y > 0).astype(int) if is_classification else y


def make_covariate_shift(is_classification, mean=1.0, row_count=1500):
    """The data, and a frozen model that was trained on other source samples."""
    model = LogisticRegression() if is_classification else LinearRegression()
    model.fit(*draw_samples(is_classification, 500, 0, seed=0))
    source = draw_samples(is_classification, row_count, 0, seed=1)
    target = draw_samples(is_classification, row_count, mean, seed=2)
    return ShiftedData(*source, *target), FrozenEstimator(model)


def make_label_shift():
    def draw(positive_fraction, seed):
        rng = np.random.default_rng(seed)
        y = (rng.random(1500) < positive_fraction).astype(int)
        return rng.normal(size=(1500, 3)) + y[:, None], y

    model = FrozenEstimator(LogisticRegression().fit(*draw(0.15, 0)))
    return ShiftedData(*draw(0.15, 1), *draw(0.8, 2)), model
