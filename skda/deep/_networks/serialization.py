"""Convert network modules to and from their stored state."""

import copy

import torch
from torch import nn

from skda._utils.types import State
from skda.deep._networks.encoders import BackboneEnsemble, FrozenFeatureExtractor, SequentialEncoder
from skda.nn import CNN, MLP, CosineHead

_BUILT_IN_MODULES: dict[str, type[MLP | CosineHead | CNN]] = {
    "mlp": MLP,
    "cosine": CosineHead,
    "cnn": CNN,
}


def copy_to_cpu(module: nn.Module) -> nn.Module:
    """The module itself if it is on the CPU, and otherwise a copy that is."""
    is_on_cpu = all(tensor.is_cpu for tensor in (*module.parameters(), *module.buffers()))
    return module if is_on_cpu else copy.deepcopy(module).cpu()


def module_to_state(module: nn.Module) -> State:
    """skda's modules become arrays. A user's module is kept as an object, on the CPU."""
    if isinstance(module, BackboneEnsemble):
        modules = [module_to_state(member) for member in module]
        return {"type": "backbone_ensemble", "modules": modules, "shape": module.shape}
    if isinstance(module, SequentialEncoder):
        body, top = module_to_state(module.body), module_to_state(module.top)
        return {"type": "sequential_encoder", "body": body, "top": top}
    if isinstance(module, FrozenFeatureExtractor):
        return {
            "type": "frozen_feature_extractor",
            "body": module_to_state(module.body),
            "mean": module.mean.cpu().numpy(),
            "inverse_scale": module.inverse_scale.cpu().numpy(),
        }
    for type_name, cls in _BUILT_IN_MODULES.items():
        if type(module) is cls:
            arrays = {name: value.cpu().numpy() for name, value in module.state_dict().items()}
            return {"type": type_name, "config": module.config, "arrays": arrays}
    return {"type": "module", "module": copy_to_cpu(module)}


def module_from_state(state: State) -> nn.Module:
    module: nn.Module
    match state["type"]:
        case "module":
            module = state["module"]
        case "backbone_ensemble":
            module = _body_from_state(state)
        case "sequential_encoder":
            top = module_from_state(state["top"])
            assert isinstance(top, MLP)
            module = SequentialEncoder(_body_from_state(state["body"]), top)
        case "frozen_feature_extractor":
            module = FrozenFeatureExtractor(_body_from_state(state["body"]), len(state["mean"]))
            module.mean = torch.tensor(state["mean"])
            module.inverse_scale = torch.tensor(state["inverse_scale"])
        case type_name:
            module = _BUILT_IN_MODULES[type_name](**state["config"])
            module.load_state_dict({name: torch.tensor(a) for name, a in state["arrays"].items()})
    return module


def _body_from_state(state: State) -> BackboneEnsemble:
    modules = [module_from_state(member) for member in state["modules"]]
    return BackboneEnsemble(modules, state["shape"])
