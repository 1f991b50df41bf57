"""Every use of joblib gives the same results on each backend."""

import joblib
import pytest

from skda import AutoAdaptClassifier, CORALClassifier
from skda.datasets import make_shift
from skda.experiments import compare
from skda.model_selection import cross_validate_target, leave_one_domain_out

TASK = make_shift(n_samples=60, random_state=0)


def compute_scores(n_jobs):
    model = CORALClassifier(random_state=0)
    options = {"scoring": lambda model, X, y: model.predict_proba(X)[0, 0], "n_jobs": n_jobs}
    target = {"X_target": TASK.X_target, "y_target": TASK.y_true}
    auto_adapt = AutoAdaptClassifier(candidates=[model], n_jobs=n_jobs, random_state=0)
    return [
        *compare([model], TASK, seeds=2, baseline=None, progress=False, **options).runs.score,
        *cross_validate_target(model, TASK.X, TASK.y, cv=2, **target, **options)["test_score"],
        *leave_one_domain_out(model, TASK.X, TASK.y, [0, 1] * 30, **options)["test_score"],
        TASK.fit(auto_adapt).predict_proba(TASK.X_target)[0, 0],
    ]


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "loky"])
def test_backend_gives_the_sequential_results(backend):
    with joblib.parallel_config(backend):
        actual = compute_scores(n_jobs=2)
    assert actual == pytest.approx(compute_scores(n_jobs=None))
