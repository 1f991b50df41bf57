"""Moons and blobs under a chosen shift."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import expit

from skda._utils.parameters import (
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_INTEGER,
    UNIT_INTERVAL,
    Constraints,
)
from skda._utils.sklearn_compat import Interval, StrOptions, validate_params
from skda._utils.types import UserData
from skda.datasets._task import ClassPriors, Task, order_by_class, read_class_priors

SHIFTS = ("none", "rotation", "covariate", "label", "conditional", "mixed", "concept")

_MAX_REJECTION_ROUNDS = 1000
_OUTPUT_NOISE = 0.05
_AT_LEAST_TWO = Interval(Integral, 2, None, closed="left")
_CONSTRAINTS: Constraints = {
    "shape": [StrOptions({"moons", "blobs"})],
    "shift": [StrOptions(set(SHIFTS)), None],
    "n_samples": [POSITIVE_INTEGER],
    "n_target": [POSITIVE_INTEGER, None],
    "n_classes": [_AT_LEAST_TWO, None],
    "n_features": [_AT_LEAST_TWO],
    "noise": [NON_NEGATIVE, "array-like", None],
    "rotation": [Real, dict, None],
    "translation": [Real, "array-like", dict, None],
    "scale": [POSITIVE, dict, None],
    "selection": [Interval(Real, -10, 10, closed="both"), None],
    "relabelled": [UNIT_INTERVAL, None],
    "n_sources": [POSITIVE_INTEGER],
    "n_targets": [POSITIVE_INTEGER],
    "regression": ["boolean"],
}


@validate_params(_CONSTRAINTS)
def make_shift(
    shape: str = "moons",
    shift: str | None = None,
    *,
    n_samples: int = 300,
    n_target: int | None = None,
    n_classes: int | None = None,
    n_features: int = 2,
    centers: Any = None,
    noise: Any = None,
    rotation: float | Mapping[int, float] | None = None,
    translation: Any = None,
    scale: float | Mapping[int, float] | None = None,
    selection: float | None = None,
    source_shares: ClassPriors | None = None,
    target_shares: ClassPriors | None = None,
    relabelled: float | None = None,
    n_sources: int = 1,
    n_targets: int = 1,
    regression: bool = False,
    random_state: int | None = None,
) -> Task:
    """Draw two moons or Gaussian blobs, and a target that is shifted from them.

    Parameters
    ----------
    shape : {"moons", "blobs"}, default="moons"
    shift : str or None, default=None
        A preset for the parameters below, which override it. ``None`` is ``"rotation"`` if none of
        them is given.

        - ``"none"``: the same distribution.
        - ``"rotation"``: the target is rotated by 35 degrees.
        - ``"covariate"``: P(X) changes by sample selection bias, and P(y | X) is unchanged.
        - ``"label"``: the class priors change.
        - ``"conditional"``: each class is transformed differently.
        - ``"mixed"``: the class priors change, and the target is rotated.
        - ``"concept"``: P(y | X) changes, and P(X) is unchanged.
    n_samples, n_target : int, default=300 and the same
        Number of samples in each source domain, and in each target domain.
    n_classes : int or None, default=None
        Number of blobs: by default 3, or as many as ``centers``. There are always two moons.
    n_features : int, default=2
        Columns after the first two are noise, unless ``centers`` has them.
    centers : array-like of shape (n_classes, n_features) or None, default=None
        By default, blobs lie on a circle of radius 1.5 and the moons interlock around the origin.
    noise : float or array-like, default=0.05 for moons and 0.4 for blobs
        Standard deviation: a scalar, one for each class, or one for each class and feature.
    scale, translation, rotation : number or dict, default=None
        The target is scaled, then translated by a scalar or a vector, then rotated
        counterclockwise about the origin, in degrees. A dict gives each class its own value.
    selection : float or None, default=None
        Target samples are kept with odds ``exp(selection * x[0])``, and source samples with the
        inverse odds.
    source_shares, target_shares : sequence, dict or None, default=None
        Class priors. By default they are uniform in the source, and the source's in the target.
    relabelled : float or None, default=None
        The fraction of the target, with the largest ``x[0] + x[1]``, that gets the next class or
        an output larger by 1.
    n_sources, n_targets : int, default=1
        Numbers of named domains. Targets reach the full shift in equal steps, and additional
        sources reach half of it in the opposite direction.
    regression : bool, default=False
        The output is a smooth function of each sample before its transformation. The classes are
        then equally likely quantile bins of that output.
    random_state : int or None, default=None

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", "label", random_state=0)
    >>> bool((task.y == 0).mean() < 0.4 and (task.y_true == 0).mean() > 0.7)
    True
    """
    mixture = _make_mixture(shape, n_classes, n_features, centers, noise, regression)
    overrides: dict[str, UserData] = {
        "rotation": rotation,
        "translation": translation,
        "scale": scale,
        "selection": selection,
        "priors": target_shares,
        "relabelled": relabelled,
    }
    overrides = {name: value for name, value in overrides.items() if value is not None}
    if shift is None:
        shift = "none" if overrides else "rotation"
    priors = [1.0] * len(mixture.classes) if source_shares is None else source_shares
    settings = _get_preset(shift, len(mixture.classes)) | overrides
    target = replace(_ShiftedMixture(mixture, priors), **settings)
    source = replace(target, priors=priors, selection=-target.selection, relabelled=0)
    rng = np.random.default_rng(random_state)
    source_extents = np.linspace(0, -0.5, n_sources)
    target_extents = np.arange(1, n_targets + 1) / n_targets
    X, y, domain = source.draw_domains("source", n_samples, source_extents, rng)
    X_target, y_true, domain_target = target.draw_domains(
        "target", n_target or n_samples, target_extents, rng
    )
    return Task(
        X,
        y,
        X_target,
        y_true,
        domain=domain,
        domain_target=domain_target,
        regression=regression,
        name=shape,
    )


def _get_preset(shift: str, class_count: int) -> dict[str, UserData]:
    imbalanced_priors = 0.25 ** np.minimum(np.arange(class_count), 2)
    presets: dict[str, dict[str, UserData]] = {
        "none": {},
        "rotation": {"rotation": 35},
        "covariate": {"selection": 1.5},
        "label": {"priors": imbalanced_priors},
        "conditional": {"rotation": {0: 40, 1: 10}, "translation": {1: 0.2}},
        "mixed": {"priors": imbalanced_priors, "rotation": 25},
        "concept": {"relabelled": 0.2},
    }
    return presets[shift]


@dataclass(frozen=True)
class _Mixture:
    """The unshifted distribution. In regression, ``bin_edges`` divide the output into classes."""

    is_moons: bool
    centers: np.ndarray
    noise: np.ndarray
    bin_edges: np.ndarray | None = None

    @property
    def classes(self) -> range:
        return range(len(self.centers))

    def draw_samples(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Samples and their classes, with uniform class priors."""
        labels = rng.integers(len(self.centers), size=count)
        X = rng.normal(self.centers[labels], self.noise[labels])
        if self.is_moons:
            angles = rng.uniform(0, np.pi, count)
            X[:, :2] += (1 - 2 * labels[:, None]) * np.c_[np.cos(angles), np.sin(angles)]
        if self.bin_edges is not None:
            labels = np.digitize(_compute_output(X), self.bin_edges)
        return X, labels


