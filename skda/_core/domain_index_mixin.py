"""Mixin for the estimators whose samples have a continuous domain index."""

from dataclasses import replace
from numbers import Integral
from typing import ClassVar

import numpy as np

from skda._core.persistence import StateField, StateFields
from skda._data.domain import Domain, FitArguments
from skda._data.domain_index import (
    IndexColumns,
    IndexedInput,
    attach_index,
    extract_index,
    read_index,
    resolve_index_columns,
)
from skda._data.samples import Samples
from skda._data.schema import Schema
from skda._data.table import Table, as_table
from skda._utils.parameters import Constraints, estimator
from skda._utils.types import UserData
from skda.base import BaseAdapter


@estimator
class DomainIndexMixin(BaseAdapter):
    """Sets the ``index`` of the samples, from ``index_columns`` or from an ``IndexedInput``.

    Parameters
    ----------
    index_columns : name, position, a list of them, or None
        The columns of ``X`` and ``X_target`` that hold a continuous index such as age or time:
        numbers or dates, in any unit. They are not used as features.
    """

    index_columns: IndexColumns = None

    _parameter_constraints: ClassVar[Constraints] = {
        "index_columns": [str, Integral, "array-like", None]
    }
    _state_fields: ClassVar[StateFields] = {
        "has_separate_index": StateField("_has_separate_index"),
        "index_column_indices": StateField("_index_column_indices"),
        "index_schema": StateField("_index_schema", Schema.to_state, Schema.from_state),
    }

    def _validate_fit_data(self, arguments: FitArguments) -> tuple[Domain, Domain | None]:
        source, target = super()._validate_fit_data(arguments)
        indices = [d.X.index for d in (source, target) if d is not None and d.X.index is not None]
        if indices and not np.ptp(index := np.concatenate(indices), axis=0).all():
            raise ValueError(
                f"The index, or one of its columns, is constant over the {len(index)} sample(s) of "
                "X and X_target. Remove that column, or use DANN, which requires no index."
            )
        return source, target

    def _validate_inputs(self, X: UserData, X_target: UserData) -> tuple[Samples, Samples | None]:
        self._has_separate_index = isinstance(X, IndexedInput)
        self._index_column_indices: list[int] = []
        self._index_schema: Schema | None = None
        source_input, target_input = attach_index(X, None), attach_index(X_target, None)
        source, target = super()._validate_inputs(source_input.X, target_input.X)
        if self.index_columns is not None and not self._has_separate_index:
            if not isinstance(source, Table):
                raise ValueError(
                    f"index_columns={self.index_columns!r} requires a table, but X holds tensors. "
                    "Pass the index as domain=."
                )
            self._index_column_indices = resolve_index_columns(
                self.index_columns, source.column_names, source.shape[1]
            )
        source = self._set_index(source, source_input.domain, "domain")
        if target is not None:
            target = self._set_index(target, target_input.domain, "domain_target")
        return source, target

    def _validate_predict_data(self, X: UserData) -> Samples:
        X, domain = attach_index(X, None)
        return self._set_index(super()._validate_predict_data(X), domain, "domain")

    def _set_index(self, samples: Samples, domain: UserData, input_name: str) -> Samples:
        if not self._has_separate_index:
            if domain is not None:
                raise ValueError(f"The index is read from index_columns. Pass {input_name}=None.")
            if not self._index_column_indices:
                return samples
            index = extract_index(as_table(samples), self._index_column_indices)
            return replace(samples, index=index)
        if domain is None:
            raise ValueError(
                f"{type(self).__name__} needs the index of each row of {samples.input_name}. Pass "
                f"{input_name}=, or use index_columns, which searches and scorers require."
            )
        table = read_index(domain, input_name, samples)
        if self._index_schema is None:
            self._index_schema = Schema("the index", table.column_names, table.column_types)
        table = replace(self._index_schema.conform(table), input_name=samples.input_name)
        return replace(samples, index=extract_index(table, range(table.shape[1])))
