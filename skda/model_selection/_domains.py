"""Evaluation on labelled data, with each domain or period in turn as the target."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.parallel import delayed

from skda._core.routing import check_fit_parameters
from skda._data.columns import read_column
from skda._data.containers import count_rows, select_rows
from skda._data.domain import FitArguments
from skda._data.labels import MAX_DOMAINS, read_labels, read_series, read_weights
from skda._data.spelling import unify_names
from skda._utils.parallel import make_parallel
from skda._utils.parameters import POSITIVE_INTEGER
from skda._utils.sklearn_compat import validate_params
from skda._utils.types import Estimator, Scoring
from skda.model_selection._fit_and_score import SplitResult, fit_and_score, stack_results


class _Split(NamedTuple):
    description: SplitResult
    source_indices: np.ndarray
    target_indices: np.ndarray


def leave_one_domain_out(
    estimator: Any,
    X: Any,
    y: Any,
    domain: Any,
    *,
    scoring: Any = None,
    sample_weight: Any = None,
    pass_domain: bool = False,
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """Score on each domain in turn, after adapting to it from all the others.

    The labels of the held-out domain are used only for its score.

    Parameters
    ----------
    estimator : estimator
        One that takes no ``X_target`` is fitted on the source only, as a baseline.
    X, y : table and array-like
        The samples of all domains, and their labels.
    domain : array-like of shape (n_samples,)
        The name of each sample's domain.
    scoring : str, callable, list, dict or None, default=None
        As in :func:`sklearn.model_selection.cross_validate`.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the samples in the fits; scores are unweighted.
    pass_domain : bool, default=False
        Pass ``domain`` to the estimator's ``fit``. Otherwise the source domains are pooled.
    n_jobs : int or None, default=None
        Number of fits to run in parallel.

    Returns
    -------
    dict of ndarray
        For each ``domain``, in order of appearance: ``n_source``, ``n_target``, ``fit_time``, and
        ``test_score`` or ``test_<name>`` for each of several metrics.

    Examples
    --------
    >>> from skda import CORALClassifier
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=6, n_targets=2, random_state=0)
    >>> X, y, domain = task.X_target, task.y_true, task.domain_target
    >>> leave_one_domain_out(CORALClassifier(), X, y, domain)["test_score"] > 0.9
    array([ True,  True])
    """
    codes, names = pd.factorize(unify_names(read_series(domain, "domain", count_rows(X))))
    if not 2 <= len(names) <= MAX_DOMAINS:
        raise ValueError(f"domain has {len(names)} distinct name(s). Pass from 2 to {MAX_DOMAINS}.")
    splits = (
        _Split({"domain": name}, np.flatnonzero(codes != code), np.flatnonzero(codes == code))
        for code, name in enumerate(names)
    )
    data = FitArguments(X, y, sample_weight=sample_weight, domain=codes if pass_domain else None)
    return _evaluate_splits(estimator, data, splits, scoring, n_jobs)


@validate_params({"n_splits": [POSITIVE_INTEGER]})
def forward_in_time(
    estimator: Any,
    X: Any,
    y: Any,
    time: Any,
    *,
    n_splits: int = 5,
    scoring: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """Score on each period in turn, after adapting to it from all earlier ones.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        The time of each sample, in any order: numbers, dates or an ordered categorical.
    n_splits : int, default=5
        The distinct times are split evenly into ``n_splits + 1`` periods. Samples with equal times
        stay together.
    estimator, X, y, scoring, sample_weight, n_jobs
        As in :func:`leave_one_domain_out`.

    Returns
    -------
    dict of ndarray
        As in :func:`leave_one_domain_out`, with each period's ``start`` and ``end`` instead of
        ``domain``.
    """
    times = read_series(time, "time", count_rows(X))
    _, indices, ranks = np.unique(_to_sort_keys(times), return_index=True, return_inverse=True)
    if len(indices) <= n_splits:
        raise ValueError(
            f"time has {len(indices)} distinct value(s), and n_splits={n_splits} needs "
            f"{n_splits + 1}. Lower n_splits."
        )

    def iter_splits() -> Iterator[_Split]:
        for period in np.array_split(range(len(indices)), n_splits + 1)[1:]:
            first, last = period[0], period[-1]
            bounds = {"start": times[indices[first]], "end": times[indices[last]]}
            is_target = (ranks >= first) & (ranks <= last)
            yield _Split(bounds, np.flatnonzero(ranks < first), np.flatnonzero(is_target))

    data = FitArguments(X, y, sample_weight=sample_weight)
    return _evaluate_splits(estimator, data, iter_splits(), scoring, n_jobs)


def _to_sort_keys(times: pd.Series) -> np.ndarray:
    if isinstance(times.dtype, pd.CategoricalDtype) and times.cat.ordered:
        return np.asarray(times.cat.codes)
    column_type, values = read_column(times, "time")
    if column_type == "text" or pd.isna(values).any():
        raise ValueError(
            f"time holds text, such as {times[0]!r}, whose order is unknown. Convert it with "
            "pd.to_datetime, or to an ordered categorical."
        )
    return np.asarray(values)


def _evaluate_splits(
    model: Estimator,
    data: FitArguments,
    splits: Iterable[_Split],
    scoring: Scoring,
    n_jobs: int | None,
) -> dict[str, np.ndarray]:
    check_fit_parameters(model, **data.get_keywords())
    read_labels(data.y, None, count_rows(data.X), 0)
    data = replace(data, sample_weight=read_weights(data.sample_weight, count_rows(data.X)))
    jobs = (delayed(_evaluate_split)(model, data, split, scoring) for split in splits)
    return stack_results(make_parallel(n_jobs)(jobs))


def _evaluate_split(
    model: Estimator, data: FitArguments, split: _Split, scoring: Scoring
) -> SplitResult:
    description, source, target = split
    source_data = {name: select_rows(values, source) for name, values in vars(data).items()}
    X_target, y_target = select_rows(data.X, target), select_rows(data.y, target)
    arguments = replace(FitArguments(**source_data), X_target=X_target)
    result = fit_and_score(model, arguments, X_target, y_target, scoring)
    return description | {"n_source": len(source), "n_target": len(target)} | result
