"""Proportions by group, with binomial confidence intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.stats import binomtest

_CONFIDENCE_LEVEL = 0.95
INTERVAL_NAME = f"{_CONFIDENCE_LEVEL:.0%} intervals"


def compute_group_means(samples: pd.DataFrame, groups: np.ndarray, column: str) -> pd.DataFrame:
    """Each group's means and ``count``, with the Wilson interval of the boolean ``column``."""
    grouped = samples.groupby(groups)
    means = grouped.mean().assign(count=grouped.size())
    means[["lower", "upper"]] = [
        binomtest(success_count, count).proportion_ci(_CONFIDENCE_LEVEL, "wilson")
        for success_count, count in zip(grouped[column].sum(), means["count"], strict=True)
    ]
    return means


def draw_proportions(
    ax: Axes, x: np.ndarray, means: pd.DataFrame, column: str, color: str, linestyle: str
) -> Line2D:
    """Draw a result of ``compute_group_means``."""
    ax.vlines(x, means["lower"], means["upper"], color=color, alpha=0.5)
    return ax.plot(x, means[column], color=color, marker="o", markersize=4, linestyle=linestyle)[0]
