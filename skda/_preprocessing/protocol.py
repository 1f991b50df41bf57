"""The interface of the fitted preprocessors."""

from typing import Protocol, Self

import numpy as np

from skda._data.samples import RowSelector, Samples
from skda._utils.types import State


class Preprocessor(Protocol):
    """Converts validated samples to a dense matrix with ``width`` columns."""

    @property
    def width(self) -> int: ...

    def transform(
        self, samples: Samples, rows: RowSelector = slice(None), out: np.ndarray | None = None
    ) -> np.ndarray: ...

    def to_state(self) -> State: ...

    @classmethod
    def from_state(cls, state: State) -> Self: ...
