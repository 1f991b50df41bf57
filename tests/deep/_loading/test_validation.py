import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skda.deep._loading.validation import split_folds


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(0, 99))
def test_folds_are_disjoint_and_stratified(counts, seed):
    strata = np.repeat(np.arange(len(counts)), counts)
    folds = split_folds(strata, 0.2, 1000, 5, seed)
    assert len(np.unique(folds)) == folds.size
    for fold in folds:
        held_out_counts = np.bincount(strata[fold], minlength=len(counts))
        assert (held_out_counts < counts).all()
        assert_allclose(held_out_counts, 0.2 * np.array(counts), atol=2)
