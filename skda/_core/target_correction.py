"""Correct a fitted model's predictions with target labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.domain import Domain
from skda._data.schema import Schema
from skda._data.table import Table
from skda._numerics.residual_process import MAX_FEATURES, ResidualProcess
from skda._preprocessing.projection import FeatureProjector
from skda._utils.sampling import sample_sorted_indices
from skda._utils.types import State

_MAX_UNLABELLED_ROWS = 1000


@dataclass(frozen=True)
class TargetCorrection:
    """A ``ResidualProcess`` on the encoded columns of the target, if it has usable ones."""

    projector: FeatureProjector | None
    process: ResidualProcess

    @classmethod
    def fit(
        cls,
        target: Domain,
        schema: Schema,
        predict: Callable[[Table], np.ndarray],
        rng: np.random.Generator,
        held_out_predictions: np.ndarray | None = None,
    ) -> Self:
        """``predict`` returns a column for each class or output.

        A model that was trained on the labelled samples must give ``held_out_predictions`` of them.
        """
        unlabelled = np.setdiff1d(np.arange(len(target.X)), target.labelled_indices)
        unlabelled = unlabelled[sample_sorted_indices(len(unlabelled), _MAX_UNLABELLED_ROWS, rng)]
        table = target.table.take(np.r_[target.labelled_indices, unlabelled])
        predictions = np.array(predict(table), float)
        if held_out_predictions is not None:
            predictions[: len(target.y)] = held_out_predictions
        projector = FeatureProjector.fit_compact(table, schema, MAX_FEATURES, rng)
        features = _compute_features(projector, table)
        return cls(projector, ResidualProcess.fit(predictions, features, target.y, rng))

    def correct(self, predictions: np.ndarray, table: Table) -> np.ndarray:
        return self.process.correct(predictions, _compute_features(self.projector, table))

    def to_state(self) -> State:
        projector = self.projector and self.projector.to_state()
        return {"projector": projector, "process": self.process.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        projector = state["projector"] and FeatureProjector.from_state(state["projector"])
        return cls(projector, ResidualProcess.from_state(state["process"]))


def _compute_features(projector: FeatureProjector | None, table: Table) -> np.ndarray:
    return np.zeros((len(table), 1)) if projector is None else projector.transform(table)
