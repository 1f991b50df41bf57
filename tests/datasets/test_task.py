"""Task and split_by_domain."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import skda
from skda import datasets
from skda.datasets import Task, make_shift, split_by_domain


def test_revealed_labels_are_correct_and_not_scored():
    task = make_shift("blobs", random_state=0).with_few_labels(3)
    is_revealed = pd.notna(task.y_target)
    assert np.bincount(task.y_true[is_revealed]).tolist() == [3, 3, 3]
    assert (task.y_target[is_revealed] == task.y_true[is_revealed]).all()
    assert task.score(task.fit(LogisticRegression()), lambda model, X, y: len(X)) == 291


def test_subsampling_to_class_priors_keeps_arrays_aligned():
    balanced = make_shift("blobs", noise=0, n_targets=2, shift="none", random_state=0)
    task = balanced.with_class_shares(target={0: 3, 1: 0, 2: 1})
    counts = np.bincount(task.y_true)
    assert counts[0] == np.sum(balanced.y_true == 0)
    assert counts[1] == 0
    assert counts[2] == round(counts[0] / 3)
    assert (task.X_target[task.y_true == 0] == [1.5, 0]).all()
    assert len(task.domain_target) == counts.sum()
    assert len(task.X) == 300


@pytest.mark.parametrize("library", [pd, pl])
def test_split_by_domain(library):
    frame = library.DataFrame({"x": range(6), "y": list("ababab"), "site": list("ppqqrr")})
    task = split_by_domain(frame, "y", "site", target="q")
    assert list(task.X.columns) == ["x"]
    assert list(task.X["x"]) == [0, 1, 4, 5]
    assert list(task.X_target["x"]) == [2, 3]
    assert list(task.y_true) == ["a", "b"]
    assert list(task.domain) == list("pprr")
    assert task.domain_target is None


def test_label_and_domain_columns_are_removed_from_the_features():
    frame = pd.DataFrame({"x": range(4), "y": [0, 1] * 2, "site": list("ppqq")})
    assert list(split_by_domain(frame, frame[["y"]], frame.site, target="q").X) == ["x"]
    with pytest.raises(ValueError, match=r"\by\b.*\(4,\).* 3 "):
        split_by_domain(frame[1:], frame.y, "site", target="q")


def test_search_is_scored_by_accuracy_on_labelled_samples():
    task = make_shift("blobs", translation=1, random_state=0)
    search = task.fit(GridSearchCV(skda.CORALClassifier(), {}, scoring="neg_log_loss", cv=2))
    is_correct = search.predict(task.X_target) == task.y_true
    partly_labelled = Task(task.X, task.y, task.X_target, [*task.y_true[:200], *[None] * 100])
    assert task.score(search) == is_correct.mean()
    assert partly_labelled.score(search) == is_correct[:200].mean()


@pytest.mark.filterwarnings("error", "ignore:scipy.optimize")
def test_fit_passes_only_supported_arguments():
    task = make_shift(n_sources=2, n_targets=2, n_samples=40, random_state=0).with_few_labels(2)
    params = {"max_steps": 5, "n_networks": 1, "random_state": 0}
    pipeline = skda.make_pipeline(StandardScaler(), skda.DANNClassifier(**params))
    source_only = skda.SourceOnlyClassifier(**params)
    is_scored = pd.isna(task.y_target)
    for estimator in (pipeline, source_only, skda.CORALClassifier(), LogisticRegression()):
        model = task.fit(estimator)
        is_correct = model.predict(task.X_target) == task.y_true
        assert task.score(model) == is_correct[is_scored].mean()

    circle = datasets.make_circle(8, n_samples=20, random_state=0)
    cida = skda.CIDAClassifier(**params)
    for estimator, predict_params in (
        (cida, {"domain": circle.index_target}),
        (skda.make_pipeline(StandardScaler(), cida), {"domain": circle.index_target}),
        (pipeline, {}),
    ):
        model = circle.fit(estimator)
        probabilities = model.predict_proba(circle.X_target, **predict_params)[:, 1]
        assert circle.score(model, "roc_auc") == roc_auc_score(circle.y_true, probabilities)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_shift().with_few_labels(0), "'size'"),
        (lambda: make_shift().with_few_labels(500), "leaves none"),
        (lambda: Task([[1]], [1], [[1]], [None]), "no labels to score"),
        (lambda: make_shift().fit(VotingClassifier([("a", skda.KMMClassifier())])), "X_target"),
        (lambda: Task([[1]], [1], [[1]], [1, 2]), r"y_true.*\(2,\).*X_target"),
        (lambda: split_by_domain(np.ones((2, 1)), [0, 1], ["a", "b"], target="c"), "'c'"),
        (lambda: split_by_domain(pd.DataFrame({"a": [1]}), "y", "a", target=1), "y='y'"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
