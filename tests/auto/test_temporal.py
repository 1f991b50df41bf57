"""With an index, a backtest selects recency weights, a trend or neither."""

import numpy as np
import pandas as pd
import pytest
from helpers import ShiftedData

from skda import AutoAdaptRegressor


def fit_on_series(compute_y, direction=1):
    """The source covers the times 0 to 1, and the target 1 to 1.25."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["a", "b"])
    times = np.linspace(0, 1.25, 1000)
    y = compute_y(X.a.to_numpy(), times) + 0.3 * rng.normal(size=1000)
    X["day"] = 7000 + 365 * direction * times
    data = ShiftedData(X[:800], y[:800], X[800:], y[800:])
    model = data.fit(AutoAdaptRegressor(index_columns="day", max_steps=60, random_state=0))
    return model, model.score(data.X_target, data.y_target)


@pytest.mark.parametrize("direction", [1, -1])
def test_trend_is_extrapolated(direction):
    model, score = fit_on_series(lambda a, t: a + 4 * t, direction)
    assert model.leaderboard_.index[0] == "linear trend"
    assert score > 0.7  # about -5 without the trend


def test_trend_reaches_a_target_on_both_sides_of_the_source():
    years = np.repeat([2019, 2020, 2021, 2018, 2022], 100)
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=500), "year": years})
    y = X.a + 2 * (years - 2020)
    model = AutoAdaptRegressor(index_columns="year", max_steps=20, random_state=0)
    assert model.fit(X[:300], y[:300], X_target=X[300:]).score(X[300:], y[300:]) > 0.9


def test_recent_samples_are_preferred_after_a_change_point():
    model, score = fit_on_series(lambda a, t: np.where(t > 0.45, a, -a))
    assert "recent trees" in model.estimators_
    assert score > 0.5  # about 0.15 with equal weights


@pytest.mark.parametrize("amplitude", [0, 1])
def test_stationary_or_seasonal_series_gets_no_trend(amplitude):
    model, _ = fit_on_series(lambda a, t: a + amplitude * np.sin(2 * np.pi * 2.5 * t))
    assert "linear trend" not in model.estimators_
