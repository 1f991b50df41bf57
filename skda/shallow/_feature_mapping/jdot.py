"""Joint distribution optimal transport."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skda._core.persistence import StateField, StateFields
from skda._data.domain import Domain
from skda._numerics.kernels import compute_squared_distances
from skda._numerics.solver_selection import SOLVERS, Solver
from skda._numerics.transport import compute_cost_scale, compute_exact_plan, iter_transport_batches
from skda._utils.parameters import POSITIVE, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.random_state import Seed
from skda._utils.sklearn_compat import validate_params
from skda.shallow._base import FitContext, ShallowClassifier, ShallowRegressor, TrainingSet
from skda.shallow._feature_mapping.base import BaseFeatureMapping
from skda.shallow._validation import validate_solver_inputs

_BATCH_SIZE = 400
_CONSTRAINTS: Constraints = {"feature_weight": [POSITIVE], "solver": [SOLVERS]}


@validate_params(_CONSTRAINTS)
def jdot_labels(
    X: ArrayLike,
    Y: ArrayLike,
    X_target: ArrayLike,
    predictions: ArrayLike | None = None,
    *,
    feature_weight: float = 1.0,
    sample_weight: ArrayLike | None = None,
    solver: Solver = "auto",
    random_state: Seed = None,
) -> np.ndarray:
    """One step of JDOT: for each target sample, the mean of the labels transported to it.

    ``Y`` has a column for each output, or is one-hot. The cost is ``feature_weight`` times the
    squared feature distance plus, if ``predictions`` are given, their squared distance to ``Y``.
    Each term is divided by its mean over random pairs of samples.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    Y = np.reshape(Y, (len(X), -1)).astype(float)
    rng = np.random.default_rng(random_state)
    terms = [(X, X_target, np.sqrt(compute_cost_scale(X, X_target) / feature_weight))]
    if predictions is not None:
        terms.append((Y, np.asarray(predictions), np.sqrt(compute_cost_scale(Y, Y))))
    label_sums = np.zeros((len(X_target), Y.shape[1]))
    batch_counts = np.zeros((len(X_target), 1))
    for rows, columns in iter_transport_batches(len(X), len(X_target), solver, _BATCH_SIZE, rng):
        source_batch = np.column_stack([source[rows] / scale for source, _, scale in terms])
        target_batch = np.column_stack([target[columns] / scale for _, target, scale in terms])
        weights = None if sample_weight is None else np.asarray(sample_weight, float)[rows]
        plan = compute_exact_plan(compute_squared_distances(source_batch, target_batch), weights)
        label_sums[columns] += len(columns) * (plan.T @ Y[rows])
        batch_counts[columns] += 1
    return np.asarray(label_sums / batch_counts)


@estimator
class _JDOT(BaseFeatureMapping):
    """
    Parameters
    ----------
    feature_weight : float
        Weight of the feature distance in the transport cost, relative to the label loss.
    n_iter : int
        Maximum number of iterations of transporting labels and refitting on the target samples.
    solver : {"auto", "exact", "approximate"}
        One plan between all samples, at most 10,000 per domain, or plans between random batches
        of 400. ``"auto"`` is exact up to 2500 samples.

    Attributes
    ----------
    n_iter_ : int
        Number of iterations that were run.

    References
    ----------
    Courty et al., "Joint Distribution Optimal Transportation for Domain Adaptation", NeurIPS 2017.
    """

    feature_weight: float = 1.0
    n_iter: int = 4
    solver: Solver = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS | {"n_iter": [POSITIVE_INTEGER]}
    _state_fields: ClassVar[StateFields] = {"source_estimator": StateField("_source_estimator")}
    _supports_adaptive_estimator: ClassVar[bool] = False

    def as_source(self) -> Self:
        """The wrapped model fitted on the source, as ``estimator_`` is fitted on the target."""
        copy = super().as_source()
        return copy._copy_with(estimator_=self._source_estimator) if self.n_iter_ else copy

    def _make_pseudo_labelled_set(self, X: np.ndarray, labels: np.ndarray) -> TrainingSet:
        return TrainingSet(X, labels)

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        X, X_target = self._encode_and_scale_domains(source, target, context.rng)
        Y, Y_target = self._to_scores(source.y), self._to_scores(target.y)
        # The paper starts from a plan on the features alone, which later iterations hardly change.
        self._fit_on_features(source, target, context, X, X_target)
        self._source_estimator = self.estimator_
        params = self._get_solver_params(_CONSTRAINTS)
        params["sample_weight"] = source.weights
        previous_labels: np.ndarray | None = None
        self.n_iter_ = 0
        while self.n_iter_ < self.n_iter:
            predictions = self._predict_scores(self.estimator_, X_target).copy()
            predictions[target.labelled_indices] = Y_target
            labels = jdot_labels(X, Y, X_target, predictions, random_state=context.rng, **params)
            labels[target.labelled_indices] = Y_target
            if previous_labels is not None and np.array_equal(labels, previous_labels):
                break
            self.estimator_ = context.fit_model(self._make_pseudo_labelled_set(X_target, labels))
            previous_labels = labels
            self.n_iter_ += 1

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        self.n_iter_ = 0
        super()._fit_unadapted(source, target, context)


@estimator
class JDOTClassifier(_JDOT, ShallowClassifier):
    """Classifier fitted on the target samples, with pseudo-labels from optimal transport.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0)
    >>> model = task.fit(JDOTClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """

    _needs_sample_weight: ClassVar[bool] = True

    def _make_pseudo_labelled_set(self, X: np.ndarray, labels: np.ndarray) -> TrainingSet:
        """Repeat each sample for every class of its soft label, weighted by the probability."""
        weights = labels.copy()
        weights[0, ~labels.any(axis=0)] = 1e-6  # the model must be trained on every class
        rows, columns = weights.nonzero()
        return TrainingSet(X[rows], self._observed_classes[columns], weights[rows, columns])


@estimator
class JDOTRegressor(_JDOT, ShallowRegressor):
    """Regressor fitted on the target samples, with pseudo-labels from optimal transport.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> model = task.fit(JDOTRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """
