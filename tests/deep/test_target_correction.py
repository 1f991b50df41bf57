"""On tables, held-out target labels correct the predictions of the deep methods."""

import pickle

import numpy as np
from helpers import make_shift, make_small_estimator
from numpy.testing import assert_allclose

from skda import DANNRegressor


def test_labels_correct_an_offset_that_no_feature_explains():
    model = make_small_estimator(DANNRegressor, n_networks=4, max_steps=100)
    data = make_shift(model, 400, 200)
    data = data.replace(X_target=data.X[:200], y_target=data.y[:200] + 5)
    model = data.fit(model, y_target=data.make_partial_labels(30))
    assert model.score(data.X_target, data.y_target) > 0.5
    source_predictions = model.as_source().predict(data.X_target)
    assert np.mean(model.predict(data.X_target) - source_predictions) > 2
    restored = pickle.loads(pickle.dumps(model))
    assert_allclose(restored.predict(data.X_target), model.predict(data.X_target), atol=1e-4)
