"""The contract of ``fit``: parameters, seeding, refitting and pickling."""

import inspect
import io
import pickle
import pickletools
import random
import re
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from helpers import (
    assert_predictions_close,
    is_auto,
    is_baseline,
    is_deep,
    make_shift,
    needs_target_labels,
    predict_outputs,
    set_max_steps,
    to_mixed_frame,
)
from numpy.testing import assert_allclose, assert_array_equal
from representatives import parametrize_representatives
from sklearn.base import clone, is_classifier
from threadpoolctl import ThreadpoolController

from skda import NoAdaptationWarning
from skda._core import persistence

BLAS_CONTROLLER = ThreadpoolController().select(user_api="blas")


def get_blas_thread_counts():
    return [library["num_threads"] for library in BLAS_CONTROLLER.info()]


def test_signature_docstring_and_constraints_agree(model):
    section = re.search(r"Parameters\n-+\n(.*?)\n\nAttributes", type(model).__doc__, re.S)[1]
    documented_defaults = re.findall(r"^(\w+) : .*default=(.*)$", section, re.M)
    parameters = inspect.signature(type(model)).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert {name: eval(expression) for name, expression in documented_defaults} == defaults
    assert set(model._parameter_constraints) == set(defaults)


def test_every_parameter_is_validated(model, shift):
    for name in model.get_params(deep=False):
        with pytest.raises(ValueError, match=name):
            shift.fit(clone(model).set_params(**{name: object()}))


def test_target_changes_the_fit(model, shift):
    """The two targets have the same values in each column, and differ only in their correlations.

    They therefore give the same preprocessing, which the source-only estimators confirm.
    """
    if hasattr(model, "shrinkage"):  # "auto" may select uniform weights for both targets
        model.set_params(shrinkage=0)
    if type(model).__name__.startswith("SubspaceAlignment"):  # two full subspaces are identical
        model.set_params(n_components=2)
    correlated = np.sort(shift.X_target + 0.5, axis=0)
    anticorrelated = correlated.copy()
    anticorrelated[:, 1::2] = correlated[::-1, 1::2]
    first, second = (
        predict_outputs(shift.replace(X_target=X_target).fit(model), shift.X_target)
        for X_target in (correlated, anticorrelated)
    )
    max_difference = np.abs(first - second).max()
    # Without labels, these wrappers predict as their model does.
    if is_baseline(model) or type(model).__name__.startswith(("ResidualCorrection", "Conformal")):
        assert max_difference < 1e-6
    else:
        assert max_difference > 1e-4


def test_fit_without_target_warns(model, shift):
    with pytest.warns(NoAdaptationWarning, match="nothing was adapted"):
        model.fit(shift.X, shift.y)
    assert model.score(shift.X, shift.y) > 0.7


def test_weights_resolve_conflicting_labels(model, shift):
    opposite_labels = 1 - shift.y if is_classifier(model) else -shift.y
    conflicting = shift.replace(X=np.r_[shift.X, shift.X], y=np.r_[shift.y, opposite_labels])
    weights = np.repeat([1, 0.01], len(shift.X))
    set_max_steps(model)
    assert conflicting.score(model, sample_weight=weights) > 0.6
    if not needs_target_labels(model):  # target labels would outweigh the source
        assert conflicting.score(model, sample_weight=weights[::-1]) < 0.4


def test_seeded_fit_is_reproducible_in_threads(model, shift):
    expected = shift.predict_outputs(model)
    thread_counts = get_blas_thread_counts()
    with ThreadPoolExecutor(3) as executor:
        for actual in executor.map(shift.predict_outputs, [model] * 3):
            assert_allclose(actual, expected, atol=1e-9)
    assert get_blas_thread_counts() == thread_counts
    if is_deep(model):
        assert not np.allclose(shift.predict_outputs(model.set_params(random_state=1)), expected)


def hash_global_state():
    numpy_state = np.random.get_state()  # noqa: NPY002
    generator_states = random.getstate(), numpy_state, torch.get_rng_state().numpy()
    settings = sklearn.get_config(), torch.get_num_threads(), np.geterr()
    return joblib.hash((generator_states, settings))


