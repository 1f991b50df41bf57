import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skda
from skda import CORALClassifier, DANNClassifier
from skda.datasets import make_circle, make_shift
from skda.experiments import Comparison, compare
from skda.experiments._runs import plan_runs
from skda.metrics import make_target_scorer

TASK = make_shift(n_samples=60, random_state=0)
SMALL_PARAMS = {"max_steps": 20, "n_networks": 1, "hidden_layer_sizes": 8}
ESTIMATORS = {"random": DummyClassifier(strategy="uniform"), "linear": LogisticRegression()}


def run_comparison(estimators=ESTIMATORS, tasks=TASK, **settings):
    return compare(
        estimators, tasks, **{"seeds": 3, "baseline": None, "progress": False} | settings
    )


def test_domain_accuracy_of_a_search_is_that_of_its_best_estimator():
    model = DANNClassifier(**SMALL_PARAMS)
    search = GridSearchCV(model, {"dropout": ["auto"]}, cv=2)
    runs = run_comparison({"alone": model, "search": search}, seeds=1).runs
    assert runs.domain_accuracy[1] == runs.domain_accuracy[0]


def test_scores_equal_direct_fits_and_the_baseline_shares_the_network():
    pipeline = skda.make_pipeline(StandardScaler(), DANNClassifier(**SMALL_PARAMS))
    runs = run_comparison([pipeline], seeds=[7], baseline="auto").runs.set_index("method")
    for name in ("SourceOnly", "DANN"):
        model = skda.make_pipeline(
            StandardScaler(), getattr(skda, f"{name}Classifier")(random_state=7, **SMALL_PARAMS)
        )
        model.fit(TASK.X, TASK.y, X_target=TASK.X_target)
        assert runs.score[name] == model.score(TASK.X_target, TASK.y_true)
        assert runs.source_score[name] == model.score(TASK.X, TASK.y)


def test_method_names_resolve_by_task_type_and_cida_gets_the_index():
    tasks = {
        "classes": TASK,
        "outputs": lambda seed: make_shift(regression=True, random_state=seed),
    }
    runs = run_comparison(["CORAL"], tasks).runs
    assert runs.error.isna().all()
    assert runs.groupby("task").score.nunique().to_dict() == {"classes": 1, "outputs": 3}
    indexed = run_comparison(
        [skda.CIDAClassifier(**SMALL_PARAMS)],
        make_circle(8, random_state=0),
        seeds=1,
        baseline="auto",
    )
    assert indexed.runs.score.notna().sum() == 2


def test_intervals_use_students_t_and_gains_are_paired():
    result = run_comparison(
        {**ESTIMATORS, "other": DummyClassifier(strategy="stratified")}, seeds=5, baseline="random"
    )
    scores = result.runs.pivot(index="seed", columns="method", values="score")
    row = result.summary(0.9).loc["moons", "other"]
    low, high = stats.ttest_1samp(scores.other, 0).confidence_interval(0.9)
    np.testing.assert_allclose(
        [row.score - row.score_margin, row.score + row.score_margin], [low, high]
    )
    low, high = stats.ttest_rel(scores.other, scores.random).confidence_interval(0.9)
    np.testing.assert_allclose(
        [row.gain - row.gain_margin, row.gain + row.gain_margin], [low, high]
    )


def test_a_failure_is_recorded_kept_and_retried_on_request(tmp_path):
    estimators = {**ESTIMATORS, "failing": skda.TrAdaBoostClassifier()}
    inodes = []
    for retry in (False, False, True):
        with pytest.warns(FitFailedWarning, match="3 of 9 runs failed"):
            result = run_comparison(estimators, folder=tmp_path, retry_failed=retry)
        inodes.append({file.stat().st_ino for file in (tmp_path / "runs").iterdir()})
    assert inodes[0] == inodes[1] != inodes[2]
    assert result.summary().n_failed.tolist() == [0, 0, 3]
    assert "(3 failed)" in result.to_markdown()
    pd.testing.assert_frame_equal(Comparison.load(tmp_path).runs, result.runs)


RESUMABLE_SCRIPT = """
import os, sys, time
from sklearn.dummy import DummyClassifier
from skda.datasets import make_shift
from skda.experiments import compare

class Logged(DummyClassifier):
    def fit(self, X, y):
        if self.random_state == 3 and "HANG" in os.environ:
            time.sleep(100)
        with open("log", "a") as log:
            log.write(str(self.random_state))
        return super().fit(X, y)

task = make_shift(n_samples=60, random_state=0)
compare([Logged(strategy="uniform")], task, baseline=None, folder="out")
"""


def test_a_killed_run_resumes_with_nothing_lost_or_repeated(tmp_path):
    command = sys.executable, "-c", RESUMABLE_SCRIPT
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "HANG": "1"}) as process:
        while len(list(tmp_path.glob("out/runs/*.json"))) < 3 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text() == "01234"
    expected = run_comparison({"Logged": ESTIMATORS["random"]}, seeds=5).runs.score
    pd.testing.assert_series_equal(Comparison.load(tmp_path / "out").runs.score, expected)


