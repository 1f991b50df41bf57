"""Barycentric mapping by optimal transport."""

from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import pairwise_distances_argmin

from skda._data.domain import Domain
from skda._numerics.kernels import compute_squared_distances
from skda._numerics.solver_selection import SOLVERS, Solver
from skda._numerics.transport import (
    compute_class_regularized_plan,
    compute_cost_scale,
    compute_entropic_plan,
    compute_exact_plan,
    iter_transport_batches,
)
from skda._utils.parameters import NON_NEGATIVE, POSITIVE, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sampling import sample_indices
from skda._utils.sklearn_compat import StrOptions, validate_params
from skda.shallow._base import FitContext, ShallowClassifier, ShallowRegressor
from skda.shallow._feature_mapping.base import BaseFeatureMapping
from skda.shallow._validation import validate_solver_inputs

Transport = Literal["exact", "entropic", "class"]

_BATCH_SIZE = 800
_MAX_ANCHORS = 5000
_CONSTRAINTS: Constraints = {
    "transport": [StrOptions(set(get_args(Transport)))],
    "regularization": [POSITIVE],
    "class_regularization": [NON_NEGATIVE],
    "solver": [SOLVERS],
}


@validate_params(_CONSTRAINTS)
def ot_mapped(
    X: ArrayLike,
    X_target: ArrayLike,
    y: ArrayLike | None = None,
    *,
    transport: Transport = "exact",
    regularization: float = 0.05,
    class_regularization: float = 0.05,
    sample_weight: ArrayLike | None = None,
    solver: Solver = "auto",
    random_state: Seed = None,
) -> np.ndarray:
    """Map each source sample to the barycenter of the target samples it is transported to.

    ``transport="class"`` requires the source classes ``y``. See :class:`OTMappingClassifier` for
    the parameters.

    Examples
    --------
    >>> ot_mapped([[0], [1], [2]], [[12], [10], [11]]).ravel().round(6)
    array([10., 11., 12.])
    """
    X, X_target = validate_solver_inputs(X, X_target)
    if transport == "class" and np.asarray(y).shape != (len(X),):
        raise ValueError(
            f"transport='class' requires y of shape ({len(X)},), got shape {np.asarray(y).shape}. "
            "Pass the class of each sample of X."
        )
    rng = np.random.default_rng(random_state)
    barycenter_sums = np.zeros_like(X)
    batch_counts = np.zeros((len(X), 1))
    cost_scale = compute_cost_scale(X, X_target)
    for rows, columns in iter_transport_batches(len(X), len(X_target), solver, _BATCH_SIZE, rng):
        cost = compute_squared_distances(X[rows], X_target[columns]) / cost_scale
        weights = None if sample_weight is None else np.asarray(sample_weight, float)[rows]
        if transport == "exact":
            plan = compute_exact_plan(cost, weights)
        elif transport == "entropic":
            plan = compute_entropic_plan(cost, regularization, weights)
        else:
            _, classes = np.unique(np.asarray(y)[rows], return_inverse=True)
            plan = compute_class_regularized_plan(
                cost, classes, regularization, class_regularization, weights
            )
        barycenter_sums[rows] += plan @ X_target[columns] / plan.sum(axis=1)[:, None]
        batch_counts[rows] += 1
    return np.asarray(barycenter_sums / batch_counts)


@estimator
class _OTMapping(BaseFeatureMapping):
    """
    Parameters
    ----------
    transport : {"exact", "entropic", "class"}
        The unregularized plan, the Sinkhorn plan, or (for classifiers) the Sinkhorn plan with a
        group-sparsity penalty, under which each target sample receives mass from few classes.
    regularization : float
        Entropic regularization, relative to the mean squared distance between the centered domains.
    solver : {"auto", "exact", "approximate"}
        One plan between all samples, at most 10,000 per domain, or plans between random batches
        of 800. ``"auto"`` is exact up to 2500 samples.

    References
    ----------
    Courty et al., "Optimal Transport for Domain Adaptation", IEEE Transactions on Pattern Analysis
    and Machine Intelligence 39, 2017.
    """

    transport: Transport = "entropic"
    regularization: float = 0.05
    solver: Solver = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        X, X_target = self._encode_and_scale_domains(source, target, context.rng)
        params = self._get_solver_params(_CONSTRAINTS)
        params["sample_weight"] = source.weights
        mapped = ot_mapped(X, X_target, source.y, random_state=context.rng, **params)
        anchors = sample_indices(len(X), _MAX_ANCHORS, context.rng)
        self._mapping = {"anchors": X[anchors], "displacements": mapped[anchors] - X[anchors]}
        self._fit_on_features(source, target, context, mapped, X_target)

    def _apply_mapping(self, X: np.ndarray, domain_name: str) -> np.ndarray:
        """A new source sample gets the displacement of the nearest anchor."""
        if domain_name == "target":
            return X
        nearest = pairwise_distances_argmin(X, self._mapping["anchors"])
        return np.asarray(X + self._mapping["displacements"][nearest])


@estimator
class OTMappingClassifier(_OTMapping, ShallowClassifier):
    """Classifier on source samples mapped onto the target by optimal transport.

    Parameters
    ----------
    class_regularization : float
        Strength of the penalty of ``transport="class"``, in the units of ``regularization``.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0)
    >>> model = task.fit(OTMappingClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """

    class_regularization: float = 0.05


@estimator
class OTMappingRegressor(_OTMapping, ShallowRegressor):
    """Regressor on source samples mapped onto the target by optimal transport.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> model = task.fit(OTMappingRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "transport": [StrOptions({"exact", "entropic"})]
    }
