"""Base classes of the estimators that wrap a scikit-learn model."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skda._core.boosters import uses_xgboost
from skda._core.held_out import dispatch_by_domain
from skda._core.input_conversion import InputConversion, plan_input_conversion
from skda._core.meta_estimators import (
    get_final_estimator,
    get_source_predictor,
    has_nested_fit_parameter,
)
from skda._core.persistence import StateField, StateFields
from skda._core.routing import fit_routed, get_routed_keywords
from skda._core.scoring import predict_scores, to_score_matrix
from skda._core.wrapped_input import get_category_layout, to_input_container
from skda._data.containers import concatenate_rows, select_rows
from skda._data.domain import Domain, check_min_target_rows
from skda._data.labels import make_partial_labels
from skda._data.samples import Samples
from skda._data.table import as_table
from skda._preprocessing.model_input import fit_model_preprocessor
from skda._preprocessing.projection import FeatureProjector
from skda._utils.parameters import Constraints, estimator
from skda._utils.random_state import clone_with_seed, draw_seed
from skda._utils.sklearn_compat import HasMethods, make_logistic_regression
from skda._utils.threadpools import limit_scipy_threads
from skda._utils.types import Estimator, UserData
from skda.base import AdaptClassifier, AdaptRegressor, BaseAdapter


@dataclass(frozen=True)
class TrainingSet:
    """The arguments of the wrapped model's ``fit``. Only adaptive models have ``fit_params``."""

    X: UserData
    y: np.ndarray
    weights: np.ndarray | None = None
    fit_params: dict[str, UserData] = field(default_factory=dict)

    def take(self, indices: np.ndarray) -> Self:
        fit_params = dict(self.fit_params)
        if "domain" in fit_params:
            fit_params["domain"] = fit_params["domain"][indices]
        weights = None if self.weights is None else self.weights[indices]
        return type(self)(select_rows(self.X, indices), self.y[indices], weights, fit_params)

    def reweight(self, source_weights: np.ndarray | None) -> Self:
        """Each target sample, after the source samples, counts as one effective source sample."""
        if source_weights is None or len(source_weights) == len(self.y):
            return replace(self, weights=source_weights)
        weights = np.full(len(self.y), np.average(source_weights, weights=source_weights))
        weights[: len(source_weights)] = source_weights
        return replace(self, weights=weights)


@dataclass(frozen=True)
class FitContext:
    """The state of one call of ``fit``, which the fitted estimator does not keep."""

    rng: np.random.Generator
    fit_model: Callable[[TrainingSet], Estimator]
    _to_model_input: Callable[[Samples], UserData]
    _input_cache: dict[int, UserData] = field(default_factory=dict)

    def get_model_input(self, domain: Domain) -> UserData:
        """The domain's samples as the wrapped model takes them, converted on first use."""
        if id(domain.X) not in self._input_cache:
            self._input_cache[id(domain.X)] = self._to_model_input(domain.X)
        return self._input_cache[id(domain.X)]


