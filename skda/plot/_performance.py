"""Estimated target scores, with their intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skda.plot._base import NEUTRAL_COLOR, SOURCE_COLOR, TARGET_COLOR, Display, format_label
from skda.uncertainty import PerformanceReport


@dataclass(eq=False, repr=False)
class PerformanceDisplay(Display):
    """For each metric, the estimated target score and its interval beside the source score.

    Parameters
    ----------
    scores : DataFrame
        A row for each metric, with the columns ``source``, ``estimate``, ``lower`` and ``upper``.
    confidence_level : float
    gain : bool, default=False
        Whether ``scores`` are differences from a baseline.
    """

    scores: pd.DataFrame
    confidence_level: float
    gain: bool = False

    _panel_size = (3.5, 3.2)

    @classmethod
    def from_report(cls, report: PerformanceReport, *, gain: bool = False, ax: Any = None) -> Self:
        """Draw the ``scores``, or the ``gains``, of :func:`skda.estimate_performance`."""
        if not isinstance(report, PerformanceReport):
            raise TypeError(
                f"report must be the result of estimate_performance, got a {type(report).__name__}."
            )
        scores = report.gains if gain else report.scores
        if scores is None:
            raise ValueError(
                "gain=True needs a baseline, got None. Pass baseline= to estimate_performance."
            )
        return cls(scores, report.confidence_level, gain).plot(ax)

    @property
    def _panel_count(self) -> int:
        return len(self.scores)

    def _draw(self, *axes: Axes) -> None:
        for ax, (metric, row) in zip(axes, self.scores.iterrows(), strict=True):
            ax.plot(0, row["source"], "o", color=SOURCE_COLOR)
            ax.plot(1, row["estimate"], "D", color=TARGET_COLOR)
            ax.plot([1, 1], row[["lower", "upper"]], marker="_", markersize=10, color=TARGET_COLOR)
            if self.gain:
                ax.axhline(0, color=NEUTRAL_COLOR, linestyle=":", linewidth=1)
            source_label = "source\n" + ("no score" if np.isnan(row["source"]) else "held out")
            target_label = f"target estimate\n{100 * self.confidence_level:g}% interval"
            ax.set_xticks([0, 1], [source_label, target_label])
            ylabel = "gain over the baseline" if self.gain else "score"
            ax.set(ylabel=ylabel, xlim=(-0.5, 1.6))
            ax.set_title(format_label(metric), fontsize="medium")
            ax.margins(y=0.1)
