"""Tables for LightGBM, XGBoost and HistGradientBoosting, which accept no strings or dates."""

from collections.abc import Hashable, Iterator
from typing import TypedDict

import numpy as np
import pandas as pd
import sklearn.pipeline
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor

from skda._core.meta_estimators import is_from_module, iter_estimators
from skda._data.columns import CATEGORICAL_TYPES
from skda._data.spelling import count_categories
from skda._data.table import Table
from skda._utils.sklearn_compat import HIST_GRADIENT_BOOSTING_MODULE, BaseSearchCV
from skda._utils.types import Estimator
from skda.base import BaseAdapter

_MAX_CATEGORY_COUNT = 2**13


class BoosterInput(TypedDict):
    """The categories of each categorical column, by index, and the booster's limits.

    A column with more than ``max_categories`` is split into several. ``ordinal`` has the columns
    that are passed as integer codes, and ``empty`` those without a value to learn from.
    """

    categories: dict[int, np.ndarray]
    ordinal: list[int]
    empty: list[int]
    max_categories: int


def plan_booster_input(tables: list[Table], model: Estimator) -> BoosterInput | None:
    """None unless the table reaches a booster without passing through a transformer."""
    boosters = [
        candidate
        for candidate in get_input_models(model)
        if is_from_module(candidate, ("lightgbm", "xgboost", HIST_GRADIENT_BOOSTING_MODULE))
    ]
    source = tables[0]
    if source.is_matrix or not boosters:
        return None
    parameters = [booster.get_params() for booster in boosters]
    accepts_categories = all(
        params.get("enable_categorical", True) and params.get("categorical_features", 1) is not None
        for params in parameters
    )
    limits = [
        booster.max_bins
        for booster in boosters
        if is_from_module(booster, HIST_GRADIENT_BOOSTING_MODULE)
    ]
    plan = BoosterInput(
        categories={}, ordinal=[], empty=[], max_categories=min([_MAX_CATEGORY_COUNT, *limits])
    )
    dtypes = source.original.dtypes.tolist() if isinstance(source.original, pd.DataFrame) else None
    for index, column_type in enumerate(source.column_types):
        if column_type == "all_missing" and tables[-1].column_types[index] != "numbers":
            plan["empty"].append(index)
        elif (
            column_type in CATEGORICAL_TYPES and dtypes and getattr(dtypes[index], "ordered", False)
        ):
            order = dtypes[index].categories.to_numpy(object)
            plan["categories"][index] = _normalize_categories(order, column_type == "text")
            plan["ordinal"].append(index)
        elif column_type in CATEGORICAL_TYPES:
            plan["categories"][index] = _select_categories(tables, index)
            if not accepts_categories:
                plan["ordinal"].append(index)
    return plan


def make_booster_frame(table: Table, plan: BoosterInput) -> pd.DataFrame:
    """Numbers, and pandas categoricals whose codes are the same for every table."""
    columns: dict[Hashable, np.ndarray | pd.Categorical] = {}
    extra_columns: dict[Hashable, pd.Categorical] = {}
    for index in range(table.shape[1]):
        name = table.get_column_name(index)
        categories = plan["categories"].get(index)
        if index in plan["empty"] or (categories is not None and len(categories) == 0):
            columns[name] = np.zeros(len(table))
        elif categories is None:
            columns[name] = np.asarray(table.get_column(index))
        else:
            codes = _get_codes(table.get_column(index), categories)
            if index in plan["ordinal"]:
                columns[name] = np.where(codes < 0, np.nan, codes)
                continue
            columns[name], *parts = _split_categorical(codes, categories, plan["max_categories"])
            extra_columns |= {f"{name}__{number}": part for number, part in enumerate(parts, 2)}
    frame = pd.DataFrame(columns | extra_columns)
    # scikit-learn refuses a mixture of string and integer names.
    return frame.rename(columns=str) if extra_columns else frame


def _select_categories(tables: list[Table], index: int) -> np.ndarray:
    """The most frequent categories, sorted. A tree learns nothing from an identifier."""
    counts = count_categories(pd.Categorical(table.get_column(index)) for table in tables)
    return np.sort(np.asarray(counts[counts > 1].index[:_MAX_CATEGORY_COUNT], dtype=object))


def _normalize_categories(categories: np.ndarray, is_text: bool) -> np.ndarray:
    """Declared categories as a ``Table`` holds them."""
    values = [str(value).strip() if is_text else float(value) for value in categories]
    return np.asarray(pd.unique(np.array(values, dtype=object)))


def _get_codes(values: np.ndarray | pd.Categorical, categories: np.ndarray) -> np.ndarray:
    """Indices into ``categories``, or -1 for a missing or unknown value."""
    values = pd.Categorical(values)
    indices = pd.Index(categories, dtype=object).get_indexer(values.categories.astype(object))
    return np.asarray(np.append(indices, -1)[values.codes])


def _split_categorical(
    codes: np.ndarray, categories: np.ndarray, size: int
) -> list[pd.Categorical]:
    """One categorical for each ``size`` categories, in which all the others are missing."""
    return [
        pd.Categorical.from_codes(
            np.where((codes >= start) & (codes < start + size), codes - start, -1),
            [str(category) for category in categories[start : start + size]],
        )
        for start in range(0, len(categories), size)
    ]


def uses_xgboost(model: Estimator) -> bool:
    return any(is_from_module(part, "xgboost") for part in iter_estimators(model))


def get_input_models(model: Estimator) -> list[Estimator]:
    """The estimators that receive a model's ``X`` unchanged, for every setting of a search."""
    if isinstance(model, sklearn.pipeline.Pipeline):
        parts = [step for _, step in model.steps if hasattr(step, "fit")][:1]
    elif isinstance(model, BaseSearchCV):
        parts = [model.estimator, *_iter_grid_variants(model)]
    elif isinstance(model, TransformedTargetRegressor):
        parts = [model.regressor]
    elif isinstance(model, BaseAdapter) or hasattr(model, "transformers"):
        parts = []  # these convert the table themselves
    elif hasattr(model, "named_estimators"):  # voting or stacking
        parts = [member for _, member in model.estimators]
    else:
        parts = [model.estimator] if hasattr(model, "estimator") else []
    return [nested for part in parts for nested in get_input_models(part)] or [model]


def _iter_grid_variants(search: Estimator) -> Iterator[Estimator]:
    """The searched estimator with each step, and each ``max_bins``, that the grid lists."""
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    for grid in [grids] if isinstance(grids, dict) else grids:
        for name, values in grid.items():
            if name not in search.estimator.get_params():
                continue
            if name.endswith("max_bins"):
                values = [values.support()[0] if hasattr(values, "support") else min(values)]
                yield clone(search.estimator).set_params(**{name: int(values[0])})
            elif isinstance(values, list | tuple):
                for step in (value for value in values if hasattr(value, "fit")):
                    yield clone(search.estimator).set_params(**{name: step})
