"""Cross-validation and parameter search over the labelled target samples."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import batched, product
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold, check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import delayed
from sklearn.utils.validation import check_is_fitted

from skda._core.meta_estimators import get_source_predictor
from skda._core.routing import check_fit_parameters, fit_routed
from skda._core.wrapper_checks import check_callers
from skda._data.containers import count_rows, select_rows
from skda._data.domain import FIT_KEYWORDS, FitArguments
from skda._data.labels import encode_classes, make_partial_labels, read_labels, to_numbers
from skda._utils.parallel import make_parallel
from skda._utils.types import Estimator, Scoring, UserData
from skda.model_selection._fit_and_score import fit_and_score, stack_results


def cross_validate_target(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    X_target: Any,
    y_target: Any,
    sample_weight: Any = None,
    domain: Any = None,
    domain_target: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """Score on each fold of the labelled target samples, after a fit without that fold's labels.

    Every fit receives the whole source and all of ``X_target``, with the test fold unlabelled.

    Parameters
    ----------
    estimator : estimator
        An skda estimator or pipeline. ``SourceOnly*`` is the baseline.
    X, y, X_target, y_target, sample_weight, domain, domain_target
        As in ``fit``.
    cv : int, splitter or iterable, default=5
        Splits the labelled target samples, indexed from 0. An integer gives that many shuffled
        folds, stratified if the classes are large enough. To keep groups together, pass a list such
        as ``list(GroupKFold().split(groups, groups=groups))``, made from the labelled samples.
    scoring : str, callable, list, dict or None, default=None
        As in :func:`sklearn.model_selection.cross_validate`.
    n_jobs : int or None, default=None
        Number of fits to run in parallel.

    Returns
    -------
    dict of ndarray
        For each fold: ``fit_time``, and ``test_score`` or ``test_<name>`` for each of several
        metrics.

    Examples
    --------
    >>> from skda import CORALClassifier
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, random_state=0).with_few_labels(30)
    >>> target = {"X_target": task.X_target, "y_target": task.y_target}
    >>> cross_validate_target(CORALClassifier(), task.X, task.y, **target, cv=3)["test_score"] > 0.8
    array([ True,  True,  True])
    """
    arguments = FitArguments(X, y, X_target, y_target, sample_weight, domain, domain_target)
    return _cross_validate([estimator], arguments, cv, scoring, n_jobs)[0]


def _cross_validate(
    models: list[Estimator],
    arguments: FitArguments,
    cv: UserData,
    scoring: Scoring,
    n_jobs: int | None,
) -> list[dict[str, np.ndarray]]:
    if arguments.X_target is None or arguments.y_target is None:
        raise ValueError(
            "X_target and y_target are both required. Without target labels, use "
            "skda.metrics.make_target_scorer."
        )
    for model in models:
        check_fit_parameters(model, **arguments.get_keywords())
    target_count = count_rows(arguments.X_target)
    y, y_target, labelled_indices = read_labels(
        arguments.y, arguments.y_target, count_rows(arguments.X), target_count
    )
    is_classification = is_classifier(models[0])
    if is_classification:  # missing values may have converted the labels to floats or objects
        classes, _, codes = encode_classes(y, y_target)
        y_target = classes[codes]
    else:
        y_target = to_numbers(y_target, "y_target")
    folds = list(_make_splitter(cv, y_target, is_classification).split(labelled_indices, y_target))
    if any(np.intersect1d(train, test).size for train, test in folds):
        raise ValueError("cv has a test fold that overlaps its training fold. Pass disjoint folds.")

    def iter_jobs() -> Iterator[object]:
        for model, (train, test) in product(models, folds):
            y_train = make_partial_labels(y_target[train], labelled_indices[train], target_count)
            X_test = select_rows(arguments.X_target, labelled_indices[test])
            fold_arguments = replace(arguments, y_target=y_train)
            yield delayed(fit_and_score)(model, fold_arguments, X_test, y_target[test], scoring)

    results = make_parallel(n_jobs)(iter_jobs())
    return [stack_results(model_results) for model_results in batched(results, len(folds))]


def _make_splitter(cv: UserData, y_target: np.ndarray, is_classification: bool) -> UserData:
    if not isinstance(cv, int | np.integer):
        return check_cv(cv)
    min_count = cv if is_classification else 2 * cv  # R² is undefined on one sample
    if len(y_target) < min_count:
        raise ValueError(
            f"y_target has {len(y_target)} labelled sample(s), and cv={cv} needs {min_count}. "
            "Lower cv, or label more samples."
        )
    stratify = is_classification and pd.Series(y_target).value_counts().min() >= cv
    return (StratifiedKFold if stratify else KFold)(cv, shuffle=True, random_state=0)


def _delegate_method(name: str) -> Callable[..., Any]:
    def method(self: "TargetSearchCV", X: Any, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *args, **kwargs)

    def is_available(self: "TargetSearchCV") -> bool:
        return hasattr(getattr(self, "best_estimator_", self.estimator), name)

    method.__name__ = name
    method.__doc__ = f"``{name}`` of ``best_estimator_``."
    return available_if(is_available)(method)  # type: ignore[no-any-return]


@dataclass(eq=False, repr=False)
class TargetSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Select parameters by :func:`cross_validate_target`, then refit with all target labels.

    Parameters
    ----------
    estimator : estimator
        An skda estimator or pipeline.
    param_grid : dict or list of dicts
        As in :class:`sklearn.model_selection.GridSearchCV`. A tie goes to the first candidate.
    cv, scoring, n_jobs
        As in :func:`cross_validate_target`, with one metric. Folds on which it is undefined for
        every candidate are excluded from the means.

    Attributes
    ----------
    best_estimator_ : estimator
    best_params_ : dict
    best_score_ : float
        Optimistically biased, as it is the maximum over the candidates.
    cv_results_ : dict
        For each of the ``params``: ``mean_test_score``, ``std_test_score``, ``rank_test_score``
        and ``mean_fit_time``.
    """

    estimator: Any
    param_grid: Any
    _: KW_ONLY
    cv: Any = 5
    scoring: Any = None
    n_jobs: int | None = None

    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(FIT_KEYWORDS, True)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        X_target: Any = None,
        y_target: Any = None,
        sample_weight: Any = None,
        domain: Any = None,
        domain_target: Any = None,
    ) -> Self:
        """Run the search. The arguments are those of the estimator's ``fit``."""
        check_callers(self, X_target)
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError(f"scoring must be one name or scorer, got {self.scoring!r}.")
        arguments = FitArguments(X, y, X_target, y_target, sample_weight, domain, domain_target)
        grid = list(ParameterGrid(self.param_grid))
        models = [clone(self.estimator).set_params(**clone(params, safe=False)) for params in grid]
        results = _cross_validate(models, arguments, self.cv, self.scoring, self.n_jobs)
        scores = np.array([result["test_score"] for result in results], dtype=float)
        # ROC AUC, for example, is undefined for all candidates on a fold that has one class.
        scores = scores[:, ~np.isnan(scores).all(axis=0)]
        if not scores.size or np.isnan(mean_scores := scores.mean(axis=1)).all():
            raise ValueError(
                f"scoring={self.scoring!r} is undefined on the folds. Lower cv, or change scoring."
            )
        best_index = int(np.nanargmax(mean_scores))
        self.best_estimator_ = fit_routed(models[best_index], X, y, **arguments.get_keywords())
        self.best_params_ = grid[best_index]
        self.best_score_ = float(mean_scores[best_index])
        self.cv_results_ = {
            "params": grid,
            "mean_test_score": mean_scores,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(np.nan_to_num(-mean_scores, nan=np.inf), method="min"),
            "mean_fit_time": np.array([result["fit_time"].mean() for result in results]),
        }
        return self

    predict = _delegate_method("predict")
    predict_proba = _delegate_method("predict_proba")
    decision_function = _delegate_method("decision_function")
    transform = _delegate_method("transform")
    score = _delegate_method("score")

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.best_estimator_.classes_)

    def as_source(self) -> Any:
        """The predictor of ``best_estimator_`` for source samples."""
        check_is_fitted(self)
        return get_source_predictor(self.best_estimator_)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
