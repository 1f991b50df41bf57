"""Fixtures of the stored format: small fitted models that every later release must open.

`PYTHONPATH=tests python -m stored_models` adds the models that the current format's fixture lacks,
and adds their keys to the format's snapshot. It never replaces a stored model or removes a key.
The fixtures name the classes of this module, so those must keep their names.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from helpers import (
    get_all_estimators,
    is_auto,
    is_shallow,
    make_shift,
    make_small_estimator,
    to_mixed_frame,
)
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.preprocessing import StandardScaler

import skda
from skda._core.persistence import FORMAT_VERSION
from skda.base import BaseAdapter
from skda.model_selection import TargetSearchCV
from skda.nn import CNN, MLP, Backbone, inverse_decay

FIXTURE_DIRECTORY = Path(__file__).with_name("stored")
KEY_SNAPSHOT = FIXTURE_DIRECTORY / f"keys-{FORMAT_VERSION}.txt"
TINY_NETWORK = {"max_steps": 5, "hidden_layer_sizes": 3, "critic_layer_sizes": 2, "n_networks": 1}


class Linear(BaseEstimator):
    """Replaces scikit-learn's models, whose pickles depend on its version."""

    def _solve(self, X, Y, weights):
        root = np.sqrt(np.ones(len(X)) if weights is None else weights)[:, None]
        self.coef_ = np.linalg.lstsq(root * self._add_intercept(X), root * Y, rcond=1e-3)[0]
        return self

    def _add_intercept(self, X):
        return np.c_[np.nan_to_num(np.asarray(X, float)), np.ones(len(X))]


class LinearRegressor(RegressorMixin, Linear):
    def fit(self, X, y, sample_weight=None):
        return self._solve(X, np.reshape(y, (-1, 1)), sample_weight)

    def predict(self, X):
        return (self._add_intercept(X) @ self.coef_).ravel()


class LinearClassifier(ClassifierMixin, Linear):
    def fit(self, X, y, sample_weight=None):
        self.classes_ = np.unique(y)
        return self._solve(X, np.asarray(y)[:, None] == self.classes_, sample_weight)

    def predict_proba(self, X):
        odds = np.exp(3 * self._add_intercept(X) @ self.coef_)
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def get_predictions(model, X):
    """The predictions for `X` as target samples and as source samples."""
    names = (
        "predict_interval",
        "predict_set",
        "predict_proba" if is_classifier(model) else "predict",
    )
    name = next(name for name in names if hasattr(model, name))
    return [getattr(predictor, name)(X) for predictor in (model, model.as_source())]


def to_input(stored_input):
    """Data frames are stored as dicts, as their pickles depend on the version of pandas."""
    return pd.DataFrame(stored_input) if isinstance(stored_input, dict) else stored_input


def load_fixture(name):
    return pickle.loads(gzip.decompress((FIXTURE_DIRECTORY / f"{name}.pickle.gz").read_bytes()))


def fit_every_estimator():
    for cls in get_all_estimators():
        model = make_small_estimator(cls)
        data = make_shift(model, 30, 24)
        if is_shallow(model):
            model.estimator = LinearClassifier() if is_classifier(model) else LinearRegressor()
        elif not is_auto(model):
            model.hidden_layer_sizes = 3
            if hasattr(model, "critic"):
                model.critic_layer_sizes = 2
            data = data.map(to_mixed_frame)
        X = data.X_target[:6]
        yield cls.__name__, data.fit(model), X.to_dict("list") if hasattr(X, "columns") else X


