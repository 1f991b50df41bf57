"""Models stored by earlier releases open completely, and the current format is stable."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import get_all_estimators, make_shift, make_small_estimator
from sklearn.base import clone
from stored_models import (
    FIXTURE_DIRECTORY,
    KEY_SNAPSHOT,
    fit_all,
    fit_version_dependent_models,
    get_predictions,
    get_state_keys,
    load_fixture,
    to_input,
)

import skda
from skda._core.persistence import FORMAT_VERSION
from skda.experiments import Comparison

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

COMPOSITIONS = {
    f"{name}, format {version}": entry
    for version in (2, 3)
    for name, entry in load_fixture(f"compositions-{version}").items()
}


@pytest.fixture(scope="module")
def fitted_models():
    return [model for _, model, _ in fit_all()] + fit_version_dependent_models()


def assert_fixture_predicts_as_stored(fixture_name):
    fixture = load_fixture(fixture_name)
    assert fixture
    for name, (pickled, X, expected) in fixture.items():
        loaded = pickle.loads(pickled)
        for model in (loaded, pickle.loads(pickle.dumps(loaded))):
            actual = get_predictions(model, to_input(X))
            np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=name)
        if hasattr(loaded, "_parameter_constraints"):
            clone(loaded)._validate_params()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_models_of_every_format_predict_as_stored(version):
    assert_fixture_predicts_as_stored(f"models-{version}")


def test_default_models_from_an_older_scikit_learn_predict_as_stored():
    pytest.importorskip("sklearn", minversion="1.9.1")
    assert_fixture_predicts_as_stored("defaults-sklearn-1.9")


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_compositions_predict_as_stored(name):
    """User modules, pipelines, searches and AutoAdapt's default candidates.

    The inputs include outliers, sentinel values, unseen categories and other spellings.
    """
    pytest.importorskip("sklearn", minversion="1.10")
    pickled, X, params, expected_outputs = COMPOSITIONS[name]
    loaded = pickle.loads(pickled)
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        for (domain, method), expected in expected_outputs.items():
            predictor = model if domain == "target" else model.as_source()
            actual = np.asarray(getattr(predictor, method)(to_input(X), **params))
            if actual.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
            else:
                np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", ["DANNClassifier", "CORALRegressor"])
def test_old_model_opens_in_a_process_that_has_not_imported_skda(name):
    pickled, X, (expected, _) = load_fixture("models-1")[name]
    script = """
import pickle, sys
import pandas as pd
pickled, X = pickle.load(sys.stdin.buffer)
model = pickle.loads(pickled)
predict = getattr(model, "predict_proba", model.predict)
pickle.dump(predict(pd.DataFrame(X) if isinstance(X, dict) else X), sys.stdout.buffer)
"""
    process = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((pickled, X)),
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[1],
        check=True,
    )
    np.testing.assert_allclose(pickle.loads(process.stdout), expected, atol=1e-5)


@pytest.mark.parametrize(
    "old_path",
    [
        "skda.datasets._folders.ImageFiles",
        "skda.datasets._toys.make_shift",
        "skda.deep._features.extract_features",
        "skda.nn._index.index_loss",
        "skda.shallow._priors.em_prior",
        "skda.shallow._weights.temper",
    ],
)
def test_old_reference_resolves_to_the_public_object(old_path):
    _, package, module, name = old_path.split(".")
    pickled = f"cskda.{package}.{module}\n{name}\n.".encode()  # the GLOBAL and STOP opcodes
    assert pickle.loads(pickled) is getattr(getattr(skda, package), name)


def test_old_encoder_classes_resolve_to_the_renamed_ones():
    assert pickle.loads(b"cskda.deep._towers\nTower\n.") is skda.deep.SequentialEncoder
    assert pickle.loads(b"cskda.deep._towers\nBody\n.") is skda.deep.BackboneEnsemble


def test_every_estimator_has_a_fixture_in_the_current_format():
    names = {cls.__name__ for cls in get_all_estimators()}
    assert names - set(load_fixture(f"models-{FORMAT_VERSION}")) == set()


def test_state_keys_match_the_snapshot(fitted_models):
    """A renamed or removed key requires a new format version and a migration."""
    keys = get_state_keys(fitted_models)
    assert [key for key in keys if key.startswith("undeclared")] == []
    assert keys == KEY_SNAPSHOT.read_text().splitlines()


def test_migrated_models_have_only_current_keys():
    models = [pickle.loads(entry[0]) for entry in load_fixture("models-2").values()]
    models += [pickle.loads(entry[0]) for entry in load_fixture("models-3").values()]
    assert set(get_state_keys(models)) - set(KEY_SNAPSHOT.read_text().splitlines()) == set()


def test_new_pickles_name_only_public_paths(fitted_models):
    paths = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add(f"{module}.{name}")
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(pickle.dumps(fitted_models))).load()
    assert {"skda.deep.DANNClassifier", "skda.nn.inverse_decay"} <= paths
    assert [path for path in paths if path.startswith("skda") and "._" in path] == []


def test_refit_keeps_no_state_of_the_previous_fit():
    model = make_small_estimator(skda.DANNClassifier)
    data = make_shift(model)
    images = data.map(lambda X: X.reshape(-1, 1, 2, 2))
    refitted = data.fit(model).fit(images.X, images.y, X_target=images.X_target)
    assert vars(refitted).keys() == vars(images.fit(model)).keys()


def test_results_of_format_1_open():
    comparison = Comparison.load(FIXTURE_DIRECTORY / "results-1")
    expected = (FIXTURE_DIRECTORY / "results-1" / "summary.md").read_text("utf-8")
    assert comparison.to_markdown() == expected
    assert comparison.runs.error.notna().sum() == 2
