"""The interface that tables and tensor inputs share."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np

from skda._utils.types import UserData

type RowSelector = slice | np.ndarray


@dataclass(frozen=True)
class Samples(ABC):
    """Validated input samples: a ``Table`` or ``Tensors``.

    ``input_name`` names the argument in errors. ``original`` is the user's container, and
    ``row_indices`` the selected rows of it (``None`` for all). ``index`` is the continuous domain
    index of each sample.
    """

    input_name: str
    data: UserData
    _: KW_ONLY
    original: UserData = None
    row_indices: np.ndarray | None = None
    index: np.ndarray | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """The samples at these indices."""

    def count_selected(self, rows: RowSelector) -> int:
        return len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows)

    def get_original_indices(self, rows: RowSelector) -> np.ndarray:
        """The indices of the selected samples in ``original``."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        return rows if self.row_indices is None else self.row_indices[rows]
