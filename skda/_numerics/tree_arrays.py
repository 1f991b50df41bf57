"""Decision trees as plain arrays, which outlive the scikit-learn release that fitted them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skda._data.containers import to_dense
from skda._utils.chunking import make_row_slices
from skda._utils.types import Matrix, State


class Tree(NamedTuple):
    """By node, from the root. A sample goes left if its feature is at most the threshold."""

    is_leaf: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class TreeArrays:
    """The nodes of all trees. ``features`` index into ``columns``; a leaf is its own child."""

    columns: np.ndarray
    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> Self:
        sizes = [len(tree.is_leaf) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        is_leaf = nodes.is_leaf.astype(bool)
        children = (
            np.c_[nodes.left, nodes.right].astype(np.int64) + np.repeat(roots, sizes)[:, None]
        )
        children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
        columns, features = np.unique(np.where(is_leaf, 0, nodes.features), return_inverse=True)
        values = np.where(is_leaf[:, None], nodes.values, 0).astype(np.float32)
        features, children = features.astype(np.int32), children.astype(np.int32)
        return cls(columns, roots, features, nodes.thresholds, children, values)

    def sum_leaves(self, X: Matrix, group_count: int = 1) -> np.ndarray:
        """The sums of the leaf values. Tree ``i`` belongs to group ``i % group_count``."""
        width = max(len(self.roots) * (8 + self.values.shape[1]), len(self.columns))
        sums = []
        for rows in make_row_slices(X.shape[0], width):
            # Trees are fitted in single precision, so a tie must be compared in it too.
            leaves = self._find_leaves(to_dense(X[rows][:, self.columns]).astype(np.float32))
            values = self.values[leaves].reshape(
                len(leaves), -1, group_count * self.values.shape[1]
            )
            sums.append(values.sum(axis=1, dtype=float))
        return np.concatenate(sums)

    def _find_leaves(self, X: np.ndarray) -> np.ndarray:
        """For each sample and tree, the leaf. All pairs that are not there yet descend together."""
        leaves = np.tile(self.roots, len(X))
        pairs, nodes = np.arange(len(leaves)), leaves.copy()
        offsets = np.repeat(np.arange(len(X)) * X.shape[1], len(self.roots))
        while len(pairs):
            for _ in range(3):  # selecting the unfinished pairs costs more than a step
                parents = nodes
                is_right = X.take(offsets + self.features.take(nodes)) > self.thresholds.take(nodes)
                nodes = self.children.take(2 * nodes + is_right)
            leaves[pairs] = nodes
            unfinished = np.flatnonzero(nodes != parents)
            pairs, nodes, offsets = pairs[unfinished], nodes[unfinished], offsets[unfinished]
        return leaves.reshape(len(X), -1)

    def to_state(self) -> State:
        return {
            "columns": self.columns,
            "roots": self.roots,
            "features": self.features,
            "thresholds": self.thresholds,
            "children": self.children,
            "values": self.values,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            columns=state["columns"],
            roots=state["roots"],
            features=state["features"],
            thresholds=state["thresholds"],
            children=state["children"],
            values=state["values"],
        )
