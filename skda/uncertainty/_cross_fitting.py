"""Predict labelled samples with models that were not trained on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator

from skda._core.meta_estimators import get_source_predictor
from skda._data.domain import Domain
from skda._utils.parameters import estimator
from skda._utils.sampling import assign_stratified_folds, sample_sorted_indices
from skda._utils.types import Estimator
from skda.shallow import FitContext, FrozenMixin, has_frozen_model

_MAX_SAMPLED_ROWS = 10_000
_FOLD_COUNT = 5


class PredictedSamples(NamedTuple):
    """Samples of one domain, and a row of predictions for each."""

    domain: Domain
    predictions: np.ndarray

    def take(self, indices: np.ndarray) -> "PredictedSamples":
        return PredictedSamples(self.domain.take(indices), self.predictions[indices])


@estimator
class CrossFitMixin(FrozenMixin):
    """Uses a frozen ``estimator`` as it is, and cross-fits any other."""

    def _check_estimator(self, source: Domain, target: Domain | None) -> None:
        if has_frozen_model(self.estimator):  # the weights then apply to the calibration only
            source = replace(source, weights=None)
        super()._check_estimator(source, target)

    def _cross_fit(
        self,
        source: Domain,
        target: Domain | None,
        context: FitContext,
        trains_on_target_labels: bool,
    ) -> tuple[PredictedSamples, PredictedSamples | None]:
        """Set ``estimator_``, and return a subsample of each domain with held-out predictions."""
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        trains_on_target_labels &= not is_frozen

        def fit_model(source: Domain, target: Domain | None) -> Estimator:
            if target is not None and not trains_on_target_labels:
                target = target.drop_labels()
            # A new context, as it caches inputs by identity.
            fold_context = FitContext(context.rng, context.fit_model, self._to_model_input)
            return context.fit_model(self._make_training_set(source, target, fold_context))

        self.estimator_ = self.estimator if is_frozen else fit_model(source, target)
        rng = context.rng
        indices = sample_sorted_indices(len(source.X), _MAX_SAMPLED_ROWS, rng)
        source_predictor = get_source_predictor(self.estimator_)
        source_sample = self._predict_samples(source_predictor, source.take(indices))
        target_sample = None
        if target is not None:
            target_sample = self._predict_samples(self.estimator_, subsample_target(target, rng))
            target = target_sample.domain
        label_count = len(target.y) if target is not None and trains_on_target_labels else 0
        if has_frozen_model(self.estimator) and label_count == 0:
            return source_sample, target_sample

        folds = _assign_folds(source.y, rng)
        target_folds = rng.permutation(label_count) % _FOLD_COUNT
        for fold in range(_FOLD_COUNT):
            test = np.flatnonzero(folds[indices] == fold)
            is_tested = target_folds == fold
            if len(test) == 0 and not is_tested.any():
                continue
            train = source.take(np.flatnonzero(folds != fold))
            train_target = target.keep_labels(~is_tested) if target and label_count else target
            model = fit_model(train, train_target)
            self._overwrite_predictions(get_source_predictor(model), source_sample, test)
            if target_sample is not None and label_count:
                test = target_sample.domain.labelled_indices[is_tested]
                self._overwrite_predictions(model, target_sample, test)
        return source_sample.take(np.flatnonzero(folds[indices] >= 0)), target_sample

    def _predict_samples(self, model: Estimator, domain: Domain) -> PredictedSamples:
        predictions = np.array(self._predict_matrix(model, self._to_model_input(domain.X)), float)
        if not np.isfinite(predictions).all():
            raise ValueError(
                f"The estimator's predictions for {domain.X.input_name} contain NaN or infinity. "
                "Check its input, or use another estimator."
            )
        return PredictedSamples(domain, predictions)

    def _overwrite_predictions(
        self, model: Estimator, samples: PredictedSamples, indices: np.ndarray
    ) -> None:
        if len(indices):
            subset = self._predict_samples(model, samples.domain.take(indices))
            samples.predictions[indices] = subset.predictions


def subsample_target(target: Domain, rng: np.random.Generator) -> Domain:
    """A bounded number of labelled samples, and of unlabelled ones."""
    unlabelled = np.delete(np.arange(len(target.X)), target.labelled_indices)
    groups = [
        indices[sample_sorted_indices(len(indices), _MAX_SAMPLED_ROWS, rng)]
        for indices in (target.labelled_indices, unlabelled)
    ]
    return target.take(np.sort(np.concatenate(groups)))


def _assign_folds(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stratified folds. The only sample of a class has fold -1, so that every model learns it."""
    strata = y if y.ndim == 1 else np.zeros(len(y), int)
    folds = assign_stratified_folds(strata, _FOLD_COUNT, rng)
    return np.where(np.bincount(strata)[strata] > 1, folds, -1)
