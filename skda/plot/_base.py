"""The base class of the displays, and their shared colors, labels and scatter plot."""

import math
import textwrap
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.base import is_classifier

from skda._data.containers import count_rows, select_rows
from skda._data.labels import read_sample_array, read_series, to_numbers
from skda._data.spelling import match_spelling
from skda._utils.formatting import format_values
from skda._utils.sampling import sample_sorted_indices
from skda._utils.types import Estimator, Scoring, UserData

SOURCE_COLOR = "#0072b2"
TARGET_COLOR = "#d55e00"
NEUTRAL_COLOR = "#333333"
_MAX_PLOTTED_SAMPLES = 1000
_MAX_PANEL_COLUMNS = 4
_MAX_LEGEND_CHARACTERS = 50
_MAX_LINE_CHARACTERS = 32


class Display:
    """Stores computed values and draws them. ``plot`` sets ``ax_`` and ``figure_``."""

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, which is a sequence for several panels, or on a new figure."""
        axes: list[Axes] = self._add_axes(plt.figure()) if ax is None else list(np.ravel(ax))
        if len(axes) != self._panel_count:
            raise ValueError(
                f"This display has {self._panel_count} panel(s), but ax has {len(axes)} axes. Pass "
                "one for each panel."
            )
        self._draw(*axes)
        self.ax_: Any = axes[0] if len(axes) == 1 else np.array(axes)
        self.figure_: Figure | Any = axes[0].figure
        return self

    @property
    def _panel_count(self) -> int:
        return 1

    @property
    def _panel_size(self) -> tuple[float, float]:
        """Width and height in inches."""
        return (5.6, 4.0) if self._panel_count == 1 else (3.8, 3.6)

    def _add_axes(self, figure: Figure) -> list[Axes]:
        width, height = self._panel_size
        column_count = min(self._panel_count, _MAX_PANEL_COLUMNS)
        row_count = math.ceil(self._panel_count / column_count)
        figure.set_size_inches(width * column_count, height * row_count)
        figure.set_layout_engine("constrained")
        panel_numbers = range(1, self._panel_count + 1)
        return [figure.add_subplot(row_count, column_count, number) for number in panel_numbers]

    def _draw(self, *axes: Axes) -> None:
        raise NotImplementedError


def make_figure(display: Display) -> Figure:
    """Draw a display without pyplot, which may need a screen and keeps its figures alive."""
    figure = Figure()
    display.plot(display._add_axes(figure))
    return figure


def format_label(name: object) -> str:
    """Wrap a user's name, and escape ``$`` so that matplotlib does not parse it as mathtext."""
    label = "".join(character if character.isprintable() else " " for character in str(name))
    label = textwrap.fill(label, _MAX_LINE_CHARACTERS, max_lines=4, placeholder="…")
    return label.replace("$", r"\$")


def read_label_vector(
    y: UserData, X: UserData, argument: str = "y", table_name: str = "X"
) -> np.ndarray:
    """One label for each sample of ``X``; none may be missing."""
    labels = read_sample_array(y, argument, count_rows(X), table_name)
    return np.asarray(read_series(labels, argument, len(labels)).infer_objects())


def read_partial_labels(
    y: UserData, X: UserData, classes: np.ndarray | None, argument: str = "y", table_name: str = "X"
) -> tuple[np.ndarray, np.ndarray]:
    """The non-missing labels, spelled as in ``classes`` or else as floats, and their indices."""
    labels = read_sample_array(y, argument, count_rows(X), table_name)
    indices = np.flatnonzero(pd.notna(labels).any(axis=tuple(range(1, labels.ndim))))
    if len(indices) == 0:
        raise ValueError(f"{argument} has no labels. Label some rows of {table_name}.")
    if classes is None:
        return to_numbers(labels[indices], argument), indices
    series = pd.Series(
        match_spelling(read_series(labels[indices], argument, len(indices)), classes)
    )
    if set(series).isdisjoint(classes):
        raise ValueError(
            f"{argument} has the labels {format_values(series.unique())}, but the classes are "
            f"{format_values(classes)}. Use the same labels as in fit."
        )
    return np.asarray(series.infer_objects()), indices


def get_score_name(model: Estimator, scoring: Scoring) -> str:
    if scoring is None:
        return "accuracy" if is_classifier(model) else "R²"
    return scoring if isinstance(scoring, str) else "score"


def subsample_for_plot(X: UserData, *aligned: UserData) -> list[UserData]:
    """The same random rows of ``X`` and of each array that is aligned with it."""
    indices = sample_sorted_indices(count_rows(X), _MAX_PLOTTED_SAMPLES, np.random.default_rng(0))
    if len(indices) == count_rows(X):
        return [X, *aligned]
    return [select_rows(values, indices) for values in (X, *aligned)]


def get_class_colors(count: int) -> np.ndarray:
    if count <= 10:
        return np.asarray(plt.get_cmap("tab10")(np.arange(count)))
    return np.asarray(plt.get_cmap("turbo")(np.linspace(0, 1, count)))


def scatter_domains(
    ax: Axes,
    source: np.ndarray,
    target: np.ndarray,
    y: np.ndarray | None,
    classes: np.ndarray | None,
    title: str = "",
    norm: Normalize | None = None,
) -> None:
    """Draw source samples in the color of their label, and target samples as dark dots."""
    style: dict[str, Any] = {"color": SOURCE_COLOR}
    legend_entries = [("source", SOURCE_COLOR if y is None else "gray")]
    if y is not None and classes is not None:
        palette = get_class_colors(len(classes))
        style = {"color": palette[np.searchsorted(classes, y)]}
        class_names = list(map(format_label, classes))
        if sum(len(name) + 3 for name in class_names) <= _MAX_LEGEND_CHARACTERS:
            legend_entries = list(zip(class_names, palette, strict=True))
    elif y is not None:
        style = {"c": y, "norm": norm}
    ax.scatter(source[:, 0], source[:, 1], s=16, edgecolors="white", linewidths=0.4, **style)
    ax.scatter(target[:, 0], target[:, 1], s=6, color=NEUTRAL_COLOR, edgecolors="white", lw=0.2)
    names, colors = zip(*legend_entries, strict=True)
    handles = [_make_marker("o", color) for color in colors]
    # Above the axes, the legend covers no samples and no axis labels.
    ax.legend(
        [*handles, _make_marker(".", NEUTRAL_COLOR)],
        [*names, "target"],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=len(names) + 1,
        fontsize="x-small",
        frameon=False,
        borderaxespad=0,
        columnspacing=0.5,
        handletextpad=0,
        handlelength=1.4,
    )
    ax.set_title(title, pad=16)


def _make_marker(marker: str, color: str) -> Line2D:
    return Line2D([], [], marker=marker, color=color, linestyle="", markersize=4)
