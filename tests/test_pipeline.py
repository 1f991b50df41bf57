"""Pipelines, searches and cross-validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.pipeline
from helpers import (
    is_deep,
    is_indexed,
    is_self_training,
    make_shift,
    make_small_estimator,
    predict_outputs,
    to_frame,
    to_mixed_frame,
)
from joblib import cpu_count
from numpy.testing import assert_array_equal
from representatives import parametrize_representatives
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_info

from skda import DANNClassifier, DANNRegressor, Pipeline, make_pipeline

DANN = make_small_estimator(DANNClassifier)
SHIFT = make_shift(DANN).map(lambda X: 10 * X + 50)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def is_routed(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


def predict_with_manual_pca(model=DANN, shift=SHIFT, **params):
    pca = PCA(3).fit(shift.X)
    return shift.map(pca.transform).predict_outputs(model, **params)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


# An index column bypasses the transformers.
@parametrize_representatives(lambda model: not is_indexed(model) and not is_self_training(model))
def test_target_is_transformed_like_the_source(model, shift, is_routed):
    params = {
        "y_target": shift.make_partial_labels(),
        "sample_weight": np.linspace(1, 2, 120),
    }
    if is_deep(model):
        params["domain"] = np.arange(120) % 3 > 0
    actual = shift.predict_outputs(make_pipeline(PCA(3), model), **params)
    assert_close(actual, predict_with_manual_pca(model, shift, **params))


@pytest.mark.parametrize(
    "pipeline",
    [
        make_pipeline("passthrough", PCA(3), None, DANN),
        make_pipeline(make_pipeline(PCA(3)), DANN),
        make_pipeline(sklearn.pipeline.make_pipeline(PCA(3)), DANN),
        make_pipeline(PCA(3), make_pipeline(DANN)),
        make_pipeline(make_pipeline(PCA(3), DANN)),
        make_pipeline(PCA(3), GridSearchCV(DANN, {"dropout": [DANN.dropout]}, cv=2)),
    ],
)
def test_nested_pipelines(pipeline, is_routed):
    assert_close(SHIFT.predict_outputs(pipeline), predict_with_manual_pca())


def test_caching_and_pickling(tmp_path, is_routed):
    pipeline = make_pipeline(PCA(3), DANN, memory=str(tmp_path))
    for _ in range(2):
        loaded = pickle.loads(pickle.dumps(SHIFT.fit(pipeline)))
        assert_close(predict_outputs(loaded, SHIFT.X_target), predict_with_manual_pca())
    assert_array_equal(loaded.as_source().predict(SHIFT.X), loaded.predict(SHIFT.X))


def test_target_can_be_passed_with_a_step_prefix():
    pipeline = Pipeline([("pca", PCA(3)), ("model", clone(DANN))])
    pipeline.fit(SHIFT.X, SHIFT.y, model__X_target=SHIFT.X_target)
    assert_close(predict_outputs(pipeline, SHIFT.X_target), predict_with_manual_pca())


def test_adapted_features_are_passed_to_a_later_step(is_routed):
    pipeline = SHIFT.fit(make_pipeline(PCA(3), DANN, LogisticRegression()))
    assert_close(predict_outputs(pipeline[:-1], SHIFT.X_target), predict_with_manual_pca())
    assert pipeline.score(SHIFT.X_target, SHIFT.y_target) > 0.6
    assert not hasattr(pipeline, "transform")


def test_column_transformer(is_routed):
    shift = SHIFT.map(to_mixed_frame)
    transformer = make_column_transformer((OneHotEncoder(), ["b"]), (SimpleImputer(), ["a", "c"]))
    expected = shift.map(clone(transformer).fit(shift.X).transform).predict_outputs(DANN)
    assert_array_equal(shift.predict_outputs(make_pipeline(transformer, DANN)), expected)


def test_columns_are_matched_by_name():
    shift = SHIFT.map(to_frame)
    shift = shift.replace(X_target=shift.X_target[list("cdba")])
    assert_close(shift.predict_outputs(make_pipeline(PCA(3), DANN)), predict_with_manual_pca())
    with pytest.raises(ValueError, match="Step 'pca', fitted on X, cannot transform X_target"):
        shift.replace(X_target=shift.X_target[list("abc")]).fit(make_pipeline(PCA(3), DANN))


def test_target_is_rejected_if_no_step_accepts_it(is_routed):
    with pytest.raises((ValueError, TypeError), match="X_target"):
        SHIFT.fit(make_pipeline(PCA(3), LogisticRegression()))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(model),
        lambda model: CalibratedClassifierCV(model, cv=2, n_jobs=2),
    ],
    ids=["direct", "nested", "in other processes"],
)
def test_scikit_learn_pipeline_is_rejected(wrap, is_routed):
    pipeline = sklearn.pipeline.Pipeline(
        [("scale", StandardScaler()), ("model", wrap(clone(DANN)))]
    )
    target = {"X_target" if is_routed else "model__X_target": SHIFT.X_target}
    with pytest.raises(ValueError, match=r"skda\.make_pipeline"):
        pipeline.fit(SHIFT.X, SHIFT.y, **target)
    with pytest.raises(ValueError, match=r"skda\.make_pipeline"):
        cross_val_score(pipeline, SHIFT.X, SHIFT.y, params=target, cv=2)


def test_scikit_learn_pipeline_without_earlier_transformers_is_accepted(is_routed):
    scaled = SHIFT.replace(X_target=1000 * SHIFT.X_target)
    steps = [("skip", "passthrough"), ("model", clone(DANN)), ("last", LogisticRegression())]
    pipeline = sklearn.pipeline.Pipeline(steps)
    pipeline.fit(
        scaled.X, scaled.y, **{"X_target" if is_routed else "model__X_target": scaled.X_target}
    )
    assert_array_equal(
        predict_outputs(pipeline["model"], scaled.X_target), scaled.predict_outputs(DANN)
    )


@pytest.mark.parametrize("pipeline_class", [Pipeline, sklearn.pipeline.Pipeline])
def test_transform_input_needs_no_request(pipeline_class):
    pipeline = pipeline_class([("pca", PCA(3)), ("model", DANN)], transform_input=["X_target"])
    with sklearn.config_context(enable_metadata_routing=True):
        assert_close(SHIFT.predict_outputs(pipeline), predict_with_manual_pca())


class CustomTargetRegressor(TransformedTargetRegressor):
    pass


@pytest.mark.parametrize("wrapper", [TransformedTargetRegressor, CustomTargetRegressor])
def test_transformed_labels_with_raw_target_labels_are_rejected(wrapper):
    wrapped = wrapper(make_small_estimator(DANNRegressor), transformer=StandardScaler())
    shift = make_shift(wrapped)
    assert shift.score(wrapped) > 0.6
    with pytest.raises(ValueError, match="transforms y but not y_target"):
        shift.fit(wrapped, y_target=shift.make_partial_labels())


@pytest.mark.parametrize("n_target", [90, 120], ids=["not sliced", "sliced"])
def test_cross_validation_keeps_the_target_aligned(n_target, is_routed):
    shift = make_shift(DANN, 120, n_target)
    params = {
        "X_target": shift.X_target,
        "y_target": np.ma.array(shift.y_target, mask=np.arange(n_target) % 5 > 0),
        "domain_target": np.where(shift.X_target[:, 0] > 0, "east", "west"),
    }
    pipeline = make_pipeline(PCA(3), DANN)
    results = cross_validate(
        pipeline, shift.X, shift.y, params=params, cv=KFold(2), return_estimator=True
    )
    # scikit-learn slices every argument that has as many rows as X.
    rows = slice(60, None) if n_target == 120 else slice(None)
    fold_params = {name: values[rows] for name, values in params.items()}
    expected = clone(pipeline).fit(shift.X[60:], shift.y[60:], **fold_params).predict_proba(shift.X)
    assert_array_equal(results["estimator"][0].predict_proba(shift.X), expected)


@parametrize_representatives(is_classifier)
@pytest.mark.parametrize("n_target", [90, 120])
def test_search_and_calibration(model, n_target, is_routed):
    shift = make_shift(model, 120, n_target).map(to_mixed_frame)
    params = shift.get_required_params(model)
    grid = {"random_state": [0, 1]}
    search = GridSearchCV(model, grid, cv=2, scoring="roc_auc", error_score="raise")
    assert shift.score(search, **params) > 0.8
    assert shift.score(CalibratedClassifierCV(model, cv=2), **params) > 0.7


def test_parallel_search_over_a_pipeline():
    pipeline = make_pipeline(PCA(), DANN)
    search = SHIFT.fit(GridSearchCV(pipeline, {"pca__n_components": [1, 3]}, cv=2, n_jobs=2))
    assert search.best_params_ == {"pca__n_components": 3}
    assert_close(predict_outputs(search, SHIFT.X_target), predict_with_manual_pca())


def test_integer_column_names_are_matched():
    shift = SHIFT.map(pd.DataFrame)
    shift = shift.replace(X_target=shift.X_target[[2, 3, 1, 0]])
    assert_close(shift.predict_outputs(make_pipeline(PCA(3), DANN)), predict_with_manual_pca())


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y, **params: cross_val_predict(DANN, X, y, method="predict_proba", params=params),
        VotingClassifier([("dann", DANN)]).fit,
        BaggingClassifier(DANN, n_estimators=1).fit,
    ],
    ids=["cross_val_predict", "voting", "bagging"],
)
def test_wrappers_that_encode_only_source_labels_are_rejected(fit):
    with sklearn.config_context(enable_metadata_routing=True):
        fit(SHIFT.X, SHIFT.y, X_target=SHIFT.X_target, y_target=SHIFT.y_target)
        with pytest.raises(ValueError, match="numbers the classes of y"):
            fit(SHIFT.X, SHIFT.y + 1, X_target=SHIFT.X_target, y_target=np.ones(90))


@pytest.mark.parametrize(
    "wrapper",
    [
        BaggingClassifier(DANN, bootstrap_features=True),
        make_column_transformer((DANN, [3, 2, 1, 0])),
        OneVsRestClassifier(DANN),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_wrappers_that_transform_only_the_source_are_rejected(wrapper):
    with (
        sklearn.config_context(enable_metadata_routing=True),
        pytest.raises(ValueError, match="wrong model"),
    ):
        SHIFT.fit(wrapper, y_target=SHIFT.y_target)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_failed_refit_restores_the_previous_fit(method, error, is_routed):
    def raise_error(progress):
        raise error

    pipeline = make_pipeline(make_pipeline(StandardScaler()), PCA(), clone(DANN))
    expected = pipeline.fit(SHIFT.X, SHIFT.y, X_target=SHIFT.X_target).predict_proba(SHIFT.X_target)
    pipeline[-1].learning_rate_schedule = raise_error
    with pytest.raises(error):
        getattr(pipeline, method)(-3 * SHIFT.X, SHIFT.y, X_target=SHIFT.X_target)
    assert_array_equal(pipeline.predict_proba(SHIFT.X_target), expected)


def test_parallel_workers_do_not_oversubscribe_the_cores(monkeypatch):
    def get_max_thread_count(model, X, y):
        import torch  # in the worker process

        return max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info()))

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    options = {"params": {"X_target": SHIFT.X_target}, "cv": 2, "n_jobs": 2}
    thread_counts = cross_val_score(DANN, SHIFT.X, SHIFT.y, scoring=get_max_thread_count, **options)
    assert thread_counts.max() == max(1, cpu_count() // 2)


def test_failed_fit_of_a_wrapper_step_is_rolled_back():
    pipeline = make_pipeline(StandardScaler(), CalibratedClassifierCV(clone(DANN), cv=2))
    invalid_params = {"X_target": SHIFT.X_target, "domain": [1, 2]}
    with pytest.raises(ValueError, match="domain"):
        pipeline.fit(SHIFT.X, SHIFT.y, **invalid_params)
    with pytest.raises(NotFittedError):
        pipeline.predict(SHIFT.X)
    expected = pipeline.fit(SHIFT.X, SHIFT.y, X_target=SHIFT.X_target).predict_proba(SHIFT.X)
    with pytest.raises(ValueError, match="domain"):
        pipeline.fit(-SHIFT.X, SHIFT.y, **invalid_params)
    assert_array_equal(pipeline.predict_proba(SHIFT.X), expected)
