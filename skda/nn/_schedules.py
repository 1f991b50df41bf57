"""Schedules: factors as functions of progress, the completed fraction of the training steps."""

import math


def adaptation_ramp(progress: float) -> float:
    """The DANN paper's ramp from 0 to 1, ``2 / (1 + exp(-10 p)) - 1``."""
    return math.tanh(5 * progress)


def inverse_decay(progress: float) -> float:
    """The DANN paper's decay of the learning rate, ``(1 + 10 p) ** -0.75``."""
    return math.pow(1 + 10 * progress, -0.75)


def cosine_decay(progress: float) -> float:
    """Cosine annealing from 1 to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


def constant(progress: float) -> float:
    """Always 1."""
    return 1.0
