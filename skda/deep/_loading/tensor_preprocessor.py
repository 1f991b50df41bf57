"""Convert images and other tensors to flat, scaled rows."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skda._data.samples import RowSelector, Samples
from skda._data.tensors import Tensors
from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import State
from skda.deep._loading.pixel_range import PixelRange
from skda.deep._random_state import fork_global_rngs
from skda.nn import Backbone

_MAX_SUBSAMPLE_CELLS = 2**21
_MAX_MEAN_Z_SCORE = 10
_MAX_IMAGE_CHANNELS = 4


@dataclass(frozen=True)
class TensorPreprocessor:
    """The layout and scaling of tensors, fitted on a subsample of all domains.

    ``shape`` is that of one sample as the encoder receives it. With ``is_image``, samples are
    converted to it: channels first, grayscale or color, optionally cropped, and resized. An empty
    ``inverse_scale`` turns standardization off.
    """

    shape: tuple[int, ...]
    is_image: bool
    center_crop: bool
    pixel_range: PixelRange
    mean: np.ndarray
    inverse_scale: np.ndarray

    @classmethod
    def fit(cls, inputs: list[Samples], encoder: nn.Module | None, scale: bool) -> Self:
        with fork_global_rngs(0):
            stacks_by_input = [_load_subsample(samples) for samples in inputs]
        layers = list(encoder.modules()) if encoder else []
        backbone = next((layer for layer in layers if isinstance(layer, Backbone)), None)
        requires_pixels = backbone is not None and bool(backbone.mean.any())
        pixel_range = PixelRange.fit(stacks_by_input, requires_pixels)
        stacks = list(chain(*stacks_by_input))
        shape = stacks[0].shape[1:]
        if len(shape) == 2:
            channel_axis = _infer_signal_channel_axis(stacks[0], pixel_range)
        else:
            channel_axis = _infer_channel_axis(shape)
        if encoder is None:
            is_image = len(shape) > 2 or channel_axis is None
        else:
            has_image_layer = any(isinstance(layer, nn.Conv2d | Backbone) for layer in layers)
            is_image = len(shape) in (2, 3) and has_image_layer
        if is_image:
            shape, channel_axis = _infer_image_shape(stacks), 0
        if backbone is not None and backbone.size:
            shape = (shape[0], backbone.size, backbone.size)
        if backbone is not None and shape[0] != 1 and len(backbone.mean) > 1:
            shape = (len(backbone.mean), *shape[1:])
        center_crop = bool(backbone and backbone.size)
        unscaled = cls(shape, is_image, center_crop, pixel_range, np.zeros(0), np.zeros(0))
        tensors = [
            unscaled._convert_stack(stack, samples.input_name)
            for samples, input_stacks in zip(inputs, stacks_by_input, strict=True)
            for stack in input_stacks
        ]
        mean, std = _compute_channel_statistics(torch.cat(tensors).numpy(), channel_axis)
        if backbone or not scale:
            return replace(unscaled, mean=mean)
        inverse_scale = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
        return replace(unscaled, mean=mean, inverse_scale=inverse_scale)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def to_state(self) -> State:
        return {
            "type": "tensor",
            "shape": self.shape,
            "is_image": self.is_image,
            "center_crop": self.center_crop,
            "pixel_range": self.pixel_range.to_state(),
            "mean": self.mean,
            "inverse_scale": self.inverse_scale,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            shape=state["shape"],
            is_image=state["is_image"],
            center_crop=state["center_crop"],
            pixel_range=PixelRange.from_state(state["pixel_range"]),
            mean=state["mean"],
            inverse_scale=state["inverse_scale"],
        )

    def transform(
        self, samples: Samples, rows: RowSelector = slice(None), out: np.ndarray | None = None
    ) -> np.ndarray:
        assert isinstance(samples, Tensors)
        if out is None:
            out = np.empty((samples.count_selected(rows), self.width), np.float32)
        start = 0
        for stack in samples.load_batches(rows) if len(out) else ():
            x = self._convert_stack(stack, samples.input_name)
            mean = x.new_tensor(self.mean)
            if stack.dtype.kind == "f":
                x = torch.where(x.isnan(), mean, x)
            if self.inverse_scale.size:
                x.sub_(mean).mul_(x.new_tensor(self.inverse_scale))
                has_unscaled_pixels = stack.dtype == np.uint8 and not self.pixel_range.max_value
                if has_unscaled_pixels and x.abs().mean() > _MAX_MEAN_Z_SCORE:
                    raise ValueError(
                        f"{samples.input_name} has uint8 values far outside the range of the "
                        "training data. Convert and normalize it in the same way."
                    )
            out[start : start + len(x)] = x.flatten(1)
            start += len(x)
        return out

    def _convert_stack(self, stack: np.ndarray, input_name: str) -> Tensor:
        """A new tensor of samples of ``shape``, with pixels scaled to [0, 1]."""
        # 64-bit input keeps its precision, as its mean may dwarf its standard deviation.
        x = torch.from_numpy(stack.astype(np.float32 if stack.itemsize <= 4 else float))
        divisors = self.pixel_range.get_divisors(stack, input_name)
        x /= x.new_tensor(divisors).view(-1, *[1] * (x.ndim - 1))
        if self.is_image and x.ndim > 2:
            x = self._resize_images(_to_channels_first(x))
        if x.shape[1:] != self.shape:
            raise ValueError(
                f"{input_name} has samples of shape {stack.shape[1:]}, which cannot be converted "
                f"to the input shape {self.shape}. Crop, pad or reshape them; a single sample "
                "needs a batch axis, as in X[None]."
            )
        return x

    def _resize_images(self, x: Tensor) -> Tensor:
        channels, height, width = self.shape
        if {x.shape[1], channels} == {1, 3}:
            x = x.mean(1, keepdim=True).expand(-1, channels, -1, -1)
        side = min(x.shape[2:])
        # A shorter side is the channel axis of one image without a batch axis, which must raise.
        if self.center_crop and side > _MAX_IMAGE_CHANNELS:
            top, left = ((length - side) // 2 for length in x.shape[2:])
            x = x[..., top : top + side, left : left + side]
        if x.shape[2] != height and x.shape[2] * width == x.shape[3] * height:
            x = functional.interpolate(x, (height, width), mode="bilinear", antialias=True)
        return x.contiguous()


def _load_subsample(samples: Samples) -> list[np.ndarray]:
    assert isinstance(samples, Tensors)
    sample_size = samples.load_batches(slice(1))[0].size
    row_count = max(32, min(2000, _MAX_SUBSAMPLE_CELLS // sample_size))
    return samples.load_batches(get_evenly_spaced_indices(len(samples), row_count))


def _infer_image_shape(stacks: list[np.ndarray]) -> tuple[int, ...]:
    """The first stack's (channels, height, width), in color if any stack is."""
    shapes = [_to_channels_first(torch.empty(0, *stack.shape[1:])).shape[1:] for stack in stacks]
    channels, *size = shapes[0]
    has_color = any(shape[0] == 3 for shape in shapes)
    return (3 if channels == 1 and has_color else channels, *size)


