"""Affine maps that give the source the target's mean and covariance: CORAL and linear OT."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skda._numerics.matrices import compute_matrix_power, compute_mean_and_covariance
from skda._utils.parameters import AUTO, NON_NEGATIVE, Constraints, estimator
from skda._utils.sklearn_compat import validate_params
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._feature_mapping.base import Affine, BaseFeatureMapping
from skda.shallow._validation import validate_solver_inputs

_CONSTRAINTS: Constraints = {"regularization": [NON_NEGATIVE, AUTO]}


@validate_params(_CONSTRAINTS)
def coral_map(X: ArrayLike, X_target: ArrayLike, *, regularization: float | str = 0.0) -> Affine:
    """The map that whitens source samples, then gives them the target's covariance and mean.

    Examples
    --------
    >>> import numpy as np
    >>> coral_map([[0], [2]], [[10], [16]])(np.array([[0], [1]])).round(6)
    array([[10.],
           [13.]])
    """
    return _match_moments(X, X_target, regularization, _compute_coral_matrix)


@validate_params(_CONSTRAINTS)
def linear_ot_map(
    X: ArrayLike, X_target: ArrayLike, *, regularization: float | str = 0.0
) -> Affine:
    """The Monge map between Gaussians: it matches mean and covariance with least displacement."""
    return _match_moments(X, X_target, regularization, _compute_monge_matrix)


def _compute_coral_matrix(covariance: np.ndarray, target_covariance: np.ndarray) -> np.ndarray:
    whitening = compute_matrix_power(covariance, -0.5)
    return np.asarray(whitening @ compute_matrix_power(target_covariance, 0.5))


def _compute_monge_matrix(covariance: np.ndarray, target_covariance: np.ndarray) -> np.ndarray:
    root = compute_matrix_power(covariance, 0.5)
    whitening = compute_matrix_power(covariance, -0.5)
    cross_root = compute_matrix_power(root @ target_covariance @ root, 0.5)
    return np.asarray(whitening @ cross_root @ whitening)


def _match_moments(
    X: ArrayLike,
    X_target: ArrayLike,
    regularization: float | str,
    compute_matrix: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Affine:
    X, X_target = validate_solver_inputs(X, X_target)
    mean, covariance = compute_mean_and_covariance(X)
    target_mean, target_covariance = compute_mean_and_covariance(X_target)
    if regularization == "auto":
        total_variance = (covariance.trace() + target_covariance.trace()) / 2
        regularization = total_variance / min(len(X), len(X_target))
    ridge = float(regularization) * np.eye(len(mean))
    matrix = compute_matrix(covariance + ridge, target_covariance + ridge)
    return Affine(matrix, target_mean - mean @ matrix)


@estimator
class _CovarianceMapping(BaseFeatureMapping):
    """
    Parameters
    ----------
    regularization : float or "auto"
        Added to the diagonal of both covariances of the standardized columns. ``"auto"`` is the
        total variance divided by the smaller domain's sample count, about their estimation error.
    """

    regularization: float | str = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS


@estimator
class _CORAL(_CovarianceMapping):
    """
    References
    ----------
    Sun et al., "Return of Frustratingly Easy Domain Adaptation", AAAI 2016.
    """

    def _fit_mapping(self, X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator) -> object:
        return {"source": tuple(coral_map(X, X_target, regularization=self.regularization))}


@estimator
class CORALClassifier(_CORAL, ShallowClassifier):
    """Classifier on source samples recolored to the target's mean and covariance.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0)
    >>> model = task.fit(CORALClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """


@estimator
class CORALRegressor(_CORAL, ShallowRegressor):
    """Regressor on source samples recolored to the target's mean and covariance.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> model = task.fit(CORALRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """


@estimator
class _LinearOT(_CovarianceMapping):
    """
    References
    ----------
    Flamary et al., "Concentration Bounds for Linear Monge Mapping Estimation and Optimal Transport
    Domain Adaptation", 2019.
    """

    def _fit_mapping(self, X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator) -> object:
        return {"source": tuple(linear_ot_map(X, X_target, regularization=self.regularization))}


@estimator
class LinearOTClassifier(_LinearOT, ShallowClassifier):
    """Classifier on source samples under the optimal transport map between Gaussian fits.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0)
    >>> model = task.fit(LinearOTClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """


@estimator
class LinearOTRegressor(_LinearOT, ShallowRegressor):
    """Regressor on source samples under the optimal transport map between Gaussian fits.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> model = task.fit(LinearOTRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """
