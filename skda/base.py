"""The contract of every estimator: what ``fit`` accepts, validates and stores."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skda._core.persistence import StateField, StateFields, dump_state, get_state_fields, load_state
from skda._core.wrapper_checks import check_callers
from skda._data.domain import FIT_KEYWORDS, Domain, FitArguments
from skda._data.labels import (
    encode_classes,
    encode_outputs,
    read_domains,
    read_labels,
    read_weights,
)
from skda._data.samples import Samples
from skda._data.schema import Schema, read_tables
from skda._utils.parameters import Constraints, estimator
from skda._utils.types import State, UserData
from skda._utils.user_warnings import warn_user
from skda.exceptions import NoAdaptationWarning

__all__ = ["AdaptClassifier", "AdaptRegressor", "BaseAdapter", "Domain"]


@estimator
class BaseAdapter(BaseEstimator):
    """Base of all estimators. A subclass implements ``_fit`` on validated data.

    Parameters
    ----------
    random_state : int, RandomState or None
        Seed of all randomness in a fit. The global generators are left unchanged.

    Attributes
    ----------
    n_features_in_ : int
        Number of columns of ``X``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, when all are strings.
    """

    random_state: int | np.random.RandomState | None = None

    _parameter_constraints: ClassVar[Constraints] = {"random_state": ["random_state"]}
    _state_fields: ClassVar[StateFields] = {
        "schema": StateField("_schema", Schema.to_state, Schema.from_state)
    }

    # With metadata routing on, these are requested without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(FIT_KEYWORDS, True)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        X_target: Any = None,
        y_target: Any = None,
        sample_weight: Any = None,
        domain: Any = None,
        domain_target: Any = None,
    ) -> Self:
        """Fit on labelled source samples, adapting to the target samples.

        A fit that fails or is interrupted leaves the estimator unchanged.

        Parameters
        ----------
        X : table of shape (n_source, n_features)
            Source samples: an array, a sparse matrix, a tensor or a data frame.
        y : array-like of shape (n_source,) or (n_source, n_outputs)
            Their labels.
        X_target : table of shape (n_target, n_features), default=None
            Target samples. ``None`` fits on the source alone, with a warning.
        y_target : array-like of shape (n_target,) or (n_target, n_outputs), default=None
            Target labels, with ``None``, NaN, ``pd.NA`` or a mask for unlabelled samples.
        sample_weight : array-like of shape (n_source,), default=None
            Weights of the source samples.
        domain : array-like of shape (n_source,), default=None
            The name of each source sample's domain, when there are several.
        domain_target : array-like of shape (n_target,), default=None
            The name of each target sample's domain, when there are several.

        Returns
        -------
        self
        """
        self._validate_params()  # type: ignore[no-untyped-call]
        check_callers(self, X_target)
        arguments = FitArguments(X, y, X_target, y_target, sample_weight, domain, domain_target)
        working_copy = self._copy_unfitted()
        working_copy._fit(*working_copy._validate_fit_data(arguments))
        self.__dict__ = vars(working_copy)
        return self

    def as_source(self) -> Self:
        """The fitted predictor for source samples; ``predict`` treats its input as target data."""
        check_is_fitted(self)
        return self

    @property
    def _display_name(self) -> str:
        """The name in error messages."""
        return type(self).__name__

    def _fit(self, source: Domain, target: Domain | None) -> None:
        raise NotImplementedError

    def _encode_labels(self, y: np.ndarray, y_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _supports_fit_parameter(self, name: str) -> bool:
        """Whether ``fit`` accepts this keyword without an error or a warning."""
        return True

    def _validate_fit_data(self, arguments: FitArguments) -> tuple[Domain, Domain | None]:
        if arguments.y is None:
            name = self._display_name
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        X, X_target = self._validate_inputs(arguments.X, arguments.X_target)
        for name in ("y_target", "domain_target"):
            if X_target is None and name in arguments.get_keywords():
                raise ValueError(f"{name} was given without X_target. Pass both or neither.")
        y, y_target, labelled_indices = read_labels(
            arguments.y, arguments.y_target, len(X), len(X_target or ())
        )
        y, y_target = self._encode_labels(y, y_target)
        weights = read_weights(arguments.sample_weight, len(X))
        domain_codes = read_domains(arguments.domain, "domain", X)
        source = self._drop_zero_weight_rows(Domain(X, y, np.arange(len(y)), weights, domain_codes))
        if X_target is None:
            warn_user(
                "No X_target was given, so nothing was adapted: the model and its preprocessing "
                "were fitted on the source only.",
                NoAdaptationWarning,
            )
            return source, None
        domain_codes = read_domains(arguments.domain_target, "domain_target", X_target)
        return source, Domain(X_target, y_target, labelled_indices, None, domain_codes)

    def _validate_inputs(self, X: UserData, X_target: UserData) -> tuple[Samples, Samples | None]:
        self._schema, source, target = read_tables(X, X_target, self._display_name)
        self.n_features_in_ = source.shape[1]
        if source.has_string_names:
            self.feature_names_in_ = np.array(source.column_names, dtype=object)
        return source, target

    def _drop_zero_weight_rows(self, source: Domain) -> Domain:
        """Samples of weight zero must not affect the preprocessing either."""
        if source.weights is None or source.weights.all():
            return source
        return source.take(np.flatnonzero(source.weights))

    def _validate_predict_data(self, X: UserData) -> Samples:
        check_is_fitted(self)
        return self._schema.mask_empty_columns(self._schema.read(X, "X"))

    def _copy_with(self, **attributes: object) -> Self:
        """A shallow copy with these attributes replaced."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **attributes)
        return copy

    def _copy_unfitted(self) -> Self:
        """A shallow copy without fitted state. Unlike ``clone``, it shares the parameter values."""
        state_attributes = {field.attribute for field in get_state_fields(type(self)).values()}
        copy = self._copy_with()
        for name in vars(self):
            if name.endswith("_") or name in state_attributes:
                del vars(copy)[name]
        return copy

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_clone__(self) -> Any:
        # A search may fit its clones in other processes, where the calling pipeline is not visible.
        check_callers(self)
        return super().__sklearn_clone__()  # type: ignore[no-untyped-call]

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> State:
        return dump_state(self)

    def __setstate__(self, state: State) -> None:
        load_state(self, state)


class FeatureTransformMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """Mixin for the estimators whose ``transform`` returns adapted features."""

    _state_fields: ClassVar[StateFields] = {"output_feature_count": StateField("_n_features_out")}

    def fit_transform(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the features of the source samples."""
        return self.fit(X, y, **params).as_source().transform(X)


@estimator
class AdaptClassifier(ClassifierMixin, BaseAdapter):
    """Base of the classifiers.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of ``y``, sorted.
    """

    def _encode_labels(self, y: np.ndarray, y_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.classes_, y, y_target = encode_classes(y, y_target)
        return y, y_target

    def _drop_zero_weight_rows(self, source: Domain) -> Domain:
        source = super()._drop_zero_weight_rows(source)
        if source.weights is not None and source.y.min() == source.y.max():
            raise ValueError("sample_weight leaves only one class. Give weight to at least two.")
        return source


@estimator
class AdaptRegressor(RegressorMixin, BaseAdapter):
    """Base of the regressors.

    Attributes
    ----------
    n_outputs_ : int
        Number of columns of ``y``.
    """

    def _encode_labels(self, y: np.ndarray, y_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y, y_target = encode_outputs(y, y_target)
        self.n_outputs_: int = y.shape[1]
        return y, y_target

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.target_tags.multi_output = True
        return tags
