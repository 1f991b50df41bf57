"""Open models that were stored in earlier formats. No other module knows their names."""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from skda._utils.types import State

# Formats 1 to 3 name classes and functions by these private modules of each public package.
_OLD_MODULES = {
    "skda.auto": "auto_adapt",
    "skda.datasets": "folders toys",
    "skda.deep": (
        "adabn adaptive adda alignment base batches builder cdan cida cmd criterion daln dan dann "
        "deep_coral deep_jdot dlid features jan m3sda mcc mcd mdd mme network source_only "
        "towers wdgrl"
    ),
    "skda.metrics": "scorers",
    "skda.model_selection": "target_labels",
    "skda.nn": "backbone conditioning embedding index layers schedules vision",
    "skda.shallow": (
        "coral feature_augmentation importance_weighted jdot kliep kmm label_shift linear_ot "
        "mapping neighbor_weighted ot_mapping plain priors rulsif subspace_alignment tca "
        "tradaboost weights"
    ),
}
_CLASS_RENAMES = {
    "Body": "BackboneEnsemble",
    "Tower": "SequentialEncoder",
    "PlainClassifier": "UnadaptedClassifier",
    "PlainRegressor": "UnadaptedRegressor",
    "_Magnitude": "Magnitude",
}


class _OldModuleFinder:
    """Resolves an old module path that no longer exists, so that a plain ``pickle.load`` works."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition("._")
        if module not in _OLD_MODULES.get(package, "").split():
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exports = vars(import_module(module.__name__.rpartition(".")[0]))
        vars(module).update({name: v for name, v in exports.items() if not name.startswith("_")})
        vars(module).update(
            {old: exports[new] for old, new in _CLASS_RENAMES.items() if new in exports}
        )


def register_old_modules() -> None:
    # Last, so that it is consulted only after every regular finder has failed.
    sys.meta_path.append(_OldModuleFinder())


def migrate_state(state: State, version: int) -> State:
    """Convert the state of an estimator from format ``version`` to the current format."""
    if version <= 3:
        state = _migrate_flat_state(state)
    _add_new_sklearn_parameters(state)
    return state


def _add_new_sklearn_parameters(value: object) -> None:
    """Give nested models from an older scikit-learn the defaults of parameters added since.

    Without this, a logistic regression from 1.9 has no ``get_params`` under 1.10.
    """
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _add_new_sklearn_parameters(item)
    elif type(value).__module__.startswith("sklearn.") and hasattr(value, "fit"):
        for name, parameter in inspect.signature(type(value)).parameters.items():
            if not hasattr(value, name):
                setattr(value, name, parameter.default)
        _add_new_sklearn_parameters(vars(value))


def _migrate_flat_state(state: State) -> State:
    """Formats 1 to 3 are the instance dictionary. Formats 2 and 3 only added optional keys."""
    attributes, declared = dict(state), {}
    for old_key, (key, migrate_value) in _FLAT_STATE_KEYS.items():
        if old_key in attributes:
            value = attributes.pop(old_key)
            declared[key] = migrate_value(value) if migrate_value and value is not None else value
    if "network" in declared:
        declared["network"] = {"module": declared["network"], "history": attributes["history_"]}
    if "category_layout" in declared:
        declared.setdefault("input_conversion", None)
    return {"attributes": attributes, "declared": declared}


def _migrate_schema(state: State) -> State:
    return {
        "owner": state.get("owner", "the index"),
        "column_names": state["names"],
        "column_types": ["all_missing" if name == "nothing" else name for name in state["kinds"]],
        "conversions": state.get("conversions"),
    }


def _migrate_preprocessor(state: State) -> State:
    if "columns" in state:
        return {
            "type": "indexed",
            "feature_preprocessor": _migrate_preprocessor(state["columns"]),
            "index_mean": state["centre"],
            "index_std": state["spread"],
            "index_scale": state["scale"],
        }
    if "pixels" in state:
        return {
            "type": "tensor",
            "shape": state["shape"],
            "is_image": state["images"],
            "center_crop": state["crops"],
            "pixel_range": {
                "max_value": state["pixels"]["white"],
                "integer_valued_floats": state["pixels"].get("whole_floats", False),
                "is_16_bit": state["pixels"].get("is_16_bit", False),
            },
            "mean": state["centre"],
            "inverse_scale": state["gain"],
        }
    return {
        "type": "tabular",
        "numeric_columns": state["numeric"],
        "missing_indicator_columns": state["flagged"],
        "categories": state["levels"],
        "mean": state["centre"],
        "inverse_scale": state["gain"],
        "clip_bound": state["limit"],
        "clipping": {"bounded": "soft", "clipped": "hard", "raw": "none"}[state["tails"]],
        "valid_bounds": state.get("bounds"),
        "impute_unknown": state.get("impute_unknown", False),
        "embedded_categories": state.get("embedded", {}),
    }


def _migrate_projector(state: State) -> State:
    return {
        "preprocessor": _migrate_preprocessor(state["encoding"]),
        "is_sparse": state["sparse"],
        "components": state["basis"],
        "projected_mean": state["origin"],
    }


def _migrate_mapping(state: State | tuple[object, ...]) -> object:
    if isinstance(state, dict) and "moves" in state:
        return {"anchors": state["anchors"], "displacements": state["moves"]}
    return state


def _migrate_network(state: State) -> State:
    parts = {name: _migrate_module(part) for name, part in state["parts"].items()}
    return {"calibration": None} | state | {"parts": parts}


def _migrate_module(state: State) -> State:
    match state["kind"]:
        case "module":
            return {"type": "module", "module": state["module"]}
        case "body":
            modules = [_migrate_module(module) for module in state["modules"]]
            return {"type": "backbone_ensemble", "modules": modules, "shape": state["shape"]}
        case "tower":
            body, top = _migrate_module(state["body"]), _migrate_module(state["top"])
            return {"type": "sequential_encoder", "body": body, "top": top}
        case "frozen":
            return {
                "type": "frozen_feature_extractor",
                "body": _migrate_module(state["body"]),
                "mean": state["centre"],
                "inverse_scale": state["gain"],
            }
    return {"type": state["kind"], "config": state["config"], "arrays": state["arrays"]}


# For each old key: the declared key, and the migration of its value.
_FLAT_STATE_KEYS: dict[str, tuple[str, Callable[[State], object] | None]] = {
    "_board": ("leaderboard", None),
    "_conversion": ("input_conversion", None),
    "_encoding": ("preprocessor", _migrate_preprocessor),
    "_for_source": ("source_estimator", None),
    "_frozen": ("frozen_encoder", _migrate_module),
    "_index_is_apart": ("has_separate_index", None),
    "_index_layout": ("index_schema", _migrate_schema),
    "_index_positions": ("index_column_indices", None),
    "_layout": ("category_layout", None),
    "_levels": ("domain_scalers", None),
    "_map": ("mapping", _migrate_mapping),
    "_n_features_out": ("output_feature_count", None),
    "_nudge": ("logit_offset", None),
    "_schema": ("schema", _migrate_schema),
    "_seen": ("observed_classes", None),
    "_side": ("input_domain", None),
    "_space": ("projector", _migrate_projector),
    "_xgboost": ("uses_xgboost", None),
    "_y_mean": ("y_mean", None),
    "_y_spread": ("y_scale", None),
    "net_": ("network", _migrate_network),
}
