"""The scores of several methods, with their seeds and confidence intervals."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skda.plot._base import NEUTRAL_COLOR, SOURCE_COLOR, Display, format_label


class ComparisonResult(Protocol):
    """The part of :class:`skda.experiments.Comparison` that is plotted."""

    @property
    def runs(self) -> pd.DataFrame: ...
    @property
    def baseline(self) -> str | None: ...
    def summary(self) -> pd.DataFrame: ...
    def _get_scores(self) -> pd.DataFrame: ...
    def _get_fixed_modules(self) -> dict[str, str]: ...


@dataclass(eq=False, repr=False)
class ComparisonDisplay(Display):
    """For each task, each method's score for each seed, and their mean with its 95% interval.

    Parameters
    ----------
    comparison : Comparison
    gain : bool, default=False
        Show the differences from the baseline, paired by seed, instead of the scores.
    """

    comparison: ComparisonResult
    gain: bool = False

    @classmethod
    def from_comparison(
        cls, comparison: ComparisonResult, *, gain: bool = False, ax: Any = None
    ) -> Self:
        """Draw the result of :func:`skda.experiments.compare`."""
        if gain and comparison.baseline is None:
            raise ValueError("gain=True needs a baseline, got None. Pass baseline= to compare.")
        return cls(comparison, gain).plot(ax)

    @property
    def _panel_count(self) -> int:
        return int(self.comparison.runs["task"].nunique())

    @property
    def _panel_size(self) -> tuple[float, float]:
        methods = self.comparison.runs["method"].unique()
        labels = [format_label(method).split("\n") for method in methods]
        max_length = max(len(line) for lines in labels for line in lines)
        max_line_count = max(map(len, labels))
        return 3.4 + 0.07 * max_length, 1.4 + (0.2 + 0.17 * max_line_count) * len(labels)

    def _draw(self, *axes: Axes) -> None:
        summary = self.comparison.summary()
        tasks = self.comparison._get_scores().groupby("task", sort=False)
        for ax, (task, runs) in zip(axes, tasks, strict=True):
            means = summary.loc[task]
            if self.gain:
                means = means.drop(self.comparison.baseline, errors="ignore")
            self._draw_scores(ax, runs, means)
            self._label_axes(ax, runs, means)
            ax.set(title=format_label(task), ylim=(len(means) - 0.5, -0.5))

    def _draw_scores(self, ax: Axes, runs: pd.DataFrame, means: pd.DataFrame) -> None:
        measure = "gain" if self.gain else "score"
        by_seed = runs.pivot(index="seed", columns="method", values=measure)
        jitter = np.linspace(-0.15, 0.15, len(by_seed) + 2)[1:-1]
        ticks = np.arange(len(means))
        for tick, method in enumerate(means.index):
            ax.scatter(by_seed[method], tick + jitter, s=12, color=SOURCE_COLOR, alpha=0.5, lw=0)
        margins = means[f"{measure}_margin"]
        ax.errorbar(means[measure], ticks, xerr=margins, fmt="D", c=NEUTRAL_COLOR, ms=4, capsize=3)
        reference = 0 if self.gain else means["score"].get(self.comparison.baseline, np.nan)
        ax.axvline(reference, color=NEUTRAL_COLOR, linestyle=":", linewidth=1)

    def _label_axes(self, ax: Axes, runs: pd.DataFrame, means: pd.DataFrame) -> None:
        fixed_modules = self.comparison._get_fixed_modules()
        metrics = runs.groupby("method")["metric"].first()
        has_one_metric = metrics.nunique() == 1
        tick_labels = []
        for method, failure_count in means["n_failed"].items():
            label = format_label(method)
            label += "" if has_one_metric else f" ({metrics[method]})"
            label += " *" if method in fixed_modules else ""
            label += f" ({failure_count} failed)" if failure_count else ""
            tick_labels.append(label)
        ax.set_yticks(range(len(means)), tick_labels)
        metric = metrics.iloc[0] if has_one_metric else "score"
        baseline = format_label(self.comparison.baseline)
        label = f"gain in {metric} over {baseline}" if self.gain else f"target {metric}"
        if means.index.isin(fixed_modules).any():
            label += "\n* same initial weights for every seed"
        ax.set_xlabel(label)
