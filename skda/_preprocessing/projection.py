"""The feature matrix of the shallow solvers and the default models."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from skda._data.schema import Schema
from skda._data.table import Table
from skda._preprocessing.tabular import TabularPreprocessor, has_usable_columns
from skda._utils.chunking import make_row_slices
from skda._utils.sampling import sample_indices
from skda._utils.types import Matrix, State

MAX_PCA_ROWS = 2000
_MAX_DENSE_CELLS = 2**22
_COLUMNS_PER_TILE = 64
_MAX_COMPONENT_CELLS = 2**24
_MIN_COMPONENTS = 64


@dataclass(frozen=True)
class FeatureProjector:
    """A preprocessor, followed by a projection onto principal components if ``components`` is set.

    With ``is_sparse``, the preprocessed values are shifted so that zeros stay zero.
    """

    preprocessor: TabularPreprocessor
    is_sparse: bool
    components: np.ndarray | None = None
    projected_mean: np.ndarray | None = None

    @classmethod
    def from_preprocessor(cls, preprocessor: TabularPreprocessor, tables: list[Table]) -> Self:
        """No projection. The output is sparse if it is large and mostly zeros."""
        is_large = preprocessor.width * sum(map(len, tables)) > _MAX_DENSE_CELLS
        is_mostly_one_hot = preprocessor.width > 4 * tables[0].shape[1]
        is_mostly_zeros = is_mostly_one_hot or any(table.is_sparse for table in tables)
        return cls(preprocessor, is_large and is_mostly_zeros)

    @classmethod
    def fit_compact(
        cls, table: Table, schema: Schema, max_dimensions: int, rng: np.random.Generator
    ) -> Self | None:
        """Few dense features of one table, or ``None`` if it holds only identifiers or free text.

        Soft clipping bounds a linear model of them outside the range of the table.
        """
        if not has_usable_columns([table], schema):
            return None
        projector = cls.from_preprocessor(TabularPreprocessor.fit([table], schema, "soft"), [table])
        return projector.reduce_dimensions([table], max_dimensions, rng)

    def reduce_dimensions(
        self, tables: list[Table], max_dimensions: int, rng: np.random.Generator
    ) -> Self:
        """A projector with dense output, fitted by PCA on a sample of the tables if necessary."""
        if self.preprocessor.width <= max_dimensions:
            return replace(self, is_sparse=False)
        samples = [table.take(sample_indices(len(table), MAX_PCA_ROWS, rng)) for table in tables]
        parts = list(map(self.transform, samples))
        X = sparse.vstack(parts, format="csr") if self.is_sparse else np.concatenate(parts)
        max_components = max(_MIN_COMPONENTS, _MAX_COMPONENT_CELLS // X.shape[1])
        mean = np.ravel(X.mean(axis=0))
        components = rng.standard_normal(
            (len(mean), min(max_dimensions, X.shape[0], max_components))
        )
        for _ in range(2):  # subspace iteration, with implicit centering so that X stays sparse
            components = _multiply_tiled(X.T, _multiply_tiled(X, components) - mean @ components)
        components = np.linalg.qr(components)[0]
        return replace(self, components=components, projected_mean=mean @ components)

    def transform(self, table: Table) -> Matrix:
        if self.is_sparse:
            return self._project(self.preprocessor.transform_sparse(table))
        if self.components is None:
            return self._transform_dense(table, slice(None))
        chunks = make_row_slices(len(table), self.preprocessor.width)
        return np.concatenate([self._transform_dense(table, rows) for rows in chunks])

    def _transform_dense(self, table: Table, rows: slice) -> np.ndarray:
        out = np.empty((table.count_selected(rows), self.preprocessor.width))
        return self._project(self.preprocessor.transform(table, rows, out))

    def _project(self, X: Matrix) -> Matrix:
        if self.components is None:
            return X
        projected = _multiply_tiled(X, self.components)
        projected -= self.projected_mean
        return projected

    def to_state(self) -> State:
        return {
            "preprocessor": self.preprocessor.to_state(),
            "is_sparse": self.is_sparse,
            "components": self.components,
            "projected_mean": self.projected_mean,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        preprocessor = TabularPreprocessor.from_state(state["preprocessor"])
        return cls(preprocessor, state["is_sparse"], state["components"], state["projected_mean"])


def _multiply_tiled(X: Matrix, matrix: np.ndarray) -> np.ndarray:
    """``X @ matrix``. A sparse ``X`` reads ``matrix`` at random, so it is tiled for the cache."""
    if isinstance(X, np.ndarray) or X.nnz < len(matrix):
        return np.asarray(X @ matrix)
    result = np.empty((X.shape[0], matrix.shape[1]))
    for start in range(0, matrix.shape[1], _COLUMNS_PER_TILE):
        tile = slice(start, start + _COLUMNS_PER_TILE)
        result[:, tile] = X @ matrix[:, tile]
    return result
