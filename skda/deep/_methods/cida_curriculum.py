"""Gradual self-training: pseudo-label target samples in order of their index distance."""

import numpy as np
import torch
from scipy import optimize, special, stats
from scipy.spatial import KDTree

from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._networks.network import Network

_CURRICULUM_FRACTION = 0.8  # of the adaptation steps
_LOOKAHEAD_FRACTION = 0.08  # of the target samples, which are aligned before they are labelled
_MAX_PSEUDO_LABEL_WEIGHT = 4.0  # their total weight, relative to the source's
_MIN_PRIOR_MATCHING_ROWS = 100
_MAX_LOGIT_OFFSET = 4.0
_SIGNIFICANCE_LEVEL = 0.01


class Curriculum:
    """Extends a loader's samplers before each epoch.

    If ``class_priors`` is given, each new group of pseudo-labels is matched to it.
    """

    def __init__(
        self,
        loader: BatchLoader,
        source_index: np.ndarray,
        target_index: np.ndarray,
        index_scale: float,
        class_priors: np.ndarray | None,
    ) -> None:
        loader.prefetch_enabled = False
        self.loader = loader
        self.class_priors = class_priors
        self.added_count = 0
        distances, _ = KDTree(np.unique(source_index, axis=0)).query(target_index)
        tie_breakers = np.random.default_rng(loader.seeds("curriculum")[0]).random(len(distances))
        # Rounding makes the order independent of the index's unit.
        self.order = len(source_index) + np.lexsort([tie_breakers, distances.round(5)])
        self.scaled_index = np.r_[source_index, target_index] * index_scale
        self.index_bounds = _get_bounds(self.scaled_index[: len(source_index)])
        self.labelled_indices = len(source_index) + loader.domains[1].labelled_indices
        self.source_indices = loader.source_sampler.indices
        weights = loader.source_sampler.weights
        self.source_weights = np.ones(len(self.source_indices)) if weights is None else weights

    def update_samplers(self, network: Network, step: int) -> None:
        loader, schedule = self.loader, self.loader.schedule
        assert loader.target_sampler is not None
        target_count = len(self.order)
        progress = (step - schedule.warm_up_steps) / (schedule.step_count - schedule.warm_up_steps)
        start = self.added_count
        stop = int(target_count * min(1, progress / _CURRICULUM_FRACTION))
        lookahead = int(_LOOKAHEAD_FRACTION * target_count) + 1
        loader.target_sampler.set_population(self.order[: stop + lookahead], None)
        if stop == start:
            return
        window_start = max(0, min(start, target_count - _MIN_PRIOR_MATCHING_ROWS))
        window = self.order[window_start : max(stop, window_start + _MIN_PRIOR_MATCHING_ROWS)]
        labels = self._predict_labels(network, window)[start - window_start : stop - window_start]
        new_indices = self.order[start:stop]
        is_unlabelled = ~np.isin(new_indices, self.labelled_indices)
        loader.y[new_indices[is_unlabelled]] = labels[is_unlabelled]
        self.added_count = stop
        self.index_bounds = _get_bounds(np.r_[self.index_bounds, self.scaled_index[new_indices]])
        relative_weight = min(1 / len(self.source_indices), _MAX_PSEUDO_LABEL_WEIGHT / target_count)
        loader.source_sampler.set_population(
            np.r_[self.source_indices, self.order[:stop]],
            np.r_[self.source_weights, np.full(stop, self.source_weights.sum() * relative_weight)],
        )

    @torch.no_grad()
    def _predict_labels(self, network: Network, indices: np.ndarray) -> np.ndarray:
        """Predict with the index clipped to the trained range, as extrapolation is unreliable."""
        chunks = []
        for x, _ in self.loader.iter_chunks(indices):
            x[:, -self.index_bounds.shape[1] :].clamp_(*x.new_tensor(self.index_bounds))
            chunks.append(network(x))
        predictions = torch.cat(chunks).cpu().numpy()
        if not network.is_classifier:
            return predictions
        logits = np.log(np.nan_to_num(predictions) + 1e-12)
        if self.class_priors is not None:
            logits = logits + fit_logit_offsets(logits, self.class_priors)
        return np.asarray(logits.argmax(1))


def _get_bounds(index: np.ndarray) -> np.ndarray:
    return np.array([index.min(axis=0), index.max(axis=0)])


def fit_logit_offsets(logits: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Bounded offsets for the logits, with which the mean probabilities equal ``priors``."""

    def compute_loss_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        loss = special.logsumexp(logits + offsets, axis=1).mean() - priors @ offsets
        return loss, special.softmax(logits + offsets, axis=1).mean(axis=0) - priors

    bounds = [(-_MAX_LOGIT_OFFSET, _MAX_LOGIT_OFFSET)] * len(priors)
    result = optimize.minimize(compute_loss_and_gradient, 0 * priors, jac=True, bounds=bounds)
    return np.asarray(result.x)


def is_label_independent_of_index(y: np.ndarray, index: np.ndarray) -> bool:
    """Whether each index column varies, and a Kruskal-Wallis test finds no class difference."""
    if not np.ptp(index, axis=0).all():
        return False
    groups = [index[y == label] for label in np.unique(y)]
    return bool(stats.kruskal(*groups).pvalue.min() > _SIGNIFICANCE_LEVEL)
