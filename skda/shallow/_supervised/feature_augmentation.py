"""Feature augmentation."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skda._data.domain import Domain
from skda._utils.parameters import estimator
from skda.shallow._base import FitContext, ShallowClassifier, ShallowRegressor
from skda.shallow._feature_mapping.base import BaseFeatureMapping


def augment(X: ArrayLike, memberships: ArrayLike) -> np.ndarray:
    """Append, for each domain, a copy of the columns and an indicator; both are zero outside it.

    ``memberships`` is the one-hot encoding of each sample's domain.

    Examples
    --------
    >>> augment([[5], [7]], [[1, 0], [0, 1]])
    array([[5., 5., 1., 0., 0.],
           [7., 0., 0., 7., 1.]])
    """
    X, memberships = np.asarray(X, dtype=float), np.asarray(memberships)
    feature_count, domain_count = X.shape[1], memberships.shape[1]
    augmented = np.empty((len(X), feature_count + domain_count * (feature_count + 1)))
    augmented[:, :feature_count] = X
    blocks = np.hsplit(augmented[:, feature_count:], domain_count)
    for membership, block in zip(memberships.T, blocks, strict=True):
        np.multiply(X, membership[:, None], out=block[:, :-1])
        block[:, -1] = membership
    return augmented


@estimator
class _FeatureAugmentation(BaseFeatureMapping):
    """
    References
    ----------
    Daume, "Frustratingly Easy Domain Adaptation", ACL 2007.
    """

    _needs_target_labels: ClassVar[bool] = True
    _supports_domain: ClassVar[bool] = True

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        X, X_target = self._encode_domains([source, target], context.rng)
        codes = np.zeros(len(X), int) if source.domain_codes is None else source.domain_codes
        one_hot = np.eye(source.domain_count + 1)
        memberships = one_hot[codes]
        # The domain of a new source sample is unknown, so it gets the mean membership.
        self._mapping = {"source": memberships.mean(axis=0, keepdims=True), "target": one_hot[-1:]}
        if not self._forwards_parameter("X_target"):
            X_target = X_target[target.labelled_indices]
            target = replace(target, labelled_indices=np.arange(len(X_target)))
        X_target = self._apply_mapping(X_target, "target")
        self._fit_on_features(source, target, context, augment(X, memberships), X_target)

    def _apply_mapping(self, X: np.ndarray, domain_name: str) -> np.ndarray:
        return augment(X, self._mapping[domain_name])


@estimator
class FeatureAugmentationClassifier(_FeatureAugmentation, ShallowClassifier):
    """Classifier for a few target labels, on shared and per-domain copies of the columns.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", rotation=120, random_state=0)
    >>> model = task.with_few_labels(10).fit(FeatureAugmentationClassifier(random_state=0))
    >>> task.score(model) > 0.7
    True
    """


@estimator
class FeatureAugmentationRegressor(_FeatureAugmentation, ShallowRegressor):
    """Regressor for a few target labels, on shared and per-domain copies of the columns.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", rotation=120, regression=True, random_state=0)
    >>> model = task.with_few_labels(30).fit(FeatureAugmentationRegressor(random_state=0))
    >>> task.score(model) > 0.3
    True
    """
