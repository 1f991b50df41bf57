"""Convert ``random_state`` arguments and seed estimators."""

import numpy as np
from sklearn.base import clone

from skda._utils.types import Estimator

Seed = int | np.random.Generator | None


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """An integer seed: the given one, a draw from the ``RandomState``, or fresh entropy."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng().integers(2**63) if random_state is None else random_state)


def make_generator(random_state: Seed | np.random.RandomState) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = draw_seed(random_state)
    return np.random.default_rng(random_state)


def clone_with_seed(model: Estimator, seed: int) -> Estimator:
    """A clone with ``seed`` for every nested ``random_state`` that is ``None``."""
    model = clone(model)
    unseeded_names = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unseeded_names, seed))
