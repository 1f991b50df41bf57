"""A source, a target and the target labels to score on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from skda._core.meta_estimators import has_nested_fit_parameter
from skda._core.routing import (
    check_fit_parameters,
    fit_routed,
    supports_fit_parameter,
    takes_index_as_domain,
)
from skda._core.scoring import make_default_scorer
from skda._data.containers import count_rows, select_rows, to_array, to_pandas_or_array
from skda._data.domain_index import IndexedInput
from skda._data.labels import (
    is_regression_target,
    make_partial_labels,
    read_sample_array,
    respell_labels,
)
from skda._utils.formatting import format_values
from skda._utils.parameters import POSITIVE_INTEGER
from skda._utils.sklearn_compat import Interval, validate_parameter_constraints, validate_params
from skda._utils.types import UserData

ClassPriors = Sequence[float] | Mapping[Any, float]

# The fields that are aligned by row. Each group starts with its samples and their labels.
_SOURCE_FIELDS = ("X", "y", "domain", "index")
_TARGET_FIELDS = ("X_target", "y_true", "y_target", "domain_target", "index_target")
_TEST_FIELDS = ("X_test", "y_test", "index_test")


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """The arguments of a fit, and the target labels that are withheld from it.

    Parameters
    ----------
    X, y, X_target
        As in ``fit``.
    y_true : array-like of shape (n_target,)
        The target labels, used only for scores and plots. Unlabelled samples are not scored.
    y_target, domain, domain_target : array-like or None, default=None
        As in ``fit``; the domains are names. Samples that ``y_target`` labels are not scored.
    index, index_target : array-like or None, default=None
        A continuous domain index, which is passed only to CIDA and PCIDA.
    X_test, y_test, index_test : table, array-like or None, default=None
        Held-out target samples, which are scored instead of ``X_target``.
    regression : bool or None, default=None
        ``None`` is true if ``y`` has fractions, or more than 20 distinct integers that are not
        consecutive class indices from 0 or 1.
    name : str, default="task"

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda import CORALClassifier
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=1.5, random_state=0)
    >>> task.score(task.fit(LogisticRegression())) < 0.9 < task.score(task.fit(CORALClassifier()))
    True
    """

    X: Any
    y: Any
    X_target: Any
    y_true: Any
    _: KW_ONLY
    y_target: Any = None
    domain: Any = None
    domain_target: Any = None
    index: Any = None
    index_target: Any = None
    X_test: Any = None
    y_test: Any = None
    index_test: Any = None
    regression: bool | None = None
    name: str = "task"

    def __post_init__(self) -> None:
        for table_name, *names in (_SOURCE_FIELDS, _TARGET_FIELDS, _TEST_FIELDS):
            table = getattr(self, table_name)
            row_count = 0 if table is None else count_rows(table)
            for name in names:
                if (values := getattr(self, name)) is not None:
                    read_sample_array(values, name, row_count, table_name)
        scored_name = "y_true" if self.X_test is None else "y_test"
        scored_labels = getattr(self, scored_name)
        if scored_labels is None or not _is_labelled(scored_labels).any():
            raise ValueError(f"{scored_name} has no labels to score on. Label some target samples.")
        validate_parameter_constraints({"regression": ["boolean", None]}, vars(self), "Task")
        for name in ("y_true", "y_target", "y_test"):
            if (labels := getattr(self, name)) is not None:
                object.__setattr__(self, name, respell_labels(labels, self.y))

    @property
    def is_regression(self) -> bool:
        return is_regression_target(self.y) if self.regression is None else self.regression

    def fit(self, estimator: Any) -> Any:
        """Fit and return a clone of any estimator, with the arguments that it supports."""
        if has_nested_fit_parameter(estimator, "X_target"):
            check_fit_parameters(estimator, X_target=self.X_target)
        uses_index = takes_index_as_domain(estimator)
        optional = {
            "y_target": self.y_target,
            "domain": self.index if uses_index else self.domain,
            "domain_target": self.index_target if uses_index else self.domain_target,
        }
        supported = {k: v for k, v in optional.items() if supports_fit_parameter(estimator, k)}
        return fit_routed(clone(estimator), self.X, self.y, X_target=self.X_target, **supported)

    def score(self, model: Any, scoring: Any = None) -> float:
        """A fitted model's score on the target; by default accuracy or R²."""
        X, y, index = self._select_scored_samples()
        if takes_index_as_domain(model):
            X = IndexedInput(X, index)
        labels = _to_label_frame(y).infer_objects().squeeze(axis=1)
        return float(make_default_scorer(model, scoring)(model, X, labels))

    @validate_params({"size": [POSITIVE_INTEGER, Interval(Real, 0, 1, closed="neither")]})
    def with_few_labels(self, size: int | float, random_state: int | None = 0) -> Self:
        """Reveal ``size`` target labels of each class, or that fraction of them, as ``y_target``.

        In regression, ``size`` counts all the revealed labels.
        """
        rng = np.random.default_rng(random_state)
        labels = np.asarray(to_pandas_or_array(self.y_true))
        if self.is_regression:
            groups = [np.flatnonzero(_is_labelled(labels))]
        else:
            groups = list(_group_by_class(labels).values())
        revealed = []
        for indices in groups:
            count = size if isinstance(size, Integral) else max(1, round(size * len(indices)))
            if count >= len(indices):
                raise ValueError(
                    f"size={size} leaves none of {len(indices)} samples to score. Lower size, or "
                    "pass regression=True if the labels are counts."
                )
            revealed.append(rng.choice(indices, int(count), replace=False))
        indices = np.concatenate(revealed)
        return replace(self, y_target=make_partial_labels(labels[indices], indices, len(labels)))

    def with_class_shares(
        self,
        source: ClassPriors | None = None,
        target: ClassPriors | None = None,
        random_state: int | None = 0,
    ) -> Self:
        """Simulate imbalance: drop as few samples as possible to reach these class priors.

        Priors are in the order of the sorted classes, or keyed by class, and need not sum to 1.
        ``target`` also applies to the test samples.
        """
        rng = np.random.default_rng(random_state)
        changes: dict[str, UserData] = {}
        requested = {_SOURCE_FIELDS: source, _TARGET_FIELDS: target, _TEST_FIELDS: target}
        for names, priors in requested.items():
            X, y = (getattr(self, name) for name in names[:2])
            if priors is not None and X is not None:
                indices = _subsample_to_priors(y, priors, rng)
                changes |= {name: select_rows(getattr(self, name), indices) for name in names}
        return replace(self, **changes)

    def _select_scored_samples(self) -> list[UserData]:
        """The samples, labels and domain index of the target samples that are scored."""
        if self.X_test is not None:
            arrays = [self.X_test, self.y_test, self.index_test]
            is_scored = _is_labelled(self.y_test)
        else:
            arrays = [self.X_target, self.y_true, self.index_target]
            is_scored = _is_labelled(self.y_true)
            if self.y_target is not None:
                is_scored = is_scored & ~_is_labelled(self.y_target)
        if is_scored.all():
            return arrays
        return [select_rows(values, np.flatnonzero(is_scored)) for values in arrays]

    def __repr__(self) -> str:
        sizes = f"{count_rows(self.X)} source rows, {count_rows(self.X_target)} target rows"
        return f"<Task {self.name!r}: {sizes}>"


