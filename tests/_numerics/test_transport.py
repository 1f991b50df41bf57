"""Transport plans against POT."""

import numpy as np
import ot
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from skda._numerics.transport import compute_class_regularized_plan, compute_entropic_plan


def test_class_regularized_plan_matches_pot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3))
    X_target = rng.normal(size=(45, 3)) @ rng.normal(size=(3, 3)) + 2
    y = (X[:, 0] > 0).astype(int)
    cost = cdist(X, X_target, "sqeuclidean") / (X.var(axis=0).sum() + X_target.var(axis=0).sum())
    # POT measures class masses relative to the whole plan, and skda relative to one target sample.
    problem = 45 * ot.unif(60), y, np.ones(45), cost
    expected = ot.da.sinkhorn_lpl1_mm(*problem, reg=0.1, eta=0.2, numInnerItermax=5000) / 45
    actual = compute_class_regularized_plan(cost, y, 0.1, 0.2)
    assert_allclose(actual, expected, atol=2e-4)
    assert not np.allclose(actual, compute_entropic_plan(cost, 0.1), atol=1e-3)
