"""Partition the target samples into windows along a continuous domain index."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import State

_MAX_SOURCE_POINTS = 64
_TIE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Window:
    """Indices of target samples. ``teacher`` is 0 for the source, or ``k + 1`` for window ``k``."""

    rows: np.ndarray
    teacher: int


@dataclass(frozen=True)
class WindowLookup:
    """The bounding box of each window and a few source points, in units of ``scale``."""

    scale: np.ndarray
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    source_points: np.ndarray

    def find_models(self, index: np.ndarray) -> np.ndarray:
        """For each sample, ``k + 1`` if window ``k`` is nearest, or 0 if the source is nearer."""
        index = index / self.scale
        model_indices = np.zeros(len(index), int)
        min_distances = KDTree(self.source_points).query(index)[0]
        boxes = zip(self.lower_bounds, self.upper_bounds, strict=True)
        for model_index, (lower, upper) in enumerate(boxes, 1):
            distances = np.linalg.norm(index - index.clip(lower, upper), axis=1)
            is_nearest = distances <= min_distances
            model_indices[is_nearest] = model_index
            min_distances[is_nearest] = distances[is_nearest]
        return model_indices

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


def plan_windows(
    source_index: np.ndarray, target_index: np.ndarray, window_size: float
) -> tuple[list[Window], WindowLookup]:
    """Windows of about ``window_size`` samples, in order of index distance from the source.

    The teacher of a window is the nearest earlier window, or the source if that is nearer.
    """
    scale = np.concatenate([source_index, target_index]).std(axis=0)
    source_points = np.unique(source_index / scale, axis=0)
    target_index = target_index / scale
    sides = _find_sides(source_points, target_index)
    groups = []
    for side in np.unique(sides):
        rows = np.flatnonzero(sides == side)
        groups += _split_rows(target_index, rows, round(len(rows) / window_size))

    centers = np.array([target_index[rows].mean(axis=0) for rows in groups])
    source_distances = KDTree(source_points).query(centers)[0]
    order = np.argsort(source_distances, kind="stable")
    windows = []
    for rank, group in enumerate(order):
        window_distances = np.linalg.norm(centers[order[:rank]] - centers[group], axis=1)
        distances = np.r_[source_distances[group], window_distances]
        # Of equally distant teachers, the first is nearest to the source.
        teacher = np.argmax(distances <= distances.min() * (1 + _TIE_TOLERANCE))
        windows.append(Window(groups[group], int(teacher)))

    lookup = WindowLookup(
        scale,
        np.array([target_index[window.rows].min(axis=0) for window in windows]),
        np.array([target_index[window.rows].max(axis=0) for window in windows]),
        source_points[get_evenly_spaced_indices(len(source_points), _MAX_SOURCE_POINTS)],
    )
    return windows, lookup


def _find_sides(source_index: np.ndarray, target_index: np.ndarray) -> np.ndarray:
    """0 within the source's bounding box, and a distinct code beyond each of its faces."""
    offsets = target_index - target_index.clip(source_index.min(axis=0), source_index.max(axis=0))
    return np.argmax(np.c_[np.zeros(len(offsets)), offsets, -offsets], axis=1)


def _split_rows(index: np.ndarray, rows: np.ndarray, window_count: int) -> list[np.ndarray]:
    """Bisect the widest column recursively. Samples with equal indices stay in one window."""
    widths = np.ptp(index[rows], axis=0)
    if window_count <= 1 or not widths.any():
        return [np.sort(rows)]
    values = index[:, widths.argmax()]
    rows = rows[np.argsort(values[rows], kind="stable")]
    boundaries = np.flatnonzero(np.diff(values[rows])) + 1
    balanced_boundary = len(rows) * (window_count // 2) / window_count
    boundary = int(boundaries[np.argmin(abs(boundaries - balanced_boundary))])
    lower_count = int(np.clip(round(window_count * boundary / len(rows)), 1, window_count - 1))
    lower_groups = _split_rows(index, rows[:boundary], lower_count)
    return lower_groups + _split_rows(index, rows[boundary:], window_count - lower_count)
