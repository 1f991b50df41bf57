import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from skda.uncertainty._metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS, Predictions

BINARY_NAMES = {"precision", "recall", "f1", "roc_auc"}


class IdentityClassifier(ClassifierMixin, BaseEstimator):
    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


class IdentityRegressor(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("name", CLASSIFICATION_METRICS)
@given(seed=st.integers(0, 9), class_count=st.integers(2, 3))
def test_classification_metric_equals_scikit_learn(name, seed, class_count):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 4, size=(30, class_count))  # gives tied probabilities
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    y, weights = np.arange(30) % class_count, rng.random(30)
    model = IdentityClassifier()
    model.classes_ = np.arange(class_count)
    suffix = "_ovr" if name == "roc_auc" else "_macro"
    scorer = metrics.get_scorer(name + suffix * (name in BINARY_NAMES and class_count > 2))
    score = CLASSIFICATION_METRICS[name].bind(Predictions(probabilities, model.predict(counts)))
    expected = scorer(model, probabilities, y, sample_weight=weights)
    assert score(y, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", REGRESSION_METRICS)
@pytest.mark.parametrize("output_count", [1, 3])
def test_regression_metric_equals_scikit_learn(name, output_count):
    rng = np.random.default_rng(0)
    y, outputs = rng.normal(size=(2, 30, output_count))
    weights = rng.random(30)
    score = REGRESSION_METRICS[name].bind(Predictions(outputs, np.zeros(30, int)))
    expected = metrics.get_scorer(name)(IdentityRegressor(), outputs, y, sample_weight=weights)
    assert score(y, weights) == pytest.approx(expected)
