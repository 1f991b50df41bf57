"""Statistics from a small forest, which resolve "auto" parameters before training."""

import numpy as np

from skda._data.domain import Domain
from skda._numerics.predictability import MAX_FOREST_ROWS, estimate_predictability, to_output_matrix
from skda._preprocessing.protocol import Preprocessor
from skda._utils.sampling import get_evenly_spaced_indices
from skda.deep._loading.indexed_preprocessor import IndexedPreprocessor

_MIN_SEPARABLE_R2 = 0.85
_MIN_CURRICULUM_R2 = 0.7
_MIN_INDEX_GAIN = 0.1
_MIN_FEATURE_DRIFT = 0.5


def is_separable(preprocessor: Preprocessor, source: Domain) -> bool:
    """Whether the classes have so little noise that early stopping will not end training soon."""
    if source.y.ndim > 1:
        return False
    return estimate_predictability(*_subsample_source(preprocessor, source)) >= _MIN_SEPARABLE_R2


def is_curriculum_supported(preprocessor: IndexedPreprocessor, domains: list[Domain]) -> bool:
    """Whether the labels have little noise, and they or the features depend on the index."""
    X, outputs = _subsample_source(preprocessor, domains[0])
    r2 = estimate_predictability(X, outputs)
    if r2 < _MIN_CURRICULUM_R2:
        return False
    features = X[:, : preprocessor.feature_preprocessor.width]
    if r2 - estimate_predictability(features, outputs) >= _MIN_INDEX_GAIN:
        return True
    return estimate_index_predictability(preprocessor, domains) >= _MIN_FEATURE_DRIFT


def estimate_index_predictability(
    preprocessor: IndexedPreprocessor, domains: list[Domain]
) -> float:
    """The held-out R² of a regression of the domain index on the other features."""
    blocks = [
        preprocessor.transform(domain.X, get_evenly_spaced_indices(len(domain.X), MAX_FOREST_ROWS))
        for domain in domains
    ]
    features, index = np.hsplit(np.concatenate(blocks), [preprocessor.feature_preprocessor.width])
    return estimate_predictability(features, index)


def _subsample_source(preprocessor: Preprocessor, source: Domain) -> tuple[np.ndarray, np.ndarray]:
    indices = get_evenly_spaced_indices(len(source.y), MAX_FOREST_ROWS)
    return preprocessor.transform(source.X, indices), to_output_matrix(source.y[indices])
