"""The synthetic tasks of Wang et al., "Continuously Indexed Domain Adaptation", ICML 2020."""

import numpy as np

from skda._utils.parameters import POSITIVE_INTEGER
from skda._utils.sklearn_compat import validate_params
from skda.datasets._split import split_by_index
from skda.datasets._task import Task

_CONSTRAINTS = {name: [POSITIVE_INTEGER] for name in ("n_domains", "n_sources", "n_samples")}
_CIRCLE_RADIUS = 5


@validate_params(_CONSTRAINTS)
def make_circle(
    n_domains: int = 30,
    *,
    n_sources: int = 6,
    n_samples: int = 100,
    random_state: int | None = None,
) -> Task:
    """Discs along a circle of radius 5, labelled by whether a sample lies outside the circle.

    Parameters
    ----------
    n_domains : int, default=30
        The domain with index ``k`` is centered at the angle ``pi * k / 29``, so 30 domains are
        the paper's half circle, and 15 its quarter circle.
    n_sources : int, default=6
        Number of leading domains that form the source.
    n_samples : int, default=100
        Number of samples in each domain.
    random_state : int or None, default=None

    Examples
    --------
    >>> from skda.datasets import make_circle
    >>> task = make_circle(random_state=0)
    >>> int(task.index.max()), int(task.index_target.min()), int(task.index_target.max())
    (5, 6, 29)
    """
    index = _make_domain_index(n_domains, n_sources, n_samples)
    angles = np.pi * index / 29
    centers = _CIRCLE_RADIUS * np.c_[np.cos(angles), np.sin(angles)]
    X = centers + _draw_truncated_normal(len(index), 2, np.random.default_rng(random_state))
    is_outside = np.linalg.norm(X, axis=1) > _CIRCLE_RADIUS
    return split_by_index(X, is_outside.astype(int), index, n_sources, "circle")


@validate_params(_CONSTRAINTS)
def make_sine(
    n_domains: int = 12,
    *,
    n_sources: int = 5,
    n_samples: int = 190,
    centred: bool = False,
    random_state: int | None = None,
) -> Task:
    """Segments of a sine wave, labelled by whether a sample lies above the wave.

    The parameters are those of :func:`make_circle`. A domain is a sixth of a period. With
    ``centred``, each domain's mean is subtracted, as it was for the published scores.

    Examples
    --------
    >>> import numpy as np
    >>> from skda.datasets import make_sine
    >>> task = make_sine(random_state=0)
    >>> np.array_equal(task.y, task.X[:, 1] > np.sin(3 * task.X[:, 0]))
    True
    """
    rng = np.random.default_rng(random_state)
    index = _make_domain_index(n_domains, n_sources, n_samples)
    x = (index + rng.random(len(index))) * np.pi / 9
    offsets = _draw_truncated_normal(len(index), 1, rng)[:, 0]
    X = np.c_[x, np.sin(3 * x) + offsets]
    if centred:
        X -= X.reshape(n_domains, n_samples, 2).mean(axis=1)[index]
    return split_by_index(X, (offsets > 0).astype(int), index, n_sources, "sine")


def _make_domain_index(n_domains: int, n_sources: int, n_samples: int) -> np.ndarray:
    if n_sources >= n_domains:
        raise ValueError(f"{n_sources=} leaves no target with {n_domains=}. Increase n_domains.")
    return np.repeat(np.arange(n_domains), n_samples)


def _draw_truncated_normal(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal vectors with a norm below 1, by rejection sampling."""
    vectors = np.full((count, dimension), np.inf)
    while (is_rejected := np.linalg.norm(vectors, axis=1) >= 1).any():
        vectors[is_rejected] = rng.normal(size=(is_rejected.sum(), dimension))
    return vectors
