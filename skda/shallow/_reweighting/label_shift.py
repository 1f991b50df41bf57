"""Correct for class priors that differ between the domains."""

from typing import ClassVar, Literal

import numpy as np

from skda._core.meta_estimators import get_source_predictor
from skda._data.containers import select_rows
from skda._data.domain import Domain
from skda._utils.parameters import Constraints, estimator
from skda._utils.sampling import assign_stratified_folds, sample_indices
from skda._utils.sklearn_compat import StrOptions
from skda.shallow._base import FitContext, ShallowClassifier
from skda.shallow._reweighting.base import BaseReweighting
from skda.shallow._reweighting.class_priors import bbse_prior, calibrate, em_prior
from skda.shallow._reweighting.label_shift_shrinkage import (
    ScoredSamples,
    estimate_label_shift_shrinkage,
    update_shrinkage,
)

_MAX_FOLDS = 3
_MAX_TEST_SAMPLES = 20_000  # per domain


@estimator
class LabelShiftClassifier(BaseReweighting, ShallowClassifier):
    """Classifier on source samples weighted to the target's estimated class priors.

    Parameters
    ----------
    method : {"em", "bbse"}
        Maximize the likelihood of calibrated target probabilities, or invert the confusion matrix.
        Both use the wrapped model's out-of-fold predictions, so it is fitted four times.
    shrinkage : float or "auto"
        Each class weight ``w`` becomes ``shrinkage + (1 - shrinkage) * w``: 0 is the published
        method, and 1 the unweighted model. ``"auto"`` applies the weights as far as the
        class-weighted source matches the target, and matches it better than a covariate shift.

    Attributes
    ----------
    source_prior_, target_prior_ : ndarray of shape (n_classes,)
        The prior of each of ``classes_`` in the source, and its estimate for the target. The
        estimate tends to the mean predicted probability as ``shrinkage_`` tends to 1.

    References
    ----------
    Lipton et al., "Detecting and Correcting for Label Shift with Black Box Predictors", ICML 2018.

    Alexandari et al., "Maximum Likelihood with Bias-Corrected Calibration is Hard-To-Beat at Label
    Shift Adaptation", ICML 2020.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", target_shares=[0.8, 0.1, 0.1], random_state=0)
    >>> task.fit(LabelShiftClassifier(random_state=0)).target_prior_.round(1)
    array([0.8, 0.1, 0.1])
    """

    method: Literal["em", "bbse"] = "em"
    min_effective_share: float = 0.05

    _parameter_constraints: ClassVar[Constraints] = {"method": [StrOptions({"em", "bbse"})]}

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        self._initialize_priors(source)
        y = np.searchsorted(self._observed_classes, source.y)
        scores, target_scores = self._predict_out_of_fold(source, target, context)
        probabilities = calibrate(scores, y, target_scores, sample_weight=source.weights)
        posteriors = probabilities[1].copy()
        posteriors[target.labelled_indices] = self._to_scores(target.y)
        source_prior = self.source_prior_[self._observed_classes]
        # A Dirichlet prior, of one pseudo-count per class on average, stabilizes weak estimates.
        counts = len(source_prior) * source_prior
        if self.method == "em":
            mean_probability = np.average(probabilities[0], axis=0, weights=source.weights)
            prior = em_prior(posteriors, mean_probability, known_counts=counts)
        else:
            counts += posteriors[target.labelled_indices].sum(axis=0)
            predicted = np.delete(target_scores, target.labelled_indices, axis=0).argmax(axis=1)
            if len(predicted):
                prior = bbse_prior(
                    y, scores.argmax(axis=1), predicted, sample_weight=source.weights
                )
                counts[: len(prior)] += len(predicted) * prior
            prior = counts / counts.sum()
        # A class that occurs only in y_target has no source samples to weight.
        class_weights = prior / np.where(source_prior > 0, source_prior, prior)
        shrinkage = self.shrinkage
        if shrinkage == "auto":
            shrinkage = self._test_label_shift(
                source, target, context, probabilities, class_weights
            )
        # Without label shift, the mean predicted probability estimates the prior.
        prior = (1 - shrinkage) * prior + shrinkage * posteriors.mean(axis=0)
        self.target_prior_ = self._add_unobserved_classes(prior[None], 0)[0]
        self._fit_weighted(source, target, context, class_weights[y], shrinkage)

    def _test_label_shift(
        self,
        source: Domain,
        target: Domain,
        context: FitContext,
        probabilities: tuple[np.ndarray, np.ndarray],
        class_weights: np.ndarray,
    ) -> float:
        """The shrinkage that the features, the probabilities and the target labels support."""
        source_probabilities, target_probabilities = probabilities
        try:
            X, X_target = self._encode_domains(source, target, context)
        except ValueError:  # only the wrapped model can encode the columns, as with free text
            X, X_target = np.empty((len(source.X), 0)), np.empty((len(target.X), 0))
        weights = np.ones(len(X)) if source.weights is None else source.weights
        indices = sample_indices(len(X), _MAX_TEST_SAMPLES, context.rng)
        target_indices = sample_indices(len(X_target), _MAX_TEST_SAMPLES, context.rng)
        shrinkage = estimate_label_shift_shrinkage(
            ScoredSamples(X[indices], source_probabilities[indices]),
            ScoredSamples(X_target[target_indices], target_probabilities[target_indices]),
            np.searchsorted(self._observed_classes, source.y[indices]),
            weights[indices],
            class_weights,
        )
        y_target = np.searchsorted(self._observed_classes, target.y)
        labelled_probabilities = target_probabilities[target.labelled_indices]
        return update_shrinkage(shrinkage, labelled_probabilities, y_target, class_weights)

    def _predict_out_of_fold(
        self, source: Domain, target: Domain, context: FitContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Out-of-fold scores of the source samples, and one fold's score of each target sample."""
        data = self._make_training_set(source, target, context)
        X_target = context.get_model_input(target)
        fold_count = min(_MAX_FOLDS, len(source.y))
        folds = np.full(len(data.y), -1)
        folds[: len(source.y)] = assign_stratified_folds(source.y, fold_count, context.rng)
        # An average over folds would be less confident than the scores used for calibration.
        target_folds = context.rng.permutation(len(target.X)) % fold_count
        is_singleton = np.bincount(data.y)[data.y] == 1  # every model must be trained on its class
        scores = np.empty((len(source.X), len(self._observed_classes)))
        target_scores = np.empty((len(target.X), len(self._observed_classes)))
        for fold in range(fold_count):
            model = context.fit_model(data.take(np.flatnonzero((folds != fold) | is_singleton)))
            test = np.flatnonzero(folds == fold)
            X_test = select_rows(data.X, test)
            scores[test] = self._predict_scores(get_source_predictor(model), X_test)
            test = np.flatnonzero(target_folds == fold)
            target_scores[test] = self._predict_scores(model, select_rows(X_target, test))
        return scores, target_scores

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        self._initialize_priors(source)
        super()._fit_unadapted(source, target, context)

    def _initialize_priors(self, source: Domain) -> None:
        counts = np.bincount(source.y, source.weights, len(self.classes_))
        self.source_prior_: np.ndarray = counts / counts.sum()
        self.target_prior_ = self.source_prior_
