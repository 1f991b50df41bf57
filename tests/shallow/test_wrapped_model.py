"""The arguments that the wrapped model receives, and the outputs that are returned from it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import (
    get_all_estimators,
    is_shallow,
    make_shift,
    make_small_estimator,
    predict_outputs,
    to_mixed_frame,
)
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info, threadpool_limits
from xgboost import XGBClassifier

import skda
from skda import CORALClassifier, KLIEPClassifier, LabelShiftClassifier
from skda._preprocessing import projection
from skda._preprocessing.tabular import TabularPreprocessor

SHALLOW_CLASSES = [cls for cls in get_all_estimators() if is_shallow(cls())]
SHIFT = make_shift(KLIEPClassifier())


@pytest.fixture(
    params=[cls for cls in SHALLOW_CLASSES if is_classifier(cls())], ids=lambda cls: cls.__name__
)
def classifier(request):
    return make_small_estimator(request.param)


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_ = X
        self.y_ = y
        self.sample_weight_ = sample_weight
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        self.X_predict_ = X
        return np.full(X.shape[0], self.classes_[0])

    def decision_function(self, X):
        return np.zeros(X.shape[0])


def to_categorical(frame):
    return frame.astype({"b": "category"})


def prepend_scaler(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("model", "get_spy"),
    [
        (Spy(), lambda model: model),
        (prepend_scaler(prepend_scaler(Spy())), lambda model: model[-1][-1]),
        (skda.make_pipeline(StandardScaler(), Spy()), lambda model: model[-1]),
        (GridSearchCV(prepend_scaler(Spy()), {}, cv=2), lambda model: model.best_estimator_[-1]),
        (prepend_scaler(GridSearchCV(Spy(), {}, cv=2)), lambda model: model[-1].best_estimator_),
        (
            CalibratedClassifierCV(prepend_scaler(Spy()), ensemble=False),
            lambda model: model.calibrated_classifiers_[0].estimator[-1],
        ),
    ],
)
def test_model_receives_importances_times_sample_weight(model, get_spy, routing):
    sample_weight = np.linspace(1, 3, 120)
    importances = SHIFT.fit(make_small_estimator(KLIEPClassifier)).importances_
    with sklearn.config_context(enable_metadata_routing=routing):
        fitted = SHIFT.fit(
            make_small_estimator(KLIEPClassifier, estimator=model, shrinkage=0),
            sample_weight=sample_weight,
        )
    assert importances.std() > 0.3
    assert_allclose(fitted.sample_weight_, importances * sample_weight)
    assert_array_equal(get_spy(fitted.estimator_).sample_weight_, fitted.sample_weight_)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        prepend_scaler,
        CalibratedClassifierCV,
        lambda model: GridSearchCV(prepend_scaler(model), {}),
    ],
)
def test_model_without_weights_is_rejected_only_if_they_are_needed(wrap):
    model = wrap(KNeighborsClassifier())
    with pytest.raises(TypeError, match="cannot take sample_weight"):
        SHIFT.fit(KLIEPClassifier(estimator=model))
    y_target = SHIFT.make_partial_labels()
    assert SHIFT.score(CORALClassifier(estimator=model), y_target=y_target) > 0.75


def test_model_of_the_wrong_type_is_rejected():
    with pytest.raises(TypeError, match="must be a classifier"):
        SHIFT.fit(KLIEPClassifier(estimator=Ridge()))


@pytest.mark.parametrize("convert", [lambda frame: frame, to_categorical, pl.from_pandas])
def test_reweighting_passes_the_original_table(convert):
    shift = SHIFT.map(to_mixed_frame).map(convert).replace(y=np.array(["no", "yes"])[SHIFT.y])
    fitted = shift.fit(KLIEPClassifier(estimator=Spy()))
    assert fitted.estimator_.X_ is shift.X
    assert_array_equal(fitted.estimator_.y_, shift.y)
    fitted.predict(shift.X_target[list("dcba")])
    assert fitted.estimator_.X_predict_.equals(shift.X_target)

    labels = ["no"] * 5 + [None] * 85
    weights = np.r_[0, 0, np.ones(118)]
    fitted = shift.fit(KLIEPClassifier(estimator=Spy()), y_target=labels, sample_weight=weights)
    assert list(fitted.estimator_.X_.dtypes) == list(shift.X.dtypes)
    assert_array_equal(fitted.estimator_.X_["a"], np.r_[SHIFT.X[2:, 0], SHIFT.X_target[:5, 0]])
    assert_array_equal(fitted.sample_weight_ > 0, weights > 0)


def test_categories_keep_the_source_codes():
    shift = SHIFT.map(to_mixed_frame).map(to_categorical)
    fitted = shift.fit(KLIEPClassifier(estimator=Spy()))
    rows = shift.X_target[:2].assign(b=pd.Categorical(["low", "absent"]))
    fitted.predict(rows)
    assert fitted.estimator_.X_predict_.b.cat.codes.tolist() == [1, 2]
    assert rows.b.cat.codes.tolist() == [1, 0]


@pytest.mark.parametrize(
    "trees",
    [
        HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5, learning_rate=0.5),
        XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1),
        LGBMClassifier(
            n_estimators=10, min_child_samples=5, learning_rate=0.5, verbose=-1, n_jobs=1
        ),
    ],
    ids=lambda trees: type(trees).__name__,
)
def test_boosted_trees_on_a_raw_table(classifier, trees):
    class_names = np.array(["no", "yes"])
    shift = SHIFT.map(to_mixed_frame).map(to_categorical)
    shift = shift.replace(y=class_names[shift.y], y_target=class_names[shift.y_target])
    fitted = pickle.loads(pickle.dumps(shift.fit(classifier.set_params(estimator=trees))))
    assert fitted.score(shift.X_target, shift.y_target) > 0.7
    class_indices = fitted.predict_proba(shift.X_target).argmax(axis=1)
    assert_array_equal(fitted.predict(shift.X_target), class_names[class_indices])


def test_methods_exist_when_the_model_has_them(classifier):
    for model in (LinearSVC(), RandomForestClassifier(3)):
        fitted = SHIFT.fit(classifier.set_params(estimator=model))
        for method in ("predict_proba", "decision_function"):
            assert hasattr(classifier, method) == hasattr(fitted, method) == hasattr(model, method)
        assert_array_equal(fitted.predict(SHIFT.X), SHIFT.fit(classifier).predict(SHIFT.X))


@pytest.mark.parametrize("model", [None, XGBClassifier(n_estimators=3, n_jobs=1)])
def test_class_whose_samples_all_have_weight_zero(classifier, model):
    shift = SHIFT.replace(y=np.r_[0, SHIFT.y[1:] + 1], y_target=SHIFT.y_target + 1)
    fitted = shift.fit(classifier.set_params(estimator=model), sample_weight=shift.y > 0)
    assert_array_equal(fitted.predict_proba(shift.X_target)[:, 0], 0)
    assert fitted.score(shift.X_target, shift.y_target) > 0.65


@pytest.mark.parametrize("cls", SHALLOW_CLASSES, ids=lambda cls: cls.__name__)
def test_wide_sparse_table_is_never_made_dense(cls, monkeypatch):
    monkeypatch.setattr(projection, "_MAX_DENSE_CELLS", 0)
    monkeypatch.setattr("skda.shallow._feature_mapping.base._MAX_DIMENSIONS", 64)
    monkeypatch.setattr(TabularPreprocessor, "transform", None)
    shift = make_shift(cls()).map(lambda X: sparse.csr_array(np.tile(X * (abs(X) > 0.3), 40)))
    assert shift.score(cls(random_state=0)) > 0.6


@pytest.mark.parametrize("row_count", [1, 300])
def test_sparse_rows_are_projected_like_dense_ones(row_count):
    rng = np.random.default_rng(0)
    rows = rng.poisson(0.1, (row_count, 200))
    basis = rng.normal(size=(200, 150))
    assert_allclose(
        projection._multiply_tiled(sparse.csr_array(rows), basis), rows @ basis, atol=1e-12
    )


@pytest.mark.parametrize("convert", [sparse.csr_array, to_mixed_frame])
def test_sparse_encoding_gives_the_same_linear_model(convert, monkeypatch):
    def make_sparse_projector(preprocessor, tables):
        return projection.FeatureProjector(preprocessor, is_sparse=True)

    shift = SHIFT.map(convert)
    model = make_small_estimator(KLIEPClassifier)
    expected = shift.predict_outputs(model)
    monkeypatch.setattr(projection.FeatureProjector, "from_preprocessor", make_sparse_projector)
    assert_allclose(shift.predict_outputs(model), expected, atol=0.01)


def test_mapping_passes_mapped_domains_to_an_adaptive_model():
    fitted = SHIFT.fit(
        CORALClassifier(estimator=make_small_estimator(LabelShiftClassifier), random_state=0)
    )
    X = fitted.as_source().transform(SHIFT.X)
    X_target = fitted.transform(SHIFT.X_target)
    reference = make_small_estimator(LabelShiftClassifier).fit(X, SHIFT.y, X_target=X_target)
    assert_allclose(predict_outputs(fitted, SHIFT.X_target), predict_outputs(reference, X_target))


def test_reweighting_passes_all_arguments_to_a_deep_model():
    deep = make_small_estimator(skda.ADDAClassifier)
    params = {"y_target": SHIFT.make_partial_labels(), "domain": np.arange(120) % 2}
    fitted = SHIFT.fit(make_small_estimator(KLIEPClassifier, estimator=deep, shrinkage=0), **params)
    reference = SHIFT.fit(deep, sample_weight=fitted.sample_weight_, **params)
    for actual, expected in ((fitted, reference), (fitted.as_source(), reference.as_source())):
        assert_array_equal(predict_outputs(actual, SHIFT.X), predict_outputs(expected, SHIFT.X))


def test_class_weight_refers_to_the_original_labels():
    model = LogisticRegression(class_weight={1: 1e4, 2: 1})
    fitted = SHIFT.replace(y=SHIFT.y + 1).fit(
        make_small_estimator(KLIEPClassifier, estimator=model)
    )
    assert (fitted.predict(SHIFT.X) == 1).mean() > 0.65


def test_xgboost_reads_an_unseen_category_as_missing():
    shift = SHIFT.map(to_mixed_frame).map(to_categorical)
    search = GridSearchCV(
        sklearn.pipeline.Pipeline([("trees", Spy())]),
        {"trees": [XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)]},
        cv=2,
    )
    fitted = shift.replace(y=shift.y + 1).fit(KLIEPClassifier(estimator=search))
    expected = predict_outputs(fitted, shift.X_target.assign(b=None))
    assert_array_equal(predict_outputs(fitted, shift.X_target.assign(b="unseen")), expected)


@pytest.mark.parametrize("cls", [VotingClassifier, StackingClassifier])
def test_weights_reach_the_members_of_an_ensemble(cls):
    fitted = SHIFT.fit(KLIEPClassifier(estimator=cls([("spy", Spy())]), shrinkage=0))
    assert_array_equal(fitted.estimator_.estimators_[0].sample_weight_, fitted.sample_weight_)


@pytest.mark.parametrize("cls", [skda.JDOTClassifier, skda.TrAdaBoostClassifier])
def test_adaptive_model_is_rejected_by_methods_that_train_on_the_target(cls):
    with pytest.raises(TypeError, match="Wrap a model that does not adapt"):
        SHIFT.fit(cls(estimator=LabelShiftClassifier()))


def test_fit_restores_the_thread_limits():
    X = np.random.default_rng(0).normal(size=(60, 3))
    with threadpool_limits(2, "blas"):
        initial_limits = threadpool_info()
        skda.KLIEPClassifier().fit(X, X[:, 0] > 0, X_target=X + 1)
        assert threadpool_info() == initial_limits
