"""Criteria that estimate a target score from held-out source labels."""

from dataclasses import replace

import numpy as np
import sklearn.pipeline
from sklearn.base import clone, is_classifier

from skda._core.meta_estimators import get_source_predictor
from skda._core.routing import fit_routed
from skda._core.scoring import make_model_scorer
from skda._data.containers import to_pandas_or_array
from skda._data.domain import FitArguments
from skda._data.domain_index import attach_index
from skda._numerics.domain_classifier import DensityRatioEstimate, estimate_density_ratio
from skda._numerics.importance_weights import effective_sample_size, temper
from skda._preprocessing.table_pair import MAX_COMPARED_ROWS, TablePair, subsample_rows
from skda._utils.types import Estimator, Scoring, UserData
from skda.pipeline import Pipeline

DEV_METRICS = ("accuracy", "neg_log_loss", "neg_mean_squared_error", "neg_mean_absolute_error")

_MIN_FOLD_ROWS = 3
# If the domains barely overlap, a few samples would dominate a score with untempered weights.
_MIN_EFFECTIVE_FRACTION = 0.1


def estimate_importance_weights(
    X: UserData, X_target: UserData, rng: np.random.Generator
) -> np.ndarray:
    return temper(_fit_density_ratio(X, X_target, rng).compute_weights(), _MIN_EFFECTIVE_FRACTION)


def _fit_density_ratio(
    X: UserData, X_target: UserData, rng: np.random.Generator
) -> DensityRatioEstimate:
    pair = TablePair.read(X, X_target, "a target scorer", _MIN_FOLD_ROWS)
    pair = replace(pair, target=subsample_rows(pair.target, MAX_COMPARED_ROWS, rng))
    return estimate_density_ratio(*pair.to_arrays(rng), rng)


def score_weighted(model: Estimator, fold: FitArguments, metric: Scoring) -> float:
    params = {} if fold.sample_weight is None else {"sample_weight": fold.sample_weight}
    # With metadata routing on, the user's scorer would have to request the weights.
    with sklearn.config_context(enable_metadata_routing=False):
        return float(make_model_scorer(model, metric)(model, fold.X, fold.y, **params))


def score_dev(
    model: Estimator, fold: FitArguments, metric: str | None, rng: np.random.Generator
) -> float:
    """Deep embedded validation: importance weights from the model's own features."""
    source_predictor = get_source_predictor(model)
    source_features = _extract_features(source_predictor, fold.X)
    estimate = _fit_density_ratio(source_features, _extract_features(model, fold.X_target), rng)
    ratios = np.exp(estimate.log_ratio[~estimate.is_target].clip(-30, 30))
    is_concentrated = effective_sample_size(ratios) < _MIN_EFFECTIVE_FRACTION * len(ratios)
    # Far from its expected mean of 1, the control variate would extrapolate from a few samples.
    if is_concentrated or not 0.5 < ratios.mean() < 2:
        ratios = temper(estimate.compute_weights(), _MIN_EFFECTIVE_FRACTION)
    metric = metric or ("accuracy" if is_classifier(model) else "neg_mean_squared_error")
    losses = _compute_losses(source_predictor, fold.X, fold.y, metric)
    max_score = 1.0 if metric == "accuracy" else 0.0
    return max_score - estimate_risk(losses, ratios, fold.sample_weight)


def _compute_losses(model: Estimator, X: UserData, y: UserData, metric: str) -> np.ndarray:
    """The loss of each sample, for one of ``DEV_METRICS``."""
    y = np.asarray(to_pandas_or_array(y)).reshape(len(y), -1)
    if metric == "neg_log_loss":
        likelihoods = (model.predict_proba(X) * (y == model.classes_)).sum(axis=1)
        return np.asarray(-np.log(likelihoods.clip(1e-15)))
    if metric == "accuracy":
        return np.asarray(np.ravel(model.predict(X)) != y.ravel(), float)
    residuals = np.asarray(np.reshape(model.predict(X), (len(y), -1)) - y, float)
    losses = np.square(residuals) if metric == "neg_mean_squared_error" else np.abs(residuals)
    return np.asarray(losses.mean(axis=1))


def estimate_risk(losses: np.ndarray, ratios: np.ndarray, weights: np.ndarray | None) -> float:
    """The mean of ``ratios * losses``, with ``ratios`` (of expectation 1) as a control variate."""
    if np.ptp(ratios) <= 1e-9 * ratios.max():
        return float(np.average(losses, weights=weights))
    (_, covariance), (_, variance) = np.cov(ratios * losses, ratios, aweights=weights)
    risk, mean_ratio = np.average([ratios * losses, ratios], axis=1, weights=weights)
    return float(risk - covariance / variance * (mean_ratio - 1))


def _extract_features(model: Estimator, X: UserData) -> UserData:
    """The input of the model's last layer or pipeline step."""
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "transform"):
        return model.transform(X)
    if isinstance(model, sklearn.pipeline.Pipeline):
        # skda's pipeline skips the steps without `transform`, such as samplers.
        pipeline = model if isinstance(model, Pipeline) else Pipeline(model.steps)
        return attach_index(pipeline._transform_until(X, len(model) - 1), None).X
    return X


def score_reverse_validation(model: Estimator, fold: FitArguments, metric: Scoring) -> float:
    """Fit a clone from the pseudo-labelled target to the source, and score it on the source."""
    pseudo_labels = np.array(model.predict(fold.X_target))
    if is_classifier(model):
        # The clone needs every class. Relabelling one majority-class sample has little effect.
        pseudo_labels = pseudo_labels.astype(model.classes_.dtype).ravel()
        for missing_class in np.setdiff1d(model.classes_, pseudo_labels):
            _, indices, counts = np.unique(pseudo_labels, return_index=True, return_counts=True)
            pseudo_labels[indices[counts.argmax()]] = missing_class
    reverse_model = fit_routed(clone(model), fold.X_target, pseudo_labels, X_target=fold.X)
    # The `score` of a search rejects sample_weight.
    return score_weighted(getattr(reverse_model, "best_estimator_", reverse_model), fold, metric)
