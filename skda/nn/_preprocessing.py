"""The image size and normalization that a pretrained model expects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import nn

from skda._utils.user_warnings import warn_user
from skda.nn._pooling import get_model_type


class Preprocessing(NamedTuple):
    """For pixels in [0, 1]; the defaults are ImageNet's. ``is_bgr`` reverses the channels first."""

    size: int = 224
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    is_bgr: bool = False


def infer_preprocessing(module: nn.Module, needs_normalization: bool) -> Preprocessing:
    """Read timm's ``pretrained_cfg``, or the image processor of a transformers checkpoint."""
    config = getattr(module, "config", None)
    for candidate in (config, module, getattr(module, "timm_model", None)):
        settings = getattr(candidate, "pretrained_cfg", None) or {}
        if {"input_size", "mean", "std"} <= set(settings):
            # Image size overrides are missing from `pretrained_cfg`.
            embedding = getattr(getattr(module, "timm_model", module), "patch_embed", None)
            size = getattr(embedding, "img_size", None) or settings["input_size"]
            return Preprocessing(int(np.ravel(size)[-1]), settings["mean"], settings["std"])
    if get_model_type(module) is None:
        return Preprocessing()
    size = getattr(getattr(config, "vision_config", config), "image_size", None)
    defaults = Preprocessing(int(np.min(size))) if size else Preprocessing()
    if checkpoint := getattr(module, "name_or_path", ""):
        try:
            return read_image_processor(checkpoint, defaults.size)
        except (OSError, ValueError, ImportError) as error:
            if needs_normalization:
                warn_user(
                    f"The image processor of {checkpoint!r} could not be read "
                    f"({type(error).__name__}), so ImageNet's normalization is assumed. Pass "
                    "Backbone(module, mean=..., std=...)."
                )
    return defaults


def read_image_processor(checkpoint: str, default_size: int) -> Preprocessing:
    """Probe the processor with solid-color images, as options and defaults vary by model family."""
    from PIL import Image
    from transformers import AutoImageProcessor, ImageProcessingMixin

    is_cached = True
    try:
        settings, _ = ImageProcessingMixin.get_image_processor_dict(
            checkpoint, local_files_only=True
        )
    except OSError:
        is_cached = False
        settings, _ = ImageProcessingMixin.get_image_processor_dict(checkpoint)
    processor = AutoImageProcessor.from_pretrained(
        checkpoint, local_files_only=is_cached, trust_remote_code=False
    )
    images = [Image.new("RGB", (224, 224), color) for color in ("black", "white", "red")]
    pixels = processor(images, return_tensors="pt").get("pixel_values")
    if pixels is None or pixels.ndim != 4 or pixels.shape[1] != 3:
        raise ValueError(f"The processor of {checkpoint!r} does not return RGB pixel_values.")
    height, width = pixels.shape[2:]
    black, white, red = pixels[:, :, height // 2, width // 2].double()
    std = 1 / (white - black)
    is_bgr = bool(((red - black) * std).argmax() == 2)
    # A processor class's default size may not apply to this checkpoint.
    has_size = settings.get("do_resize", True) and ("size" in settings or "crop_size" in settings)
    size = min(height, width) if has_size else default_size
    return Preprocessing(size, (-black * std).tolist(), std.tolist(), is_bgr)