def read_class_priors(priors: ClassPriors, classes: Sequence[Hashable]) -> np.ndarray:
    """A probability for each class."""
    values = order_by_class(priors, classes, np.nan) if isinstance(priors, Mapping) else priors
    weights = np.asarray(values, float)
    is_valid = weights.shape == (len(classes),) and (weights >= 0).all()
    if not (is_valid and 0 < weights.sum() < np.inf):
        raise ValueError(
            "Class priors must be a non-negative number for each of the classes "
            f"{format_values(classes)}, with a positive sum; got {priors!r}."
        )
    return np.asarray(weights / weights.sum())


def order_by_class[T](
    values: Mapping[UserData, T], classes: Sequence[Hashable], default: T
) -> list[T]:
    """The value of each class. Keys are compared as strings, as TOML has no other keys."""
    values_by_key = {str(key).removesuffix(".0"): value for key, value in values.items()}
    class_keys = [str(label).removesuffix(".0") for label in classes]
    if unknown := sorted(set(values_by_key) - set(class_keys)):
        raise ValueError(
            f"There is no class {format_values(unknown)}. Choose from {format_values(classes)}."
        )
    return [values_by_key.get(key, default) for key in class_keys]


def _subsample_to_priors(y: UserData, priors: ClassPriors, rng: np.random.Generator) -> np.ndarray:
    """The sorted indices of the largest subsample that has these class priors."""
    groups = _group_by_class(y)
    pairs = list(zip(groups.values(), read_class_priors(priors, list(groups)), strict=True))
    total = min(len(indices) / prior for indices, prior in pairs if prior)
    kept = [rng.choice(indices, round(total * prior), replace=False) for indices, prior in pairs]
    return np.sort(np.concatenate(kept))


def _to_label_frame(y: UserData) -> pd.DataFrame:
    return pd.DataFrame(to_array(to_pandas_or_array(y), "y"))


def _is_labelled(y: UserData) -> np.ndarray:
    return np.asarray(_to_label_frame(y).notna().all(axis=1))


def _group_by_class(y: UserData) -> dict[Hashable, np.ndarray]:
    """The sample indices of each class, without the unlabelled samples."""
    labels = np.ravel(to_pandas_or_array(y))
    return dict(pd.Series(labels).groupby(labels).indices)
