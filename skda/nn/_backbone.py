"""A pretrained image network, with the preprocessing that it was trained with."""

from collections.abc import Sequence
from os import PathLike, fspath
from typing import Literal, Self

import torch
from torch import Tensor, nn

from skda.nn._pooling import (
    compute_features,
    get_feature_extractor,
    get_model_type,
    is_timm_model,
    pool_generic_output,
)
from skda.nn._preprocessing import Preprocessing, infer_preprocessing


class Backbone(nn.Module):
    """Maps images with values from 0 to 1 to a pretrained network's features.

    As an ``encoder``, it is frozen unless ``encoder_learning_rate`` is set, and the built-in
    layers follow it.

    Parameters
    ----------
    module : torch.nn.Module
        An image model of ``transformers`` or ``timm``, whose classifier is skipped, or any module
        that returns features, such as one of ``torchvision`` without its last layer.
    size : int, None or "auto", default="auto"
        Estimators center-crop images to a square and resize them to this side length. ``None``
        keeps the size of the source images.
    mean, std : float, sequence of float or "auto", default="auto"
        The per-channel normalization that the network expects: ``(x - mean) / std``.

    Notes
    -----
    ``"auto"`` reads the image processor of a ``transformers`` checkpoint, or the ``pretrained_cfg``
    of a ``timm`` model. The fallback is ImageNet's normalization, and the ``image_size`` of the
    model's configuration or 224.
    """

    mean: Tensor
    std: Tensor
    # Instances pickled without these attributes keep the features that their heads were fitted on.
    _pools_by_family = False
    _is_bgr = False

    def __init__(
        self,
        module: nn.Module,
        size: int | Literal["auto"] | None = "auto",
        mean: Sequence[float] | float | Literal["auto"] = "auto",
        std: Sequence[float] | float | Literal["auto"] = "auto",
    ) -> None:
        super().__init__()
        needs_normalization = _is_auto(mean) or _is_auto(std)
        inferred = Preprocessing()
        if needs_normalization or _is_auto(size):
            inferred = infer_preprocessing(module, needs_normalization)
        self.module = get_feature_extractor(module)
        self.size = inferred.size if isinstance(size, str) else size
        self._pools_by_family = True
        self._is_bgr = inferred.is_bgr and needs_normalization
        for name, value in (("mean", mean), ("std", std)):
            value = getattr(inferred, name) if _is_auto(value) else value
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32).view(-1, 1, 1))

    @classmethod
    def from_pretrained(
        cls, name: str | PathLike[str], size: int | Literal["auto"] | None = "auto"
    ) -> Self:
        """Load a model by its name on the Hugging Face hub, or from a directory.

        This requires the ``images`` extra. Examples of names are ``"facebook/dinov2-small"`` and
        ``"microsoft/resnet-50"``.
        """
        import transformers

        # `AutoModel` would drop a checkpoint's projection, or add a randomly initialized one.
        architectures = transformers.AutoConfig.from_pretrained(fspath(name)).architectures or [""]
        model_class = getattr(transformers, architectures[0], transformers.AutoModel)
        return cls(model_class.from_pretrained(fspath(name)).float(), size)

    def forward(self, x: Tensor) -> Tensor:
        x = x.expand(-1, 3, -1, -1) if x.shape[1] == 1 else x
        x = x.flip(1) if self._is_bgr else x
        pixels = ((x - self.mean) / self.std).to(memory_format=torch.channels_last)
        if self._pools_by_family:
            return compute_features(self.module, pixels)
        output = self.module(pixels)
        features = (
            output if isinstance(output, Tensor) else pool_generic_output(self.module, output)
        )
        return features.flatten(1)

    def __repr__(self) -> str:
        return f"Backbone({type(self.module).__name__}, size={self.size})"


def as_backbone(module: nn.Module, is_pretrained: bool = True) -> nn.Module:
    """Wrap an image model of ``transformers``, or one of ``timm`` if it ``is_pretrained``."""
    takes_pixels = getattr(module, "main_input_name", None) == "pixel_values"
    is_multimodal = get_model_type(module) is not None and hasattr(module, "get_image_features")
    if takes_pixels or is_multimodal or (is_pretrained and is_timm_model(module)):
        return Backbone(module)
    return module


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
