"""The calibration of a classifier's probabilities in both domains."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skda._core.meta_estimators import get_source_predictor
from skda._core.wrapped_input import order_columns_for_model
from skda._data.containers import select_rows
from skda._utils.sklearn_compat import Interval, validate_params
from skda.plot._base import (
    NEUTRAL_COLOR,
    SOURCE_COLOR,
    TARGET_COLOR,
    Display,
    format_label,
    read_partial_labels,
)
from skda.plot._proportions import INTERVAL_NAME, compute_group_means, draw_proportions

_COLORS = {"source": SOURCE_COLOR, "target": TARGET_COLOR}


@dataclass(eq=False, repr=False)
class ReliabilityDisplay(Display):
    """A reliability diagram, with a curve for each domain.

    With two classes it shows the probability of the second against its frequency. With more, it
    shows the highest probability against the accuracy of that class.

    Parameters
    ----------
    curves : dict of DataFrame
        Keyed by ``"source"`` and ``"target"``. For each non-empty bin: the mean ``probability``,
        the sample ``count``, and the observed ``frequency`` with the ``lower`` and ``upper`` bounds
        of its 95% Wilson interval.
    classes : ndarray
    """

    curves: dict[str, pd.DataFrame]
    classes: np.ndarray

    _panel_size = (4.8, 4.8)

    @classmethod
    @validate_params({"n_bins": [Interval(Integral, 1, None, closed="left")]})
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_target: Any = None,
        y_target: Any = None,
        *,
        n_bins: int = 10,
        ax: Any = None,
    ) -> Self:
        """Group the labelled samples into probability bins of equal width.

        Parameters
        ----------
        estimator : fitted classifier with ``predict_proba``
        X, y : table and array-like, or None
            Source samples that ``estimator`` was not trained on. ``as_source()`` predicts them.
        X_target : table or None, default=None
        y_target : array-like or None, default=None
            Labels that ``estimator`` was not trained on, and ``None`` or NaN elsewhere.
        n_bins : int, default=10
        ax : axes or None, default=None
        """
        if not hasattr(estimator, "predict_proba"):
            raise TypeError(
                f"The estimator, a {type(estimator).__name__}, has no predict_proba. Pass a "
                "classifier that predicts probabilities."
            )
        check_is_fitted(estimator)
        if (X_target is None) != (y_target is None):
            raise ValueError("Only one of X_target and y_target is None. Pass both, or neither.")
        if X is None and X_target is None:
            raise ValueError("X and X_target are both None. Pass samples of at least one domain.")
        classes = np.asarray(estimator.classes_)
        domains = []
        if X is not None:
            domains.append(("source", get_source_predictor(estimator), X, y, ("y", "X")))
        if X_target is not None:
            domains.append(("target", estimator, X_target, y_target, ("y_target", "X_target")))
        curves = {}
        for domain, model, table, partial_labels, argument_names in domains:
            labels, indices = read_partial_labels(partial_labels, table, classes, *argument_names)
            table = order_columns_for_model(table, model)
            probabilities = np.asarray(model.predict_proba(select_rows(table, indices)))
            curves[domain] = _compute_curve(probabilities, labels[:, None] == classes, n_bins)
        return cls(curves, classes).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,) = axes
        ax.plot([0, 1], [0, 1], ":", color=NEUTRAL_COLOR, linewidth=1, label="calibrated")
        for domain, curve in self.curves.items():
            x = curve["probability"].to_numpy()
            line = draw_proportions(ax, x, curve, "frequency", _COLORS[domain], "-")
            line.set_label(f"{domain} (n = {curve['count'].sum():,})")
        xlabel, ylabel = "confidence", "accuracy"
        if len(self.classes) == 2:
            xlabel = f"predicted probability of class {format_label(self.classes[1])}"
            ylabel = "observed frequency"
        ax.set(xlabel=xlabel, ylabel=f"{ylabel}, with {INTERVAL_NAME}")
        ax.legend(fontsize="small")


def _compute_curve(probabilities: np.ndarray, one_hot: np.ndarray, bin_count: int) -> pd.DataFrame:
    rows = np.arange(len(probabilities))
    columns = 1 if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    samples = pd.DataFrame(
        {"probability": probabilities[rows, columns], "frequency": one_hot[rows, columns]}
    )
    bins = np.searchsorted(np.linspace(0, 1, bin_count + 1)[1:-1], samples["probability"])
    return compute_group_means(samples, bins, "frequency")
