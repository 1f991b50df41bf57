"""Combine the tests and estimates into a report."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd

from skda._numerics.domain_classifier import estimate_density_ratio
from skda._numerics.importance_weights import effective_sample_size
from skda._numerics.two_sample import (
    N_PERMUTATIONS,
    N_PROJECTIONS,
    compute_sliced_wasserstein,
    run_mmd_permutation_test,
)
from skda._preprocessing.table_pair import MAX_COMPARED_ROWS, TablePair
from skda._utils.random_state import Seed, make_generator
from skda._utils.sklearn_compat import Interval, StrOptions, validate_params
from skda.diagnosis._columns import compare_columns
from skda.diagnosis._label_distribution import TaskType, discretize_labels, is_prior_shifted
from skda.diagnosis._report import Diagnosis
from skda.diagnosis._shift_type import ShiftAnalysis

_TEST_COUNT = 3  # Bonferroni correction over the domain classifier, the MMD and the column tests


@validate_params(
    {
        "level": [Interval(Real, 0, 1, closed="neither")],
        "task": [StrOptions(set(get_args(TaskType)))],
    }
)
def diagnose(
    X: Any,
    y: Any = None,
    X_target: Any = None,
    *,
    level: float = 0.05,
    task: TaskType = "auto",
    random_state: Seed = 0,
) -> Diagnosis:
    """Report whether and how the target differs from the source, and which methods suit the shift.

    Concept shift, a change in ``P(y | X)``, cannot be detected without target labels.

    Parameters
    ----------
    X : table of shape (n_source, n_features)
        Source samples, as in ``fit``.
    y : array-like of shape (n_source,) or None
        Their labels. ``None`` compares only the features.
    X_target : table of shape (n_target, n_features)
        Target samples.
    level : float, default=0.05
        Significance level: the maximum probability of reporting a shift, or any shifted column,
        between two random samples of one population.
    task : {"auto", "classification", "regression"}, default="auto"
        ``"auto"`` is regression if ``y`` has fractions, or more than 20 distinct integers that are
        not consecutive class indices.
    random_state : int, Generator or None, default=0
        Seed of the subsamples, folds and permutations.

    Returns
    -------
    Diagnosis
        Print it, display it in a notebook, or read its attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> report = diagnose(X[::2], y[::2], X[1::2].assign(ash=X.ash + 1))
    >>> report.shifted, report.moved_columns
    (True, ['ash'])
    """
    rng = make_generator(random_state)
    pair = TablePair.read(X, X_target, "diagnose")
    labels = None if y is None else discretize_labels(y, len(pair.source), task)
    distinct = pair.drop_duplicates()
    sample = distinct.subsample(MAX_COMPARED_ROWS, rng)
    source, target = sample.to_arrays(rng)
    density_ratio = estimate_density_ratio(source, target, rng)
    mmd = run_mmd_permutation_test(source, target, rng, N_PERMUTATIONS)
    columns = _flag_and_sort_columns(compare_columns(distinct, rng), pair.skipped, level)
    p_value = min(
        _TEST_COUNT * min(density_ratio.compute_p_value(), mmd.pvalue), columns["p_value"].min()
    )
    is_shifted = bool(p_value <= level)
    analysis = ShiftAnalysis(source, target, density_ratio)

    priors = labels_differ = None
    labels_explain_shift = is_label_shift = False
    if labels is not None:
        source_priors = target_priors = np.bincount(labels.codes) / len(labels.codes)
        if is_shifted:
            codes = labels.codes[sample.source.get_original_indices(slice(None))]
            target_priors, labels_explain_shift = analysis.estimate_target_priors(
                codes, len(source_priors), rng
            )
        priors = pd.DataFrame({"source": source_priors, "target": target_priors}, labels.names)
        labels_differ = is_prior_shifted(source_priors, target_priors, len(source), len(target))
        # There is no label shift method for regression.
        is_label_shift = labels_explain_shift and labels.names.name == "class"
    return Diagnosis(
        n_source=len(pair.source),
        n_target=len(pair.target),
        level=level,
        shifted=is_shifted,
        p_value=float(p_value),
        domain_auc=density_ratio.compute_auc(),
        proxy_a_distance=density_ratio.compute_proxy_a_distance(),
        mmd=mmd,
        sliced_wasserstein=compute_sliced_wasserstein(source, target, rng, N_PROJECTIONS),
        columns=columns,
        coverage=density_ratio.compute_coverage(),
        effective_share=effective_sample_size(density_ratio.compute_weights()) / len(source),
        label_shares=priors,
        labels_differ=labels_differ,
        labels_explain_shift=labels_explain_shift,
        family=analysis.infer_shift_type(is_label_shift, rng) if is_shifted else "none",
    )


def _flag_and_sort_columns(
    columns: pd.DataFrame, identifier_indices: Sequence[int], level: float
) -> pd.DataFrame:
    """Shifted columns come first, by descending effect size. Identifiers are last and untested."""
    is_identifier = np.isin(np.arange(len(columns)), identifier_indices)
    test_count = _TEST_COUNT * (len(columns) - len(identifier_indices))
    p_values = (test_count * columns["p_value"]).clip(upper=1).mask(is_identifier)
    is_shifted = p_values <= level
    columns = columns.assign(p_value=p_values, identifier=is_identifier)
    columns.insert(0, "moved", is_shifted)
    missing_change = (columns["missing_source"] - columns["missing_target"]).abs()
    columns.loc[is_shifted & (missing_change > columns["distance"]), "change"] = "missing values"
    effect_size = np.maximum(columns["distance"], missing_change)
    return columns.iloc[np.lexsort([-effect_size, ~is_shifted, is_identifier])]
