"""The target score against the number of target labels."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import clone, is_classifier

from skda._core.meta_estimators import iter_estimators
from skda._core.routing import fit_routed, supports_fit_parameter
from skda._core.scoring import make_default_scorer
from skda._data.containers import count_rows, select_rows, to_pandas_or_array
from skda._data.labels import make_partial_labels
from skda._utils.random_state import Seed, clone_with_seed, make_generator
from skda._utils.sklearn_compat import Interval, validate_params
from skda._utils.types import Estimator, UserData
from skda.exceptions import NoAdaptationWarning
from skda.model_selection import TargetSearchCV
from skda.plot._base import Display, format_label, get_score_name, read_partial_labels
from skda.uncertainty import Strategy, check_model, select_samples

_MIN_LABELS = 4  # R² is undefined on one held-out sample
_DEFAULT_MAX_LABELS = 100
_DEFAULT_ROUND_COUNT = 5


@dataclass(eq=False, repr=False)
class LabelCurveDisplay(Display):
    """The mean target score against the number of labels, and its range over the repeats.

    Parameters
    ----------
    scores : DataFrame
        A row for each fit, with the columns ``strategy``, ``repeat``, ``n_labels`` and ``score``.
    score_name : str
    """

    scores: pd.DataFrame
    score_name: str = "score"

    @classmethod
    @validate_params(
        {
            "X_target": ["array-like", "sparse matrix"],
            "y_target": ["array-like"],
            "scoring": [str, callable, None],
            "n_repeats": [Interval(Integral, 1, None, closed="left")],
        }
    )
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        X_target: Any,
        y_target: Any,
        n_labels: Sequence[int] | np.ndarray | None = None,
        strategy: Strategy | Sequence[Strategy] = "auto",
        scoring: Any = None,
        n_repeats: int = 5,
        random_state: Seed = 0,
        ax: Any = None,
    ) -> Self:
        """Simulate rounds of :func:`skda.select_samples`, each followed by a fit.

        Each repeat splits the labelled target samples into random halves, the same for every
        strategy. Samples are selected from one half, and the score is computed on the other. Every
        fit receives all of ``X_target``, but only the selected labels.

        Parameters
        ----------
        estimator : estimator
            Its ``fit`` must take ``y_target``. It is cloned. If it requires target labels, its
            score at 0 labels is that of a fit on the source alone.
        X, y, X_target, y_target
            As in ``fit``. ``y_target`` is ``None`` or NaN for unlabelled samples.
        n_labels : sequence of int or None, default=None
            The total number of labels after each round; 0 is always included. ``None`` is five
            equal rounds, up to half of the labelled samples or 100.
        strategy : {"auto", "random"} or a list of them, default="auto"
        scoring : str, callable or None, default=None
            ``None`` is accuracy or R².
        n_repeats : int, default=5
        random_state : int, Generator or None, default=0
            Seed of the splits, the selection, and ``estimator`` if it has none.
        ax : axes or None, default=None
        """
        _check_estimator(estimator)
        strategies = _read_strategies(strategy)
        classes = None
        if is_classifier(estimator):
            classes = pd.unique(np.ravel(to_pandas_or_array(y_target if y is None else y)))
        labels, indices = read_partial_labels(y_target, X_target, classes, "y_target", "X_target")
        label_counts = _read_label_counts(n_labels, len(labels))
        rng = make_generator(random_state)
        rows = []
        for repeat in range(n_repeats):
            pool, test = np.array_split(rng.permutation(len(labels)), 2)
            X_test = select_rows(X_target, indices[test])
            simulation = _Simulation(X, y, X_target, indices[pool], labels[pool])
            seed = int(rng.integers(2**31))
            initial_model = simulation.fit_without_labels(clone_with_seed(estimator, seed))
            scorer = make_default_scorer(initial_model, scoring)
            for name in strategies:
                models = simulation.iter_models(initial_model, label_counts, name, seed)
                for label_count, model in zip(label_counts, models, strict=True):
                    rows.append((name, repeat, label_count, scorer(model, X_test, labels[test])))
        scores = pd.DataFrame(rows, columns=["strategy", "repeat", "n_labels", "score"])
        return cls(scores, get_score_name(estimator, scoring)).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,) = axes
        for strategy, runs in self.scores.groupby("strategy", sort=False):
            curve = runs.groupby("n_labels")["score"].agg(["mean", "min", "max"])
            (line,) = ax.plot(curve["mean"], marker="o", markersize=4, label=format_label(strategy))
            color = line.get_color()
            ax.fill_between(curve.index, curve["min"], curve["max"], color=color, alpha=0.15, lw=0)
        ax.legend(title="strategy")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.set(
            title=f"Mean and range of {self.scores['repeat'].nunique()} repeat(s)",
            xlabel="number of target labels",
            ylabel=f"held-out target {format_label(self.score_name)}",
        )


@dataclass(frozen=True, eq=False)
class _Simulation:
    """The data of one repeat. Only the rows ``pool_indices`` of ``X_target`` can be labelled."""

    X: UserData
    y: UserData
    X_target: UserData
    pool_indices: np.ndarray
    pool_labels: np.ndarray

    def fit_without_labels(self, model: Estimator) -> Estimator:
        """A method that requires target labels is fitted on the source alone."""
        if not any(getattr(part, "_needs_target_labels", False) for part in iter_estimators(model)):
            return fit_routed(model, self.X, self.y, X_target=self.X_target)
        with warnings.catch_warnings(action="ignore", category=NoAdaptationWarning):
            return fit_routed(model, self.X, self.y)

    def iter_models(
        self, model: Estimator, label_counts: np.ndarray, strategy: Strategy, seed: int
    ) -> Iterator[Estimator]:
        """``model``, fitted without target labels, then a refitted clone for each round."""
        yield model
        rng = make_generator(seed)
        X_pool = select_rows(self.X_target, self.pool_indices)
        y_target = make_partial_labels(
            self.pool_labels[:0], np.arange(0), count_rows(self.X_target)
        )
        for count in np.diff(label_counts):
            y_pool = y_target[self.pool_indices]
            selected = select_samples(
                model, X_pool, count, y_target=y_pool, strategy=strategy, random_state=rng
            )
            y_target[self.pool_indices[selected]] = self.pool_labels[selected]
            model = fit_routed(
                clone(model), self.X, self.y, X_target=self.X_target, y_target=y_target.copy()
            )
            yield model


def _check_estimator(model: Estimator) -> None:
    check_model(model, "estimator")
    if not supports_fit_parameter(model, "y_target"):
        raise TypeError(
            f"The estimator, a {type(model).__name__}, does not use y_target. Wrap it in "
            "ResidualCorrectionClassifier or ResidualCorrectionRegressor."
        )
    if any(isinstance(part, TargetSearchCV) for part in iter_estimators(model)):
        raise TypeError("TargetSearchCV cannot be fitted on 0 target labels. Pass its estimator.")


def _read_strategies(strategy: Strategy | Sequence[Strategy]) -> list[Strategy]:
    strategies: list[Any] = np.ravel(strategy).tolist()
    if not strategies or any(name not in get_args(Strategy) for name in strategies):
        raise ValueError(
            f"strategy must be one of {get_args(Strategy)} or a list of them, got {strategy!r}."
        )
    return list(dict.fromkeys(strategies))


def _read_label_counts(n_labels: UserData, labelled_count: int) -> np.ndarray:
    """Ascending and distinct counts that start at 0."""
    if labelled_count < _MIN_LABELS:
        raise ValueError(
            f"y_target has {labelled_count} label(s). Label at least {_MIN_LABELS} samples."
        )
    pool_size = labelled_count - labelled_count // 2
    if n_labels is None:
        max_count = min(pool_size, _DEFAULT_MAX_LABELS)
        n_labels = np.linspace(0, max_count, _DEFAULT_ROUND_COUNT + 1, dtype=int)
    counts = np.asarray(n_labels)
    is_sequence = counts.ndim == 1 and counts.size > 0 and counts.dtype.kind in "iu"
    if not is_sequence or counts.min() < 0 or counts.max() > pool_size:
        raise ValueError(
            f"n_labels must be a sequence of integers from 0 to {pool_size}, as half of the "
            f"{labelled_count} labels in y_target are held out; got {n_labels!r}."
        )
    return np.union1d([0], counts.astype(int))
