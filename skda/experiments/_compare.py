"""Fit several methods on several tasks with the same seeds."""

from collections.abc import Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import delayed
from tqdm.auto import tqdm

from skda._data.hashing import compute_fingerprint
from skda._utils.parallel import make_parallel
from skda._utils.types import Scoring, State, UserData
from skda._utils.user_warnings import warn_user
from skda.experiments._comparison import Comparison
from skda.experiments._runs import Run, plan_runs
from skda.experiments._store import load_json, save_json


def compare(
    estimators: Any,
    tasks: Any,
    *,
    seeds: int | Sequence[int] = 5,
    scoring: Any = None,
    baseline: str | None = "auto",
    folder: str | PathLike[str] | None = None,
    figures: bool = False,
    retry_failed: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Fit each estimator on each task with each seed, and score it on the target.

    Parameters
    ----------
    estimators : list, or dict by name
        Any estimators or pipelines; names of methods, such as ``"DANN"``, which become a classifier
        or a regressor as each task needs; or functions from a task to an estimator.
    tasks : Task, list, or dict by name
        Each a :class:`~skda.datasets.Task`, or a function from the seed to one.
    seeds : int or sequence of int, default=5
        The number of seeds, counted from 0, or the seeds. A seed replaces every ``random_state``
        and draws new initial weights for your untrained torch modules. A module that may be
        pretrained keeps its weights, and the tables report that.
    scoring : str, callable or None, default=None
        A scikit-learn scoring name or scorer. ``None`` is accuracy or R².
    baseline : str or None, default="auto"
        The name of the estimator that gains are measured from. ``"auto"`` is the ``SourceOnly``
        among them, which is added if it is missing, with the first deep method's network.
    folder : path or None, default=None
        The output directory. Each run is stored when it ends, and is not repeated while its
        estimator, data, seed and scoring are unchanged. :meth:`Comparison.save` is called last.
    figures : bool, default=False
        Also write ``comparison.png`` to ``folder``.
    retry_failed : bool, default=False
        Repeat the stored runs that ended in an error.
    n_jobs : int or None, default=None
        Number of parallel runs on the active joblib backend.
    progress : bool, default=True
        Show a progress bar.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> from skda.experiments import compare
    >>> task = make_shift("blobs", translation=1.5, random_state=0)
    >>> result = compare(["KMM", "CORAL"], task, seeds=2, baseline="KMM", progress=False)
    >>> bool(result.summary().loc[("blobs", "CORAL"), "gain"] > 0.1)
    True
    """
    if figures:
        if folder is None:
            raise ValueError("figures=True needs an output directory, got folder=None. Set folder.")
        # Imported here so that a missing matplotlib fails before the runs.
        from skda.plot import ComparisonDisplay, make_figure
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scoring name or scorer, got {scoring!r}.")
    if scoring:
        check_scoring(scoring=scoring)
    runs, baseline = plan_runs(estimators, tasks, _read_seeds(seeds), baseline)
    directory = None if folder is None else Path(folder)
    # Fingerprints read all the data, so they are computed only to name files.
    keys = list(map(str, range(len(runs)))) if directory is None else _compute_keys(runs, scoring)
    runs_by_key = dict(zip(keys, runs, strict=True))
    results = _execute_runs(runs_by_key, scoring, directory, retry_failed, n_jobs, progress)
    records = [
        {
            "task": run.task_name,
            "method": run.method,
            "seed": run.seed,
            **results[key],
            "key": None if directory is None else key,
            "metric": run.get_metric_name(scoring),
            "fixed_modules": ", ".join(run.fixed_modules) or None,
        }
        for key, run in zip(keys, runs, strict=True)
    ]
    comparison = Comparison.of(records, baseline)
    if directory is not None:
        comparison.save(directory)
        figure_path = directory / "comparison.png"
        if figures:
            make_figure(ComparisonDisplay(comparison)).savefig(figure_path, dpi=150)
        else:
            figure_path.unlink(missing_ok=True)  # it would show an earlier comparison
    if failed := [record for record in records if record.get("error")]:
        warn_user(
            f"{len(failed)} of {len(records)} runs failed; see runs['error']. The first, "
            f"{failed[0]['method']!r} on {failed[0]['task']!r}: {failed[0]['error']}",
            FitFailedWarning,
        )
    return comparison


def _read_seeds(seeds: UserData) -> list[int]:
    values = list(range(int(seeds))) if isinstance(seeds, Integral) else np.ravel(seeds).tolist()
    are_valid = all(isinstance(seed, int) and 0 <= seed < 2**32 for seed in values)
    if not (are_valid and 0 < len(values) == len(set(values))):
        raise ValueError(
            f"seeds must be a positive count or distinct integers in [0, 2**32), got {seeds!r}."
        )
    return values


def _compute_keys(runs: list[Run], scoring: Scoring) -> list[str]:
    """A fingerprint of everything that determines each run's result."""
    tasks = {run.task for run in runs}
    task_keys = {task: compute_fingerprint({**vars(task), "name": None}) for task in tasks}
    return [
        compute_fingerprint(
            (task_keys[run.task], run.model, run.seed, scoring, *run.seeded_modules)
        )
        for run in runs
    ]


def _execute_runs(
    runs: dict[str, Run],
    scoring: Scoring,
    directory: Path | None,
    retry_failed: bool,
    n_jobs: int | None,
    progress: bool,
) -> dict[str, State]:
    """The result for each key: loaded from ``directory``, or computed and stored there."""
    paths = {}
    if directory is not None:
        (directory / "runs").mkdir(parents=True, exist_ok=True)  # fail before the first fit
        paths = {key: directory / "runs" / f"{key}.json" for key in runs}
    results = {key: load_json(path) for key, path in paths.items() if path.exists()}
    if retry_failed:
        results = {key: result for key, result in results.items() if not result.get("error")}
    jobs = [delayed(_execute_run)(key, runs[key], scoring) for key in runs if key not in results]
    # In a larger batch, finished runs would stay unsaved until the whole batch ends.
    completed = make_parallel(n_jobs, return_as="generator_unordered", batch_size=1)(jobs)
    bar = tqdm(completed, unit="fit", total=len(runs), initial=len(results), disable=not progress)
    for key, result in bar:
        results[key] = result
        if paths:
            save_json(paths[key], result)
    return results


def _execute_run(key: str, run: Run, scoring: Scoring) -> tuple[str, State]:
    """Results arrive in any order, so each carries its key."""
    return key, run.execute(scoring)
