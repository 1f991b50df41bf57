"""Scorers for scikit-learn's searches that evaluate a model on the target, without its labels."""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRequest

from skda._core.meta_estimators import get_source_predictor
from skda._data.containers import count_rows, select_rows
from skda._data.domain import MIN_TARGET_ROWS, FitArguments
from skda._data.labels import read_weights
from skda._data.tensors import is_tensor_input
from skda._preprocessing.table_pair import MAX_COMPARED_ROWS
from skda._utils.formatting import format_values
from skda._utils.random_state import Seed, make_generator
from skda._utils.sampling import sample_sorted_indices
from skda._utils.types import Estimator, Scoring, UserData
from skda.metrics import _confidence, _risks
from skda.metrics._mixval import score_mixval

_RISK_SCORERS = ("importance_weighted", "dev", "reverse_validation")
_CONFIDENCE_CRITERIA = {
    "entropy": _confidence.compute_negative_entropy,
    "information_maximization": _confidence.compute_mutual_information,
    "nuclear_norm": _confidence.compute_nuclear_norm,
    "snd": _confidence.compute_neighborhood_density,
}
_MAX_TARGET_ROWS = {"snd": 3000, "reverse_validation": sys.maxsize}
_MAX_CACHED_FOLDS = 20


def get_target_scorer_names() -> list[str]:
    """The names that :func:`make_target_scorer` accepts."""
    return [*_RISK_SCORERS, *_CONFIDENCE_CRITERIA, "mixval"]


def make_target_scorer(
    name: str, X_target: Any, *, metric: Any = None, random_state: Seed = 0
) -> "TargetScorer":
    """A ``scoring=`` for searches and cross-validation that needs no target labels.

    Higher is better. Scores rank the candidates of one search; most do not estimate a metric.

    Parameters
    ----------
    name : str
        For classifiers and regressors, from the held-out source samples:

        - ``"importance_weighted"``: ``metric``, weighted by the target-to-source density ratio.
        - ``"dev"``: the same with weights from the model's own features, and a control variate.
        - ``"reverse_validation"``: ``metric`` of a clone that is fitted on the pseudo-labelled
          target. This doubles the time of a search.

        For classifiers, from their predictions on the target. Nearly constant predictions get the
        lowest score.

        - ``"entropy"``: their confidence.
        - ``"information_maximization"``, ``"nuclear_norm"``: their confidence and diversity.
        - ``"snd"``: their soft neighborhood density.
        - ``"mixval"``: their consistency under mixup.
    X_target : table of shape (n_target, n_features)
        Target samples, as the model's ``predict`` takes them. Except in reverse validation, a fixed
        subsample of 10,000 is used (3000 for ``"snd"``).
    metric : str, callable or None, default=None
        For the first three: a scikit-learn scoring name or scorer. ``None`` is the model's
        ``score``. ``"dev"`` takes ``"accuracy"`` or ``"neg_log_loss"``, and
        ``"neg_mean_squared_error"`` or ``"neg_mean_absolute_error"``; the first is the default.
    random_state : int, Generator or None, default=0
        Drawn from once, so that all candidates are scored with the same samples and weights.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda import CORALClassifier
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, random_state=0)
    >>> scorer = make_target_scorer("information_maximization", task.X_target)
    >>> adapted, unadapted = task.fit(CORALClassifier()), task.fit(LogisticRegression())
    >>> scorer(adapted) > 2 * scorer(unadapted)
    True
    """
    if name not in (names := get_target_scorer_names()):
        raise ValueError(f"name must be one of {format_values(names)}, got {name!r}.")
    if metric is not None:
        _check_metric(name, metric)
    X_target = X_target.tocsr() if sparse.issparse(X_target) else X_target
    row_count = 0 if X_target is None else count_rows(X_target)
    if row_count < MIN_TARGET_ROWS:
        raise ValueError(
            f"X_target has {row_count} row(s), too few to score. Pass at least {MIN_TARGET_ROWS}."
        )
    if not _is_supported_input(name, X_target):
        raise ValueError(
            f"name={name!r} requires X_target to be a table. For images, texts or other objects, "
            "use 'dev' or 'reverse_validation'."
        )
    rng = make_generator(random_state)
    max_rows = _MAX_TARGET_ROWS.get(name, MAX_COMPARED_ROWS)
    if row_count > max_rows:
        X_target = select_rows(X_target, sample_sorted_indices(row_count, max_rows, rng))
    return TargetScorer(name, metric, X_target, int(rng.integers(2**31)))


