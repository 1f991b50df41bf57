"""Metrics of class scores, when the test samples or the model lack a class."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, get_scorer, make_scorer, roc_auc_score

from skda import CORALClassifier
from skda._core.scoring import make_model_scorer
from skda.datasets import Task
from skda.experiments import compare
from skda.metrics import make_target_scorer
from skda.model_selection import TargetSearchCV, forward_in_time, leave_one_domain_out

CLASS_INDICES = np.arange(120) % 4
X = np.random.default_rng(0).normal(size=(120, 2)) + CLASS_INDICES[:, None]
Y = np.array(list("abcd"))[CLASS_INDICES]
MODEL = LogisticRegression().fit(X, Y)


def compute_expected_scores(model, X, y):
    probabilities = dict(zip(model.classes_, model.predict_proba(X).T, strict=True))
    labels = np.union1d(model.classes_, y)
    columns = np.column_stack([probabilities.get(label, np.zeros(len(y))) for label in labels])
    one_hot = y[:, None] == labels
    pairs = [pair for pair in zip(one_hot.T, columns.T, strict=True) if pair[0].any()]
    return {
        "neg_log_loss": np.log(columns[one_hot].clip(np.finfo(float).eps)).mean(),
        "neg_brier_score": -np.square(columns - one_hot).sum(axis=1).mean(),
        "roc_auc_ovr": np.mean([roc_auc_score(*pair) for pair in pairs]),
        "average_precision": np.mean([average_precision_score(*pair) for pair in pairs]),
    }


@pytest.mark.parametrize(
    ("train_classes", "test_classes"),
    [("abcd", "acd"), ("abcd", "bd"), ("abd", "abcd"), ("ac", "abc"), ("abc", "bcd")],
)
def test_scores_with_different_classes(train_classes, test_classes):
    train = np.isin(Y, list(train_classes))
    test = np.isin(Y, list(test_classes))
    model = LogisticRegression().fit(X[train], Y[train])
    expected = compute_expected_scores(model, X[test], Y[test])
    names = [*expected, "roc_auc_ovo", "roc_auc_ovr_weighted", "top_k_accuracy"]
    scoring = {name: name for name in names}
    options = {"pos_label": "a"} if len(train_classes) == 2 else {}
    scoring["average_precision"] = make_scorer(
        average_precision_score, response_method="predict_proba", **options
    )
    actual = {
        name: make_model_scorer(model, metric)(model, X[test], Y[test])
        for name, metric in scoring.items()
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    assert np.isfinite(list(actual.values())).all()


@pytest.mark.parametrize(
    "name", ["neg_log_loss", "roc_auc_ovr", "roc_auc_ovo_weighted", "top_k_accuracy", "f1_macro"]
)
def test_scores_with_all_classes_are_unchanged(name):
    actual = make_model_scorer(MODEL, name)(MODEL, X, Y)
    assert actual == pytest.approx(get_scorer(name)(MODEL, X, Y))


@pytest.mark.parametrize("label", [1, 2])
def test_binary_scores_on_one_class(label):
    y = 1 + (CLASS_INDICES > 1)
    model = LogisticRegression().fit(X, y)
    rows = y == label
    probabilities = model.predict_proba(X[rows])[:, label - 1]
    scorer = make_model_scorer(model, ["neg_log_loss", "neg_brier_score"])
    assert scorer(model, X[rows], y[rows]) == pytest.approx(
        {
            "neg_log_loss": np.log(probabilities).mean(),
            "neg_brier_score": -np.square(1 - probabilities).mean(),
        }
    )


def test_evaluations_on_a_domain_without_a_class():
    is_target = (np.arange(120) >= 60) & (Y != "b")
    task = Task(X[~is_target], Y[~is_target], X[is_target], Y[is_target])
    model = LogisticRegression()
    options = {"scoring": "neg_log_loss"}
    actual = [
        task.score(task.fit(model), **options),
        compare([model], task, seeds=1, baseline=None, progress=False, **options).runs.score[0],
        leave_one_domain_out(model, X, Y, is_target, **options)["test_score"][1],
        forward_in_time(model, X, Y, is_target.astype(int), n_splits=1, **options)["test_score"][0],
    ]
    expected = compute_expected_scores(task.fit(model), task.X_target, task.y_true)
    assert actual == pytest.approx([expected["neg_log_loss"]] * 4)


@pytest.mark.parametrize("name", ["importance_weighted", "reverse_validation"])
def test_target_scorers_on_a_fold_without_a_class(name):
    scorer = make_target_scorer(name, X + 0.1, metric="neg_log_loss")
    expected = compute_expected_scores(MODEL, X[Y != "b"], Y[Y != "b"])["neg_log_loss"]
    assert scorer(MODEL, X[Y != "b"], Y[Y != "b"]) == pytest.approx(expected, abs=0.2)


@pytest.mark.filterwarnings("ignore:Only one class")
def test_search_skips_folds_on_which_the_metric_is_undefined():
    y = CLASS_INDICES == 3
    folds = [(np.arange(8, 120), np.arange(8)), (np.arange(3, 120), np.arange(3))]
    scores = [
        TargetSearchCV(CORALClassifier(), {}, cv=cv, scoring="roc_auc")
        .fit(X, y, X_target=X + 1, y_target=y)
        .best_score_
        for cv in (folds, folds[:1])
    ]
    assert scores[0] == scores[1]