def fit_on_images():
    X, y = np.random.default_rng(0).integers(256, size=(12, 4, 4), dtype=np.uint8), [0, 1] * 6
    backbone = Backbone(torch.nn.Conv2d(3, 2, 3), size=4)
    for name, params in {
        "CNN": {},
        "frozen": {"encoder": backbone},
        "tuned": {"encoder": backbone, "encoder_learning_rate": 1e-3},
        "CNN as encoder": {"encoder": CNN((1, 4, 4), width=2)},
    }.items():
        yield name, skda.DANNClassifier(**TINY_NETWORK, **params).fit(X, y, X_target=X // 2), X[:3]


def fit_on_strings():
    """Models with string conversions, outlier bounds, embeddings and calibration."""
    weights = np.random.default_rng(0).lognormal(3, 1.5, 420).round(1)
    X = pd.DataFrame({"shop": [f"s{i % 70}" for i in range(420)], "weight": weights})
    X["weight"] = [f"{weight} kg" for weight in np.where(X.index % 30, weights, -999)]
    X_new = {"shop": ["s1", " S2", "new", None], "weight": ["20 kg", "-999 kg", "n/a", "1e12 kg"]}
    for model, columns in (
        (skda.DANNRegressor(**TINY_NETWORK | {"max_steps": 20}), ["shop", "weight"]),
        (skda.CORALRegressor(estimator=LinearRegressor()), ["shop", "weight"]),
        (skda.KLIEPRegressor(estimator=LinearRegressor()), ["weight"]),
    ):
        model.fit(X[columns][:280], np.log(weights[:280]), X_target=X[columns][280:])
        yield f"{type(model).__name__} on strings", model, {name: X_new[name] for name in columns}


def fit_compositions():
    data = make_shift(LinearRegressor(), 30, 24)
    coral = skda.CORALRegressor(estimator=LinearRegressor())
    user_parts = {"encoder": MLP((4, 3), dropout=0.1), "learning_rate_schedule": inverse_decay}
    for name, model in {
        "user parts": skda.DANNRegressor(**TINY_NETWORK, **user_parts),
        "AutoAdapt with a wrapped model": skda.AutoAdaptRegressor(candidates=[LinearRegressor()]),
        "ResidualCorrection with labels": skda.ResidualCorrectionRegressor(
            estimator=LinearRegressor()
        ),
        "TargetSearchCV": TargetSearchCV(coral, {"regularization": [0.1]}, cv=2),
    }.items():
        yield name, data.fit(model, y_target=data.y_target), data.X_target[:6]


def fit_conformal_regressor():
    """With enough samples for the model of the error's scale."""
    data = make_shift(LinearRegressor())
    data = data.replace(y=data.y + np.sin(7 * data.X[:, 0]))
    model = skda.ConformalRegressor(estimator=LinearRegressor())
    yield "ConformalRegressor with an error scale", data.fit(model), 3 * data.X_target[:6]


def fit_array_models():
    """AutoAdapt's built-in candidates, which hold no scikit-learn model."""
    data = make_shift(LinearClassifier(), 30, 24)
    for method, strategy in (("linear", "trend"), ("boosting", "recency"), ("forest", "recency")):
        model = skda.auto.TemporalClassifier(
            estimator=skda.auto.ArrayClassifier(method=method),
            encode=True,
            strategy=strategy,
            index_columns=3,
        )
        yield f"ArrayClassifier, {method}", data.fit(model), data.X_target[:6]


def fit_all():
    generators = (
        fit_every_estimator,
        fit_on_images,
        fit_on_strings,
        fit_compositions,
        fit_array_models,
        fit_conformal_regressor,
    )
    return [entry for generate in generators for entry in generate()]


def fit_version_dependent_models():
    """Models that hold scikit-learn's, and so are checked for their keys but not stored."""
    data = make_shift(LinearRegressor(), 30, 24)
    scorer = skda.metrics.make_target_scorer("importance_weighted", data.X_target)
    cida = skda.CIDARegressor(**TINY_NETWORK)
    booster = skda.KMMRegressor(estimator=HistGradientBoostingRegressor(max_iter=1), shrinkage=0)
    return [
        scorer,
        data.map(to_mixed_frame).fit(booster),
        data.fit(cida, domain=np.arange(30), domain_target=np.arange(24)),
        data.fit(skda.make_pipeline(StandardScaler(), cida.set_params(index_columns=0))),
    ]


def iter_state_keys(value, path=""):
    """The path of every literal key and private attribute that skda writes into a pickle."""
    if isinstance(value, BaseAdapter):
        state = value.__getstate__()
        yield from (f"undeclared {name}" for name in state["attributes"] if name.startswith("_"))
        yield from iter_state_keys(state["declared"], "state")
        yield from iter_state_keys(list(state["attributes"].values()), None)
    elif type(value).__module__.startswith("skda"):
        inherited = vars(torch.nn.Module()) if isinstance(value, torch.nn.Module) else {}
        names = [name for name in vars(value) if name not in inherited]
        if isinstance(value, torch.nn.Module):
            names += [*value._parameters, *value._buffers, *value._modules]
        elif isinstance(value, BaseEstimator):
            names = [name for name in names if name.startswith("_") or name.endswith("_")]
        yield from (f"{type(value).__name__}.{name}" for name in names)
        yield from iter_state_keys(list(vars(value).values()), None)
    elif isinstance(value, torch.nn.Module):
        yield from iter_state_keys(list(value.children()), None)
    elif isinstance(value, dict):
        for key, item in value.items():
            # Some dictionaries are keyed by the user's column names or indices.
            is_literal = path and isinstance(key, str) and not path.endswith("category_layout")
            item_path = f"{path}.{key}" if is_literal else path
            if is_literal:
                yield item_path
            yield from iter_state_keys(item, item_path)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iter_state_keys(item, path)


def get_state_keys(models):
    return sorted(set(iter_state_keys(models, None)))


def write_fixtures():
    path = FIXTURE_DIRECTORY / f"models-{FORMAT_VERSION}.pickle.gz"
    fixture = load_fixture(f"models-{FORMAT_VERSION}") if path.exists() else {}
    entries = fit_all()
    for name, model, X in entries:
        fixture.setdefault(name, (pickle.dumps(model), X, get_predictions(model, to_input(X))))
    path.write_bytes(gzip.compress(pickle.dumps(fixture)))
    models = [model for _, model, _ in entries] + fit_version_dependent_models()
    keys = KEY_SNAPSHOT.read_text().splitlines() if KEY_SNAPSHOT.exists() else []
    KEY_SNAPSHOT.write_text("\n".join(sorted({*keys, *get_state_keys(models)})) + "\n")


if __name__ == "__main__":
    import stored_models  # so that the pickles name this module, and not __main__

    stored_models.write_fixtures()