@estimator
class BaseShallow(BaseAdapter):
    """Base of the estimators that wrap a model. A subclass implements ``_fit_adapted``.

    Parameters
    ----------
    estimator : estimator or None
        The model to adapt: any scikit-learn model, pipeline or search, or another skda estimator.
        It is cloned. ``None`` is logistic or ridge regression on standardized, encoded columns.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    """

    estimator: Any = None

    _parameter_constraints: ClassVar[Constraints] = {"estimator": [HasMethods(["fit"]), None]}
    _state_fields: ClassVar[StateFields] = {
        "projector": StateField(
            "_projector", FeatureProjector.to_state, FeatureProjector.from_state
        ),
        "category_layout": StateField("_category_layout"),
        "input_conversion": StateField("_input_conversion"),
        "uses_xgboost": StateField("_uses_xgboost"),
    }

    _needs_sample_weight: ClassVar[bool] = False
    _needs_target_labels: ClassVar[bool] = False
    _supports_domain: ClassVar[bool] = False
    _supports_adaptive_estimator: ClassVar[bool] = True
    _supports_frozen_estimator: ClassVar[bool] = False

    def as_source(self) -> Self:
        """The fitted predictor for source samples; ``predict`` treats its input as target data."""
        check_is_fitted(self)
        if not has_nested_fit_parameter(self.estimator_, "X_target"):
            return self
        predictor = get_source_predictor(self.estimator_)
        return self if predictor is self.estimator_ else self._copy_with(estimator_=predictor)

    def _fit_adapted(self, source: Domain, target: Domain, context: FitContext) -> None:
        """Learn from both domains, and set ``estimator_``."""
        raise NotImplementedError

    def _fit_unadapted(self, source: Domain, target: Domain | None, context: FitContext) -> None:
        self.estimator_ = context.fit_model(self._make_training_set(source, target, context))

    def _make_default_model(self, alpha: float) -> Estimator:
        raise NotImplementedError

    def _to_model_labels(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _predict_scores(self, model: Estimator, X: UserData) -> np.ndarray:
        """A column for each observed class (its probability) or for each regression output."""
        raise NotImplementedError

    def _to_scores(self, y: np.ndarray) -> np.ndarray:
        """Labels in the format of ``_predict_scores``."""
        return y

    def _fit(self, source: Domain, target: Domain | None) -> None:
        self._check_estimator(source, target)
        self._check_domains(source, target)
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._fit_preprocessing([source] if target is None else [source, target])
        model = self.estimator
        if model is None:
            assert self._projector is not None
            preprocessor = self._projector.preprocessor
            column_count = len(preprocessor.numeric_columns) + len(preprocessor.categories)
            # The margin of standardized columns grows with their number, and so must the penalty.
            model = self._make_default_model(alpha=max(1.0, column_count / 20))
        template = clone_with_seed(model, int(rng.integers(2**31)))
        # XGBoost accepts only classes numbered from 0, and only categories seen in training.
        self._uses_xgboost = uses_xgboost(model) and not isinstance(model, FrozenEstimator)
        context = FitContext(rng, partial(self._fit_model, template), self._to_model_input)
        if target is not None and self._has_enough_target_rows(target):
            self._fit_adapted(source, target, context)
        else:
            self._fit_unadapted(source, target, context)

    def _has_enough_target_rows(self, target: Domain) -> bool:
        return self._needs_target_labels or check_min_target_rows(target)

    def _fit_preprocessing(self, domains: list[Domain]) -> None:
        tables = [domain.table for domain in domains]
        self._category_layout = get_category_layout(tables[0])
        self._projector: FeatureProjector | None = None
        self._input_conversion: InputConversion | None = None
        if isinstance(self.estimator, FrozenEstimator):
            # It was fitted on the source's representation, so only the target is converted.
            self._input_conversion = plan_input_conversion(tables, self._schema, None)
            self._input_conversion["unparsed"] = list(tables[0].converted_columns)
        elif self._should_preprocess():
            preprocessor = fit_model_preprocessor(domains, self._schema, "estimator")
            self._projector = FeatureProjector.from_preprocessor(preprocessor, tables)
        else:
            self._input_conversion = plan_input_conversion(tables, self._schema, self.estimator)

    def _should_preprocess(self) -> bool:
        """Whether the wrapped model receives encoded columns instead of the original table."""
        return self.estimator is None

    def _check_estimator_type(self) -> None:
        name, model = self._display_name, self.estimator
        is_wrong_type: Callable[..., bool] = is_regressor if is_classifier(self) else is_classifier
        if hasattr(model, "__sklearn_tags__") and is_wrong_type(model):
            expected_type = "classifier" if is_classifier(self) else "regressor"
            raise TypeError(f"The estimator of {name} must be a {expected_type}, got {model!r}.")

    def _check_estimator(self, source: Domain, target: Domain | None) -> None:
        name, model = self._display_name, self.estimator
        self._check_estimator_type()
        is_frozen = isinstance(get_final_estimator(model), FrozenEstimator)
        if is_frozen and not self._supports_frozen_estimator:
            raise TypeError(
                f"{name} must fit its estimator, but got a FrozenEstimator. Pass an unfitted "
                "model, or use ResidualCorrection, Conformal or AutoAdapt, which accept a frozen "
                "one."
            )
        is_reweighted = self._needs_sample_weight and target is not None
        is_weighted = is_reweighted or source.weights is not None
        if is_weighted and model is not None and not get_routed_keywords(model, "sample_weight"):
            remedy = "use a mapping such as CORAL" if self._needs_sample_weight else "omit it"
            raise TypeError(
                f"estimator={model!r} cannot take sample_weight. Choose one that can, or {remedy}."
            )
        if not self._supports_adaptive_estimator and self._forwards_parameter("X_target"):
            raise TypeError(
                f"{name} trains its estimator on the target samples, so estimator={model!r} must "
                "not take X_target. Wrap a model that does not adapt."
            )

    def _check_domains(self, source: Domain, target: Domain | None) -> None:
        name = self._display_name
        for parameter, domain in (("domain", source), ("domain_target", target)):
            is_given = domain is not None and domain.domain_codes is not None
            if is_given and not self._supports_fit_parameter(parameter):
                raise ValueError(
                    f"{name} does not support {parameter}: it treats the samples as one domain. "
                    f"Pass {parameter}=None, or use a deep estimator such as DANN."
                )
        if self._needs_target_labels and target is not None and len(target.labelled_indices) == 0:
            raise ValueError(
                f"{name} requires labelled target samples. Pass y_target, or choose an "
                "unsupervised method such as ImportanceWeighted or CORAL."
            )

    def _supports_fit_parameter(self, name: str) -> bool:
        is_supported = not name.startswith("domain") or (name == "domain" and self._supports_domain)
        return is_supported or self._forwards_parameter(name)

    def _forwards_parameter(self, name: str) -> bool:
        """Whether the wrapped model's ``fit`` takes this parameter."""
        if isinstance(self.estimator, BaseAdapter):
            return self.estimator._supports_fit_parameter(name)
        return self.estimator is not None and bool(get_routed_keywords(self.estimator, name))

    def _get_solver_params(self, names: Iterable[str]) -> dict[str, UserData]:
        """The values of those of a solver's parameters that this estimator has."""
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def _to_model_input(self, samples: Samples) -> UserData:
        table = as_table(samples)
        if self._projector:
            return self._projector.transform(table)
        return to_input_container(
            table, self._category_layout, self._uses_xgboost, self._input_conversion
        )

    def _read_model_input(self, X: UserData) -> UserData:
        return self._to_model_input(self._validate_predict_data(X))

    def _is_target_used_in_training(self, target: Domain) -> bool:
        return len(target.labelled_indices) > 0 or self._forwards_parameter("X_target")

    def _make_training_set(
        self, source: Domain, target: Domain | None, context: FitContext
    ) -> TrainingSet:
        X = context.get_model_input(source)
        if target is None or not self._is_target_used_in_training(target):
            return self._combine_domains(source, target, X)
        return self._combine_domains(source, target, X, context.get_model_input(target))

    def _combine_domains(
        self, source: Domain, target: Domain | None, X: UserData, X_target: UserData = None
    ) -> TrainingSet:
        """Append the labelled target samples, or pass the whole target to an adaptive model."""
        y = source.y
        fit_params: dict[str, UserData] = {}
        if source.domain_codes is not None and self._forwards_parameter("domain"):
            fit_params["domain"] = source.domain_codes
        if target is not None and self._forwards_parameter("X_target"):
            fit_params |= {"X_target": X_target, "domain_target": target.domain_codes}
            if len(target.labelled_indices):
                fit_params["y_target"] = make_partial_labels(
                    self._to_model_labels(target.y), target.labelled_indices, len(target.X)
                )
        elif target is not None and len(target.labelled_indices):
            X = concatenate_rows(X, select_rows(X_target, target.labelled_indices))
            y = np.concatenate([y, target.y])
        return TrainingSet(X, y, fit_params=fit_params).reweight(source.weights)

    def _fit_model(self, template: Estimator, data: TrainingSet) -> Estimator:
        model, y = clone(template), self._to_model_labels(data.y)
        # A user's model may need SciPy's threads.
        with limit_scipy_threads() if self.estimator is None else nullcontext():
            return fit_routed(model, data.X, y, sample_weight=data.weights, **data.fit_params)


def _has_model_method(self: BaseShallow, name: str) -> bool:
    model = getattr(self, "estimator_", self.estimator)
    return model is None or hasattr(model, name)


@estimator
class ShallowClassifier(AdaptClassifier, BaseShallow):
    """Base of the classifiers that wrap a model."""

    _state_fields: ClassVar[StateFields] = {"observed_classes": StateField("_observed_classes")}

    @dispatch_by_domain
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each target sample."""
        class_indices = self._predict(self._read_model_input(X))
        return np.asarray(self.classes_[class_indices])

    @available_if(partial(_has_model_method, name="predict_proba"))  # type: ignore[untyped-decorator]
    @dispatch_by_domain
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of ``classes_`` for target samples, if ``estimator`` has this method."""
        return self._add_unobserved_classes(self._predict_proba(self._read_model_input(X)), 0)

    @available_if(partial(_has_model_method, name="decision_function"))  # type: ignore[untyped-decorator]
    @dispatch_by_domain
    def decision_function(self, X: Any) -> np.ndarray:
        """Scores of ``classes_`` for target samples, if ``estimator`` has this method."""
        scores = self._decision_function(self._read_model_input(X))
        if len(self._observed_classes) == len(self.classes_):
            return scores
        return self._add_unobserved_classes(to_score_matrix(scores), -np.inf)

    def _fit(self, source: Domain, target: Domain | None) -> None:
        self._observed_classes = self._get_observed_classes(source, target)
        super()._fit(source, target)

    def _get_observed_classes(self, source: Domain, target: Domain | None) -> np.ndarray:
        # A class is unobserved if all of its samples had weight zero.
        y = source.y if target is None else np.r_[source.y, target.y]
        return np.flatnonzero(np.bincount(y))

    def _predict(self, X: UserData) -> np.ndarray:
        return self._to_class_indices(self.estimator_.predict(X))

    def _predict_proba(self, X: UserData) -> np.ndarray:
        return np.asarray(self.estimator_.predict_proba(X))

    def _decision_function(self, X: UserData) -> np.ndarray:
        return np.asarray(self.estimator_.decision_function(X))

    def _predict_scores(self, model: Estimator, X: UserData) -> np.ndarray:
        return predict_scores(model, X, lambda y: self._to_scores(self._to_class_indices(y)))

    def _to_scores(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(y[:, None] == self._observed_classes, float)

    def _make_default_model(self, alpha: float) -> Estimator:
        return make_logistic_regression(alpha, max_iter=1000)

    def _to_model_labels(self, y: np.ndarray) -> np.ndarray:
        if self._uses_xgboost:
            return np.searchsorted(self._observed_classes, y)
        return np.asarray(self.classes_[y])

    def _to_class_indices(self, model_labels: np.ndarray) -> np.ndarray:
        if self._uses_xgboost:
            return np.asarray(self._observed_classes[np.ravel(model_labels)])
        return np.searchsorted(self.classes_, np.ravel(model_labels))

    def _add_unobserved_classes(self, scores: np.ndarray, fill_value: float) -> np.ndarray:
        all_scores = np.full((len(scores), len(self.classes_)), fill_value, scores.dtype)
        all_scores[:, self._observed_classes] = scores
        return all_scores


@estimator
class ShallowRegressor(AdaptRegressor, BaseShallow):
    """Base of the regressors that wrap a model."""

    @dispatch_by_domain
    def predict(self, X: Any) -> np.ndarray:
        """Predict the outputs of target samples; 1-dimensional if there is one output."""
        return self._to_model_labels(self._predict(self._read_model_input(X)))

    def _predict(self, X: UserData) -> np.ndarray:
        return self._predict_scores(self.estimator_, X)

    def _predict_scores(self, model: Estimator, X: UserData) -> np.ndarray:
        return np.reshape(model.predict(X), (-1, self.n_outputs_))

    def _make_default_model(self, alpha: float) -> Estimator:
        return Ridge(alpha=alpha, tol=1e-6)

    def _to_model_labels(self, y: np.ndarray) -> np.ndarray:
        return y.ravel() if self.n_outputs_ == 1 else y
