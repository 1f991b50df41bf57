"""The feature vector of each family of image models in transformers and timm."""

import copy
import inspect
from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from skda._utils.types import UserData

# By `config.model_type`. These families have no `pooler_output`, an optional one, or one from a
# dense layer that checkpoints for classification leave randomly initialized.
_CLASS_TOKEN_TYPES = {"deit", "dpt", "pvt", "vit", "vit_mae", "vit_msn", "yolos"}
_TOKEN_MEAN_TYPES = {"donut-swin", "focalnet", "ijepa", "siglip_vision_model", "swin", "swinv2"}
_SPATIAL_TYPES = {"cvt", "glpn", "poolformer", "pvt_v2", "segformer", "swiftformer", "vitdet"}
_BEIT_TYPES = {"beit", "data2vec-vision"}


def get_model_type(module: nn.Module) -> str | None:
    """The family of a transformers model, or ``None`` for any other module."""
    if not hasattr(module, "main_input_name"):
        return None
    return getattr(getattr(module, "config", None), "model_type", None)


def is_timm_model(module: nn.Module) -> bool:
    return hasattr(module, "pretrained_cfg") and hasattr(module, "forward_head")


def get_feature_extractor(module: UserData) -> nn.Module:
    """Remove a transformers model's task head and random masking. Other modules are unchanged."""
    if get_model_type(module) is None:
        return cast(nn.Module, module)
    if hasattr(module, "timm_model"):
        return cast(nn.Module, module.timm_model)
    # Without a task head, `base_model` can be an inner block (DINOv3) or lack the projection.
    library_classes = [cls for cls in type(module).__mro__ if "transformers." in cls.__module__]
    if any("For" in cls.__name__ for cls in library_classes):
        module = module.base_model
        if not hasattr(module, "get_image_features"):
            module = getattr(module, "vision_model", module)
    if get_model_type(module) == "vit_mae" and module.config.mask_ratio:
        module = copy.deepcopy(module)
        module.config.mask_ratio = 0.0
    return cast(nn.Module, module)


def compute_features(module: UserData, pixels: Tensor) -> Tensor:
    """Features of shape (n_images, n_features) from normalized pixels."""
    if get_model_type(module) is not None:
        features = _run_transformers_model(module, pixels)
    elif is_timm_model(module) and module.num_classes:
        features = module.forward_head(module.forward_features(pixels), pre_logits=True)
    else:
        features = module(pixels)
        if isinstance(features, dict):
            features = pool_generic_output(module, features)
    if not isinstance(features, Tensor):
        raise ValueError(
            f"Backbone cannot derive one feature vector per image from {type(module).__name__}. "
            "Pass its image encoder, or a torch.nn.Module that pools its output to one tensor."
        )
    return features.flatten(1)


def pool_generic_output(module: nn.Module, output: Mapping[str, Tensor]) -> Tensor:
    """The output of a pooler without parameters, or else the first token."""
    pooler = getattr(module, "pooler", None) or nn.Identity()
    pooled = None if list(pooler.parameters()) else output.get("pooler_output")
    return output["last_hidden_state"][:, 0] if pooled is None else pooled


def _run_transformers_model(module: UserData, pixels: Tensor) -> Tensor | None:
    """``None`` if the model has no known feature vector."""
    is_multimodal = hasattr(module, "get_image_features")
    forward = module.get_image_features if is_multimodal else module.forward
    parameters = inspect.signature(forward).parameters
    if "pixel_values" not in parameters:
        return None
    options: dict[str, object] = {}
    if "interpolate_pos_encoding" in parameters:
        size = getattr(getattr(module.config, "vision_config", module.config), "image_size", None)
        options["interpolate_pos_encoding"] = tuple(pixels.shape[2:]) != (size, size)
    if get_model_type(module) == "vit_mae":  # ascending noise keeps the order of the patches
        patch_count = pixels.shape[2:].numel() // module.config.patch_size**2
        options["noise"] = torch.arange(patch_count, device=pixels.device).expand(len(pixels), -1)
    if not is_multimodal:
        return _pool_output(module, module(pixel_values=pixels, return_dict=True, **options))
    output = forward(pixel_values=pixels, **options)
    features = output.get("pooler_output") if isinstance(output, dict) else output
    return features if isinstance(features, Tensor) and features.ndim == 2 else None


def _pool_output(module: UserData, output: Mapping[str, Tensor]) -> Tensor | None:
    family = get_model_type(module)
    hidden = output.get("last_hidden_state")
    if output.get("image_embeds") is not None:
        return output["image_embeds"]
    if hidden is None:
        return None
    if output.get("cls_token_value") is not None:
        return output["cls_token_value"]
    if family in _CLASS_TOKEN_TYPES or (
        family in _BEIT_TYPES and not module.config.use_mean_pooling
    ):
        return hidden[:, 0]
    if family in _SPATIAL_TYPES:
        # SegFormer's `reshape_last_stage=False` leaves a sequence of tokens.
        return hidden.mean((2, 3) if hidden.ndim == 4 else 1)
    if output.get("pooler_output") is not None and family != "ijepa":
        return output["pooler_output"]
    if family in _BEIT_TYPES:  # the final layer norm is part of the missing pooler
        mean = hidden[:, 1:].mean(1)
        return functional.layer_norm(mean, mean.shape[1:], eps=module.config.layer_norm_eps)
    return hidden.mean(1) if family in _TOKEN_MEAN_TYPES else None
