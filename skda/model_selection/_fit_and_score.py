"""Fit and score a model on one split, and collect the results of all splits."""

import time
from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.base import clone

from skda._core.routing import fit_routed
from skda._core.scoring import make_default_scorer, make_model_scorer
from skda._data.domain import FitArguments
from skda._utils.sklearn_compat import BaseSearchCV
from skda._utils.types import Estimator, Scoring, UserData

type SplitResult = dict[str, object]


def fit_and_score(
    model: Estimator, arguments: FitArguments, X_test: UserData, y_test: UserData, scoring: Scoring
) -> SplitResult:
    start = time.perf_counter()
    model = fit_routed(clone(model), arguments.X, arguments.y, **arguments.get_keywords())
    fit_time = time.perf_counter() - start
    make_scorer = make_default_scorer if isinstance(model, BaseSearchCV) else make_model_scorer
    scores = make_scorer(model, scoring)(model, X_test, y_test)
    named_scores = scores if isinstance(scores, dict) else {"score": scores}
    return {"fit_time": fit_time, **{f"test_{name}": value for name, value in named_scores.items()}}


def stack_results(results: Iterable[SplitResult]) -> dict[str, np.ndarray]:
    return {str(key): values.to_numpy() for key, values in pd.DataFrame(results).items()}
