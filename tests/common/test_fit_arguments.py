"""The keyword arguments of ``fit``.

Each method must use them. Their validation is shared code, and is tested on the representatives.
"""

import numpy as np
import pandas as pd
import pytest
from helpers import is_baseline, is_indexed, is_shallow, needs_target_labels
from numpy.testing import assert_allclose, assert_array_equal
from representatives import parametrize_representatives

from skda import NoAdaptationWarning

OPTIONAL_ARGUMENTS = ["y_target", "sample_weight", "domain", "domain_target"]


def is_unsupported_argument(model, name):
    if not name.startswith("domain"):
        return False
    if is_shallow(model):
        return name == "domain_target" or not model._supports_domain
    return is_indexed(model)


@pytest.mark.parametrize("name", OPTIONAL_ARGUMENTS)
def test_argument_changes_the_fit_or_is_reported(model, shift, name):
    values = {
        "y_target": shift.make_partial_labels(),
        "sample_weight": np.linspace(0.1, 3, len(shift.X)),
        "domain": np.where(shift.X[:, 3] > 0.5, "north", "south"),
        "domain_target": np.where(shift.X_target[:, 3] > 0.5, "east", "west"),
    }
    params = {name: values[name]}
    if name == "domain_target" and is_baseline(model):
        with pytest.warns(NoAdaptationWarning, match="domain_target has no effect"):
            shift.fit(model, **params)
    elif is_unsupported_argument(model, name):
        with pytest.raises(ValueError, match=rf"does not support {name}\b"):
            shift.fit(model, **params)
    else:
        assert not np.allclose(shift.predict_outputs(model, **params), shift.predict_outputs(model))


def test_all_missing_target_labels_equal_no_target_labels(model, shift):
    y_target = [None] * len(shift.X_target)
    if needs_target_labels(model):
        with pytest.raises(ValueError, match="requires labelled target samples"):
            shift.fit(model, y_target=y_target)
    else:
        actual = shift.predict_outputs(model, y_target=y_target)
        assert_array_equal(actual, shift.predict_outputs(model))


@parametrize_representatives()
@pytest.mark.parametrize("name", ["y_target", "domain_target"])
def test_target_argument_requires_target_samples(model, shift, name):
    message = f"{name} was given without X_target|does not support {name}"
    with pytest.raises(ValueError, match=message):
        model.fit(shift.X, shift.y, **{name: shift.y_target})


@parametrize_representatives()
@pytest.mark.parametrize("name", OPTIONAL_ARGUMENTS)
def test_argument_of_wrong_length_is_rejected(model, shift, name):
    with pytest.raises(ValueError, match=f"{name} has shape|{name} with index_columns"):
        shift.fit(model, **{name: np.ones(7)})


@parametrize_representatives(lambda model: not is_unsupported_argument(model, "domain"))
def test_fit_is_invariant_to_domain_names(model, shift):
    is_north = shift.X[:, 3] > 0.5
    expected = shift.predict_outputs(model, domain=np.where(is_north, "north", "south"))
    for domain in (
        is_north,
        np.where(is_north, 7, -1),
        pd.Categorical(np.where(is_north, "z", "a")),
    ):
        assert_array_equal(shift.predict_outputs(model, domain=domain), expected)


@parametrize_representatives(lambda model: not is_indexed(model))
def test_missing_or_too_many_domain_names_are_rejected(model, shift):
    with pytest.raises(ValueError, match="domain has missing names"):
        shift.fit(model, domain=["a", None] * 60)
    with pytest.raises(ValueError, match="the limit is 100"):
        shift.fit(model, domain=np.arange(120) / 7)


@parametrize_representatives()
def test_missing_label_markers_are_equivalent(model, shift):
    labels = shift.make_partial_labels()
    is_missing = pd.isna(labels)
    expected = shift.predict_outputs(model, y_target=labels)
    for y_target in (
        list(labels),
        np.where(is_missing, np.nan, shift.y_target),
        np.where(is_missing, pd.NA, shift.y_target),
        pd.Series(labels).convert_dtypes(),
        np.ma.array(shift.y_target, mask=is_missing),
        np.ma.array(np.where(is_missing, 99, shift.y_target), mask=is_missing),
    ):
        assert_array_equal(shift.predict_outputs(model, y_target=y_target), expected)


def test_zero_weight_removes_a_sample(model, shift):
    has_weight = np.arange(len(shift.X)) % 3 > 0
    subset = shift.replace(X=shift.X[has_weight], y=shift.y[has_weight])
    corrupted = shift.replace(X=np.where(has_weight[:, None], shift.X, 1e6))
    actual = corrupted.predict_outputs(model, sample_weight=has_weight.astype(float))
    assert_allclose(actual, subset.predict_outputs(model), atol=1e-9)


@parametrize_representatives()
@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_invalid_weight_is_rejected(model, shift, weight):
    weights = np.ones(len(shift.X))
    weights[0] = weight
    with pytest.raises(ValueError, match="sample_weight"):
        shift.fit(model, sample_weight=weights)
