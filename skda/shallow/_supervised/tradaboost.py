"""Boosting for transfer: TrAdaBoost and TrAdaBoost.R2."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from skda._data.domain import Domain
from skda._utils.parameters import POSITIVE_INTEGER, Constraints, estimator
from skda._utils.types import Estimator, UserData
from skda.shallow._base import (
    BaseShallow,
    FitContext,
    ShallowClassifier,
    ShallowRegressor,
    TrainingSet,
)

_FOLD_COUNT = 3
_SOURCE_WEIGHT_RATIOS = (np.inf, 3, 0.3, 0.01)  # total source weight over total target weight


def tradaboost_step(
    weights: np.ndarray, errors: np.ndarray, n_source: int, n_rounds: int
) -> tuple[np.ndarray, float]:
    """The next round's sample weights, of the same mean, and this round's estimator weight.

    Source samples come first. ``errors`` are in [0, 1]; they decrease the weight of a source sample
    and increase that of a target sample.
    """
    source_errors, target_errors = errors[:n_source], errors[n_source:]
    error = np.average(target_errors, weights=weights[n_source:])
    # The estimator weight would be infinite at 0, and not positive from 0.5.
    error = np.clip(error, 0.5 / (len(target_errors) + 1), 0.49)
    odds = (1 - error) / error
    decay = 1 / (1 + np.sqrt(2 * np.log(n_source) / n_rounds))
    updated = weights * np.r_[decay**source_errors, odds**target_errors]
    return updated * (weights.mean() / updated.mean()), float(np.log(odds))


@estimator
class _TrAdaBoost(BaseShallow):
    """
    Parameters
    ----------
    estimator : estimator or None
        The model to boost, which must take ``sample_weight``. It is cloned, and receives the
        original table. ``None`` is logistic or ridge regression on standardized, encoded columns.
    n_estimators : int
        Number of boosting rounds. The later half of them form the ensemble. Up to 12 more fits
        select the initial weight of the source.

    Attributes
    ----------
    estimator_ : estimator
        The last round's model.
    estimators_ : list of estimators
        The models of the ensemble.
    estimator_weights_ : ndarray
        Their weights, which sum to 1.

    References
    ----------
    Dai et al., "Boosting for Transfer Learning", ICML 2007.

    Pardoe and Stone, "Boosting for Regression Transfer", ICML 2010.
    """

    n_estimators: int = 10

    _parameter_constraints: ClassVar[Constraints] = {"n_estimators": [POSITIVE_INTEGER]}
    _needs_sample_weight: ClassVar[bool] = True
    _needs_target_labels: ClassVar[bool] = True
    _supports_adaptive_estimator: ClassVar[bool] = False

    def _compute_errors(self, model: Estimator, data: TrainingSet) -> np.ndarray:
        raise NotImplementedError

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        data = self._make_training_set(source, target, context)
        weights = self._select_initial_weights(data, len(source.y), context)
        models, model_weights = [], []
        for _ in range(self.n_estimators):
            models.append(context.fit_model(replace(data, weights=weights)))
            errors = self._compute_errors(models[-1], data)
            weights, model_weight = tradaboost_step(
                weights, errors, len(source.y), self.n_estimators
            )
            model_weights.append(model_weight)
        start = self.n_estimators // 2
        self._set_ensemble(models[start:], model_weights[start:])

    def _select_initial_weights(
        self, data: TrainingSet, source_count: int, context: FitContext
    ) -> np.ndarray:
        """Scale down the source weights by cross-validation on the labelled target samples.

        Boosting alone would not reduce them for a model without training errors.
        """
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        is_source = np.arange(len(weights)) < source_count
        balancing_factor = weights[source_count:].sum() / weights[:source_count].sum()
        factors = dict.fromkeys(min(1.0, balancing_factor * r) for r in _SOURCE_WEIGHT_RATIOS)
        candidates = [weights * np.where(is_source, factor, 1) for factor in factors]
        folds = np.full(len(weights), -1)
        folds[source_count:] = context.rng.permutation(len(weights) - source_count) % _FOLD_COUNT
        if data.y.ndim == 1:  # every fold's model must be trained on every class
            folds[~np.isin(data.y, data.y[:source_count])] = -1
        losses = np.zeros(len(candidates))
        for fold in np.unique(folds[folds >= 0]):
            train = data.take(np.flatnonzero(folds != fold))
            test = data.take(np.flatnonzero(folds == fold))
            for index, candidate in enumerate(candidates):
                model = context.fit_model(replace(train, weights=candidate[folds != fold]))
                residuals = self._predict_scores(model, test.X) - self._to_scores(test.y)
                losses[index] += np.square(residuals).sum()
        return np.asarray(candidates[losses.argmin()])

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        super()._fit_unadapted(source, target, context)
        self._set_ensemble([self.estimator_], [1.0])

    def _set_ensemble(self, models: list[Estimator], weights: list[float]) -> None:
        self.estimator_, self.estimators_ = models[-1], models
        self.estimator_weights_ = np.divide(weights, sum(weights))


@estimator
class TrAdaBoostClassifier(_TrAdaBoost, ShallowClassifier):
    """Boosted classifier that downweights source samples which contradict the target labels.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", rotation=120, random_state=0)
    >>> model = task.with_few_labels(10).fit(TrAdaBoostClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """

    def _compute_errors(self, model: Estimator, data: TrainingSet) -> np.ndarray:
        return np.asarray(self._to_class_indices(model.predict(data.X)) != data.y, float)

    def _predict_proba(self, X: UserData) -> np.ndarray:
        members = zip(self.estimator_weights_, self.estimators_, strict=True)
        return np.asarray(sum(weight * self._predict_scores(model, X) for weight, model in members))

    def _predict(self, X: UserData) -> np.ndarray:
        return np.asarray(self._observed_classes[self._predict_proba(X).argmax(axis=1)])

    def _decision_function(self, X: UserData) -> np.ndarray:
        logits = np.log(self._predict_proba(X).clip(1e-300))
        return np.asarray(logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits)


@estimator
class TrAdaBoostRegressor(_TrAdaBoost, ShallowRegressor):
    """Boosted regressor that downweights source samples which contradict the target labels.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", rotation=120, regression=True, random_state=0)
    >>> model = task.with_few_labels(30).fit(TrAdaBoostRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """

    def _compute_errors(self, model: Estimator, data: TrainingSet) -> np.ndarray:
        errors = abs(self._predict_scores(model, data.X) - data.y)
        return np.asarray((errors / errors.max(axis=0).clip(1e-300)).mean(axis=1))

    def _predict(self, X: UserData) -> np.ndarray:
        """The weighted median. ``np.quantile(weights=...)`` loops over the samples in Python."""
        predictions = np.array([self._predict_scores(model, X) for model in self.estimators_])
        cumulative_weights = self.estimator_weights_[predictions.argsort(axis=0)].cumsum(axis=0)
        median_ranks = (cumulative_weights >= 0.5).argmax(axis=0, keepdims=True)
        return np.take_along_axis(np.sort(predictions, axis=0), median_ranks, axis=0).squeeze(0)
