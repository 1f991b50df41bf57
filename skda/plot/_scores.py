"""A model's performance along a domain index, and by class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix

from skda._core.meta_estimators import get_final_estimator, get_source_predictor
from skda._core.routing import takes_index_as_domain
from skda._core.scoring import make_default_scorer
from skda._data.columns import read_column
from skda._data.containers import count_rows, get_column_names, select_rows, to_pandas_or_array
from skda._data.domain_index import IndexedInput
from skda._data.labels import read_series
from skda._utils.types import UserData
from skda.plot._base import SOURCE_COLOR, Display, format_label, get_score_name, read_label_vector

_MAX_ANNOTATED_CLASSES = 10


@dataclass(eq=False, repr=False)
class IndexScoreDisplay(Display):
    """Scores along a continuous index.

    Parameters
    ----------
    scores : DataFrame
        A column for each model, indexed by the mean index of each bin.
    source_range : tuple or None
        The interval of the index to shade.
    score_name : str
    """

    scores: pd.DataFrame
    source_range: tuple[Any, Any] | None = None
    score_name: str = "score"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        index: Any,
        *,
        source_index: Any = None,
        n_bins: int = 10,
        scoring: Any = None,
        ax: Any = None,
    ) -> Self:
        """Score labelled samples in bins of equal width.

        Parameters
        ----------
        estimator : fitted estimator, or a dict of them by name
        X, y : table and array-like
        index : array-like of shape (n_samples,), or a column name
            Numbers or dates. They are passed as ``domain`` to a CIDA model that needs it.
        source_index : array-like or None, default=None
            The source's index, whose range is shaded and predicted by ``as_source()``.
        n_bins : int, default=10
        scoring : str, callable or None, default=None
        ax : axes or None, default=None
        """
        if isinstance(index, str) and index in (get_column_names(X) or ()):
            index = to_pandas_or_array(X)[index]
        index = _read_index(index, "index", count_rows(X))
        y = read_label_vector(y, X)
        models = estimator
        if not isinstance(models, Mapping):
            models = {type(get_final_estimator(estimator)).__name__: estimator}
        source_range = None
        segments = pd.Series("before", index.index)
        if source_index is not None:
            source_index = _read_index(source_index, "source_index", count_rows(source_index))
            source_range = (source_index.min(), source_index.max())
            # A bin that crosses an end of the source range is split if the predictor changes there.
            if any(get_source_predictor(model) is not model for model in models.values()):
                segments[index >= source_range[0]] = "inside"
                segments[index > source_range[1]] = "past"
        bins = index.groupby([pd.cut(index, n_bins), segments], observed=True)
        scores = pd.DataFrame(index=pd.Index(bins.mean(), name=index.name or "index"))
        for name, model in models.items():
            scorer = make_default_scorer(model, scoring)
            bin_scores = []
            for (_, segment), bin_index in bins:
                rows = bin_index.index.to_numpy()
                X_bin = select_rows(X, rows)
                if takes_index_as_domain(model):
                    X_bin = IndexedInput(X_bin, bin_index)
                predictor = get_source_predictor(model) if segment == "inside" else model
                bin_scores.append(scorer(predictor, X_bin, y[rows]))
            scores[name] = bin_scores
        return cls(scores, source_range, get_score_name(model, scoring)).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,) = axes
        handles: list[Artist] = [
            ax.plot(values, marker="o", markersize=4)[0] for _, values in self.scores.items()
        ]
        names = list(map(format_label, self.scores))
        if self.source_range is not None:
            handles.append(ax.axvspan(*self.source_range, color=SOURCE_COLOR, alpha=0.1, lw=0))
            names.append("source")
        ax.legend(handles, names)
        ax.set(xlabel=format_label(self.scores.index.name), ylabel=self.score_name)
        ax.tick_params("x", labelrotation=30 if self.scores.index.dtype.kind == "M" else 0)


def _read_index(values: UserData, argument: str, row_count: int) -> pd.Series:
    series = read_series(values, argument, row_count)
    column_type, numbers = read_column(series, argument)
    if column_type == "text":
        raise ValueError(f"{argument} holds text. Pass numbers or dates.")
    index = pd.Series(numbers, name=series.name or None)
    return pd.to_datetime(index, unit="s") if column_type == "dates" else index


@dataclass(eq=False, repr=False)
class _MatrixDisplay(Display):
    matrices: dict[str, np.ndarray]
    classes: np.ndarray

    _panel_size = (4.4, 4.6)

    @property
    def _panel_count(self) -> int:
        return len(self.matrices)

    def _draw(self, *axes: Axes) -> None:
        names = [format_label(name) for name in self.classes]
        for ax, (title, matrix) in zip(axes, self.matrices.items(), strict=True):
            ConfusionMatrixDisplay(matrix, display_labels=names).plot(
                ax=ax,
                cmap="Blues",
                colorbar=False,
                include_values=len(names) <= _MAX_ANNOTATED_CLASSES,
                values_format=".2f",
                xticks_rotation="vertical" if max(map(len, names)) > 3 else "horizontal",
                im_kw={"vmin": 0, "vmax": 1},
                text_kw={"fontsize": "x-small"},
            )
            ax.set_title(title)


class ConfusionDisplay(_MatrixDisplay):
    """Confusion matrices of both domains side by side; each true class sums to 1.

    Parameters
    ----------
    matrices : dict of ndarray
        Keyed by panel title.
    classes : ndarray
    """

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, X_target: Any, y_true: Any, *, ax: Any = None
    ) -> Self:
        """``y_true`` are the labels of ``X_target``."""
        y = read_label_vector(y, X)
        y_true = read_label_vector(y_true, X_target, "y_true", "X_target")
        classes = np.union1d(estimator.classes_, y_true)
        matrices = {}
        for domain, labels, predictions in (
            ("Source", y, get_source_predictor(estimator).predict(X)),
            ("Target", y_true, estimator.predict(X_target)),
        ):
            title = f"{domain}: accuracy {np.mean(labels == predictions):.3f}"
            matrices[title] = confusion_matrix(
                labels, predictions, labels=classes, normalize="true"
            )
        return cls(matrices, classes).plot(ax)


class SelfCorrelationDisplay(_MatrixDisplay):
    """DALN's self-correlation of the probabilities, ``P.T @ P``, with rows that sum to 1.

    It needs no labels. Off-diagonal mass shows the classes that a model confuses.

    Parameters
    ----------
    matrices : dict of ndarray
        Keyed by panel title.
    classes : ndarray
    """

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, X_target: Any, *, ax: Any = None) -> Self:
        """Draw a matrix for the source and one for the target."""
        matrices = {}
        for domain, probabilities in (
            ("Source", get_source_predictor(estimator).predict_proba(X)),
            ("Target", estimator.predict_proba(X_target)),
        ):
            matrix = probabilities.T @ probabilities
            title = f"{domain}: {np.trace(matrix) / matrix.sum():.0%} on the diagonal"
            matrices[title] = matrix / matrix.sum(axis=1, keepdims=True).clip(1e-300)
        return cls(matrices, estimator.classes_).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        super()._draw(*axes)
        for ax in axes:
            ax.set(xlabel="Predicted label", ylabel="Predicted label")