def _infer_signal_channel_axis(matrices: np.ndarray, pixel_range: PixelRange) -> int | None:
    """The channel axis of 2-D samples that are signals, or ``None`` for grayscale images."""
    short, long = sorted(matrices.shape[1:])
    if not pixel_range.max_value:
        for axis in (1, 0):  # sensors in different units
            _, std = _compute_channel_statistics(matrices, axis)
            if std.max() > 10 * np.median(std) > 0:
                return axis
    if short <= 16:
        is_narrow = 2 * short <= long
    else:
        is_narrow = 4 * short <= long and not pixel_range.max_value
    return int(np.argmin(matrices.shape[1:])) if is_narrow else None


def _infer_channel_axis(shape: tuple[int, ...]) -> int:
    if len(shape) == 1 or shape[0] == 1 or shape[-1] == shape[-2]:
        return 0
    return len(shape) - 1 if shape[-3] == shape[-2] or shape[-1] < shape[0] else 0


def _to_channels_first(x: Tensor) -> Tensor:
    """Reshape samples of any rank to (channels, height, width)."""
    if x.ndim <= 3:
        return x[:, None]
    return x.movedim(1 + _infer_channel_axis(x.shape[1:]), 1).flatten(1, -3)


def _compute_channel_statistics(
    stack: np.ndarray, channel_axis: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each channel, ignoring missing values."""
    axes = tuple(axis for axis in range(stack.ndim) if axis - 1 != channel_axis)
    values = np.ma.masked_invalid(stack.astype(float))
    mean, std = values.mean(axes, keepdims=True), values.std(axes, keepdims=True)
    return np.ma.filled(mean[0], 0), np.ma.filled(std[0], 0)
