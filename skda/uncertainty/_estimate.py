"""Estimate a model's score on the target, with few labels or none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from skda._data.domain import FitArguments
from skda._utils.formatting import format_values
from skda._utils.random_state import Seed, make_generator
from skda._utils.sklearn_compat import validate_params
from skda._utils.types import Estimator
from skda.uncertainty._conformal import CONFIDENCE_LEVEL
from skda.uncertainty._metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS, Metric
from skda.uncertainty._predictor import check_model, predict_held_out
from skda.uncertainty._report import PerformanceReport
from skda.uncertainty._score_estimator import ScoreEstimator

_COLUMNS = ["source", "estimate", "lower", "upper"]


@validate_params({"scoring": [str, list, tuple, None], "confidence_level": [CONFIDENCE_LEVEL]})
def estimate_performance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    X_target: Any,
    y_target: Any = None,
    scoring: str | Sequence[str] | None = None,
    baseline: Any = None,
    confidence_level: float = 0.9,
    random_state: Seed = 0,
) -> PerformanceReport:
    """Estimate a model's score on the target samples, with an interval.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn classifier or regressor. A fitted one in a
        :class:`~sklearn.frozen.FrozenEstimator` is used unchanged, and must not have been trained
        on ``y`` or ``y_target``. Any other is cloned and cross-fitted in five folds; it receives
        ``X_target`` and ``y_target`` if its ``fit`` takes them.
    X, y
        Labelled source samples. With a frozen model and at least 10 target labels, both may be
        ``None``.
    X_target : table of shape (n_target, n_features)
    y_target : array-like of shape (n_target,) or None, default=None
        Labels of a **random** sample of the target, and ``None`` or NaN elsewhere.
    scoring : str, list of str or None, default=None
        scikit-learn's names: ``"accuracy"``, ``"balanced_accuracy"``, ``"precision"``,
        ``"recall"``, ``"f1"`` (also with ``_macro``, ``_micro`` or ``_weighted``), ``"roc_auc"``
        (also with ``_ovr`` or ``_ovr_weighted``), ``"average_precision"``, ``"neg_log_loss"``,
        ``"neg_brier_score"``, ``"neg_mean_absolute_error"``, ``"neg_mean_squared_error"``,
        ``"neg_root_mean_squared_error"`` or ``"r2"``. On more than two classes, a binary metric is
        the mean over the classes. ``None`` is accuracy or R².
    baseline : estimator or None, default=None
        A second model, treated like ``estimator``. The report then has the paired ``gains``.
    confidence_level : float, default=0.9
    random_state : int, Generator or None, default=0
        Seed of the subsamples, folds and simulated labels.

    Returns
    -------
    PerformanceReport
        Print it, display it in a notebook, or read its ``scores``.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", "label", noise=1.5, source_shares=[1, 4, 16], random_state=0)
    >>> report = estimate_performance(LogisticRegression(), task.X, task.y, X_target=task.X_target)
    >>> source, estimate, lower, upper = report.scores.loc["accuracy"]
    >>> lower < task.score(task.fit(LogisticRegression())) < upper < source
    True
    """
    models = [estimator] if baseline is None else [estimator, baseline]
    for model, parameter in zip(models, ("estimator", "baseline"), strict=False):
        check_model(model, parameter)
    if is_classifier(estimator) != is_classifier(models[-1]):
        raise TypeError("estimator and baseline must both be classifiers, or both regressors.")
    if X_target is None:
        raise ValueError("X_target is None. Pass the samples whose score is to be estimated.")
    metrics = _select_metrics(scoring, models)
    rng = make_generator(random_state)
    arguments, seed = FitArguments(X, y, X_target, y_target), int(rng.integers(2**31))
    results = [predict_held_out(model, arguments, seed) for model in models]
    score_estimator = ScoreEstimator(results, X is not None, confidence_level, rng)
    estimates = score_estimator.estimate_scores(list(metrics.values()))
    index = pd.Index(list(metrics), name="scoring")
    scores, *gains = (pd.DataFrame(values, index, _COLUMNS) for values in estimates)
    return PerformanceReport(
        scores=scores,
        gains=gains[0] if gains else None,
        confidence_level=confidence_level,
        n_source=0 if X is None else len(score_estimator.source.y),
        n_target=results[0].target_count,
        n_labels=results[0].label_count,
        coverage=np.nan if X is None else score_estimator.shift.coverage,
        is_label_shift=score_estimator.shift.prior_ratios is not None,
        has_selected_labels=score_estimator.has_selected_labels,
    )


def _select_metrics(
    scoring: str | Sequence[str] | None, models: list[Estimator]
) -> dict[str, Metric]:
    metrics, default = REGRESSION_METRICS, "r2"
    if is_classifier(models[0]):
        metrics, default = CLASSIFICATION_METRICS, "accuracy"
    names = [default] if scoring is None else [scoring] if isinstance(scoring, str) else scoring
    if not names or not all(isinstance(name, str) and name in metrics for name in names):
        raise ValueError(
            f"scoring={scoring!r} is not supported for this estimator. Choose from "
            f"{format_values(list(metrics), len(metrics))}."
        )
    for name in names:
        for model in models:
            if metrics[name].requires_probabilities and not hasattr(model, "predict_proba"):
                raise TypeError(
                    f"scoring={name!r} requires predict_proba, which {model!r} lacks. Wrap it in "
                    "CalibratedClassifierCV, or choose another metric."
                )
    return {name: metrics[name] for name in names}
