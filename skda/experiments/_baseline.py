"""Derive the source-only baseline from the compared estimators.

The baseline is a deep model, so the checks here may load torch.
"""

import sklearn.pipeline
from sklearn.base import clone, is_regressor
from sklearn.preprocessing import FunctionTransformer

import skda
from skda._data.domain_index import IndexColumns, split_index_columns
from skda._utils.sklearn_compat import BaseSearchCV
from skda._utils.types import Estimator, UserData
from skda.base import BaseAdapter


def is_source_only(model: Estimator) -> bool:
    adapters = _find_adapters(model)
    source_only_types = (skda.SourceOnlyClassifier, skda.SourceOnlyRegressor)
    return bool(adapters) and all(isinstance(adapter, source_only_types) for adapter in adapters)


def make_baseline(models: list[Estimator]) -> Estimator:
    """The first deep method, in its pipeline or other wrapper, without adaptation."""
    deep_models = list(filter(_contains_network, models))
    adapting_models = list(filter(_find_adapters, models))
    return _remove_adaptation((deep_models or adapting_models or models)[0])


def _find_adapters(model: Estimator) -> list[BaseAdapter]:
    return [m for m in (model, *model.get_params().values()) if isinstance(m, BaseAdapter)]


def _has_network_parameters(model: Estimator) -> bool:
    """AutoAdapt passes ``max_steps`` and ``device`` to its own networks."""
    return isinstance(
        model, skda.deep.BaseDeep | skda.AutoAdaptClassifier | skda.AutoAdaptRegressor
    )


def _contains_network(model: Estimator) -> bool:
    return any(map(_has_network_parameters, _find_adapters(model)))


def _remove_adaptation(model: Estimator) -> Estimator:
    baseline = skda.SourceOnlyRegressor() if is_regressor(model) else skda.SourceOnlyClassifier()
    if _has_network_parameters(model):
        return _copy_network_parameters(model, baseline)
    if isinstance(model, BaseSearchCV):
        return _remove_adaptation(model.estimator)
    if isinstance(model, BaseAdapter):
        inner = getattr(model, "estimator", None)
        return _remove_adaptation(inner) if _contains_network(model) else baseline
    if not _find_adapters(model):
        return baseline
    if isinstance(model, sklearn.pipeline.Pipeline):
        return _remove_pipeline_adaptation(model)
    replacements = {
        name: _remove_adaptation(value)
        for name, value in model.get_params(deep=False).items()
        if hasattr(value, "fit") and _find_adapters(value)
    }
    return clone(model).set_params(**replacements) if replacements else baseline


def _copy_network_parameters(model: Estimator, baseline: Estimator) -> Estimator:
    names = baseline.get_params().keys() - {"nwd_weight"}  # the weight of an adaptation loss
    baseline.set_params(**{name: value for name, value in vars(model).items() if name in names})
    if baseline.encoder is not None and skda.deep.accepts_index(baseline.encoder):
        baseline.encoder = getattr(baseline.encoder, "encoder", None)
    return baseline


def _remove_pipeline_adaptation(pipeline: sklearn.pipeline.Pipeline) -> Estimator:
    *steps, (final_name, final_step) = pipeline.steps
    steps = [(name, step) for name, step in steps if not isinstance(step, BaseAdapter)]
    if steps and (columns := getattr(final_step, "index_columns", None)) is not None:
        dropper = FunctionTransformer(_drop_index_columns, kw_args={"columns": columns})
        steps.insert(0, ("no index", dropper))
    return skda.Pipeline([*steps, (final_name, _remove_adaptation(final_step))])


def _drop_index_columns(X: UserData, columns: IndexColumns) -> UserData:
    return split_index_columns(X, columns, None).X
