"""scikit-learn's metrics, as fast functions of the labels for fixed predictions.

An estimate scores hundreds of simulated label vectors. scikit-learn would validate and sort the
predictions for each.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

type ScoreFunction = Callable[[np.ndarray, np.ndarray], float]  # of labels and sample weights
type Average = Literal["binary", "macro", "weighted"]

_MIN_PROBABILITY = np.finfo(float).eps  # as in scikit-learn's log loss


class Predictions(NamedTuple):
    """``scores`` are probabilities or regression outputs, and ``classes`` the predicted indices."""

    scores: np.ndarray
    classes: np.ndarray
    positive_class: int = 1

    def take(self, indices: np.ndarray) -> "Predictions":
        return self._replace(scores=self.scores[indices], classes=self.classes[indices])


class Metric(NamedTuple):
    """A score from ``minimum`` to ``maximum``. ``binary_minimum`` applies to two classes."""

    bind: Callable[[Predictions], ScoreFunction]
    minimum: float = 0.0
    maximum: float = 1.0
    binary_minimum: float = -np.inf
    requires_probabilities: bool = False


def _average_classes(
    values: np.ndarray, support: np.ndarray, is_present: np.ndarray, average: Average
) -> float:
    weights = is_present * (support if average == "weighted" else 1.0)
    return float(np.average(np.nan_to_num(values), weights=weights)) if weights.any() else np.nan


def _bind_accuracy(predictions: Predictions) -> ScoreFunction:
    return lambda y, weights: float(weights @ (y == predictions.classes) / weights.sum())


def _bind_confusion_metric(name: str, average: Average, predictions: Predictions) -> ScoreFunction:
    class_count = predictions.scores.shape[1]

    def compute_score(y: np.ndarray, weights: np.ndarray) -> float:
        actual = np.bincount(y, weights, class_count)
        predicted = np.bincount(predictions.classes, weights, class_count)
        correct = np.bincount(y, weights * (y == predictions.classes), class_count)
        totals = {"precision": predicted, "f1": (actual + predicted) / 2}.get(name, actual)
        values = correct / np.where(totals > 0, totals, 1)
        if average == "binary" and class_count == 2:
            return float(values[predictions.positive_class])
        is_present = (actual if name == "balanced_accuracy" else actual + predicted) > 0
        return _average_classes(values, actual, is_present, average)

    return compute_score


def _bind_ranking_metric(is_auc: bool, average: Average, predictions: Predictions) -> ScoreFunction:
    """One class against the rest, averaged over the classes for which that is defined."""
    scores = predictions.scores
    classes = [predictions.positive_class] if scores.shape[1] == 2 else range(scores.shape[1])
    ranks = {k: np.unique(-scores[:, k], return_inverse=True)[1] for k in classes}

    def compute_score(y: np.ndarray, weights: np.ndarray) -> float:
        values, support = np.full((2, len(ranks)), np.nan)
        for index, (label, rank) in enumerate(ranks.items()):
            totals, positives = (
                np.bincount(rank, weights),
                np.bincount(rank, weights * (y == label)),
            )
            negatives, support[index] = totals - positives, positives.sum()
            if support[index] == 0 or (is_auc and (y == label).all()):
                continue
            if is_auc:
                values[index] = negatives @ (positives.cumsum() - positives / 2) / negatives.sum()
            else:
                values[index] = positives @ (positives.cumsum() / totals.cumsum().clip(min=1e-300))
            values[index] /= support[index]
        return _average_classes(values, support, ~np.isnan(values), average)

    return compute_score


def _bind_class_loss(is_log_loss: bool, predictions: Predictions) -> ScoreFunction:
    probabilities = predictions.scores
    if is_log_loss:
        losses = -np.log(probabilities.clip(min=_MIN_PROBABILITY))
    else:
        losses = np.square(probabilities).sum(axis=1, keepdims=True) - 2 * probabilities + 1
        losses /= 2 if probabilities.shape[1] == 2 else 1
    return lambda y, weights: -float(weights @ losses[np.arange(len(y)), y] / weights.sum())


def _bind_regression_metric(name: str, predictions: Predictions) -> ScoreFunction:
    def compute_score(y: np.ndarray, weights: np.ndarray) -> float:
        weights = weights / weights.sum()
        errors = weights @ abs(y - predictions.scores) ** (1 if name == "mae" else 2)
        if name != "r2":
            return -float(np.mean(np.sqrt(errors) if name == "rmse" else errors))
        variances = weights @ np.square(y - weights @ y)
        return float(1 - np.mean(errors / variances)) if variances.all() else np.nan

    return compute_score


_AVERAGES: dict[str, Average] = {"": "binary", "_macro": "macro", "_weighted": "weighted"}

CLASSIFICATION_METRICS = {
    "accuracy": Metric(_bind_accuracy),
    "balanced_accuracy": Metric(partial(_bind_confusion_metric, "balanced_accuracy", "macro")),
    **{
        name + suffix: Metric(partial(_bind_confusion_metric, name, average))
        for name in ("precision", "recall", "f1")
        for suffix, average in _AVERAGES.items()
    },
    **{f"{name}_micro": Metric(_bind_accuracy) for name in ("precision", "recall", "f1")},
    "roc_auc": Metric(partial(_bind_ranking_metric, True, "macro")),
    "roc_auc_ovr": Metric(partial(_bind_ranking_metric, True, "macro")),
    "roc_auc_ovr_weighted": Metric(partial(_bind_ranking_metric, True, "weighted")),
    "average_precision": Metric(partial(_bind_ranking_metric, False, "macro")),
    "neg_log_loss": Metric(
        partial(_bind_class_loss, True), np.log(_MIN_PROBABILITY), 0, requires_probabilities=True
    ),
    "neg_brier_score": Metric(
        partial(_bind_class_loss, False), -2, 0, -1, requires_probabilities=True
    ),
}
REGRESSION_METRICS = {
    "neg_mean_absolute_error": Metric(partial(_bind_regression_metric, "mae"), -np.inf, 0),
    "neg_mean_squared_error": Metric(partial(_bind_regression_metric, "mse"), -np.inf, 0),
    "neg_root_mean_squared_error": Metric(partial(_bind_regression_metric, "rmse"), -np.inf, 0),
    "r2": Metric(partial(_bind_regression_metric, "r2"), -np.inf, 1),
}
