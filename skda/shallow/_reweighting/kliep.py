"""The Kullback-Leibler importance estimation procedure."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from skda._utils.parameters import estimator
from skda._utils.random_state import Seed
from skda._utils.sklearn_compat import validate_params
from skda._utils.threadpools import limit_scipy_threads
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._reweighting.density_ratio import (
    KERNEL_CONSTRAINTS,
    BaseKernelRatio,
    Design,
    KernelRatioModel,
)
from skda.shallow._validation import validate_solver_inputs


@validate_params(KERNEL_CONSTRAINTS)
@limit_scipy_threads()
def kliep_weights(
    X: ArrayLike,
    X_target: ArrayLike,
    *,
    n_centers: int = 100,
    bandwidth: float | str = "auto",
    random_state: Seed = None,
) -> np.ndarray:
    """Source weights of mean 1 that maximize the likelihood of the target samples.

    The ratio is fitted on up to 5000 samples per domain. See :class:`KLIEPClassifier` for the
    parameters.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    model = KernelRatioModel(X, X_target, n_centers, bandwidth, random_state)
    bandwidth, *smaller_bandwidths = model.bandwidths
    best_score = _cross_validate(model, bandwidth) if smaller_bandwidths else 0.0
    for candidate in smaller_bandwidths:
        if (score := _cross_validate(model, candidate)) < best_score:
            break
        bandwidth, best_score = candidate, score
    coefficients = _fit_coefficients(model.make_design(bandwidth), tolerance=1e-6)
    return model.predict(X, bandwidth, coefficients)


def _cross_validate(model: KernelRatioModel, bandwidth: float) -> float:
    """The held-out log-likelihood."""
    log_likelihood = 0.0
    for train, test in model.iter_folds(bandwidth):
        coefficients = _fit_coefficients(train, tolerance=1e-4)
        coefficients[0] += 0.01  # a floor on the ratio, or one outlier would select the bandwidth
        ratios = test.target @ coefficients / (test.source @ coefficients).mean()
        log_likelihood += np.log(ratios).mean()
    return log_likelihood


def _fit_coefficients(design: Design, tolerance: float) -> np.ndarray:
    """Maximize the target's mean log ratio, subject to coefficients >= 0 and a source mean of 1."""
    # A kernel far from the source would have mean 0 there, and an unbounded coefficient.
    source_means = np.maximum(design.source.mean(axis=0), 0.1 / len(design.source))
    basis = design.target / source_means

    def compute_loss(mixture: np.ndarray) -> tuple[float, np.ndarray]:
        # The Lagrange multiplier of the mean constraint is 1, which leaves only the bounds.
        ratios = basis @ mixture + 1e-10
        return mixture.sum() - np.log(ratios).mean(), 1 - (1 / ratios) @ basis / len(ratios)

    initial = np.full(len(source_means), 1 / len(source_means))
    bounds, options = optimize.Bounds(0, np.inf), {"ftol": tolerance}
    mixture = optimize.minimize(compute_loss, initial, jac=True, bounds=bounds, options=options).x
    return np.asarray(mixture / mixture.sum() / source_means)


@estimator
class _KLIEP(BaseKernelRatio):
    """
    References
    ----------
    Sugiyama et al., "Direct Importance Estimation for Covariate Shift Adaptation", Annals of the
    Institute of Statistical Mathematics 60, 2008.
    """

    def _estimate_ratios(self, X: np.ndarray, X_target: np.ndarray, seed: Seed) -> np.ndarray:
        params = self._get_solver_params(KERNEL_CONSTRAINTS)
        return kliep_weights(X, X_target, random_state=seed, **params)


@estimator
class KLIEPClassifier(_KLIEP, ShallowClassifier):
    """Classifier on source samples weighted to maximize the likelihood of the target samples.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(500, noise=0.1, factor=0.3, random_state=0)
    >>> model = KLIEPClassifier(random_state=0).fit(X, y, X_target=abs(X))
    >>> model.score(abs(X), y) > 0.85
    True
    """


@estimator
class KLIEPRegressor(_KLIEP, ShallowRegressor):
    """Regressor on source samples weighted to maximize the likelihood of the target samples.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("moons", "covariate", regression=True, random_state=0)
    >>> model = task.fit(KLIEPRegressor(random_state=0))
    >>> task.score(model) > 0.2
    True
    """
