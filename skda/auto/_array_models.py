"""AutoAdapt's linear and tree models. scikit-learn fits them, and only arrays are kept."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy import sparse, special
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.utils.sparsefuncs import mean_variance_axis

from skda._data.containers import to_dense
from skda._numerics.tree_arrays import Tree, TreeArrays
from skda._utils.sklearn_compat import get_boosted_nodes, make_logistic_regression
from skda._utils.types import Estimator, Matrix, State

_MAX_BOOSTED_COLUMNS = 256
_MIN_EARLY_STOPPING_ROWS = 200
_VALIDATION_STRIDE = 7
_BOOSTING_PARAMS = {
    "learning_rate": 0.06,
    "max_leaf_nodes": 8,
    "max_features": 0.3,
    "l2_regularization": 5.0,
    "max_bins": 127,
    "n_iter_no_change": 15,
}
_MAX_FOREST_LEAVES = 1024


@dataclass(kw_only=True, eq=False, repr=False)
class _ArrayModel(BaseEstimator):
    """A model on encoded columns, whose raw scores are linear or a sum over trees."""

    method: Literal["linear", "boosting", "forest"] = "linear"
    random_state: int | None = None

    def _fit_scores(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> None:
        """``y`` holds class indices, or a column for each output."""
        self.n_features_in_ = X.shape[1]
        self.trees_: list[State] = []
        if self.method == "linear":
            # The margin of standardized columns grows with their number, and so must the penalty.
            variances = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
            alpha = max(1.0, float(variances.sum()) / 20)
            model: Estimator = Ridge(alpha, tol=1e-6)
            if y.ndim == 1:
                model = make_logistic_regression(alpha, max_iter=1000)
            model.fit(X, y, sample_weight=weights)
            self.coef_, self.intercept_ = np.atleast_2d(model.coef_), model.intercept_
            return
        X = X.astype(np.float32)
        if self.method == "forest":
            self.trees_, self.intercept_ = [self._fit_forest(X, y, weights).to_state()], 0.0
            return
        fits = [self._fit_boosting(X, labels, weights) for labels in np.atleast_2d(y.T)]
        self.trees_ = [trees.to_state() for trees, _ in fits]
        self.intercept_ = np.concatenate([baseline for _, baseline in fits])

    def _fit_forest(self, X: Matrix, y: np.ndarray, weights: np.ndarray | None) -> TreeArrays:
        forest: Estimator = ensemble.ExtraTreesClassifier(min_samples_leaf=2)
        if y.ndim == 2:
            forest = ensemble.ExtraTreesRegressor(min_samples_leaf=3, max_features="sqrt")
        forest.set_params(max_leaf_nodes=_MAX_FOREST_LEAVES, random_state=self.random_state)
        forest.fit(X, y.ravel() if y.size == len(y) else y, sample_weight=weights)
        trees = []
        for member in forest.estimators_:
            nodes = member.tree_
            left, right = nodes.children_left, nodes.children_right
            values = nodes.value.reshape(len(left), -1) / len(forest.estimators_)
            trees.append(Tree(left < 0, nodes.feature, nodes.threshold, left, right, values))
        return TreeArrays.from_trees(trees)

    def _fit_boosting(
        self, X: Matrix, y: np.ndarray, weights: np.ndarray | None
    ) -> tuple[TreeArrays, np.ndarray]:
        columns = np.arange(X.shape[1])
        if len(columns) > _MAX_BOOSTED_COLUMNS:  # the rarest of many one-hot columns are left out
            unset = X.min(axis=0) if isinstance(X, np.ndarray) else 0
            counts = np.ravel(np.sum(unset != X, axis=0))
            columns = np.sort(np.argsort(-counts, kind="stable")[:_MAX_BOOSTED_COLUMNS])
        X = to_dense(X[:, columns])
        is_classifier = isinstance(self, ClassifierMixin)
        model: Estimator = ensemble.HistGradientBoostingRegressor()
        if is_classifier:
            model = ensemble.HistGradientBoostingClassifier()
        model.set_params(**_BOOSTING_PARAMS, random_state=self.random_state)
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        if len(y) < _MIN_EARLY_STOPPING_ROWS:
            model.set_params(early_stopping=False, min_samples_leaf=5).fit(X, y, weights)
        else:
            rng = np.random.default_rng(self.random_state)
            order = np.lexsort([rng.random(len(y)), y])
            # The first sample of each class stays in the training part.
            has_predecessor = np.r_[False, np.diff(y[order]) == 0] | (not is_classifier)
            is_held_out = has_predecessor & (np.arange(len(y)) % _VALIDATION_STRIDE == 1)
            train, test = order[~is_held_out], order[is_held_out]
            model.set_params(early_stopping=True, max_iter=400).fit(
                X[train],
                y[train],
                weights[train],
                X_val=X[test],
                y_val=y[test],
                sample_weight_val=weights[test],
            )
        baseline, node_arrays = get_boosted_nodes(model)
        trees = [
            Tree(is_leaf, columns[features], thresholds, left, right, values[:, None])
            for is_leaf, features, thresholds, left, right, values in node_arrays
        ]
        return TreeArrays.from_trees(trees), baseline

    def _compute_scores(self, X: Matrix) -> np.ndarray:
        if self.method == "linear":
            return np.asarray(X @ self.coef_.T + self.intercept_)
        group_count = np.size(self.intercept_) // len(self.trees_)
        sums = [TreeArrays.from_state(trees).sum_leaves(X, group_count) for trees in self.trees_]
        return np.asarray(np.hstack(sums) + self.intercept_)


class ArrayClassifier(ClassifierMixin, _ArrayModel):
    """Logistic regression, small boosted trees or extremely randomized trees, stored as arrays."""

    def fit(self, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        self._fit_scores(X, class_indices, sample_weight)
        return self

    def predict_proba(self, X: Matrix) -> np.ndarray:
        scores = self._compute_scores(X)
        if self.method == "forest":
            return np.asarray(scores / scores.sum(axis=1, keepdims=True))
        if len(self.classes_) == 2:
            scores = np.c_[np.zeros(len(scores)), scores]
        return np.asarray(special.softmax(scores, axis=1))

    def predict(self, X: Matrix) -> np.ndarray:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


class ArrayRegressor(RegressorMixin, _ArrayModel):
    """Ridge regression, small boosted trees or extremely randomized trees, stored as arrays."""

    def fit(self, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        # Standardized outputs weigh equally in a forest, and keep their precision in float32.
        y = y.reshape(len(y), -1)
        self.y_mean_, self.y_scale_ = y.mean(axis=0), y.std(axis=0)
        standardized = (y - self.y_mean_) / np.where(self.y_scale_ > 0, self.y_scale_, 1)
        self._fit_scores(X, standardized, sample_weight)
        return self

    def predict(self, X: Matrix) -> np.ndarray:
        y: np.ndarray = self._compute_scores(X) * self.y_scale_ + self.y_mean_
        return y.ravel() if y.shape[1] == 1 else y
