import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skda
from skda._data.domain import Domain
from skda._data.missingness import match_missing_values
from skda._data.schema import read_tables


def mask_source(X, X_target):
    _, *tables = read_tables(X, X_target, "test")
    source, target = (Domain(table, np.zeros(0), np.arange(0)) for table in tables)
    masked = match_missing_values(source, target, np.random.default_rng(0))
    return masked.table.to_matrix(np.arange(X.shape[1]), slice(None))


@given(st.floats(0.05, 1), st.booleans())
def test_source_gets_the_missing_patterns_of_the_target(fraction, is_frame):
    X, X_target = np.random.default_rng(0).normal(size=(2, 4000, 3))
    X_target[: int(4000 * fraction), :2] = np.nan
    original = X.copy()
    convert = pd.DataFrame if is_frame else np.asarray
    masked = mask_source(convert(X), convert(X_target))
    is_missing = np.isnan(masked)
    assert_allclose(is_missing.mean(axis=0), [min(fraction, 0.9)] * 2 + [0], atol=0.03)
    assert_array_equal(is_missing[:, 0], is_missing[:, 1])
    assert_allclose(masked[~is_missing], original[~is_missing], rtol=1e-6)
    assert_array_equal(X, original)


def test_column_that_is_often_missing_in_the_source_is_unchanged():
    X, X_target = np.random.default_rng(0).normal(size=(2, 400, 2))
    X[:80, 0] = X_target[:240, 0] = np.nan
    assert_array_equal(mask_source(X, X_target), X)


@pytest.mark.parametrize("cls", [skda.DANNRegressor, skda.AutoAdaptRegressor])
def test_missing_target_column_is_replaced_by_a_correlated_one(cls):
    rng = np.random.default_rng(0)
    y = rng.normal(size=1200)
    X = pd.DataFrame({"exact": y, "proxy": y + rng.normal(0, 0.3, 1200)})
    X.loc[800:, "exact"] = np.nan
    model = cls(max_steps=150, random_state=0).fit(X[:600], y[:600], X_target=X[600:])
    assert model.score(X[800:], y[800:]) > 0.8
