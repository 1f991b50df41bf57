"""Tempering of importance weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skda._numerics.importance_weights import effective_sample_size, temper


@given(st.lists(st.floats(1e-9, 1e9) | st.just(0.0), min_size=1, max_size=30), st.floats(0, 1))
def test_tempering_is_monotone_and_reaches_the_effective_sample_size(weights, min_fraction):
    tempered = temper(weights, min_fraction)
    assert tempered.mean() == pytest.approx(1)
    assert effective_sample_size(tempered) >= min_fraction * len(weights) * (1 - 1e-6)
    assert (np.diff(tempered[np.argsort(weights)]) >= 0).all()
