"""A scikit-learn pipeline that transforms the target samples too."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import pandas as pd
import sklearn
import sklearn.pipeline
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from skda._core.meta_estimators import (
    copy_as_source,
    get_routing_names,
    has_nested_fit_parameter,
    transforms_target,
)
from skda._data.containers import get_column_names, reorder_columns
from skda._data.domain import FIT_KEYWORDS
from skda._data.domain_index import (
    IndexColumns,
    IndexedInput,
    find_index_parameters,
    split_index_columns,
)
from skda._utils.sklearn_compat import HookedPipeline
from skda._utils.types import UserData

__all__ = ["Pipeline", "make_pipeline"]


type _Method = Callable[..., UserData]


def _make_prediction_method(name: str) -> _Method:
    """Wrap an inherited method so that it matches columns by name and forwards the index."""

    def method(self: "Pipeline", X: UserData, *args: UserData, **params: UserData) -> UserData:
        if isinstance(X, IndexedInput):
            X, params["domain"] = X
        if self._get_index_columns() is None and "domain" not in params:
            return getattr(super(Pipeline, self), name)(self._match_columns(X), *args, **params)
        X = self._transform_until(X, len(self.steps) - 1)
        return getattr(self.steps[-1][1], name)(X, *args, **params)

    return _override(name, method)


def _with_rollback(name: str) -> _Method:
    """Wrap an inherited fit method so that a failure restores the attributes of every step."""

    def method(self: "Pipeline", *args: UserData, **params: UserData) -> UserData:
        # A fit rebinds attributes or refills lists, so no array has to be copied.
        snapshots = [
            (part, {k: list(v) if type(v) is list else v for k, v in vars(part).items()})
            for part in (self, *self.get_params().values())
            if hasattr(part, "fit") and hasattr(part, "__dict__") and not isinstance(part, type)
        ]
        try:
            return getattr(super(Pipeline, self), name)(*args, **params)
        except BaseException:
            for part, attributes in snapshots:
                part.__dict__ = attributes
            raise

    return _override(name, method)


def _override(name: str, method: _Method) -> _Method:
    """Give ``method`` the signature, docstring and availability of the inherited one."""
    method = wraps(getattr(sklearn.pipeline.Pipeline, name))(method)
    return cast(_Method, available_if(lambda self: hasattr(super(Pipeline, self), name))(method))


class Pipeline(HookedPipeline):
    """A pipeline whose transformers are fitted on the source and applied to both domains.

    It has the parameters of :class:`sklearn.pipeline.Pipeline`. ``fit`` accepts ``X_target``,
    ``y_target``, ``domain``, ``domain_target`` and ``sample_weight`` by those names, whether
    metadata routing is on or off, and passes them to the steps that adapt.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.decomposition import PCA
    >>> from skda import CORALClassifier, Pipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> pipe = Pipeline([("pca", PCA(2)), ("coral", CORALClassifier())])
    >>> pipe.fit(X, y, X_target=X + 3).score(X + 3, y) > 0.9  # 0.33 without adaptation
    True
    """

    fit = _with_rollback("fit")
    fit_transform = _with_rollback("fit_transform")
    fit_predict = _with_rollback("fit_predict")
    predict = _make_prediction_method("predict")
    predict_proba = _make_prediction_method("predict_proba")
    predict_log_proba = _make_prediction_method("predict_log_proba")
    decision_function = _make_prediction_method("decision_function")
    transform = _make_prediction_method("transform")
    score = _make_prediction_method("score")

    @available_if(lambda self: hasattr(self.steps[-1][1], "predict_set"))  # type: ignore[untyped-decorator]
    def predict_set(self, X: Any) -> Any:
        """Transform the samples, and call ``predict_set`` of the last step."""
        return self.steps[-1][1].predict_set(self._transform_until(X, len(self.steps) - 1))

    @available_if(lambda self: hasattr(self.steps[-1][1], "predict_interval"))  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any) -> Any:
        """Transform the samples, and call ``predict_interval`` of the last step."""
        return self.steps[-1][1].predict_interval(self._transform_until(X, len(self.steps) - 1))

    def as_source(self) -> "Pipeline":
        """The fitted pipeline that predicts source samples."""
        return copy_as_source(self)

    def _fit_transformers(self, X: UserData, fit: Callable[[UserData], UserData]) -> UserData:
        self._check_index_columns()
        index = None
        if (index_columns := self._get_index_columns()) is not None:
            self._indexed_columns = get_column_names(X)
            X, index = split_index_columns(X, index_columns, None)
        # scikit-learn's steps store column names only if all are strings.
        self._source_columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        return fit(X) if index is None else IndexedInput(fit(X), index)

    def _expand_keywords(self, params: dict[str, UserData]) -> dict[str, UserData]:
        if sklearn.get_config()["enable_metadata_routing"]:
            return params
        params = dict(params)
        for name in FIT_KEYWORDS:
            if (value := params.pop(name, None)) is not None:
                params.update(dict.fromkeys(_find_step_keywords(self, name), value))
        return params

    def _prepare_step_params(self, step_index: int, params: Bunch) -> Bunch:
        target_names = get_routing_names(self.steps[step_index][1], "X_target")
        target_names -= set(self.transform_input or ())  # scikit-learn has transformed those
        cache: dict[int, UserData] = {}

        def transform_target(key: str, value: UserData) -> UserData:
            if key.split("__")[-1] not in target_names or value is None:
                return value
            if id(value) not in cache:
                cache[id(value)] = self._transform_until(value, step_index, "X_target")
            return cache[id(value)]

        return Bunch(
            **{
                method: {key: transform_target(key, value) for key, value in keywords.items()}
                for method, keywords in params.items()
            }
        )

    def _check_index_columns(self) -> None:
        """Only the last step's own ``index_columns`` bypass the transformers."""
        for step_index, (name, step) in enumerate(self.steps[1:], 1):
            parameters = set(find_index_parameters(step))
            if step_index == len(self.steps) - 1 and not transforms_target(self):
                parameters.discard("index_columns")
            if parameters:
                raise ValueError(
                    f"Step {name!r} would read index_columns from a transformed table. Make the "
                    "model with index_columns the last step itself, omit transform_input, and put "
                    "any search or other wrapper around the whole pipeline."
                )

    def _get_index_columns(self) -> IndexColumns:
        """The last step's ``index_columns``, if there are earlier steps for them to bypass."""
        return getattr(self.steps[-1][1], "index_columns", None) if len(self.steps) > 1 else None

    def _match_columns(self, X: UserData, stop: int | None = None) -> UserData:
        first_step = next((step for _, step in self.steps[:stop] if hasattr(step, "fit")), None)
        names = getattr(first_step, "feature_names_in_", getattr(self, "_source_columns", None))
        return reorder_columns(X, names)

    def _transform_until(self, X: UserData, stop: int, input_name: str = "X") -> UserData:
        """The input of the step at index ``stop``."""
        index = None
        if (index_columns := self._get_index_columns()) is not None:
            names = getattr(self, "_indexed_columns", None)  # absent in a slice of a pipeline
            X, index = split_index_columns(reorder_columns(X, names), index_columns, names)
        X = self._match_columns(X, stop)
        for name, step in self.steps[:stop]:
            if hasattr(step, "transform"):
                try:
                    X = step.transform(X)
                except ValueError as error:
                    raise ValueError(
                        f"Step {name!r}, fitted on X, cannot transform {input_name}: {error}"
                    ) from error
        return IndexedInput(X, index) if index is not None and stop == len(self.steps) - 1 else X


def _find_step_keywords(pipeline: sklearn.pipeline.Pipeline, parameter: str) -> list[str]:
    """The ``step__parameter`` keywords for the steps that adapt, and for the last step."""
    adapters = [item for item in pipeline.steps if has_nested_fit_parameter(item[1], "X_target")]
    keywords = []
    for name, step in (*adapters, pipeline.steps[-1]):
        if not has_nested_fit_parameter(step, parameter):
            continue
        if isinstance(step, sklearn.pipeline.Pipeline) and not isinstance(step, Pipeline):
            keywords += [f"{name}__{keyword}" for keyword in _find_step_keywords(step, parameter)]
        else:
            keywords.append(f"{name}__{parameter}")
    if not keywords:
        raise ValueError(
            f"No step of this pipeline takes {parameter}. End it with an skda estimator, or "
            f"pass {parameter}=None."
        )
    return keywords


def make_pipeline(*steps: Any, memory: Any = None, verbose: bool = False) -> Pipeline:
    """Build a :class:`Pipeline`, naming the steps as scikit-learn does."""
    return Pipeline(sklearn.pipeline.make_pipeline(*steps).steps, memory=memory, verbose=verbose)
