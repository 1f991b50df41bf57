"""Both domains in two dimensions, before and after adaptation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from skda._core.meta_estimators import get_source_predictor
from skda._data.domain_index import IndexedInput
from skda._data.tensors import is_tensor_input, read_tensors
from skda._preprocessing.table_pair import TablePair
from skda._utils.types import Estimator, UserData
from skda.plot._base import Display, read_label_vector, scatter_domains, subsample_for_plot

_METHOD_TITLES = {"pca": "PCA", "tsne": "t-SNE", "umap": "UMAP"}


@dataclass(eq=False, repr=False)
class FeatureDisplay(Display):
    """The source, colored by label, and the target in a model's feature space.

    Parameters
    ----------
    embeddings : dict
        For each panel's title, the source's and the target's points.
    y, classes : ndarray or None
        The source's labels and, in classification, their distinct values.
    """

    embeddings: dict[str, tuple[np.ndarray, np.ndarray]]
    y: np.ndarray | None = None
    classes: np.ndarray | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_target: Any,
        *,
        method: Any = "pca",
        before: Any = "inputs",
        domain: Any = None,
        domain_target: Any = None,
        ax: Any = None,
    ) -> Self:
        """Embed up to 1000 samples of each domain.

        Parameters
        ----------
        estimator : fitted estimator with ``transform``
        X, y, X_target
            As in ``fit``.
        method : {"pca", "tsne", "umap"} or transformer, default="pca"
            UMAP needs the ``umap`` extra.
        before : "inputs", fitted estimator or None, default="inputs"
            The first panel: the inputs, or the features of another model such as
            ``SourceOnly``. ``None`` omits the panel.
        domain, domain_target : array-like or None, default=None
            The domain index, for a CIDA model that was fitted with ``domain``.
        ax : axes, two of them, or None, default=None
        """
        X, labels, domain = subsample_for_plot(X, read_label_vector(y, X), domain)
        X_target, domain_target = subsample_for_plot(X_target, domain_target)
        title = _METHOD_TITLES.get(method, "") if isinstance(method, str) else type(method).__name__
        panels = {}
        if before == "inputs":
            panels[f"{title} of the inputs"] = _preprocess_inputs(X, X_target)
        elif before is not None:
            panels[f"{title} before adaptation"] = compute_features(before, X, X_target)
        if domain is not None:
            X, X_target = IndexedInput(X, domain), IndexedInput(X_target, domain_target)
        panels[f"{title} of the features"] = compute_features(estimator, X, X_target)
        embeddings = {name: _embed_domains(*pair, method) for name, pair in panels.items()}
        classes = np.unique(labels) if is_classifier(estimator) else None
        return cls(embeddings, labels, classes).plot(ax)

    @property
    def _panel_count(self) -> int:
        return len(self.embeddings)

    def _draw(self, *axes: Axes) -> None:
        for ax, (title, (source, target)) in zip(axes, self.embeddings.items(), strict=True):
            scatter_domains(ax, source, target, self.y, self.classes, title)
            if self.y is not None and self.classes is None:
                ax.figure.colorbar(ax.collections[-2], ax=ax)
            ax.set(xticks=[], yticks=[])


def compute_features(
    model: Estimator, X: UserData, X_target: UserData
) -> tuple[np.ndarray, np.ndarray]:
    if not hasattr(model, "transform"):
        raise TypeError(
            f"{type(model).__name__} has no transform method, so it has no features to plot. Pass "
            "a deep method or a feature mapping as estimator."
        )
    source = get_source_predictor(model).transform(X)
    return np.asarray(source), np.asarray(model.transform(X_target))


def _preprocess_inputs(X: UserData, X_target: UserData) -> tuple[np.ndarray, np.ndarray]:
    if not is_tensor_input(X):
        pair = TablePair.read(X, X_target, "FeatureDisplay", min_rows=2)
        return pair.to_arrays(np.random.default_rng(0))
    from skda.deep import TensorPreprocessor

    source, target = read_tensors(X, "X"), read_tensors(X_target, "X_target")
    preprocessor = TensorPreprocessor.fit([source, target], None, scale=True)
    return preprocessor.transform(source), preprocessor.transform(target)


def _embed_domains(
    source: np.ndarray, target: np.ndarray, method: str | Estimator
) -> tuple[np.ndarray, np.ndarray]:
    pooled = np.r_[source, target]
    pooled = np.pad(pooled, [(0, 0), (0, max(0, 2 - pooled.shape[1]))])
    if not isinstance(method, str):
        reducer = clone(method)
    elif method == "pca":
        reducer = PCA(2, random_state=0)
    elif method == "tsne":
        reducer = TSNE(perplexity=min(30, len(pooled) / 4), random_state=0)
    elif method == "umap":
        from umap import UMAP

        reducer = UMAP(random_state=0, n_jobs=1, compatibility_layout=True)
    else:
        raise ValueError(f"method must be 'pca', 'tsne', 'umap' or a transformer, got {method!r}.")
    points = np.asarray(reducer.fit_transform(pooled))[:, :2]
    return points[: len(source)], points[len(source) :]
