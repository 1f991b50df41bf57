"""The distributions of the most shifted columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skda._data.columns import CATEGORICAL_TYPES
from skda._preprocessing.table_pair import MAX_COMPARED_ROWS, TablePair
from skda._utils.formatting import format_values
from skda.diagnosis import diagnose
from skda.plot._base import SOURCE_COLOR, TARGET_COLOR, Display, format_label

_MAX_CATEGORIES = 8
_MAX_BINS = 25
_COLORS = {"source": SOURCE_COLOR, "target": TARGET_COLOR}


@dataclass(eq=False, repr=False)
class ColumnShiftDisplay(Display):
    """Each domain's distribution of some columns.

    Parameters
    ----------
    columns : dict
        For each panel's title, the source's and the target's values as two Series.
    """

    columns: dict[str, tuple[pd.Series, pd.Series]]

    @classmethod
    def from_tables(
        cls, X: Any, X_target: Any, *, columns: int | Sequence[Hashable] = 4, ax: Any = None
    ) -> Self:
        """Draw the named ``columns``, or that number of columns in the order of ``diagnose``."""
        pair = TablePair.read(X, X_target, cls.__name__)
        pair = pair.subsample(MAX_COMPARED_ROWS, np.random.default_rng(0))
        if isinstance(columns, int):
            columns = list(diagnose(X, X_target=X_target).columns.index[:columns])
        requested: Sequence[Hashable] = [columns] if isinstance(columns, str) else columns
        names = pair.source.column_names
        known: list[Hashable] = names or list(range(pair.source.shape[1]))
        if unknown := [name for name in requested if name not in known]:
            raise ValueError(
                f"X has no column {format_values(unknown)}. Choose from {format_values(known)}."
            )
        panels = {}
        for index in map(known.index, requested):
            source = pd.Series(pair.source.get_column(index))
            target = pd.Series(pair.target.get_column(index))
            if pair.schema.column_types[index] in CATEGORICAL_TYPES:
                source, target = source.astype(object), target.astype(object)
            elif pair.schema.column_types[index] == "dates":
                source, target = pd.to_datetime(source, unit="s"), pd.to_datetime(target, unit="s")
            title = f"column {index}" if names is None else str(names[index])
            panels[title] = (source, target)
        return cls(panels).plot(ax)

    _panel_size = (3.2, 2.8)

    @property
    def _panel_count(self) -> int:
        return len(self.columns)

    def _draw(self, *axes: Axes) -> None:
        for ax, (title, columns) in zip(axes, self.columns.items(), strict=True):
            pooled = pd.concat(columns).dropna()
            if pooled.dtype == object or pooled.nunique() <= 2:
                _draw_bars(ax, columns)
            else:
                _draw_histograms(ax, columns, pooled)
            ax.set_title(format_label(title))
            ax.legend(fontsize="x-small")


def _format_legend_label(domain: str, column: pd.Series) -> str:
    missing_fraction = column.isna().mean()
    return f"{domain}, {missing_fraction:.0%} missing" if missing_fraction else domain


def _draw_bars(ax: Axes, columns: Sequence[pd.Series]) -> None:
    # Pooled counts would hide the categories of a small target.
    frequencies = [column.value_counts() / len(column) for column in columns]
    max_frequencies = pd.concat(frequencies, axis=1).max(axis=1)
    categories = max_frequencies.nlargest(_MAX_CATEGORIES).index
    ticks = np.arange(len(categories))
    for index, (domain, color) in enumerate(_COLORS.items()):
        widths = frequencies[index].reindex(categories, fill_value=0)
        label = _format_legend_label(domain, columns[index])
        ax.barh(ticks + 0.4 * (index - 0.5), widths, 0.4, color=color, label=label)
    ax.set_yticks(ticks, list(map(format_label, categories)))
    omitted_count = len(max_frequencies) - len(categories)
    suffix = f" ({omitted_count} more values)" if omitted_count else ""
    ax.set_xlabel(f"fraction of samples{suffix}")
    ax.invert_yaxis()


def _draw_histograms(ax: Axes, columns: Sequence[pd.Series], pooled: pd.Series) -> None:
    # Winsorize, as an outlier would leave all other values in one bin.
    quantiles = pd.concat([c.quantile([0.005, 0.995], interpolation="nearest") for c in columns])
    extremes = quantiles if quantiles.nunique() > 1 else pooled
    bounds = (extremes.min(), extremes.max())
    bin_count = min(_MAX_BINS, pooled.nunique())
    for column, (domain, color) in zip(columns, _COLORS.items(), strict=True):
        values = column.dropna().clip(*bounds)
        weights = np.full(len(values), 1 / len(column))
        label = _format_legend_label(domain, column)
        ax.hist(
            values, bin_count, range=bounds, weights=weights, color=color, alpha=0.55, label=label
        )
    ax.set_ylabel("fraction of samples")
    ax.tick_params("x", labelrotation=30 if pooled.dtype.kind == "M" else 0)
