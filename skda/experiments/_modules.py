"""Find the user's torch modules in an estimator, and decide which of them a seed initializes."""

from collections.abc import Mapping

from sklearn.base import BaseEstimator, clone

from skda._utils.types import Estimator, UserData
from skda.base import BaseAdapter


def is_module(value: object) -> bool:
    """Checked by attribute, so that torch is not imported for estimators that do not use it."""
    return hasattr(value, "named_modules") and not isinstance(value, type)


def is_untrained(module: UserData) -> bool:
    from skda.experiments import _initialization

    return _initialization.is_untrained(module)


def classify_modules(model: Estimator, cache: dict[object, bool]) -> tuple[list[str], list[str]]:
    """The names of the module parameters that each seed initializes, and of those that it keeps.

    ``cache`` records which modules are untrained, as many runs share each one.
    """
    params = model.get_params()
    seeded, fixed = [], []
    for name, value in params.items():
        prefix, _, parameter = name.rpartition("__")
        owner = params.get(prefix) if prefix else model
        has_own_rate = getattr(owner, "encoder_learning_rate", "auto") != "auto"
        is_pretrained = parameter == "encoder" and has_own_rate
        is_candidate = is_module(value) and isinstance(owner, BaseAdapter) and not is_pretrained
        if is_candidate and value not in cache:
            cache[value] = is_untrained(value)
        if is_candidate and cache[value]:
            seeded.append(name)
        elif _has_weights(value, visited_ids=set(map(id, params.values()))):
            fixed.append(name)
    return seeded, fixed


def seed_modules(model: Estimator, names: list[str], seed: int) -> Estimator:
    """The model, with new initial weights in the modules of these parameters."""
    if not names:
        return model
    from skda.experiments._initialization import reinitialize_module

    # Without the prefix, a method in a pipeline starts from the same weights as its baseline.
    params = model.get_params()
    modules = {k: reinitialize_module(params[k], seed, k.split("__")[-1]) for k in names}
    return clone(model).set_params(**modules)


def _has_weights(value: UserData, visited_ids: set[int]) -> bool:
    """Also looks in lists and grids, such as AutoAdapt's candidates, which ``get_params`` skips."""
    if is_module(value):
        return bool(list(value.parameters()))
    items = list(value.values()) if isinstance(value, Mapping) else value
    return isinstance(items, list | tuple) and any(
        _has_weights(item.get_params() if isinstance(item, BaseEstimator) else item, visited_ids)
        for item in items
        if is_module(item) or id(item) not in visited_ids
    )