def test_key_depends_on_every_input_of_a_run(tmp_path):
    def make_scaled_pipeline(factor):
        return skda.make_pipeline(FunctionTransformer(lambda X: factor * X), CORALClassifier())

    edited = skda.make_pipeline(FunctionTransformer(lambda X: X + 1), CORALClassifier())
    perturbed = TASK.X_target.copy()
    perturbed[30, 1] += 1e-9
    variants = [
        {},
        {"estimators": CORALClassifier(estimator=LogisticRegression(tol=0.02))},
        {"estimators": CORALClassifier(estimator=LogisticRegression(tol=0.03))},
        {"estimators": make_scaled_pipeline(1)},
        {"estimators": make_scaled_pipeline(2)},
        {"estimators": edited},
        {"tasks": replace(TASK, X_target=perturbed)},
        {"tasks": replace(TASK, y_true=1 - TASK.y_true)},
        {"tasks": TASK.with_few_labels(1)},
        {"scoring": "f1"},
        {"seeds": [1]},
    ]
    shared = {"estimators": CORALClassifier(), "seeds": 1, "folder": tmp_path}
    keys = [run_comparison(**shared | variant).runs.key[0] for variant in variants * 2]
    assert len(set(keys)) == len(variants)


def test_baseline_keeps_the_wrappers_of_the_method():
    inner = skda.make_pipeline(PCA(1), DANNClassifier(adaptation_weight=0, **SMALL_PARAMS))
    for model in (GridSearchCV(inner, {}, cv=2), CalibratedClassifierCV(inner, cv=2)):
        task = make_shift(n_samples=60, n_target=50, random_state=0)
        runs = run_comparison(
            {"zero weight": model}, task, seeds=1, baseline="auto", scoring="neg_log_loss"
        ).runs
        assert runs.score[0] == runs.score[1]


def test_baseline_takes_the_network_parameters_of_auto_adapt():
    runs, _ = plan_runs(["CORAL", skda.AutoAdaptClassifier(max_steps=7)], TASK, [0], "auto")
    assert runs[0].method == "SourceOnly"
    assert runs[0].model.max_steps == 7


def test_baseline_is_recognized_by_type_and_not_by_name():
    class SourceOnlyLookalike(CORALClassifier):
        pass

    class Control(skda.SourceOnlyClassifier):
        pass

    assert plan_runs([SourceOnlyLookalike(), Control()], TASK, [0], "auto")[1] == "Control"


def test_names_are_escaped_in_every_format(tmp_path):
    name = "=SUM(A1) | <b>50%_x</b> $a$\n\\input{f}"
    result = run_comparison(
        {name: ESTIMATORS["random"]}, {"@task": TASK}, folder=tmp_path, figures=True
    )
    assert pd.read_csv(tmp_path / "runs.csv").loc[0, ["task", "method"]].tolist() == [
        "'@task",
        f"'{name}",
    ]
    assert r"=SUM(A1) \| \<b\>50%\_x\</b\> \$a\$ \\input{f}" in result.to_markdown()
    assert (
        r"50\%\_x\textless{}/b\textgreater{} \$a\$ \textbackslash{}input\{f\}" in result.to_latex()
    )
    assert Comparison.load(tmp_path).runs.method[0] == name
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_newer_format_version_raises(tmp_path):
    run_comparison(folder=tmp_path)
    file = tmp_path / "comparison.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2}))
    with pytest.raises(ValueError, match="Upgrade skda"):
        Comparison.load(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": ["DAN N"]}, "'DAN N' is unknown"),
        ({"estimators": [CORALClassifier(), CORALClassifier()]}, "Pass a dict"),
        ({"estimators": [CORALClassifier]}, "not its class"),
        ({"tasks": {"a": (TASK.X, TASK.y)}}, "must be a Task"),
        ({"seeds": [1, 1]}, "seeds"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"baseline": "randm"}, "Did you mean 'random'"),
        ({"figures": True}, "needs an output directory"),
    ],
)
def test_invalid_arguments_raise(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_comparison(**settings)


def test_a_dask_cluster_gives_the_results_of_one_process():
    from distributed import Client, LocalCluster

    def compute_scores(n_jobs):
        model = DANNClassifier(max_steps=50, random_state=0)
        runs = run_comparison(
            [model, "KMM"], baseline="auto", scoring="neg_log_loss", n_jobs=n_jobs
        ).runs
        scorer = make_target_scorer("entropy", TASK.X_target)
        search = GridSearchCV(
            model, {"adaptation_weight": [0.1, 1]}, scoring=scorer, cv=2, n_jobs=n_jobs
        )
        search.fit(TASK.X, TASK.y, X_target=TASK.X_target[:50])
        return [*runs.score, *search.cv_results_["mean_test_score"]]

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        cluster_scores = compute_scores(-1)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert cluster_scores == compute_scores(None)


def test_planned_runs_share_the_users_module_without_modifying_it():
    task = make_shift("moons", random_state=0)
    encoder = torch.nn.Linear(2, 4)
    initial_weight = encoder.weight.clone()
    model = DANNClassifier(encoder=encoder, max_steps=5)
    runs, _ = plan_runs([model], task, [0, 1, 2], "auto")
    assert [run.model.encoder is encoder for run in runs] == [True] * 6
    assert compare([model], task, seeds=2, progress=False).runs["error"].isna().all()
    assert torch.equal(encoder.weight, initial_weight)
