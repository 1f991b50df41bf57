"""Warnings are attributed to the file that calls ``fit``."""

import pytest
from helpers import is_baseline, make_shift, needs_target_labels
from representatives import parametrize_representatives
from sklearn.preprocessing import StandardScaler

from skda import NoAdaptationWarning, make_pipeline


@pytest.fixture(params=["direct", "pipeline"])
def estimator(request, model):
    return make_pipeline(StandardScaler(), model) if request.param == "pipeline" else model


def assert_fit_warns_in_this_file(estimator, shift, message, **params):
    with pytest.warns(NoAdaptationWarning, match=message) as records:
        estimator.fit(shift.X, shift.y, **params)
    filenames = {record.filename for record in records if record.category is NoAdaptationWarning}
    assert filenames == {__file__}


@parametrize_representatives()
def test_missing_target_warning_points_at_the_caller(estimator, shift):
    assert_fit_warns_in_this_file(estimator, shift, "No X_target")


@parametrize_representatives(lambda model: not (is_baseline(model) or needs_target_labels(model)))
def test_small_target_warning_points_at_the_caller(estimator, model):
    shift = make_shift(model, n_target=3)
    assert_fit_warns_in_this_file(estimator, shift, "too few", X_target=shift.X_target)
