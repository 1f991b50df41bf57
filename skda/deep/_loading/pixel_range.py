"""Infer whether pixels lie in [0, 1] or [0, 255], so that one model accepts both."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from skda._utils.types import State

# Noise and resampling overshoot a range slightly. Normalized images span about [-2, 3].
_MIN_PIXEL_VALUE = -0.5
_MAX_UNIT_VALUE = 1.5
_MIN_8_BIT_PEAK = 16
_MAX_8_BIT_VALUE = 384

type RangeType = Literal["unit", "uint8", "uint16", "integer", "resampled", "normalized", "other"]


@dataclass(frozen=True)
class PixelRange:
    """``max_value`` is the nominal maximum of the training data, or 0 if it is not pixels.

    With ``integer_valued_floats``, it was floats in [0, 255], so 1.0 is nearly black. With
    ``is_16_bit``, every uint16 sample has the range [0, 65535], however dark it is.
    """

    max_value: int
    integer_valued_floats: bool = False
    is_16_bit: bool = False

    @classmethod
    def fit(cls, stacks_by_input: list[list[np.ndarray]], requires_pixels: bool = False) -> Self:
        types = {_infer_range_type(stacks) for stacks in stacks_by_input}
        if requires_pixels:
            _check_pixel_range(stacks_by_input)
        elif types == {"unit"}:
            return cls(1)
        elif (
            not types & {"unit", "uint8", "integer"}
            or "other" in types
            or ("normalized" in types and "uint8" not in types)
        ):
            return cls(0)
        return cls(255, "integer" in types and "unit" not in types, "uint16" in types)

    def to_state(self) -> State:
        return {
            "max_value": self.max_value,
            "integer_valued_floats": self.integer_valued_floats,
            "is_16_bit": self.is_16_bit,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["max_value"], state["integer_valued_floats"], state["is_16_bit"])

    def get_divisors(self, stack: np.ndarray, input_name: str) -> np.ndarray:
        """The divisor that scales each sample to [0, 1]."""
        if not self.max_value or (stack.dtype == np.uint8 and self.max_value == 255):
            return np.full(len(stack), self.max_value or 1)
        rows = np.nan_to_num(stack.reshape(len(stack), -1))
        low, high = rows.min(axis=1), rows.max(axis=1)
        if self.max_value == 255 and ((low < _MIN_PIXEL_VALUE) & (high < _MIN_8_BIT_PEAK)).any():
            raise ValueError(
                f"{input_name} has values down to {low.min():.3g}, like normalized images, but "
                "pixels in [0, 1] or [0, 255] are expected. Remove the normalization, or keep it "
                "for a pretrained network with Backbone(module, mean=0, std=1)."
            )
        if stack.dtype.kind in "iu":
            is_16_bit = (stack.dtype == np.uint16) & ((high > 255) | self.is_16_bit)
            return np.select([is_16_bit, high > 1], [65535, 255], self.max_value)
        is_unit = high <= _MAX_UNIT_VALUE
        if self.integer_valued_floats:
            is_unit &= (rows % 1).any(axis=1)
        is_8_bit = (high >= _MIN_8_BIT_PEAK) & (high <= _MAX_8_BIT_VALUE)
        return np.select([is_unit, is_8_bit], [1, 255], self.max_value)


def _check_pixel_range(stacks_by_input: list[list[np.ndarray]]) -> None:
    for stack in (s for stacks in stacks_by_input for s in stacks if s.dtype != np.uint16):
        if (high := np.nan_to_num(stack).max()) > _MAX_8_BIT_VALUE:
            raise ValueError(
                "Backbone expects pixels in [0, 1], [0, 255] or (as uint16) [0, 65535], but X or "
                f"X_target has {stack.dtype} values up to {high:g}. Scale them to [0, 1]."
            )


def _infer_range_type(stacks: list[np.ndarray]) -> RangeType:
    values = np.nan_to_num(np.concatenate([stack.ravel() for stack in stacks]))
    low, high = values.min(), values.max()
    if low >= _MIN_PIXEL_VALUE and high <= _MAX_UNIT_VALUE:
        return "unit"
    if values.dtype == np.uint8 or (values.dtype == np.uint16 and high > 255):
        return "uint8" if values.dtype == np.uint8 else "uint16"
    if high < _MIN_8_BIT_PEAK:
        return "normalized" if low < _MIN_PIXEL_VALUE else "other"
    if low >= 0 and high <= 255 and not (values % 1).any():
        return "integer"
    return "resampled" if low >= -128 and 128 <= high <= _MAX_8_BIT_VALUE else "other"