@pytest.mark.parametrize("seed", [0, None])
def test_fit_does_not_modify_inputs_or_global_state(model, shift, seed):
    shift.X[0, 0] = np.nan
    y_target = shift.make_partial_labels()
    inputs = shift.X, shift.y, shift.X_target, y_target
    input_hash = joblib.hash(inputs)
    global_state_hash = hash_global_state()
    shift.predict_outputs(model.set_params(random_state=seed), y_target=y_target)
    assert joblib.hash(inputs) == input_hash
    assert hash_global_state() == global_state_hash


def test_samples_are_predicted_independently(model, shift):
    fitted = shift.fit(model)
    actual = np.concatenate([predict_outputs(fitted, row[None]) for row in shift.X_target[:10]])
    assert_allclose(actual, predict_outputs(fitted, shift.X_target)[:10], atol=1e-5)


def test_source_predictor_predicts_the_source(model, shift):
    assert shift.fit(set_max_steps(model)).as_source().score(shift.X, shift.y) > 0.7


def test_refit_discards_the_previous_state(model, shift):
    fitted = shift.map(to_mixed_frame).fit(model)
    fitted.fit(shift.X, shift.y, X_target=shift.X_target, **shift.get_required_params(model))
    assert not hasattr(fitted, "feature_names_in_")
    assert_array_equal(predict_outputs(fitted, shift.X_target), shift.predict_outputs(model))


def test_pickling_preserves_attributes_and_predictions(model, shift):
    shift = shift.map(to_mixed_frame)
    fitted = shift.fit(model)
    expected = predict_outputs(fitted, shift.X_target)
    # Loading must not depend on parameters that were changed after the fit.
    fitted.set_params(**type(model)().get_params(deep=False))
    buffer = io.BytesIO()
    joblib.dump(fitted, buffer)
    buffer.seek(0)
    for loaded in (pickle.loads(pickle.dumps(fitted)), joblib.load(buffer)):
        assert set(vars(loaded)) == set(vars(fitted))
        reloaded = pickle.loads(pickle.dumps(loaded))
        assert_predictions_close(predict_outputs(reloaded, shift.X_target), expected)


def get_library_modules(pickled):
    strings = {value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)}
    return {name for name in strings if re.match(r"(torch|skorch|pandas|sklearn|skda)\b", name)}


@parametrize_representatives()
def test_pickle_contains_no_samples_or_library_objects(model):
    large_count = 2000
    small_pickle, large_pickle = (
        pickle.dumps(make_shift(model, count, count).map(to_mixed_frame).fit(model))
        for count in (100, large_count)
    )
    max_size = 1.1 * len(small_pickle)
    if hasattr(model, "min_effective_share") or is_auto(model):
        max_size += 2 * 8 * large_count  # sample_weight_ and importances_: a float64 per sample
    if not type(model).__name__.startswith(("TCA", "OTMapping")):  # these predict from samples
        assert len(large_pickle) < max_size

    modules = get_library_modules(large_pickle)
    if not is_deep(model):  # estimator_ is a linear model
        modules = {name for name in modules if not name.startswith("sklearn.linear_")}
    estimators = [model, *getattr(model, "candidates", [])]
    assert modules == {type(estimator).__module__ for estimator in estimators}


@parametrize_representatives()
def test_newer_pickle_format_is_rejected(model, shift, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(persistence, "FORMAT_VERSION", persistence.FORMAT_VERSION + 1)
        pickled = pickle.dumps(shift.fit(model))
    with pytest.raises(ValueError, match="Upgrade skda"):
        pickle.loads(pickled)


def to_two_outputs(y):
    return pd.DataFrame({"u": y, "v": 1e9 - 1e3 * y})


def test_multiple_outputs(model, shift):
    if is_classifier(model):
        with pytest.raises(ValueError, match="one label for each row"):
            shift.replace(y=np.c_[shift.y, shift.y]).fit(model)
        return
    shift = shift.replace(y=to_two_outputs(shift.y), y_target=to_two_outputs(shift.y_target))
    partial_labels = shift.y_target.copy()
    partial_labels[8:] = np.nan
    fitted = shift.fit(model, y_target=partial_labels)
    assert fitted.score(shift.X_target, shift.y_target) > 0.7
    assert_array_equal(
        shift.predict_outputs(model, y_target=partial_labels[["v", "u"]]),
        fitted.predict(shift.X_target),
    )
    with pytest.raises(ValueError, match="only some outputs"):
        shift.fit(model, y_target=partial_labels.assign(u=np.nan))
