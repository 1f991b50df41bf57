import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss

from skda.auto import _weighting


def test_errors_are_brier_scores_relative_to_a_constant():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=30)
    probabilities, weights = rng.random((2, 30))
    predictions = np.c_[1 - probabilities, probabilities][None]
    errors = _weighting.compute_relative_errors(predictions, np.eye(2)[y], [0.7, 0.3], weights)
    model_score = brier_score_loss(y, probabilities, sample_weight=weights)
    constant_score = brier_score_loss(y, [0.3] * 30, sample_weight=weights)
    assert np.average(errors[0], weights=weights) == pytest.approx(model_score / constant_score)


def test_error_factors_at_known_values():
    errors = np.array([0.15, 0.35])  # a ratio of 2 after smoothing
    assert_allclose(np.exp(_weighting.weight_by_source_error(errors, 1.0)), [1, 2**-3])
    assert_allclose(np.exp(_weighting.weight_by_source_error(errors, 0.0)), [1, 2**-1])
    assert_allclose(np.exp(_weighting.weight_by_target_error(errors, 8)), [1, 2**-2])


def test_disagreement_factors_at_known_values():
    predictions = np.array([0, 1, 2, 3, 12.0]).reshape(5, 1, 1)
    distances = _weighting.compute_rms_distances(predictions, np.median(predictions, axis=0))
    assert_allclose(distances, [2, 1, 0, 1, 10])
    factors = np.exp(_weighting.weight_by_median_distance(distances, 0.0))
    assert_allclose(factors[[0, 2, 4]], [1 / 2, 1, 1 / 26])
