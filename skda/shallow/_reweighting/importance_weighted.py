"""Importance weights from a domain classifier."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skda._numerics.domain_classifier import estimate_density_ratio
from skda._numerics.matrices import sample_rows
from skda._utils.parameters import Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sklearn_compat import HasMethods, validate_params
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._reweighting.base import BaseReweighting
from skda.shallow._validation import validate_solver_inputs

_MAX_TARGET_SAMPLES = 40_000  # no fold's classifier would be trained on more
_CLASSIFIER = [HasMethods(["fit", "predict_proba"]), HasMethods(["fit", "decision_function"]), None]


@validate_params({"classifier": _CLASSIFIER})
def classifier_weights(
    X: ArrayLike, X_target: ArrayLike, *, classifier: Any = None, random_state: Seed = None
) -> np.ndarray:
    """Source weights of mean 1: each sample's calibrated, out-of-fold odds of the target domain.

    The default ``classifier`` stacks logistic regression and boosted trees. Weights are truncated
    at the square root of the number of samples.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    rng = np.random.default_rng(random_state)
    if len(X_target) > _MAX_TARGET_SAMPLES:
        X_target = sample_rows(X_target, _MAX_TARGET_SAMPLES, rng)
    return estimate_density_ratio(X, X_target, rng, classifier).compute_weights()


@estimator
class _ImportanceWeighted(BaseReweighting):
    """
    Parameters
    ----------
    domain_classifier : classifier or None
        Predicts the domain from standardized, encoded columns. ``None`` stacks logistic regression
        and boosted trees.

    References
    ----------
    Bickel et al., "Discriminative Learning for Differing Training and Test Distributions",
    ICML 2007.
    """

    domain_classifier: Any = None

    _parameter_constraints: ClassVar[Constraints] = {"domain_classifier": _CLASSIFIER}

    def _estimate_ratios(self, X: np.ndarray, X_target: np.ndarray, seed: Seed) -> np.ndarray:
        return classifier_weights(X, X_target, classifier=self.domain_classifier, random_state=seed)


@estimator
class ImportanceWeightedClassifier(_ImportanceWeighted, ShallowClassifier):
    """Classifier on source samples weighted by the odds of a domain classifier.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(500, noise=0.1, factor=0.3, random_state=0)
    >>> model = ImportanceWeightedClassifier(random_state=0).fit(X, y, X_target=abs(X))
    >>> model.score(abs(X), y) > 0.85
    True
    """


@estimator
class ImportanceWeightedRegressor(_ImportanceWeighted, ShallowRegressor):
    """Regressor on source samples weighted by the odds of a domain classifier.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("moons", "covariate", regression=True, random_state=0)
    >>> model = task.fit(ImportanceWeightedRegressor(random_state=0))
    >>> task.score(model) > 0.2
    True
    """
