"""Split labelled samples into a source and a target."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from skda._data.containers import (
    count_rows,
    drop_columns,
    get_column_names,
    select_frame_columns,
    select_rows,
    to_pandas_or_array,
)
from skda._data.domain_index import resolve_index_columns
from skda._data.labels import read_sample_array, read_series
from skda._data.spelling import unify_names
from skda._utils.formatting import format_values
from skda._utils.types import UserData
from skda.datasets._task import Task


def split_by_domain(
    X: Any, y: Any, domain: Any, *, target: Any, source: Any = None, regression: bool | None = None
) -> Task:
    """Make a task from labelled samples of several domains.

    Parameters
    ----------
    X : table or images
    y, domain : column name or array-like
        Each sample's label and domain. Columns that they name or are taken from are removed from
        the features.
    target, source : name or list of names
        The target and the source domains. By default the source is all the other domains. If
        either has several, their names are kept. Letter case and surrounding spaces are ignored.
    regression : bool or None, default=None
        As in :class:`Task`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skda.datasets import split_by_domain
    >>> frame = pd.DataFrame({"age": [50, 60, 70], "ill": [0, 1, 1], "site": ["a", "a", "b"]})
    >>> task = split_by_domain(frame, "ill", "site", target="b")
    >>> task.name, task.X_target.to_dict("list")
    ('a to b', {'age': [70]})
    """
    y, label_columns = _resolve_column(y, "y", X)
    domain, domain_columns = _resolve_column(domain, "domain", X)
    X = drop_columns(X, label_columns + domain_columns)
    targets = _to_list(target)
    sources = [] if source is None else _to_list(source)
    domains = unify_names(read_series(domain, "domain", count_rows(X)), targets + sources)
    known = domains.drop_duplicates().tolist()
    if source is None:
        sources = [name for name in known if name not in targets]
    if unknown := [name for name in sources + targets if name not in known]:
        raise ValueError(
            f"No sample has the domain {format_values(unknown)}. Choose source and target from "
            f"{format_values(known)}."
        )
    if not (sources and targets) or set(sources) & set(targets):
        raise ValueError(
            "source and target must be non-empty and disjoint; got "
            f"source=[{format_values(sources)}] and target=[{format_values(targets)}]."
        )
    source_rows = np.flatnonzero(domains.isin(sources))
    target_rows = np.flatnonzero(domains.isin(targets))
    return Task(
        X=select_rows(X, source_rows),
        y=select_rows(y, source_rows),
        X_target=select_rows(X, target_rows),
        y_true=select_rows(y, target_rows),
        domain=domains.to_numpy()[source_rows] if len(sources) > 1 else None,
        domain_target=domains.to_numpy()[target_rows] if len(targets) > 1 else None,
        regression=regression,
        name=" to ".join("+".join(map(str, names)) for names in (sources, targets)),
    )


def split_by_index(
    X: np.ndarray, y: np.ndarray, index: np.ndarray, threshold: float, name: str
) -> Task:
    """Make a task whose source is the samples with a domain index below ``threshold``."""
    is_source = index < threshold
    return Task(
        X=X[is_source],
        y=y[is_source],
        X_target=X[~is_source],
        y_true=y[~is_source],
        index=index[is_source],
        index_target=index[~is_source],
        name=name,
    )


def _resolve_column(values: UserData, argument: str, X: UserData) -> tuple[UserData, list[int]]:
    """The values of a column name or an array-like, and the columns of ``X`` that hold them."""
    columns = get_column_names(X) or []
    if np.ndim(values) > 0:
        read_sample_array(values, argument, count_rows(X), "X")
        names = get_column_names(values) or [getattr(values, "name", None)]
        return values, [columns.index(name) for name in names if name in columns]
    if values not in columns:
        raise ValueError(
            f"{argument}={values!r} is not a column of X. Choose from {format_values(columns)}."
        )
    indices = resolve_index_columns(values, columns, len(columns))
    return to_pandas_or_array(select_frame_columns(X, indices)).iloc[:, 0], indices


def _to_list(names: UserData) -> list[Hashable]:
    return list(names) if np.ndim(names) else [names]
