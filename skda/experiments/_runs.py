"""Plan the runs of a comparison, and execute one."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier

from skda._core.meta_estimators import (
    get_final_estimator,
    get_fitted_estimator,
    get_source_predictor,
)
from skda._data.containers import count_rows, select_rows
from skda._utils.formatting import format_values
from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import Estimator, Scoring, State, UserData
from skda.datasets import Task
from skda.experiments._baseline import is_source_only, make_baseline
from skda.experiments._methods import make_seeded_estimator
from skda.experiments._modules import classify_modules, seed_modules
from skda.experiments._validation import check_known_names

_MAX_SCORED_SOURCE_SAMPLES = 500


class Run(NamedTuple):
    """One fit of one method on one task. The module lists are those of ``classify_modules``."""

    task_name: str
    method: str
    seed: int
    task: Task
    model: Estimator
    seeded_modules: list[str]
    fixed_modules: list[str]

    def execute(self, scoring: Scoring) -> State:
        """Fit and score. Return the measurements, or the ``error`` if that fails."""
        start_time = time.perf_counter()
        try:
            model = self.task.fit(seed_modules(self.model, self.seeded_modules, self.seed))
            fit_time = time.perf_counter() - start_time
            score = self.task.score(model, scoring)
            if not np.isfinite(score):
                raise ValueError(f"The target score must be finite, got {score}.")
            source_score = _score_source(self.task, model, scoring)
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}
        result = {"fit_time": fit_time, "score": score, "source_score": source_score}
        history = getattr(get_fitted_estimator(model), "history_", None)
        if isinstance(history, dict) and "domain_accuracy" in history:
            result["domain_accuracy"] = float(history["domain_accuracy"][-1])
        return result

    def get_metric_name(self, scoring: Scoring) -> str:
        """Scores with different metric names are never averaged or subtracted."""
        if isinstance(scoring, str):
            return scoring
        if scoring is None:
            return "accuracy" if is_classifier(self.model) else "r2"
        # A callable may compute different metrics for classifiers and regressors.
        return "classification score" if is_classifier(self.model) else "regression score"


def plan_runs(
    estimators: UserData, tasks: UserData, seeds: list[int], baseline: str | None
) -> tuple[list[Run], str | None]:
    """A run for each task, seed and method, and the name of the baseline."""
    methods = _key_by_name(estimators, "estimators")
    runs = []
    untrained_cache: dict[object, bool] = {}
    for task_name, task_or_factory in _key_by_name(tasks, "tasks").items():
        for seed in seeds:
            task = task_or_factory(seed) if callable(task_or_factory) else task_or_factory
            if not isinstance(task, Task):
                raise TypeError(
                    f"tasks[{task_name!r}] must be a Task or return one, got {type(task).__name__}."
                    " Pass Task(X, y, X_target, y_true)."
                )
            models = {k: make_seeded_estimator(v, task, seed) for k, v in methods.items()}
            if baseline == "auto" and not any(map(is_source_only, models.values())):
                source_only = make_baseline(list(models.values()))
                models = {"SourceOnly": make_seeded_estimator(source_only, task, seed), **models}
            for method, model in models.items():
                seeded, fixed = classify_modules(model, untrained_cache)
                runs.append(Run(task_name, method, seed, task, model, seeded, fixed))
    if baseline == "auto":
        baseline = next((run.method for run in runs if is_source_only(run.model)), "SourceOnly")
    elif baseline is not None:
        check_known_names([baseline], methods, "as the baseline")
    return runs, baseline


def _key_by_name(items: UserData, argument: str) -> dict[str, UserData]:
    if isinstance(items, Mapping):
        names, items = list(map(str, items)), items.values()
    else:
        items = items if isinstance(items, list | tuple) else [items]
        names = list(map(_get_default_name, items))
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"{argument} must have one or more entries with distinct names, got "
            f"[{format_values(names)}]. Pass a dict."
        )
    return dict(zip(names, items, strict=True))


def _get_default_name(item: UserData) -> str:
    if isinstance(item, str | Task):
        return item if isinstance(item, str) else item.name
    name: str = getattr(item, "__name__", type(get_final_estimator(item)).__name__)
    return name.removesuffix("Classifier").removesuffix("Regressor")


def _score_source(task: Task, model: Estimator, scoring: Scoring) -> float:
    X, y, index = task.X, task.y, task.index
    if count_rows(X) > _MAX_SCORED_SOURCE_SAMPLES:
        rows = get_evenly_spaced_indices(count_rows(X), _MAX_SCORED_SOURCE_SAMPLES)
        X, y, index = (select_rows(values, rows) for values in (X, y, index))
    return Task(X, y, X, y, index_target=index).score(get_source_predictor(model), scoring)
