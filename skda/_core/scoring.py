"""Scorers that also work when the scored samples and the model have different sets of classes."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps

import numpy as np
from scipy import special
from sklearn.base import is_classifier
from sklearn.metrics import average_precision_score, check_scoring, roc_auc_score

from skda._utils.sklearn_compat import wrap_score_metric
from skda._utils.types import Estimator, Scoring, UserData


def make_model_scorer(model: Estimator, scoring: Scoring) -> Scoring:
    """``check_scoring`` for a fitted model, whose ``classes_`` are passed to the metrics."""
    scorer = check_scoring(model, scoring)
    if isinstance(scoring, list | tuple | set | dict):
        named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
        return check_scoring(model, {k: make_model_scorer(model, v) for k, v in named.items()})
    classes = getattr(model, "classes_", None)
    if not isinstance(classes, np.ndarray):  # a regressor, or a list for several outputs
        return scorer
    return wrap_score_metric(scorer, lambda metric: _bind_classes(metric, classes))


def _bind_classes(metric: Callable[..., float], classes: np.ndarray) -> Callable[..., float]:
    """scikit-learn's metrics infer the class of each column of ``y_score`` from ``y_true``."""
    parameters = inspect.signature(metric).parameters
    default_pos_label = parameters["pos_label"].default if "pos_label" in parameters else None

    @wraps(metric)
    def compute_metric(y_true: UserData, y_score: np.ndarray, **kwargs: object) -> float:
        if "labels" in kwargs or np.size(y_true) != len(y_true):
            return metric(y_true, y_score, **kwargs)
        y_true = np.ravel(y_true)
        labels = np.union1d(classes, y_true)
        if len(labels) > len(classes):
            pos_label = kwargs.pop("pos_label", default_pos_label)
            y_score = _add_unseen_classes(y_score, classes, labels, pos_label)
        elif y_score.ndim == 1 and "pos_label" in parameters and default_pos_label is None:
            kwargs.setdefault("pos_label", classes[-1])
        if y_score.ndim == 2 and _is_one_vs_rest(metric, kwargs):
            return _score_one_vs_rest(metric, y_true[:, None] == labels, y_score, kwargs)
        if "labels" in parameters:
            kwargs["labels"] = labels
        return metric(y_true, y_score, **kwargs)

    return compute_metric


def _add_unseen_classes(
    y_score: np.ndarray, classes: np.ndarray, labels: np.ndarray, pos_label: object
) -> np.ndarray:
    """A column for each label; a class that the model has not seen gets the lowest score."""
    is_probability = y_score.min() >= 0 and (
        y_score.max() <= 1 if y_score.ndim == 1 else np.allclose(y_score.sum(axis=1), 1)
    )
    if y_score.ndim == 1:
        y_score = np.column_stack([int(is_probability) - y_score, y_score])
        y_score = y_score[:, ::-1] if pos_label == classes[0] else y_score
    columns = np.full((len(y_score), len(labels)), 0.0 if is_probability else y_score.min() - 1)
    columns[:, np.searchsorted(labels, classes)] = y_score
    return columns


def _is_one_vs_rest(metric: Callable[..., float], kwargs: dict[str, object]) -> bool:
    is_auc = metric is roc_auc_score and kwargs.get("multi_class") == "ovr"
    return is_auc or metric is average_precision_score


def _score_one_vs_rest(
    metric: Callable[..., float],
    one_hot: np.ndarray,
    y_score: np.ndarray,
    kwargs: dict[str, object],
) -> float:
    """Average over the classes that have samples, as the metric is undefined for the others."""
    is_included = one_hot.any(axis=0) | (kwargs.get("average") == "micro")
    return metric(one_hot[:, is_included].astype(int), y_score[:, is_included], **kwargs)


def make_default_scorer(model: Estimator, scoring: Scoring) -> Scoring:
    """The default is accuracy or R², as the ``score`` method of a search uses its own criterion."""
    return make_model_scorer(model, scoring or ("accuracy" if is_classifier(model) else "r2"))


def predict_scores(
    model: Estimator, inputs: UserData, one_hot: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Class probabilities; without them, the softmax of decision scores or one-hot labels."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(inputs), dtype=float)
    if hasattr(model, "decision_function"):
        return np.asarray(special.softmax(to_score_matrix(model.decision_function(inputs)), axis=1))
    return one_hot(model.predict(inputs))


def to_score_matrix(scores: np.ndarray) -> np.ndarray:
    """Decision scores with a column for each class, also if there are two."""
    return scores if scores.ndim == 2 else np.outer(scores, [-0.5, 0.5])
