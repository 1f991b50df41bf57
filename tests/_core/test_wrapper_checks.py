"""Pipeline subclasses and routing aliases never pass an untransformed target."""

import numpy as np
import pytest
import sklearn
import sklearn.pipeline
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from skda import CORALClassifier, CORALRegressor, Pipeline, make_pipeline

X, X_TARGET = np.split(np.random.default_rng(0).normal(100, 1, size=(190, 3)), [100])
Y = (X[:, 0] > 100).astype(int)
SCALER = StandardScaler().fit(X)


def enable_routing(is_enabled=True):
    return sklearn.config_context(enable_metadata_routing=is_enabled)


def make_model():
    return CORALClassifier(random_state=0)


def make_steps(model=None):
    return [("scaler", StandardScaler()), ("model", make_model() if model is None else model)]


def assert_target_was_scaled(pipeline, sampler=None):
    training_data = SCALER.transform(X), Y
    if sampler is not None:
        training_data = clone(sampler).fit_resample(*training_data)
    X_target = SCALER.transform(X_TARGET)
    expected = make_model().fit(*training_data, X_target=X_target).predict_proba(X_target)
    assert_allclose(pipeline.predict_proba(X_TARGET), expected)


@pytest.mark.parametrize("is_routed", [False, True])
def test_imbalanced_learn_pipeline(is_routed):
    imblearn = pytest.importorskip("imblearn")  # optional, as it requires an older scikit-learn
    sampler = imblearn.under_sampling.RandomUnderSampler(random_state=0)
    target = {"X_target" if is_routed else "model__X_target": X_TARGET}
    sampling_steps = [("sampler", sampler), ("model", make_model())]
    with enable_routing(is_routed):
        scaling_pipeline = imblearn.pipeline.Pipeline(
            [("scaler", StandardScaler()), *sampling_steps]
        )
        with pytest.raises(ValueError, match=r"skda\.make_pipeline"):
            scaling_pipeline.fit(X, Y, **target)
        actual = imblearn.pipeline.Pipeline(sampling_steps).fit(X, Y, **target)
        expected = make_model().fit(*sampler.fit_resample(X, Y), X_target=X_TARGET)
        assert_allclose(actual.predict_proba(X_TARGET), expected.predict_proba(X_TARGET))
        nested = make_pipeline(StandardScaler(), imblearn.pipeline.Pipeline(sampling_steps))
        assert_target_was_scaled(nested.fit(X, Y, X_target=X_TARGET), sampler)


class PoppingPipeline(sklearn.pipeline.Pipeline):
    def fit(self, X, y, **options):
        self[-1].fit(self[0].fit_transform(X), y, X_target=options.pop("X_target").copy())


class RenamingPipeline(sklearn.pipeline.Pipeline):
    def fit(self, X, y, X_target):
        unlabelled, X_target = X_target, None
        self[-1].fit(self[0].fit_transform(X), y, X_target=unlabelled)


class CorrectPipeline(sklearn.pipeline.Pipeline):
    def fit(self, X, y, X_target):
        self[-1].fit(self[0].fit_transform(X), y, X_target=self[0].transform(X_target))
        return self


@pytest.mark.parametrize("pipeline_class", [PoppingPipeline, RenamingPipeline])
@pytest.mark.parametrize("model", [make_model(), CalibratedClassifierCV(make_model())])
def test_subclass_that_passes_a_raw_target_is_rejected(pipeline_class, model):
    with pytest.raises(ValueError, match=rf"{pipeline_class.__name__} .* skda\.make_pipeline"):
        pipeline_class(make_steps(model)).fit(X, Y, X_target=X_TARGET)


def test_subclass_that_transforms_the_target_is_accepted():
    assert_target_was_scaled(CorrectPipeline(make_steps()).fit(X, Y, X_target=X_TARGET))


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("transform_input", [None, ["X_target"], ["unlabelled"]])
@pytest.mark.parametrize("pipeline_class", [Pipeline, sklearn.pipeline.Pipeline, "imblearn"])
def test_alias_of_the_target(pipeline_class, transform_input, is_wrapped):
    if pipeline_class == "imblearn":
        pipeline_class = pytest.importorskip("imblearn.pipeline").Pipeline
    with enable_routing():
        model = make_model().set_fit_request(X_target="unlabelled")
        steps = make_steps(GridSearchCV(model, {}, cv=2) if is_wrapped else model)
        pipeline = pipeline_class(steps, transform_input=transform_input)
        step_key = "unlabelled" if is_wrapped else "X_target"
        if pipeline_class is Pipeline or transform_input == [step_key]:
            assert_target_was_scaled(pipeline.fit(X, Y, unlabelled=X_TARGET))
        else:
            with pytest.raises(ValueError, match=r"skda\.make_pipeline"):
                pipeline.fit(X, Y, unlabelled=X_TARGET)


def test_alias_of_the_target_labels():
    params = {"X_target": X_TARGET, "labels": np.ones(len(X_TARGET))}
    with enable_routing():
        classifier = make_model().set_fit_request(y_target="labels")
        regressor = CORALRegressor().set_fit_request(y_target="labels")
        for wrapper in (
            OneVsRestClassifier(classifier),
            VotingClassifier([("model", classifier)]),
            TransformedTargetRegressor(regressor, transformer=StandardScaler()),
        ):
            with pytest.raises(ValueError, match=rf"{type(wrapper).__name__} .* y_target"):
                wrapper.fit(X, Y + 1, **params)
        with pytest.raises(ValueError, match=r"cross_val_predict .* y_target"):
            cross_val_predict(classifier, X, Y + 1, method="predict_proba", params=params)


@pytest.mark.parametrize(
    "wrapper",
    [StackingClassifier([("model", make_model())]), SequentialFeatureSelector(make_model())],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_error_names_the_wrapper_that_changes_the_columns(wrapper):
    with enable_routing(), pytest.raises(ValueError, match=type(wrapper).__name__):
        wrapper.fit(X, Y, X_target=X_TARGET)