def _make_mixture(
    shape: str,
    n_classes: int | None,
    n_features: int,
    centers: UserData,
    noise: UserData,
    regression: bool,
) -> _Mixture:
    is_moons = shape == "moons"
    if centers is None and is_moons:
        centers = [[-0.5, -0.25], [0.5, 0.25]]
    elif centers is None:
        blob_count = n_classes or 3
        angles = 2 * np.pi * np.arange(blob_count) / blob_count
        centers = 1.5 * np.c_[np.cos(angles), np.sin(angles)]
    centers = np.asarray(centers, float)
    is_matrix = centers.ndim == 2 and min(centers.shape) >= 2
    if not is_matrix or n_classes not in (None, len(centers)) or (is_moons and len(centers) != 2):
        raise ValueError(
            "centers needs a row of two or more values for each of n_classes classes, and there "
            f"are two moons; got {n_classes=} and centers of shape {centers.shape}."
        )
    centers = np.pad(centers, [(0, 0), (0, max(0, n_features - centers.shape[1]))])
    if noise is None:
        noise = 0.05 if is_moons else 0.4
    noise = np.asarray(noise, float)
    if noise.shape != centers.shape[: noise.ndim]:
        raise ValueError(
            f"noise must be a scalar or have shape {centers.shape[:1]} or {centers.shape}, got "
            f"shape {noise.shape}."
        )
    mixture = _Mixture(is_moons, centers, np.broadcast_to(noise.T, centers.T.shape).T)
    if not regression:
        return mixture
    X, _ = mixture.draw_samples(5000, np.random.default_rng(0))
    quantiles = np.arange(1, len(centers)) / len(centers)
    return replace(mixture, bin_edges=np.quantile(_compute_output(X), quantiles))


