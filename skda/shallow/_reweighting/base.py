"""Base class of the methods that weight the source samples."""

from typing import ClassVar, Literal

import numpy as np

from skda._core.meta_estimators import get_source_predictor
from skda._data.containers import select_rows
from skda._data.domain import Domain
from skda._numerics.importance_weights import effective_sample_size, normalize_to_unit_mean, temper
from skda._preprocessing.projection import FeatureProjector
from skda._preprocessing.tabular import TabularPreprocessor
from skda._utils.parameters import AUTO, UNIT_INTERVAL, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sampling import sample_indices
from skda._utils.user_warnings import warn_user
from skda.exceptions import NoAdaptationWarning
from skda.shallow._base import BaseShallow, FitContext
from skda.shallow._reweighting.shrinkage import estimate_weight_shrinkage

_MAX_DIMENSIONS = 100
_MAX_COMPARED_TARGET_SAMPLES = 2000
_MAX_Z_SCORE = 20  # for the density ratio; the wrapped model's inputs are not clipped


@estimator
class BaseReweighting(BaseShallow):
    """A subclass implements ``_estimate_ratios`` on arrays, or ``_fit_adapted`` on the domains.

    Parameters
    ----------
    estimator : estimator or None
        The model to adapt, which must take ``sample_weight``: any scikit-learn model, pipeline or
        search, or another skda estimator. It is cloned, and receives the original table. ``None``
        is logistic or ridge regression on standardized, encoded columns.
    min_effective_share : float
        The weights are raised to a power below 1 until their effective sample size is at least
        this fraction of the source samples, and clipped below at half this value. 0 leaves them as
        estimated.
    shrinkage : float or "auto"
        Each importance ``w`` becomes ``shrinkage + (1 - shrinkage) * w``: 0 is the published
        method, and 1 the unweighted model. ``"auto"`` fits the model with and without weights on
        two halves of at most 10,000 samples, and applies the weights as far as both halves agree on
        their effect, unless they significantly increase the importance-weighted held-out loss.

    Attributes
    ----------
    sample_weight_ : ndarray of shape (n_source,)
        The weight of each source sample: its shrunk importance, of mean 1, times ``sample_weight``.
    importances_ : ndarray of shape (n_source,)
        The importances before shrinkage, of mean 1.
    shrinkage_ : float
        The shrinkage that was applied.
    effective_sample_size_ : float
        The effective sample size of ``sample_weight_``.
    """

    min_effective_share: float = 0.4
    shrinkage: float | Literal["auto"] = "auto"

    _parameter_constraints: ClassVar[Constraints] = {
        "min_effective_share": [UNIT_INTERVAL],
        "shrinkage": [UNIT_INTERVAL, AUTO],
    }
    _needs_sample_weight: ClassVar[bool] = True

    def _estimate_ratios(self, X: np.ndarray, X_target: np.ndarray, seed: Seed) -> np.ndarray:
        """The target density over the source density at each source sample, up to a factor."""
        raise NotImplementedError

    def _encode_domains(
        self, source: Domain, target: Domain, context: FitContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Dense arrays for estimating a density ratio, with outliers clipped."""
        rng = np.random.default_rng(context.rng.integers(2**31))
        projector = self._projector
        is_numeric = projector and not (projector.is_sparse or projector.preprocessor.categories)
        if projector and is_numeric and projector.preprocessor.width <= _MAX_DIMENSIONS:
            X, X_target = map(context.get_model_input, (source, target))
            return X.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), X_target.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        tables = [source.table, target.table]
        preprocessor = TabularPreprocessor.fit(tables, self._schema, "hard")
        projector = FeatureProjector.from_preprocessor(preprocessor, tables)
        projector = projector.reduce_dimensions(tables, _MAX_DIMENSIONS, rng)
        return projector.transform(source.table), projector.transform(target.table)

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        ratios = self._estimate_ratios(*self._encode_domains(source, target, context), context.rng)
        shrinkage = self.shrinkage
        if shrinkage == "auto":
            shrinkage = self._estimate_shrinkage(source, target, context, ratios)
        self._fit_weighted(source, target, context, ratios, shrinkage)

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        self._set_weights(source, np.ones(len(source.y)), shrinkage=1)
        super()._fit_unadapted(source, target, context)

    def _temper_ratios(self, ratios: np.ndarray) -> np.ndarray:
        weights = temper(ratios, self.min_effective_share)
        # Weights of zero could remove a whole class.
        return normalize_to_unit_mean(weights.clip(min=self.min_effective_share / 2))

    def _fit_weighted(
        self,
        source: Domain,
        target: Domain,
        context: FitContext,
        ratios: np.ndarray,
        shrinkage: float,
    ) -> None:
        weights = self._set_weights(source, self._temper_ratios(ratios), shrinkage)
        data = self._make_training_set(source, target, context)
        # Some models fit differently with weights of 1 than with none.
        self.estimator_ = context.fit_model(data if shrinkage == 1 else data.reweight(weights))

    def _estimate_shrinkage(
        self, source: Domain, target: Domain, context: FitContext, ratios: np.ndarray
    ) -> float:
        importances = self._temper_ratios(ratios)
        if np.ptp(importances) == 0:
            return 1.0
        unweighted = self._make_training_set(source, target, context)
        weighted = unweighted.reweight(_apply_sample_weight(source, importances))
        # The untempered ratios describe the target best, so they weight the held-out loss.
        loss_weights = unweighted.reweight(_apply_sample_weight(source, ratios)).weights
        assert loss_weights is not None
        Y = self._to_scores(unweighted.y)
        is_regression = unweighted.y.ndim == 2
        scale = Y.std(axis=0) if is_regression else np.ones(Y.shape[1])
        scale[scale == 0] = 1
        strata = np.zeros(len(Y), int) if is_regression else unweighted.y
        target_indices = sample_indices(len(target.X), _MAX_COMPARED_TARGET_SAMPLES, context.rng)
        X_target = select_rows(context.get_model_input(target), target_indices)

        def compare_fits(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            X_test = select_rows(unweighted.X, test)
            predictions, losses = [], []
            for data in (unweighted, weighted):
                model = context.fit_model(data.take(train))
                predictions.append(self._predict_scores(model, X_target) / scale)
                residuals = self._predict_scores(get_source_predictor(model), X_test) - Y[test]
                losses.append(loss_weights[test] * np.square(residuals / scale).sum(axis=1))
            return predictions[1] - predictions[0], losses[0] - losses[1]

        try:
            return estimate_weight_shrinkage(compare_fits, strata, context.rng)
        except (ValueError, IndexError) as error:
            # A model may need all samples: for rare categories, or for a fixed validation split.
            warn_user(
                "shrinkage='auto' could not validate the weights, so none were applied. Set "
                f"shrinkage=0 to apply them. On half the samples, the estimator raised {error!r}.",
                NoAdaptationWarning,
            )
            return 1.0

    def _set_weights(self, source: Domain, importances: np.ndarray, shrinkage: float) -> np.ndarray:
        """Set the fitted attributes, and return the weights of the samples in ``source``."""
        weights = _apply_sample_weight(source, shrinkage + (1 - shrinkage) * importances)
        # `source` lacks the samples whose sample_weight is zero.
        indices = slice(None) if source.X.row_indices is None else source.X.row_indices
        self.importances_ = np.zeros(np.shape(source.X.original)[0])
        self.sample_weight_ = np.zeros_like(self.importances_)
        self.importances_[indices], self.sample_weight_[indices] = importances, weights
        self.shrinkage_ = float(shrinkage)
        self.effective_sample_size_ = effective_sample_size(weights)
        return weights


def _apply_sample_weight(source: Domain, weights: np.ndarray) -> np.ndarray:
    return weights if source.weights is None else weights * source.weights
