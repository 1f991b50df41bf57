"""Weight the held-out source samples so that they resemble the target."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from skda._data.domain import MIN_TARGET_ROWS
from skda._data.schema import Schema
from skda._numerics.domain_classifier import estimate_density_ratio
from skda._numerics.importance_weights import normalize_to_unit_mean
from skda._preprocessing.table_pair import TablePair
from skda._preprocessing.tabular import has_usable_columns
from skda._utils.sampling import sample_indices
from skda.shallow import ScoredSamples, calibrate, em_prior, estimate_label_shift_shrinkage
from skda.uncertainty._cross_fitting import PredictedSamples

_SIGNIFICANCE_LEVEL = 0.05
_SELECTION_SIGNIFICANCE_LEVEL = 0.001
_MAX_EM_ROWS = 2000
_MAX_RESIDUAL_FRACTION = 0.25
_MIN_CLASS_ROWS = 5  # on average, for a test of label shift


class SourceWeights(NamedTuple):
    """``importances`` has mean 1, and excludes the user's weights.

    ``coverage`` is the fraction of the target within the support of the source. ``distance`` is the
    total variation distance of the features that label shift does not explain. If there is one,
    ``prior_ratios`` holds the factor of each class in ``importances``.
    """

    importances: np.ndarray
    coverage: float = 1.0
    distance: float = 0.0
    prior_ratios: np.ndarray | None = None


def estimate_source_weights(
    source: PredictedSamples,
    target: PredictedSamples | None,
    schema: Schema,
    rng: np.random.Generator,
) -> SourceWeights:
    """Ratios of the class priors if the data support label shift, and else density ratios."""
    y = source.domain.y
    uniform = SourceWeights(np.ones(len(y)))
    if target is None or min(len(y), len(target.predictions)) < MIN_TARGET_ROWS:
        return uniform
    tables = [source.domain.table, target.domain.table]
    if has_usable_columns(tables, schema):
        pair = TablePair(tables[0], tables[1], schema).skip_identifiers()
        X, X_target = _skip_domain_markers(pair).to_arrays(rng)
    else:  # only the model can encode the columns, as with free text
        pooled = np.r_[source.predictions, target.predictions]
        X, X_target = np.split(np.nan_to_num(stats.zscore(pooled)), [len(y)])
    ratio = estimate_density_ratio(X, X_target, rng)
    if ratio.compute_p_value() > _SIGNIFICANCE_LEVEL:
        return uniform
    class_count = source.predictions.shape[1]
    has_every_class = y.ndim == 1 and len(np.unique(y)) == class_count
    if has_every_class and len(y) >= _MIN_CLASS_ROWS * class_count:
        weights = np.ones(len(y)) if source.domain.weights is None else source.domain.weights
        rows = sample_indices(len(X_target), _MAX_EM_ROWS, rng)
        probabilities = calibrate(source.predictions, y, target.predictions, sample_weight=weights)
        prior = np.bincount(y, weights) / weights.sum()
        prior_ratios = em_prior(probabilities[1][rows], prior, known_counts=class_count * prior)
        prior_ratios /= prior
        scored = ScoredSamples(X, probabilities[0]), ScoredSamples(X_target, probabilities[1])
        shrinkage = estimate_label_shift_shrinkage(*scored, y, weights, prior_ratios)
        # The domain classifier, which also sees the other columns, must be satisfied too.
        residual_auc = abs(ratio.compute_auc(prior_ratios[y]) - 0.5)
        if shrinkage < 0.5 and residual_auc < _MAX_RESIDUAL_FRACTION * (ratio.compute_auc() - 0.5):
            return SourceWeights(normalize_to_unit_mean(prior_ratios[y]), prior_ratios=prior_ratios)
    return SourceWeights(
        ratio.compute_weights(), ratio.compute_coverage(), ratio.compute_proxy_a_distance() / 2
    )


def _skip_domain_markers(pair: TablePair) -> TablePair:
    """A column with one value in each domain, such as a site's name, tells nothing new."""
    if pair.source.is_sparse or pair.target.is_sparse:
        return pair
    markers = [
        index
        for index in range(pair.source.shape[1])
        if all(len(pd.unique(table.get_column(index))) == 1 for table in (pair.source, pair.target))
    ]
    skipped = sorted({*pair.skipped, *markers})
    return replace(pair, skipped=skipped) if len(skipped) < pair.source.shape[1] else pair


def has_selected_labels(target: PredictedSamples) -> bool:
    """Whether the predictions of the labelled samples show that they are no random sample."""
    predictions, labelled = target.predictions, target.domain.labelled_indices
    if len(labelled) in (0, len(predictions)):
        return False
    values = predictions.max(axis=1)  # for a classifier, its confidence
    test = stats.ks_2samp(values[labelled], np.delete(values, labelled), method="asymp")
    return bool(test.pvalue < _SELECTION_SIGNIFICANCE_LEVEL)
