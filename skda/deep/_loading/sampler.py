"""Weighted sampling of batch indices."""

import numpy as np

from skda._data.domain import Domain


class Sampler:
    """Draws ``indices`` in proportion to ``weights``, with one generator for each network.

    Sample weights apply here rather than in the losses, so that every method supports them.
    ``excluded`` has a sorted row for each network, of the offsets into ``indices`` to skip.
    """

    def __init__(
        self,
        indices: np.ndarray,
        weights: np.ndarray | None,
        seeds: list[int],
        excluded: np.ndarray | None = None,
    ) -> None:
        self.rngs = [np.random.default_rng(seed) for seed in seeds]
        self.excluded = np.empty((len(seeds), 0), np.intp) if excluded is None else excluded
        self.set_population(indices, weights)

    def set_population(self, indices: np.ndarray, weights: np.ndarray | None) -> None:
        self.indices, self.weights = indices, weights
        self.cumulative_weights: np.ndarray | None = None
        if weights is not None and weights.min() != weights.max():
            self.cumulative_weights = np.cumsum(weights / weights.max())

    def draw_batches(self, step_count: int, batch_size: int) -> np.ndarray:
        """Sample indices of shape (steps, networks, batch_size)."""
        count = step_count * batch_size
        draws = []
        for rng, excluded in zip(self.rngs, self.excluded, strict=True):
            # Stratified resampling covers the samples as evenly as shuffled epochs do.
            quantiles = (np.arange(count) + rng.random(count)) / count
            offsets = rng.permutation(self._invert_cdf(quantiles, excluded))
            draws.append(self.indices.take(offsets, mode="clip").reshape(step_count, batch_size))
        return np.stack(draws, axis=1)

    def _invert_cdf(self, quantiles: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """The offsets at these quantiles of the weights, with zero weight for ``excluded``."""
        cumulative = self.cumulative_weights
        if cumulative is None or self.weights is None:
            total, excluded_ends = len(self.indices), excluded + 1
            excluded_weights = np.ones(len(excluded))
        else:
            total, excluded_ends = cumulative[-1], cumulative[excluded]
            excluded_weights = self.weights[excluded] / self.weights.max()
        skipped = np.r_[0, excluded_weights.cumsum()]
        points = quantiles * (total - skipped[-1])
        points += skipped[np.searchsorted(excluded_ends - skipped[1:], points, side="right")]
        if cumulative is None:
            return np.asarray(points, np.intp)
        return np.asarray(np.searchsorted(cumulative, points, side="right"))


def compute_sampling_weights(domain: Domain, balance_classes: bool = False) -> np.ndarray | None:
    """The relative sampling frequency of each sample; ``None`` is uniform."""
    weights = domain.weights
    if domain.domain_codes is not None:
        # Square-root sampling: a small domain is oversampled, but too little to be memorized.
        factors = np.bincount(domain.domain_codes)[domain.domain_codes] ** -0.5
        weights = factors if weights is None else weights * factors
    return balance_weights(domain.y, weights) if balance_classes else weights


def balance_weights(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Rescale the weights to the same total in every class."""
    class_totals: np.ndarray = np.bincount(y, weights)[y]
    return 1 / class_totals if weights is None else np.asarray(weights / class_totals)
