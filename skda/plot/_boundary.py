"""A model's response over two features: the panels of the DANN paper."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from scipy import stats
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skda._data.containers import get_column_names
from skda._data.schema import read_tables
from skda._utils.formatting import format_values
from skda._utils.sklearn_compat import make_logistic_regression
from skda._utils.types import Estimator, UserData
from skda.pipeline import Pipeline
from skda.plot._base import (
    NEUTRAL_COLOR,
    SOURCE_COLOR,
    TARGET_COLOR,
    Display,
    format_label,
    get_class_colors,
    read_label_vector,
    scatter_domains,
    subsample_for_plot,
)
from skda.plot._features import FeatureDisplay, compute_features

_TITLES = {
    "label": "Label boundary",
    "entropy": "Entropy of the prediction",
    "domain": "Domain boundary",
    "neurons": "Hidden neurons",
}
_RESOLUTION = 120
_RELATIVE_MARGIN = 0.12
_MAX_NEURONS = 15


@dataclass(eq=False, repr=False)
class BoundaryDisplay(Display):
    """A model's response over two columns, under the source and the target.

    Parameters
    ----------
    response : {"label", "entropy", "domain", "neurons"}
    grid : ndarray of shape (2, resolution, resolution)
    values : ndarray of shape (resolution, resolution, n_values)
        The predicted class index or outputs, the entropy, the probability of the target domain, or
        each neuron's pre-activation.
    source, target : ndarray of shape (n_samples, 2)
    y, classes : ndarray or None
        As in :class:`FeatureDisplay`.
    names : list or None
        The column names.
    """

    response: str
    grid: np.ndarray
    values: np.ndarray
    source: np.ndarray
    target: np.ndarray
    y: np.ndarray
    classes: np.ndarray | None
    names: list[Hashable] | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_target: Any,
        *,
        response: str = "label",
        ax: Any = None,
    ) -> Self:
        """Evaluate a model of two numeric columns on a grid of target samples.

        Parameters
        ----------
        estimator : fitted estimator
        X, y, X_target
            As in ``fit``.
        response : {"label", "entropy", "domain", "neurons"}, default="label"
            ``"domain"`` fits a logistic regression that discriminates the domains in the model's
            features, so it is comparable between methods; a pale map means that they overlap.
            ``"neurons"`` draws the activation boundaries of the 15 most influential units in the
            first layer of the first network.
        ax : axes or None, default=None
        """
        if response not in _TITLES:
            raise ValueError(f"response must be one of {list(_TITLES)}, got {response!r}.")
        X, labels = subsample_for_plot(X, read_label_vector(y, X))
        (X_target,) = subsample_for_plot(X_target)
        schema, *tables = read_tables(X, X_target, cls.__name__)
        if schema.column_types != ["numbers"] * 2:
            raise ValueError(
                "X must have two numeric columns, got the column types "
                f"{format_values(schema.column_types, 5)}. Use FeatureDisplay for other input."
            )
        source, target = (t.to_matrix(np.arange(2), slice(None)) for t in tables if t is not None)
        grid = _make_grid(np.r_[source, target])
        X_grid = grid.reshape(2, -1).T
        if (names := get_column_names(X)) is not None:
            X_grid = pd.DataFrame(X_grid, columns=names)
        if response == "entropy":
            values = stats.entropy(estimator.predict_proba(X_grid), axis=1)
        elif response == "domain":
            values = _predict_target_probability(estimator, X, X_target, X_grid)
        elif response == "neurons":
            values = _compute_preactivations(estimator, X_grid)
        elif is_classifier(estimator):
            values = np.searchsorted(estimator.classes_, estimator.predict(X_grid))
        else:
            values = np.asarray(estimator.predict(X_grid))
        values = values.reshape(_RESOLUTION, _RESOLUTION, -1)
        classes = np.union1d(estimator.classes_, labels) if is_classifier(estimator) else None
        return cls(response, grid, values, source, target, labels, classes, names).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,) = axes
        surface = (*self.grid, self.values[..., 0])
        title = _TITLES[self.response]
        norm = None
        if self.response == "neurons":
            for neuron in np.moveaxis(self.values, -1, 0):
                ax.contour(*self.grid, neuron, [0], colors=NEUTRAL_COLOR, linewidths=0.6, alpha=0.6)
        elif self.response == "domain":
            cmap = LinearSegmentedColormap.from_list("", [SOURCE_COLOR, "white", TARGET_COLOR])
            contours = ax.contourf(*surface, np.linspace(0, 1, 12), cmap=cmap, alpha=0.55)
            ax.figure.colorbar(contours, ax=ax, ticks=[0, 0.5, 1], label="P(target)")
        elif self.response == "entropy":
            ax.figure.colorbar(ax.contourf(*surface, 12, cmap="Greys", alpha=0.55), ax=ax)
        elif self.classes is not None:
            tints = ListedColormap(0.75 + 0.25 * get_class_colors(len(self.classes)))
            ax.pcolormesh(*surface, cmap=tints, vmin=-0.5, vmax=tints.N - 0.5, rasterized=True)
        else:
            title = "Prediction"
            norm = Normalize(self.y.min(), self.y.max())
            ax.figure.colorbar(ax.contourf(*surface, 12, norm=norm, alpha=0.4), ax=ax)
        scatter_domains(ax, self.source, self.target, self.y, self.classes, title, norm)
        if self.names is not None:
            ax.set(xlabel=format_label(self.names[0]), ylabel=format_label(self.names[1]))


@dataclass(eq=False, repr=False)
class PanelsDisplay(Display):
    """The DANN paper's four panels: label boundary, PCA of the features, domain boundary, neurons.

    Parameters
    ----------
    panels : list of displays
    """

    panels: list[Display]

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, X_target: Any, *, ax: Any = None
    ) -> Self:
        """Draw the panels for a deep model of two columns; see :class:`BoundaryDisplay`."""
        data = (estimator, X, y, X_target)
        # The class methods always draw, so they get axes that are never shown.
        scratch_axes = Figure().subplots(1, 4)
        label = BoundaryDisplay.from_estimator(*data, response="label", ax=scratch_axes[0])
        domain = BoundaryDisplay.from_estimator(*data, response="domain", ax=scratch_axes[1])
        neurons = BoundaryDisplay.from_estimator(*data, response="neurons", ax=scratch_axes[2])
        features = FeatureDisplay.from_estimator(*data, before=None, ax=scratch_axes[3])
        return cls([label, features, domain, neurons]).plot(ax)

    @property
    def _panel_count(self) -> int:
        return len(self.panels)

    def _draw(self, *axes: Axes) -> None:
        for panel, ax in zip(self.panels, axes, strict=True):
            panel.plot(ax)


def _make_grid(points: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, _RELATIVE_MARGIN * (high - low), 1)
    return np.array(np.meshgrid(*np.linspace(low - margin, high + margin, _RESOLUTION).T))


def _predict_target_probability(
    model: Estimator, X: UserData, X_target: UserData, X_grid: UserData
) -> np.ndarray:
    source, target = compute_features(model, X, X_target)
    classifier = make_logistic_regression(100.0, class_weight="balanced")
    critic = make_pipeline(StandardScaler(), classifier)
    critic.fit(np.r_[source, target], np.repeat([0, 1], [len(source), len(target)]))
    return np.asarray(critic.predict_proba(np.asarray(model.transform(X_grid)))[:, 1])


def _compute_preactivations(model: Estimator, X: UserData) -> np.ndarray:
    """A column for each of the most influential first-layer neurons that change sign on ``X``."""
    from skda.deep import BaseDeep

    # `get_fitted_estimator` would skip the transformers, which X has to pass through.
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return _compute_preactivations(model[-1], model._transform_until(X, len(model) - 1))
    encoder = model.net_.module_["encoder"] if isinstance(model, BaseDeep) else None
    layers = getattr(encoder, "layers", [])
    if encoder is None or not len(layers):
        raise TypeError(
            f"response='neurons' needs a deep method with the built-in encoder, got {model!r}."
        )
    values = model._run_network(
        X, lambda net, x: layers[0](encoder.embed(x.expand(net.n_networks, *x.shape)))[0]
    )
    next_layer = layers[1] if len(layers) > 1 else next(model.net_.module_["head"].parameters())
    weights = getattr(next_layer, "weight", next_layer).detach().cpu().numpy()
    outgoing_norms = np.linalg.norm(weights[0], axis=1) if weights.ndim == 3 else 1
    influence = values.std(axis=0) * outgoing_norms
    indices = np.flatnonzero((values.min(axis=0) < 0) & (values.max(axis=0) > 0))
    return np.asarray(values[:, indices[np.argsort(-influence[indices])[:_MAX_NEURONS]]])
