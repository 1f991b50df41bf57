"""The per-step schedules of one fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda.nn import adaptation_ramp, constant, cosine_decay, inverse_decay

Schedule = Callable[[float], float]

DECAYS: dict[str, Schedule] = {
    "cosine": cosine_decay,
    "inverse": inverse_decay,
    "constant": constant,
}
RAMPS: dict[str, Schedule] = {"ramp": adaptation_ramp, "constant": constant}

_MAX_EPOCH_STEPS = 50
_MIN_EPOCHS = 10
_MAX_SHORT_RAMP_STEPS = 100
_MIN_ADAPTED_STRENGTH = 0.9  # relative to the ramp's maximum


@dataclass(frozen=True)
class TrainingSchedule:
    """Each step's factor on the learning rate (``decay``) and on adaptation (``ramp``).

    The first ``warm_up_steps`` train the task alone. Weights from the first ``min_steps`` are not
    yet adapted, so early stopping and checkpoint callbacks never select them.
    """

    decay: np.ndarray
    ramp: np.ndarray
    adaptation_weights: np.ndarray
    warm_up_steps: int
    min_steps: int = 0

    @classmethod
    def from_decay(cls, decay: str | Schedule, step_count: int, network_count: int) -> Self:
        """A schedule without adaptation."""
        factors = _evaluate_schedule(decay, DECAYS, step_count, "learning_rate_schedule")
        return cls(factors, np.zeros(step_count), np.zeros(network_count), step_count)

    def add_adaptation(
        self, weights: np.ndarray, ramp: str | Schedule, warm_up: float, use_short_ramp: bool
    ) -> Self:
        """A copy that adapts after the fraction ``warm_up`` of the steps, in whole epochs."""
        warm_up_epochs = round(warm_up * self.step_count / self.epoch_length)
        warm_up_steps = self.epoch_length * min(warm_up_epochs, len(self.epochs) - 1)
        adaptation_steps = ramp_steps = self.step_count - warm_up_steps
        if use_short_ramp and isinstance(ramp, str):
            ramp_steps = min(adaptation_steps, _MAX_SHORT_RAMP_STEPS)
        factors = _evaluate_schedule(ramp, RAMPS, ramp_steps, "adaptation_schedule")
        factors = np.pad(factors, (0, adaptation_steps - ramp_steps), "edge")
        factors = np.pad(factors, (warm_up_steps, 0))
        return replace(
            self,
            ramp=factors,
            adaptation_weights=weights,
            warm_up_steps=warm_up_steps,
            min_steps=int(np.argmax(factors >= _MIN_ADAPTED_STRENGTH * factors.max())),
        )

    @property
    def step_count(self) -> int:
        return len(self.decay)

    @property
    def epoch_length(self) -> int:
        return min(_MAX_EPOCH_STEPS, -(-self.step_count // _MIN_EPOCHS))

    @property
    def epochs(self) -> list[range]:
        steps = range(self.step_count)
        return [steps[start : start + self.epoch_length] for start in steps[:: self.epoch_length]]


def _evaluate_schedule(
    schedule: str | Schedule, presets: Mapping[str, Schedule], step_count: int, parameter: str
) -> np.ndarray:
    function = presets[schedule] if isinstance(schedule, str) else schedule
    factors = np.array([function(step / step_count) for step in range(step_count)], dtype=float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"{parameter}={schedule!r} must return finite, non-negative factors.")
    return factors
