"""Summaries of a comparison."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, LogisticRegression

from skda.datasets import make_shift
from skda.experiments import Comparison, compare
from skda.plot import ComparisonDisplay

TASK = make_shift(n_samples=60, random_state=0)


def run_comparison(estimators, tasks=TASK, **settings):
    return compare(
        estimators, tasks, **{"seeds": 2, "baseline": None, "progress": False} | settings
    )


def get_axis_labels(comparison):
    axes = Figure().subplots(comparison.runs.task.nunique(), squeeze=False).ravel()
    ComparisonDisplay.from_comparison(comparison, ax=axes)
    return [ax.get_xlabel() for ax in axes]


def test_tasks_are_averaged_within_each_metric(tmp_path):
    tasks = {"a": TASK, "b": make_shift(regression=True, random_state=0)}
    assert "all tasks" not in run_comparison(["CORAL"], tasks).to_markdown()
    tasks["c"] = make_shift("blobs", random_state=1)
    run_comparison(["CORAL", "KMM"], tasks, baseline="KMM", folder=tmp_path)
    comparison = Comparison.load(tmp_path)
    by_task = comparison.summary().xs("CORAL", level="method")[["score", "gain"]]
    means = comparison.summary(by_task=False).xs("CORAL", level="method")[["score", "gain"]]
    np.testing.assert_allclose(means, [by_task.loc[["a", "c"]].mean(), by_task.loc["b"]])
    assert list(means.index) == ["all tasks (accuracy)", "all tasks (r2)"]
    expected_row = f"| all tasks (accuracy) | CORAL | accuracy | {means.score.iloc[0]:.3f}"
    assert expected_row in comparison.to_markdown()
    assert get_axis_labels(comparison) == ["target accuracy", "target r2", "target accuracy"]


def test_no_gain_between_two_metrics():
    models = {"classifier": LogisticRegression(), "regressor": LinearRegression()}
    assert run_comparison(models, baseline="classifier").summary().gain.isna().all()


def test_results_without_a_recorded_metric_are_not_averaged_silently():
    runs = [{"task": task, "method": "m", "seed": 0, "score": 0.5} for task in "ab"]
    comparison = Comparison.of(runs, None)
    assert "all tasks" not in comparison.to_markdown()
    with pytest.warns(UserWarning, match="do not record their metric"):
        assert comparison.summary(by_task=False).score.tolist() == [0.5]


def test_one_seed_gives_no_interval():
    comparison = run_comparison(["CORAL", "KMM"], {"a": TASK, "b": TASK}, seeds=1, baseline="KMM")
    assert "±" not in comparison.to_markdown()
    assert comparison.summary().filter(like="margin").isna().all(axis=None)
