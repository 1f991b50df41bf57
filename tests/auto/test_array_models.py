import pickle

import numpy as np
import pytest
from helpers import make_shift, predict_outputs
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, linear_model

import skda
from skda.auto import ArrayClassifier, ArrayRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5)).round(1)  # ties with the thresholds' neighbors
LABELS = {
    "binary": X[:, 0] > 0,
    "multiclass": np.array(list("abc"))[np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])],
    "regression": X[:, 0] * X[:, 1],
}


@pytest.mark.parametrize("task", LABELS)
@pytest.mark.parametrize("method", ["linear", "boosting", "forest"])
def test_predictions_equal_those_of_the_scikit_learn_model(task, method, monkeypatch):
    fitted = []

    def record_fits(cls):
        fit = cls.fit
        monkeypatch.setattr(cls, "fit", lambda m, *a, **k: fitted.append(m) or fit(m, *a, **k))

    for suffix in ("Classifier", "Regressor"):
        record_fits(getattr(ensemble, "HistGradientBoosting" + suffix))
        record_fits(getattr(ensemble, "ExtraTrees" + suffix))
    record_fits(linear_model.Ridge)
    record_fits(linear_model.LogisticRegression)
    y = LABELS[task]
    cls = ArrayRegressor if task == "regression" else ArrayClassifier
    model = cls(method=method, random_state=0).fit(X, y)
    X_new = np.r_[X, 3 * X[::-1]].astype(np.float32).astype(float)
    expected = predict_outputs(fitted[0], X_new)
    if task == "regression":
        expected = np.ravel(expected) * y.std() + y.mean()
    assert_allclose(predict_outputs(model, X_new), expected, atol=1e-5)
    assert_allclose(predict_outputs(model, sparse.csr_array(X_new)), expected, atol=1e-5)


def test_boosting_keeps_the_frequent_columns_of_wide_one_hot_input():
    one_hot = sparse.hstack([sparse.eye_array(300), X[:, :1]], format="csr")
    model = ArrayRegressor(method="boosting", random_state=0).fit(one_hot, X[:, 0])
    assert model.score(one_hot, X[:, 0]) > 0.9


@pytest.mark.parametrize("cls", [skda.AutoAdaptClassifier, skda.AutoAdaptRegressor])
@pytest.mark.parametrize("repeats", [1, 70])
def test_default_auto_adapt_stores_no_scikit_learn_model(cls, repeats):
    data = make_shift(cls()).map(lambda X: np.tile(X, repeats))
    model = data.fit(cls(max_steps=10, random_state=0), y_target=data.make_partial_labels(20))
    assert b"sklearn" not in pickle.dumps(model)
