"""Draw plausible labels for both domains, given the models' predictions.

The source's labels follow a model of P(y | predictions) that is fitted under importance weights.
The target's follow a random change of it, which grows with the distance between the domains.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from skda._data.domain import Domain
from skda._data.schema import Schema
from skda._numerics.importance_weights import effective_sample_size
from skda.shallow import calibrate
from skda.uncertainty._cross_fitting import PredictedSamples
from skda.uncertainty._error_models import ErrorScale, Extrapolation
from skda.uncertainty._shift import SourceWeights

_MIXTURE_GRID = np.linspace(0, 1, 5)
# Standard deviations of each change, for identical and for disjoint feature distributions.
_MIXTURE_STD = (0.15, 0.6)
_LOGIT_SLOPE_STD = (0.18, 0.14)
_LOGIT_OFFSET_STD = (0.22, 0.22)
_LOG_ERROR_STD = (0.2, 0.25)
_OUTPUT_OFFSET_STD = (0.15, 0.5)  # in mean absolute errors
# Models are usually worse on the target than covariate shift predicts. Also for disjoint features.
_LOGIT_SLOPE_MEAN = -0.1
_LOG_ERROR_MEAN = 0.3
_COVARIATE_SHIFT_PROBABILITY = 0.2  # if label shift was detected, which it can imitate
_MIN_NOVELTY = 0.03
_MAX_NOVELTY = 5  # or one corrupt value would decide the interval
_MIN_COVERAGE = 0.2  # below this, the model may have failed on any target sample


@dataclass(frozen=True)
class LabelSimulator:
    """The predictions have the shape (models, samples, classes or outputs), for 1 or 2 models."""

    source: Domain
    target: Domain
    source_predictions: np.ndarray
    target_predictions: np.ndarray
    weights: np.ndarray
    shift: SourceWeights
    schema: Schema
    rng: np.random.Generator
    is_calibrated: bool  # false if the samples are too few to fit a calibration

    def iter_labels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """An endless sequence of labels for the source and for the target."""
        distances = Extrapolation.fit(self.source, self.schema).compute_distances(self.target.table)
        novelty = np.maximum(distances, 1 - self.shift.coverage / _MIN_COVERAGE)
        if self.source.y.ndim == 1:
            # Even a model without an error on the source may have a few on the target.
            min_novelty = _MIN_NOVELTY + 4 / effective_sample_size(self.weights)
            return self._iter_classes(novelty.clip(min=min_novelty).clip(max=1))
        return self._iter_outputs(novelty.clip(max=_MAX_NOVELTY)[:, None])

    def _iter_classes(self, novelty: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        y, rng = self.source.y, self.rng
        calibrated = [
            calibrate(source, y, target, sample_weight=self.weights)
            if self.is_calibrated
            else (source, target)
            for source, target in zip(self.source_predictions, self.target_predictions, strict=True)
        ]
        source_logits, target_logits = (
            np.log(np.array(part).clip(min=1e-12)) for part in zip(*calibrated, strict=True)
        )
        losses = [
            -special.log_softmax(_mix(source_logits, mixture), axis=1)[np.arange(len(y)), y]
            for mixture in _MIXTURE_GRID
        ]
        mixture = self._fit_mixture(np.array(losses))
        source_logits = _mix(source_logits, mixture)
        class_count = source_logits.shape[1]
        while True:
            logits = _mix(target_logits, mixture + self._draw(_MIXTURE_STD))
            if self.shift.prior_ratios is not None and rng.random() < _COVARIATE_SHIFT_PROBABILITY:
                logits = logits - np.log(self.shift.prior_ratios)
            logits = logits * np.exp(self._draw(_LOGIT_SLOPE_STD, mean=_LOGIT_SLOPE_MEAN))
            labels = _draw_classes(logits + self._draw(_LOGIT_OFFSET_STD, class_count), rng)
            # Where the source gives no evidence, the labels may be unrelated to the predictions.
            is_unrelated = rng.random(len(labels)) < novelty * self._draw_failure()
            priors = rng.dirichlet(np.ones(class_count))
            labels[is_unrelated] = rng.choice(class_count, is_unrelated.sum(), p=priors)
            yield _draw_classes(source_logits, rng), labels

    def _iter_outputs(self, novelty: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        y, rng = self.source.y, self.rng
        errors = np.array([np.square(y - _mix(self.source_predictions, m)) for m in _MIXTURE_GRID])
        variances = errors.mean(axis=1).min(axis=0).clip(min=1e-300)
        mixture = self._fit_mixture((errors / (2 * variances)).sum(axis=2))
        source_mean = _mix(self.source_predictions, mixture)
        model, source_scales = ErrorScale.fit(
            PredictedSamples(self.source, source_mean), self.schema, rng
        )
        target_scales = model.predict(self.target.table, _mix(self.target_predictions, mixture))
        residuals = (y - source_mean) / source_scales
        probabilities, output_count = self.weights / self.weights.sum(), y.shape[1]
        novel_offsets = novelty * y.std(axis=0)
        while True:
            noise = rng.choice(residuals, len(y) + len(target_scales), p=probabilities)
            labels = _mix(self.target_predictions, mixture + self._draw(_MIXTURE_STD))
            factor = np.exp(self._draw(_LOG_ERROR_STD, mean=_LOG_ERROR_MEAN))
            labels += factor * target_scales * noise[len(y) :]
            labels += self._draw(_OUTPUT_OFFSET_STD, output_count) * model.mean_error
            labels += novel_offsets * rng.normal(size=output_count) * self._draw_failure()
            yield source_mean + source_scales * noise[: len(y)], labels

    def _fit_mixture(self, losses: np.ndarray) -> float:
        """The posterior mean of the first model's weight, from negative log likelihoods."""
        weights = self.weights / np.average(self.weights, weights=self.weights)
        return float(special.softmax(-losses @ weights) @ _MIXTURE_GRID)

    def _draw(self, std_range: tuple[float, float], size: int = 1, mean: float = 0) -> np.ndarray:
        distance = self.shift.distance
        return self.rng.normal(mean * distance, np.interp(distance, (0, 1), std_range), size)

    def _draw_failure(self) -> float:
        """How far a model fails outside the source, up to 1. In most draws it does not fail."""
        return float(np.clip(self.rng.uniform(-3, 1.5), 0, 1))


def _mix(predictions: np.ndarray, first_weight: float | np.ndarray) -> np.ndarray:
    return np.asarray(predictions[-1] + first_weight * (predictions[0] - predictions[-1]))


def _draw_classes(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cumulative = special.softmax(logits, axis=1).cumsum(axis=1)[:, :-1]
    return np.asarray((cumulative < rng.random((len(logits), 1))).sum(axis=1))