@dataclass(frozen=True)
class _ShiftedMixture:
    """A mixture under the shift that the parameters of ``make_shift`` describe."""

    mixture: _Mixture
    priors: ClassPriors
    rotation: UserData = 0.0
    translation: UserData = 0.0
    scale: UserData = 1.0
    selection: float = 0.0
    relabelled: float = 0.0

    def draw_domains(
        self, prefix: str, count: int, extents: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """``count`` samples and labels for each extent, and domain names if there are several."""
        samples, labels = zip(*(self._draw_domain(count, e, rng) for e in extents), strict=True)
        names = np.repeat([f"{prefix} {index}" for index in range(len(extents))], count)
        return np.concatenate(samples), np.concatenate(labels), names if len(extents) > 1 else None

    def _draw_domain(
        self, count: int, extent: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A domain with the fraction ``extent`` of the geometric transformation."""
        X, labels = self._draw_selected_samples(count, rng)
        is_regression = self.mixture.bin_edges is not None
        y = _compute_output(X) + rng.normal(0, _OUTPUT_NOISE, count) if is_regression else labels
        for label in self.mixture.classes:
            X[labels == label] = self._transform_class(X[labels == label], label, extent)
        relabelled_indices = np.argsort(-X[:, :2].sum(axis=1))[: round(self.relabelled * count)]
        y[relabelled_indices] += 1
        return X, y if is_regression else y % len(self.mixture.classes)

    def _transform_class(self, X: np.ndarray, label: int, extent: float) -> np.ndarray:
        def get_class_value(value: UserData, default: float) -> UserData:
            if isinstance(value, Mapping):
                return order_by_class(value, self.mixture.classes, default)[label]
            return value

        translation = get_class_value(self.translation, 0)
        if np.shape(translation) not in ((), X.shape[1:]):
            raise ValueError(
                f"translation must be a scalar or have {X.shape[1]} values, got {translation!r}."
            )
        X = X * get_class_value(self.scale, 1) ** extent + extent * np.asarray(translation)
        angle = np.radians(extent * get_class_value(self.rotation, 0))
        rotated = (X[:, 0] + 1j * X[:, 1]) * np.exp(1j * angle)
        return np.asarray(np.c_[rotated.real, rotated.imag, X[:, 2:]])

    def _draw_selected_samples(
        self, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply the class priors and the selection bias by rejection sampling."""
        priors = read_class_priors(self.priors, self.mixture.classes)
        accepted_samples, accepted_labels = [], []
        for _ in range(_MAX_REJECTION_ROUNDS):
            X, labels = self.mixture.draw_samples(max(2 * count, 100), rng)
            probabilities = priors[labels] / priors.max() * expit(self.selection * X[:, 0])
            is_accepted = rng.random(len(X)) < probabilities
            accepted_samples.append(X[is_accepted])
            accepted_labels.append(labels[is_accepted])
            if sum(map(len, accepted_labels)) >= count:
                X, labels = np.concatenate(accepted_samples), np.concatenate(accepted_labels)
                return X[:count], labels[:count]
        raise ValueError(
            f"|selection|={abs(self.selection)} with the class priors {self.priors} rejects almost "
            "every sample. Move selection toward 0, or use more uniform class priors."
        )


def _compute_output(X: np.ndarray) -> np.ndarray:
    return np.asarray(np.cos(X[:, 0]) + X[:, 1] / 2)
