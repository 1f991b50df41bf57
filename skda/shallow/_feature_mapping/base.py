"""Base class of the methods that map features between the domains."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from skda._core.held_out import dispatch_by_domain
from skda._core.persistence import StateField, StateFields
from skda._data.domain import Domain
from skda._data.samples import Samples
from skda._numerics.matrices import compute_column_means, sample_rows
from skda._utils.chunking import make_cache_sized_slices
from skda._utils.parameters import estimator
from skda._utils.sampling import resample_by_weight
from skda._utils.types import UserData
from skda.base import FeatureTransformMixin
from skda.shallow._base import BaseShallow, FitContext

_MIN_DIMENSIONS = 64
_MAX_DIMENSIONS = 1024
_MAX_CELLS = 2**26
_MAX_SCALER_SAMPLES = 10_000  # per domain
_VARIANCE_PSEUDO_COUNT = 5

type Scaler = tuple[np.ndarray, np.ndarray]  # the mean and the scale factor of each column


@estimator
class BaseFeatureMapping(FeatureTransformMixin, BaseShallow):
    """A subclass implements ``_fit_mapping``, and ``_apply_mapping`` if it is not affine.

    Parameters
    ----------
    estimator : estimator or None
        The model to adapt: any scikit-learn model, pipeline or search, or another skda estimator.
        It is cloned, and receives the mapped samples as an array. ``None`` is logistic or ridge
        regression.
    """

    _state_fields: ClassVar[StateFields] = {
        "mapping": StateField("_mapping"),
        "domain_scalers": StateField("_domain_scalers"),
        "input_domain": StateField("_input_domain"),
    }

    _scales_domains: ClassVar[bool] = True

    @dispatch_by_domain
    def transform(self, X: Any) -> np.ndarray:
        """Map target samples to the input features of the wrapped model."""
        return np.asarray(self._read_model_input(X))

    def as_source(self) -> Self:
        """The fitted predictor for source samples; ``predict`` treats its input as target data."""
        predictor = super().as_source()
        if self._domain_scalers or self._mapping:
            return predictor._copy_with(_input_domain="source")
        return predictor

    def _fit_mapping(self, X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator) -> object:
        """The value of ``_mapping``. It is stored, so it holds built-in containers of arrays."""
        raise NotImplementedError

    def _apply_mapping(self, X: np.ndarray, domain_name: str) -> np.ndarray:
        """By default, ``_mapping`` has an affine map for "source", for "target" or for both."""
        return Affine(*self._mapping[domain_name])(X) if domain_name in self._mapping else X

    def _should_preprocess(self) -> bool:
        return True

    def _to_model_input(self, samples: Samples) -> np.ndarray:
        X: np.ndarray = super()._to_model_input(samples)
        if self._domain_scalers:
            _scale_in_place(X, *self._domain_scalers[self._input_domain])
        return X if self._mapping is None else self._apply_mapping(X, self._input_domain)

    def _encode_domains(self, domains: list[Domain], rng: np.random.Generator) -> list[np.ndarray]:
        """Initialize the identity mapping, and return dense arrays of bounded size."""
        assert self._projector is not None
        tables = [domain.table for domain in domains]
        sample_count = sum(map(len, tables))
        max_dimensions = int(np.clip(_MAX_CELLS // sample_count, _MIN_DIMENSIONS, _MAX_DIMENSIONS))
        self._projector = self._projector.reduce_dimensions(tables, max_dimensions, rng)
        self._mapping: UserData = None
        self._domain_scalers: dict[str, Scaler] = {}
        self._input_domain = "target"
        return [self._to_model_input(table) for table in tables]

    def _encode_and_scale_domains(
        self, source: Domain, target: Domain, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        X, X_target = self._encode_domains([source, target], rng)
        if self._scales_domains:
            self._domain_scalers = _fit_domain_scalers(_resample(X, source.weights), X_target, rng)
            _scale_in_place(X, *self._domain_scalers["source"])
            _scale_in_place(X_target, *self._domain_scalers["target"])
        return X, X_target

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        X, X_target = self._encode_and_scale_domains(source, target, context.rng)
        self._mapping = self._fit_mapping(_resample(X, source.weights), X_target, context.rng)
        if self._is_target_used_in_training(target):
            X_target = self._apply_mapping(X_target, "target")
        self._fit_on_features(source, target, context, self._apply_mapping(X, "source"), X_target)

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        domains = [source] if target is None else [source, target]
        arrays = self._encode_domains(domains, np.random.default_rng(0))
        self._fit_on_features(source, target, context, *arrays)

    def _fit_on_features(
        self, source: Domain, target: Domain | None, context: FitContext, *features: np.ndarray
    ) -> None:
        """Fit ``estimator_`` on the features of the source and, if there is one, the target."""
        self._n_features_out = features[0].shape[1]
        self.estimator_ = context.fit_model(self._combine_domains(source, target, *features))


def _resample(X: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return X if weights is None else X[resample_by_weight(weights)]


def _fit_domain_scalers(
    X: np.ndarray, X_target: np.ndarray, rng: np.random.Generator
) -> dict[str, Scaler]:
    """Center each domain, and scale its columns to their standard deviation over both domains.

    After pooled standardization alone, a column with other units or a large offset in one domain
    would have too little variance to be mapped.
    """
    means, variances = {}, {}
    for name, samples in (("source", X), ("target", X_target)):
        subsample = sample_rows(samples, _MAX_SCALER_SAMPLES, rng)
        means[name] = compute_column_means(subsample)
        subsample -= means[name]
        squares = np.square(subsample, out=subsample)
        square_sums = np.einsum("ij->j", squares)
        # Pseudo-observations of a typical deviation bound the factor of a rare binary feature.
        typical_square = np.einsum("ij,ij->j", squares, squares) / square_sums.clip(1e-300)
        variances[name] = (square_sums + _VARIANCE_PSEUDO_COUNT * typical_square) / len(squares)
    between_variance = np.square(means["source"] - means["target"]) / 4
    pooled = (variances["source"] + variances["target"]) / 2 + between_variance
    return {
        name: (means[name], np.sqrt(pooled / np.where(variance > 1e-20, variance, pooled + 1e-300)))
        for name, variance in variances.items()
    }


def _scale_in_place(X: np.ndarray, mean: np.ndarray, factor: np.ndarray) -> None:
    for rows in make_cache_sized_slices(*X.shape):
        chunk = X[rows]
        chunk -= mean
        chunk *= factor


class Affine(NamedTuple):
    """The callable map ``X @ matrix + offset``."""

    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        mapped: np.ndarray = X @ self.matrix
        mapped += self.offset
        return mapped
