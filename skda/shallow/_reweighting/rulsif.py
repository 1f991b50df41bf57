"""Relative unconstrained least-squares importance fitting."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skda._utils.parameters import AUTO, FRACTION, POSITIVE, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sklearn_compat import validate_params
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._reweighting.density_ratio import (
    KERNEL_CONSTRAINTS,
    BaseKernelRatio,
    Design,
    KernelRatioModel,
)
from skda.shallow._validation import validate_solver_inputs

_RIDGE_GRID = 10.0 ** np.arange(1, -5, -1)
_CONSTRAINTS: Constraints = {
    **KERNEL_CONSTRAINTS,
    "alpha": [FRACTION],
    "regularization": [POSITIVE, AUTO],
}


@validate_params(_CONSTRAINTS)
def rulsif_weights(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    alpha: float = 0.1,
    n_centers: int = 100,
    bandwidth: float | str = "auto",
    regularization: float | str = "auto",
    random_state: Seed = None,
) -> np.ndarray:
    """Source weights of mean 1, proportional to ``p_t / (alpha p_t + (1 - alpha) p_s)``.

    ``alpha=0`` is uLSIF. The ratio is fitted on up to 5000 samples per domain. Negative ratios are
    set to 0; the paper sets negative coefficients to 0 instead, which flattens the ratio. See
    :class:`RuLSIFClassifier` for the parameters.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    model = KernelRatioModel(X, X_target, n_centers, bandwidth, random_state)
    ridges = _RIDGE_GRID if regularization == "auto" else np.array([float(regularization)])
    losses = np.zeros((len(model.bandwidths), len(ridges)))
    for index, candidate in enumerate(model.bandwidths):
        for train, test in model.iter_folds(candidate):
            losses[index] += _compute_losses(test, alpha, _fit_coefficients(train, alpha, ridges))
    bandwidth_index, ridge_index = np.unravel_index(losses.argmin(), losses.shape)
    bandwidth = model.bandwidths[bandwidth_index]
    coefficients = _fit_coefficients(model.make_design(bandwidth), alpha, ridges[[ridge_index]])
    return model.predict(X, bandwidth, coefficients[:, 0])


def _fit_coefficients(design: Design, alpha: float, ridges: np.ndarray) -> np.ndarray:
    """A column of coefficients for each ridge penalty."""
    source, target = design
    gram = alpha * target.T @ target / len(target) + (1 - alpha) * source.T @ source / len(source)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    rotated = (target.mean(axis=0) @ eigenvectors)[:, None] / (eigenvalues[:, None] + ridges)
    return np.asarray(eigenvectors @ rotated)


def _compute_losses(design: Design, alpha: float, coefficients: np.ndarray) -> np.ndarray:
    """The loss of each column of coefficients at its optimal scale, as weights are normalized."""
    source, target = ((basis @ coefficients).clip(0) for basis in design)
    mean_square = alpha * np.square(target).mean(0) + (1 - alpha) * np.square(source).mean(0)
    return np.asarray(-(target.mean(0) ** 2) / np.maximum(2 * mean_square, 1e-300))


@estimator
class _RuLSIF(BaseKernelRatio):
    """
    Parameters
    ----------
    alpha : float
        Weight of the target density in the denominator, which bounds the ratio by ``1 / alpha``.
        0 is uLSIF.
    regularization : float or "auto"
        Ridge penalty on the coefficients. ``"auto"`` selects it together with the bandwidth.

    References
    ----------
    Yamada et al., "Relative Density-Ratio Estimation for Robust Distribution Comparison",
    NeurIPS 2011.
    """

    alpha: float = 0.1
    regularization: float | str = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS

    def _estimate_ratios(self, X: np.ndarray, X_target: np.ndarray, seed: Seed) -> np.ndarray:
        params = self._get_solver_params(_CONSTRAINTS)
        return rulsif_weights(X, X_target, random_state=seed, **params)


@estimator
class RuLSIFClassifier(_RuLSIF, ShallowClassifier):
    """Classifier on source samples weighted by a least-squares fit of the density ratio.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(500, noise=0.1, factor=0.3, random_state=0)
    >>> model = RuLSIFClassifier(random_state=0).fit(X, y, X_target=abs(X))
    >>> model.score(abs(X), y) > 0.85
    True
    """


@estimator
class RuLSIFRegressor(_RuLSIF, ShallowRegressor):
    """Regressor on source samples weighted by a least-squares fit of the density ratio.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("moons", "covariate", regression=True, random_state=0)
    >>> model = task.fit(RuLSIFRegressor(random_state=0))
    >>> task.score(model) > 0.2
    True
    """
