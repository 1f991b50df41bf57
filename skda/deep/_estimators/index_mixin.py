"""Base of the methods whose samples each have a continuous domain index."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_regressor

from skda._core.domain_index_mixin import DomainIndexMixin
from skda._data.domain import Domain, FitArguments
from skda._data.domain_index import IndexedInput, attach_index
from skda._data.tensors import Tensors
from skda._utils.parameters import AUTO, POSITIVE, Constraints, estimator
from skda.deep._estimators.base import BaseDeep
from skda.deep._estimators.heuristics import estimate_index_predictability
from skda.deep._loading.indexed_preprocessor import IndexedPreprocessor

_MIN_INDEX_SCALE = 0.03


@estimator
class IndexInputMixin(DomainIndexMixin, BaseDeep):
    """Appends the domain index to the encoder's input.

    Parameters
    ----------
    index_columns : name, position, a list of them, or None
        The columns of ``X`` and ``X_target`` that hold the index: numbers or dates, in any unit.
        With ``None``, pass it as ``domain`` and ``domain_target``, and to ``predict``.
    index_scale : float or "auto"
        Factor on the standardized index in the encoder's input. ``"auto"`` is max(0.03, 1 - R²),
        where R² is the held-out score of a regression of the index on the other features. A
        regressor multiplies 1 - R² by the fraction of target samples within the source's index
        range. For tensors it is 1.

    Attributes
    ----------
    index_scale_ : float
    """

    index_scale: float | str = "auto"

    _parameter_constraints: ClassVar[Constraints] = {"index_scale": [POSITIVE, AUTO]}

    __metadata_request__predict: ClassVar[dict[str, bool]] = {"domain": True}
    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"domain": True}
    __metadata_request__transform: ClassVar[dict[str, bool]] = {"domain": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"domain": True}

    _takes_index_as_domain: ClassVar[bool] = True

    def transform(self, X: Any, *, domain: Any = None) -> np.ndarray:
        """The adapted features of samples with the index ``domain``."""
        if isinstance(X, IndexedInput):  # so that `set_output` finds the row labels
            return self.transform(X.X, domain=attach_index(X, domain).domain)
        return self._compute_features(IndexedInput(X, domain))

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> np.ndarray:
        """Fit, and return the features of the source samples."""
        return self.fit(X, y, **params).transform(X, domain=params.get("domain"))

    def _supports_fit_parameter(self, name: str) -> bool:
        return not name.startswith("domain") or self.index_columns is None

    def _validate_fit_data(self, arguments: FitArguments) -> tuple[Domain, Domain | None]:
        for name in arguments.get_keywords():
            if not self._supports_fit_parameter(name):
                raise ValueError(
                    f"{type(self).__name__} does not support {name} with "
                    f"index_columns={self.index_columns!r}. Pass the index in only one way."
                )
        if self.index_columns is None:
            X = attach_index(arguments.X, arguments.domain)
            arguments = replace(arguments, X=X, domain=None)
            if arguments.X_target is not None:
                X_target = attach_index(arguments.X_target, arguments.domain_target)
                arguments = replace(arguments, X_target=X_target, domain_target=None)
        return super()._validate_fit_data(arguments)

    def _fit_preprocessor(
        self, domains: list[Domain], skipped_columns: Sequence[int] = ()
    ) -> IndexedPreprocessor:
        index = np.concatenate([d.X.index for d in domains if d.X.index is not None])
        index_std = (index - index[0]).std(axis=0)
        feature_preprocessor = super()._fit_preprocessor(domains, self._index_column_indices)
        preprocessor = IndexedPreprocessor(feature_preprocessor, index.mean(axis=0), index_std, 1.0)
        if self.index_scale != "auto":
            self.index_scale_ = float(self.index_scale)
        elif isinstance(domains[0].X, Tensors):
            self.index_scale_ = 1.0
        else:
            scale = 1 - estimate_index_predictability(preprocessor, domains)
            if is_regressor(self):  # its output is unbounded when it extrapolates along the index
                scale *= _compute_range_coverage(*np.split(index, [len(domains[0].X)]))
            self.index_scale_ = max(_MIN_INDEX_SCALE, round(scale, 2))
        return replace(preprocessor, index_scale=self.index_scale_)


def _compute_range_coverage(source: np.ndarray, target: np.ndarray) -> float:
    """The fraction of the target's index values that lie within the range of the source's."""
    is_in_range = ((target >= source.min(axis=0)) & (target <= source.max(axis=0))).all(axis=1)
    return float(is_in_range.mean()) if len(target) else 1.0