def _check_metric(name: str, metric: Scoring) -> None:
    if name not in _RISK_SCORERS:
        raise ValueError(
            f"name={name!r} does not support metric, got {metric!r}. Pass metric=None, or use one "
            f"of {format_values(_RISK_SCORERS)}."
        )
    if name == "dev" and metric not in _risks.DEV_METRICS:
        options = format_values(_risks.DEV_METRICS)
        raise ValueError(f"For name='dev', metric must be one of {options}, got {metric!r}.")
    if not (isinstance(metric, str) or callable(metric)):
        raise TypeError(f"metric must be one scoring name or scorer, got {metric!r}.")
    check_scoring(scoring=metric)


def _is_supported_input(name: str, X_target: UserData) -> bool:
    if name not in ("importance_weighted", "mixval"):
        return True
    if is_tensor_input(X_target):
        return name == "mixval"
    return np.ndim(select_rows(X_target, np.arange(1))) != 1


@dataclass(frozen=True, eq=False)
class TargetScorer:
    """Made by :func:`make_target_scorer`. Call it with a fitted model and held-out source data."""

    name: str
    metric: Any
    X_target: Any = field(repr=False)
    seed: int = field(repr=False)
    _weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def __call__(
        self, estimator: Any, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> float:
        rng = np.random.default_rng(self.seed)
        if self.name in _RISK_SCORERS:
            if y is None:
                raise ValueError(f"{self.name!r} requires held-out source samples. Pass X and y.")
            weights = read_weights(sample_weight, len(y))
            fold = FitArguments(X, y, self.X_target, sample_weight=weights)
            return self._score_source_fold(estimator, fold, rng)
        if is_regressor(estimator):
            raise TypeError(
                f"{self.name!r} scores classifiers, got a {type(estimator).__name__}. Use one of "
                f"{format_values(_RISK_SCORERS)}."
            )
        if self.name == "mixval":
            return score_mixval(estimator, self.X_target, rng)
        if not hasattr(estimator, "predict_proba"):
            raise TypeError(
                f"{self.name!r} needs predict_proba, which {estimator!r} lacks. Use 'mixval' or "
                f"one of {format_values(_RISK_SCORERS)}."
            )
        probabilities = np.asarray(estimator.predict_proba(self.X_target), float)
        return _confidence.score_confidence(_CONFIDENCE_CRITERIA[self.name], probabilities)

    def _score_source_fold(
        self, model: Estimator, fold: FitArguments, rng: np.random.Generator
    ) -> float:
        if self.name == "reverse_validation":
            return _risks.score_reverse_validation(model, fold, self.metric)
        if self.name == "dev":
            return _risks.score_dev(model, fold, self.metric, rng)
        # A search scores every candidate on the same few folds, so their weights are cached.
        key = joblib.hash(fold.X)
        if (weights := self._weights.get(key)) is None:
            weights = _risks.estimate_importance_weights(fold.X, self.X_target, rng)
            if len(self._weights) < _MAX_CACHED_FOLDS:
                self._weights[key] = weights
        if fold.sample_weight is not None:
            weights = weights * fold.sample_weight
        fold = replace(fold, sample_weight=weights)
        return _risks.score_weighted(get_source_predictor(model), fold, self.metric)

    def get_metadata_routing(self) -> MetadataRequest:
        """With metadata routing on, ``sample_weight`` is requested by default, as in ``fit``."""
        request = MetadataRequest(owner="TargetScorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """scikit-learn calls this on each scorer in multi-metric scoring."""
        return True
