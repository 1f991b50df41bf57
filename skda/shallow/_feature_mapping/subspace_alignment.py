"""Subspace alignment."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skda._numerics.matrices import (
    compute_column_means,
    compute_mean_and_covariance,
    normalize_signs,
)
from skda._utils.parameters import AUTO, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.sklearn_compat import validate_params
from skda.shallow._base import ShallowClassifier, ShallowRegressor
from skda.shallow._feature_mapping.base import Affine, BaseFeatureMapping
from skda.shallow._validation import validate_solver_inputs

_MAX_AUTO_COMPONENTS = 100
_CONSTRAINTS: Constraints = {"n_components": [POSITIVE_INTEGER, AUTO]}


@validate_params(_CONSTRAINTS)
def subspace_maps(
    X: ArrayLike, X_target: ArrayLike, *, n_components: int | str = "auto"
) -> tuple[Affine, Affine]:
    """The maps of source and of target samples onto the target's principal components.

    Source samples are first projected onto their own components. See
    :class:`SubspaceAlignmentClassifier` for ``n_components``.
    """
    X, X_target = validate_solver_inputs(X, X_target)
    max_rank = min(len(X) - 1, len(X_target) - 1, X.shape[1])
    rank = min(max_rank, _MAX_AUTO_COMPONENTS) if n_components == "auto" else int(n_components)
    if rank > max_rank:
        raise ValueError(
            f"n_components={n_components} exceeds the rank of the data. Use at most {max_rank}."
        )
    target_mean, target_axes = _fit_pca(X_target, rank)
    if rank == X.shape[1]:  # the projection onto all components is the identity
        mean, aligned_axes = compute_column_means(X), target_axes
    else:
        mean, axes = _fit_pca(X, rank)
        aligned_axes = axes @ (axes.T @ target_axes)
    source_map = Affine(aligned_axes, -mean @ aligned_axes)
    return source_map, Affine(target_axes, -target_mean @ target_axes)


def _fit_pca(X: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the leading principal axes as columns."""
    mean, covariance = compute_mean_and_covariance(X)
    return mean, normalize_signs(np.linalg.eigh(covariance).eigenvectors[:, ::-1][:, :rank])


@estimator
class _SubspaceAlignment(BaseFeatureMapping):
    """
    Parameters
    ----------
    n_components : int or "auto"
        Principal components kept per domain. ``"auto"`` keeps up to 100, as the output may depend
        on one of low variance. With at most 100 columns, that only standardizes each domain.

    References
    ----------
    Fernando et al., "Unsupervised Visual Domain Adaptation Using Subspace Alignment", ICCV 2013.
    """

    n_components: int | str = "auto"

    _parameter_constraints: ClassVar[Constraints] = _CONSTRAINTS

    def _fit_mapping(self, X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator) -> object:
        source_map, target_map = subspace_maps(X, X_target, n_components=self.n_components)
        return {"source": tuple(source_map), "target": tuple(target_map)}


@estimator
class SubspaceAlignmentClassifier(_SubspaceAlignment, ShallowClassifier):
    """Classifier on the source's principal components, aligned with the target's.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=[5, 0], random_state=0)
    >>> model = task.fit(SubspaceAlignmentClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """


@estimator
class SubspaceAlignmentRegressor(_SubspaceAlignment, ShallowRegressor):
    """Regressor on the source's principal components, aligned with the target's.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=3, regression=True, random_state=0)
    >>> model = task.fit(SubspaceAlignmentRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """
