"""Training curves and importance weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skda._core.meta_estimators import get_fitted_estimator
from skda._utils.formatting import format_values
from skda._utils.types import Estimator
from skda.plot._base import NEUTRAL_COLOR, SOURCE_COLOR, Display, format_label
from skda.shallow import effective_sample_size

_BIN_COUNT = 40


@dataclass(eq=False, repr=False)
class HistoryDisplay(Display):
    """A deep model's losses, critic accuracy and schedule over its steps.

    Parameters
    ----------
    steps : ndarray
    curves : dict of ndarray
    """

    steps: np.ndarray
    curves: dict[str, np.ndarray]

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, names: Sequence[str] | None = None, ax: Any = None
    ) -> Self:
        """A panel for each of ``names`` in ``history_``; by default the losses and the schedule."""
        history = dict(_get_estimator_with(estimator, "history_", "deep method").history_)
        steps = history.pop("step")
        if names is None:
            nonzero = [name for name, values in history.items() if np.any(values)]
            names = [name for name in nonzero if name not in ("epoch", "learning_rate")]
        if unknown := [name for name in names if name not in history]:
            raise ValueError(
                f"history_ lacks {format_values(unknown)}. Choose names from "
                f"{format_values(list(history))}."
            )
        return cls(steps, {name: history[name] for name in names}).plot(ax)

    _panel_size = (3.2, 2.8)

    @property
    def _panel_count(self) -> int:
        return len(self.curves)

    def _draw(self, *axes: Axes) -> None:
        for ax, (name, values) in zip(axes, self.curves.items(), strict=True):
            ax.plot(self.steps, values, color=SOURCE_COLOR, marker=".", markersize=4)
            ax.set(
                title=format_label(name.replace("_", " ").capitalize()),
                xlabel="step",
                xlim=(0, None),
            )
            if name == "domain_accuracy":
                ax.axhline(0.5, color=NEUTRAL_COLOR, linestyle=":", label="chance")
                ax.legend(fontsize="small")


@dataclass(eq=False, repr=False)
class WeightDisplay(Display):
    """The distribution of a reweighting method's sample weights.

    Parameters
    ----------
    weights : ndarray of shape (n_source,)
    importances : ndarray of shape (n_source,), default=None
        The weights before shrinkage, of mean 1, drawn as a line.
    """

    weights: np.ndarray
    importances: np.ndarray | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """A histogram of ``sample_weight_``, with its effective sample size."""
        model = _get_estimator_with(estimator, "sample_weight_", "reweighting method")
        is_shrunk = getattr(model, "shrinkage_", 0) > 0
        return cls(model.sample_weight_, model.importances_ if is_shrunk else None).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,) = axes
        weights = self.weights / np.mean(self.weights)
        ax.hist(weights, _BIN_COUNT, range=(0, max(2, weights.max())), color=SOURCE_COLOR, log=True)
        if self.importances is not None:
            bounds = (0, max(2, self.importances.max()))
            counts, edges = np.histogram(self.importances, _BIN_COUNT, bounds)
            ax.step(edges, np.r_[counts[0], counts], color=NEUTRAL_COLOR, label="before shrinkage")
        ax.axvline(1, color=NEUTRAL_COLOR, linestyle=":", label="uniform weights")
        title = f"Effective sample size: {effective_sample_size(weights):,.0f} of {len(weights):,}"
        ax.set(title=title, xlabel="weight / mean weight", ylabel="source samples")
        ax.legend()


def _get_estimator_with(model: Estimator, attribute: str, family: str) -> Estimator:
    """The innermost fitted estimator, which must have ``attribute``."""
    model = get_fitted_estimator(model)
    if not hasattr(model, attribute):
        raise TypeError(
            f"{type(model).__name__} has no {attribute}. Pass a fitted {family} as estimator."
        )
    return model
