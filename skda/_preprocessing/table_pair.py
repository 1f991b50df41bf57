"""A source and a target table that are prepared for two-sample comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda._data.domain import MIN_TARGET_ROWS
from skda._data.duplicates import drop_duplicate_rows
from skda._data.identifiers import find_identifier_columns
from skda._data.precision import match_precision
from skda._data.schema import Schema, read_tables
from skda._data.table import Table
from skda._preprocessing.projection import MAX_PCA_ROWS, FeatureProjector
from skda._preprocessing.tabular import TabularPreprocessor
from skda._utils.sampling import sample_indices, sample_sorted_indices
from skda._utils.types import UserData

MAX_COMPARED_ROWS = 10_000
_MAX_DIMENSIONS = 100


@dataclass(frozen=True)
class TablePair:
    """``skipped`` holds the indices of the columns that are not compared."""

    source: Table
    target: Table
    schema: Schema
    skipped: Sequence[int] = ()

    @classmethod
    def read(
        cls, X: UserData, X_target: UserData, owner: str, min_rows: int = MIN_TARGET_ROWS
    ) -> Self:
        schema, source, target = read_tables(X, X_target, owner)
        if target is None:
            raise ValueError(f"{owner} compares X with X_target, which is None. Pass both.")
        for table in (source, target):
            if len(table) < min_rows:
                raise ValueError(
                    f"{table.input_name} has {len(table)} row(s), too few for {owner}. Pass at "
                    f"least {min_rows}."
                )
        source = match_precision(source, target, by_value=True)
        target = match_precision(target, source, by_value=True)
        return cls(source, target, schema).skip_identifiers()

    def skip_identifiers(self) -> Self:
        """Add the dates, counters and identifiers that separate the tables to ``skipped``."""
        identifiers = find_identifier_columns(self.source, self.target, self.schema, self.skipped)
        return replace(self, skipped=[*self.skipped, *identifiers])

    def drop_duplicates(self) -> Self:
        """Keep one of each group of duplicated rows, as the tests assume independent samples."""
        column_indices = np.setdiff1d(np.arange(self.source.shape[1]), self.skipped).tolist()
        source, target = drop_duplicate_rows(self.source, self.target, column_indices)
        return replace(self, source=source, target=target)

    def subsample(self, max_rows: int, rng: np.random.Generator) -> Self:
        source = subsample_rows(self.source, max_rows, rng)
        target = subsample_rows(self.target, max_rows, rng)
        return replace(self, source=source, target=target)

    def to_arrays(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The preprocessed columns, or their principal components if there are many."""
        tables = [self.source, self.target]
        preprocessor = TabularPreprocessor.fit(tables, self.schema, "hard", self.skipped)
        projector = FeatureProjector.from_preprocessor(preprocessor, tables)
        # Samples vary more along components that were fitted on them. That looks like a shift
        # unless both tables are sampled at the same rate.
        source_count = len(self.source)
        rows = sample_indices(source_count + len(self.target), MAX_PCA_ROWS, rng)
        source_sample = self.source.take(rows[rows < source_count])
        target_sample = self.target.take(rows[rows >= source_count] - source_count)
        samples = [sample for sample in (source_sample, target_sample) if len(sample)]
        projector = projector.reduce_dimensions(samples, _MAX_DIMENSIONS, rng)
        return projector.transform(self.source), projector.transform(self.target)


def subsample_rows(table: Table, max_rows: int, rng: np.random.Generator) -> Table:
    """Up to ``max_rows`` rows, in their original order."""
    rows = sample_sorted_indices(len(table), max_rows, rng)
    return table.take(rows) if len(rows) < len(table) else table
