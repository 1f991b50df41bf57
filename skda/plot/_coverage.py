"""The coverage and size of conformal prediction sets and intervals."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skda._core.meta_estimators import get_fitted_estimator
from skda._data.containers import select_rows
from skda._data.labels import read_series
from skda._utils.types import Estimator, UserData
from skda.plot._base import NEUTRAL_COLOR, TARGET_COLOR, Display, format_label, read_partial_labels
from skda.plot._proportions import INTERVAL_NAME, compute_group_means, draw_proportions

_MAX_BINS = 10
_MIN_SAMPLES_PER_BIN = 10
_MAX_CLASS_TICKS = 20
_MAX_HORIZONTAL_TICK_CHARACTERS = 30


@dataclass(eq=False, repr=False)
class CoverageDisplay(Display):
    """The empirical coverage of a conformal model, and the mean size of its sets or intervals.

    Parameters
    ----------
    groups : DataFrame
        Indexed by true class, or by the mean prediction of each quantile bin. It has the sample
        ``count``, the mean set ``size`` or interval width, which may be infinite, and the
        ``coverage`` with the ``lower`` and ``upper`` bounds of its 95% Wilson interval.
    confidence_level : float
        The nominal coverage. It applies to all samples together, and not to each group.
    is_classification : bool
    """

    groups: pd.DataFrame
    confidence_level: float
    is_classification: bool

    _panel_count = 2
    _panel_size = (4.4, 4.0)

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, *, ax: Any = None) -> Self:
        """Evaluate ``predict_set`` or ``predict_interval`` on the labelled samples.

        Parameters
        ----------
        estimator : fitted estimator
            A ``ConformalClassifier``, a ``ConformalRegressor`` with one output, or a
            :class:`skda.Pipeline` or search that ends in one.
        X : table
            Target samples. For source samples, pass ``estimator.as_source()``.
        y : array-like
            Labels that ``estimator`` was not fitted on, and ``None`` or NaN elsewhere.
        ax : two axes or None, default=None
        """
        check_is_fitted(estimator)
        model = _unwrap_model(estimator)
        if not (hasattr(model, "predict_set") or hasattr(model, "predict_interval")):
            raise TypeError(
                f"The estimator, a {type(model).__name__}, has no predict_set or predict_interval. "
                "Use ConformalClassifier or ConformalRegressor, alone or as the last step of "
                "skda.make_pipeline."
            )
        is_classification = is_classifier(model)
        labels, indices = read_partial_labels(y, X, model.classes_ if is_classification else None)
        evaluate = _evaluate_sets if is_classification else _evaluate_intervals
        groups = evaluate(model, select_rows(X, indices), labels)
        return cls(groups, get_fitted_estimator(model).confidence_level, is_classification).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        coverage_ax, size_ax = axes
        x = np.arange(len(self.groups)) if self.is_classification else self.groups.index.to_numpy()
        linestyle = "" if self.is_classification else "-"
        draw_proportions(coverage_ax, x, self.groups, "coverage", TARGET_COLOR, linestyle)
        coverage_ax.axhline(self.confidence_level, color=NEUTRAL_COLOR, linestyle=":", linewidth=1)
        counts = self.groups["count"]
        coverage = np.average(self.groups["coverage"], weights=counts)
        coverage_ax.set(
            title=f"Coverage {coverage:.1%}, nominal {100 * self.confidence_level:g}% (dotted)",
            ylabel=f"coverage, with {INTERVAL_NAME}",
        )
        self._draw_sizes(size_ax, x, linestyle)
        for ax in axes:
            ax.set_xlabel("true class" if self.is_classification else "prediction")
            if self.is_classification:
                self._label_classes(ax)

    def _draw_sizes(self, ax: Axes, x: np.ndarray, linestyle: str) -> None:
        sizes, counts = self.groups["size"].to_numpy(), self.groups["count"]
        ax.plot(x, sizes, color=TARGET_COLOR, marker="o", markersize=4, linestyle=linestyle)
        is_infinite = np.isinf(sizes)
        if is_infinite.any():
            y = np.full(is_infinite.sum(), 0.96)  # in axes coordinates
            transform = ax.get_xaxis_transform()
            ax.plot(x[is_infinite], y, "^", c=TARGET_COLOR, transform=transform, label="infinite")
            ax.legend(loc="lower right")
        if is_infinite.all():
            ax.set_yticks([])
        name = "set size" if self.is_classification else "interval width"
        mean_size = np.average(sizes, weights=counts)
        ax.set(
            title=f"Mean {name} {mean_size:.3g} (n = {counts.sum():,})",
            ylabel=f"mean {name}",
            ylim=(0, 1.15 * sizes[~is_infinite].max(initial=0) or 1),
        )

    def _label_classes(self, ax: Axes) -> None:
        class_count = len(self.groups)
        ticks = range(0, class_count, math.ceil(class_count / _MAX_CLASS_TICKS))
        names = [format_label(self.groups.index[tick]) for tick in ticks]
        is_horizontal = len(names) * max(map(len, names)) <= _MAX_HORIZONTAL_TICK_CHARACTERS
        ax.set_xticks(ticks, names, rotation=0 if is_horizontal else 90)
        ax.set_xlim(-0.5, class_count - 0.5)


def _unwrap_model(model: Estimator) -> Estimator:
    """Searches do not forward ``predict_set`` and ``predict_interval``."""
    if isinstance(model, FrozenEstimator):
        return _unwrap_model(model.estimator)
    return _unwrap_model(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _evaluate_sets(model: Estimator, X: UserData, y: np.ndarray) -> pd.DataFrame:
    sets = model.predict_set(X)
    is_covered = (sets & (y[:, None] == model.classes_)).any(axis=1)
    samples = pd.DataFrame({"coverage": is_covered, "size": sets.sum(axis=1)})
    return compute_group_means(samples, y, "coverage").rename_axis("class")


def _evaluate_intervals(model: Estimator, X: UserData, y: np.ndarray) -> pd.DataFrame:
    bounds = model.predict_interval(X)
    if bounds.ndim > 2:
        raise ValueError(
            f"The estimator has {bounds.shape[1]} outputs, but CoverageDisplay shows one. Fit an "
            "estimator for each output."
        )
    y = read_series(y, "y", len(y)).to_numpy()
    lower, upper = bounds.T
    predictions = np.ravel(model.predict(X))
    samples = pd.DataFrame(
        {"prediction": predictions, "coverage": (lower <= y) & (y <= upper), "size": upper - lower}
    )
    bin_count = np.clip(len(y) // _MIN_SAMPLES_PER_BIN, 1, _MAX_BINS)
    edges = np.quantile(predictions, np.arange(1, bin_count) / bin_count)
    bins = np.searchsorted(edges, predictions)
    return compute_group_means(samples, bins, "coverage").set_index("prediction")
