"""Small datasets and estimators that the tests share."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_moons

import skda
from skda._utils.types import UserData
from skda.base import BaseAdapter
from skda.deep._estimators.base import BaseDeep
from skda.shallow._base import BaseShallow

SMALL_PARAMS = {
    "max_steps": 20,
    "n_networks": 2,
    "hidden_layer_sizes": (16,),
    "dropout": 0.05,
    "batch_size": 32,
    "learning_rate": 0.02,
    "device": "cpu",
    "index_columns": 3,
    "self_train": True,
    "n_windows": 2,
    "random_state": 0,
}
_GPU_TOLERANCE = 2e-3


def make_small_estimator(cls, **params):
    """A seeded estimator with those of ``SMALL_PARAMS`` that it has, overridden by ``params``."""
    model = cls()
    if is_auto(model):  # the default candidates are tested in tests/auto
        suffix = cls.__name__.removeprefix("AutoAdapt")
        deep = make_small_estimator(getattr(skda, "DANN" + suffix))
        wrapper_class = getattr(skda, "NeighborWeighted" + suffix)
        # shrinkage="auto" cross-validates the network, which makes a fit four times slower.
        wrapper = make_small_estimator(wrapper_class, estimator=deep, shrinkage=0)
        return cls(candidates=[deep, wrapper], random_state=0).set_params(**params)
    parameter_names = model.get_params().keys()
    small_params = {name: value for name, value in SMALL_PARAMS.items() if name in parameter_names}
    return model.set_params(**small_params | params)


def set_max_steps(model, steps=80):
    if is_auto(model):
        set_max_steps(model.candidates[0], steps)  # the second candidate wraps this object
    return model.set_params(max_steps=steps) if is_deep(model) else model


def get_all_estimators():
    """Every estimator class that skda exports, so that a new one is tested without being listed."""
    exports = (getattr(skda, name) for name in skda.__all__)
    return [cls for cls in exports if isinstance(cls, type) and issubclass(cls, BaseAdapter)]


def is_deep(model):
    return isinstance(model, BaseDeep)


def is_shallow(model):
    return isinstance(model, BaseShallow)


def is_indexed(model):
    return hasattr(model, "index_scale")


def is_self_training(model):
    return isinstance(model, skda.SelfTrainingClassifier)


def is_auto(model):
    return hasattr(model, "candidates")


def needs_target_labels(model):
    return getattr(model, "_needs_target_labels", False)


def is_baseline(model):
    return isinstance(model, skda.SourceOnlyClassifier | skda.SourceOnlyRegressor)


def predict_outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_predictions_close(actual, expected, atol=0):
    """With ``--device cuda`` the tolerance is wider, as unpickled models predict on the CPU."""
    if SMALL_PARAMS["device"] != "cpu":
        atol = _GPU_TOLERANCE
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


@dataclass(frozen=True)
class ShiftedData:
    """Source and target samples. ``y_target`` holds the true labels of all target samples."""

    X: UserData
    y: UserData
    X_target: UserData
    y_target: UserData

    def replace(self, **changes):
        return replace(self, **changes)

    def map(self, function):
        return self.replace(X=function(self.X), X_target=function(self.X_target))

    def fit(self, model, **params):
        params = self.get_required_params(model) | params
        return clone(model).fit(self.X, self.y, X_target=self.X_target, **params)

    def get_required_params(self, model):
        """Labels of every fourth target sample, if ``model`` requires ``y_target``."""
        if not needs_target_labels(model):
            return {}
        labels = np.full(np.shape(self.y_target), None)
        labels[::4] = np.asarray(self.y_target)[::4]
        return {"y_target": labels}

    def predict_outputs(self, model, **params):
        return predict_outputs(self.fit(model, **params), self.X_target)

    def score(self, model, **params):
        return self.fit(model, **params).score(self.X_target, self.y_target)

    def make_partial_labels(self, count=8):
        """The first ``count`` target labels, and ``None`` for the other samples."""
        labels = np.full(len(self.y_target), None)
        labels[:count] = self.y_target[:count]
        return labels


def make_shift(model, n_source=120, n_target=90):
    """Four columns: the first two determine the label, and the last two are shifted.

    The values are multiples of 0.25, which every floating-point type represents exactly.
    """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_source + n_target, 4))
    X[n_source:, 2:] += 1
    X = np.round(4 * X) / 4
    y = X[:, 0] + X[:, 1] / 2
    if is_classifier(model):
        y = (y > 0).astype(int)
    return ShiftedData(X[:n_source], y[:n_source], X[n_source:], y[n_source:])


def to_frame(X):
    return pd.DataFrame(X, columns=list("abcd"))


def to_mixed_frame(X):
    """Columns of floats (a), strings (b), floats (c) and booleans (d); b and c miss some values."""
    frame = to_frame(X)
    strings = np.where(frame.b > 0, "high", "low").astype(object)
    strings[::11] = None
    return frame.assign(b=strings, c=frame.c.where(frame.index % 7 > 0), d=frame.d > 0.5)


def make_rotated_moons(degrees=35, n=300):
    angle = np.radians(degrees)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    X, y = make_moons(n, noise=0.05, random_state=0)
    X_target, y_target = make_moons(n, noise=0.05, random_state=1)
    X_target = (X_target - X_target.mean(axis=0)) @ rotation
    return ShiftedData(X - X.mean(axis=0), y, X_target, y_target)
