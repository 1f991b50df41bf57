"""Append a continuous domain index to the preprocessed features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.samples import RowSelector, Samples
from skda._preprocessing.protocol import Preprocessor
from skda._preprocessing.tabular import TabularPreprocessor
from skda._utils.types import State
from skda.deep._loading.tensor_preprocessor import TensorPreprocessor

_MAX_INDEX_Z_SCORE = 10


@dataclass(frozen=True)
class IndexedPreprocessor:
    """The features, then the index: standardized over both domains, times ``index_scale``."""

    feature_preprocessor: Preprocessor
    index_mean: np.ndarray
    index_std: np.ndarray
    index_scale: float

    @property
    def width(self) -> int:
        return self.feature_preprocessor.width + len(self.index_mean)

    def standardize_index(self, samples: Samples, rows: RowSelector = slice(None)) -> np.ndarray:
        assert samples.index is not None
        return np.asarray((samples.index[rows] - self.index_mean) / self.index_std)

    def transform(
        self, samples: Samples, rows: RowSelector = slice(None), out: np.ndarray | None = None
    ) -> np.ndarray:
        if out is None:
            out = np.empty((samples.count_selected(rows), self.width), np.float32)
        feature_count = self.feature_preprocessor.width
        self.feature_preprocessor.transform(samples, rows, out[:, :feature_count])
        index = self.standardize_index(samples, rows).clip(-_MAX_INDEX_Z_SCORE, _MAX_INDEX_Z_SCORE)
        out[:, feature_count:] = self.index_scale * index
        return out

    def to_state(self) -> State:
        return {
            "type": "indexed",
            "feature_preprocessor": self.feature_preprocessor.to_state(),
            "index_mean": self.index_mean,
            "index_std": self.index_std,
            "index_scale": self.index_scale,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            preprocessor_from_state(state["feature_preprocessor"]),
            state["index_mean"],
            state["index_std"],
            state["index_scale"],
        )


def preprocessor_from_state(state: State) -> Preprocessor:
    classes: dict[str, type[Preprocessor]] = {
        "tabular": TabularPreprocessor,
        "tensor": TensorPreprocessor,
        "indexed": IndexedPreprocessor,
    }
    return classes[state["type"]].from_state(state)
