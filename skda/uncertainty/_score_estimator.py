"""Score the models on observed and simulated labels, and summarize the results."""

from itertools import islice

import numpy as np

from skda._data.domain import MIN_TARGET_ROWS
from skda._numerics.importance_weights import temper
from skda._utils.sampling import sample_sorted_indices
from skda._utils.user_warnings import warn_user
from skda.uncertainty._cross_fitting import PredictedSamples
from skda.uncertainty._metrics import Metric, Predictions
from skda.uncertainty._posterior import SimulatedScores, compute_posterior_quantiles
from skda.uncertainty._predictor import HeldOutPredictions
from skda.uncertainty._shift import SourceWeights, estimate_source_weights, has_selected_labels
from skda.uncertainty._simulation import LabelSimulator

_DRAW_COUNT = 300
_MAX_SIMULATED_CELLS = 40_000  # samples times classes, for each domain
_MIN_SIMULATED_ROWS = 1000
_MIN_EFFECTIVE_FRACTION = 0.5
_MIN_RELATIVE_LOSS = 1e-9


class ScoreEstimator:
    """Estimates the scores of the first model and, if there are two, its gains over the second."""

    def __init__(
        self,
        results: list[HeldOutPredictions],
        has_source: bool,
        confidence_level: float,
        rng: np.random.Generator,
    ) -> None:
        self.result = result = results[0]
        self.has_source = has_source
        self.levels = 0.5 + np.array([0, -0.5, 0.5]) * confidence_level
        self.rng = rng
        if np.asarray(result.classes).tolist() != np.asarray(results[-1].classes).tolist():
            raise ValueError("estimator and baseline have different classes. Fit both on the same.")
        targets = self._subsample_targets([result.target for result in results])
        sources = self._select_sources([result.source for result in results], targets)
        self.source, self.target = sources[0].domain, targets[0].domain
        self.source_predictions = [self._split_columns(s.predictions) for s in sources]
        self.target_predictions = [self._split_columns(s.predictions) for s in targets]
        source = PredictedSamples(self.source, self.source_predictions[0].scores)
        target = PredictedSamples(self.target, self.target_predictions[0].scores)
        self.shift = SourceWeights(np.ones(len(self.source.y)))
        if has_source:
            self.shift = estimate_source_weights(source, target, result.schema, rng)
        self.source_weights = self.shift.importances
        if self.shift.prior_ratios is None:  # the models of the error cover the rest of the shift
            self.source_weights = temper(self.source_weights, _MIN_EFFECTIVE_FRACTION)
        self.has_selected_labels = has_selected_labels(target)
        if self.has_selected_labels:
            warn_user(
                "The samples that y_target labels are no random sample of X_target, which biases "
                "the estimate. Choose them with select_samples(..., strategy='random')."
            )

    def _get_max_rows(self) -> int:
        width = self.result.source.predictions.shape[1]
        return max(_MIN_SIMULATED_ROWS, _MAX_SIMULATED_CELLS // width)

    def _subsample_targets(self, targets: list[PredictedSamples]) -> list[PredictedSamples]:
        labelled = targets[0].domain.labelled_indices
        unlabelled = np.delete(np.arange(len(targets[0].predictions)), labelled)
        max_rows = max(self._get_max_rows(), len(labelled))
        unlabelled = unlabelled[sample_sorted_indices(len(unlabelled), max_rows, self.rng)]
        return [target.take(np.r_[labelled, unlabelled]) for target in targets]

    def _select_sources(
        self, sources: list[PredictedSamples], targets: list[PredictedSamples]
    ) -> list[PredictedSamples]:
        """The samples that every model has held out; without a source, the labelled target."""
        if not self.has_source:
            if self.result.label_count < MIN_TARGET_ROWS:
                raise ValueError(
                    f"X is None and y_target has {self.result.label_count} label(s). Pass X and "
                    f"y, or at least {MIN_TARGET_ROWS} labels."
                )
            return [target.take(target.domain.labelled_indices) for target in targets]
        rows = [source.domain.X.get_original_indices(slice(None)) for source in sources]
        common = np.intersect1d(rows[0], rows[-1])
        if len(common) < 2:
            raise ValueError("y has no class with two samples to hold out. Pass more samples.")
        common = common[sample_sorted_indices(len(common), 2 * self._get_max_rows(), self.rng)]
        return [s.take(np.searchsorted(r, common)) for s, r in zip(sources, rows, strict=True)]

    def _split_columns(self, matrix: np.ndarray) -> Predictions:
        if self.result.classes is None:
            return Predictions(matrix, np.zeros(len(matrix), int))
        # As in scikit-learn, the positive label is 1. Among other labels, it is the last.
        positive_class = 0 if self.result.classes.tolist()[0] == 1 else 1
        return Predictions(matrix[:, :-1], matrix[:, -1].astype(int), positive_class)

    def estimate_scores(self, metrics: list[Metric]) -> np.ndarray:
        """Shape (models, metrics, 4): the source score, the estimate and its two bounds."""
        simulator = LabelSimulator(
            self.source,
            self.target,
            np.array([predictions.scores for predictions in self.source_predictions]),
            np.array([predictions.scores for predictions in self.target_predictions]),
            self.source_weights,
            self.shift,
            self.result.schema,
            self.rng,
            is_calibrated=self.has_source,
        )
        draws = list(islice(simulator.iter_labels(), _DRAW_COUNT))
        bootstrap_weights = self.rng.exponential(size=(_DRAW_COUNT, len(self.target.y)))
        table = np.empty((len(self.source_predictions), len(metrics), 4))
        for index, metric in enumerate(metrics):
            if self.source_predictions[0].scores.shape[1] == 2:
                metric = metric._replace(minimum=max(metric.minimum, metric.binary_minimum))
            scores, *baseline = (
                self._compute_scores(metric, model, draws, bootstrap_weights)
                for model in range(len(table))
            )
            table[0, index, 1:] = self._summarize_scores(scores, metric)
            if baseline:
                gains = SimulatedScores(*map(np.subtract, scores, baseline[0]))
                span = metric.maximum - metric.minimum
                table[1, index, 1:] = self._compute_quantiles(gains, (-span, span))
            y = self.source.y
            source = [metric.bind(p)(y, np.ones(len(y))) for p in self.source_predictions]
            table[:, index, 0] = [source[0], source[0] - source[-1]][: len(table)]
        if not self.has_source:
            table[..., 0] = np.nan
        return table

    def _compute_scores(
        self,
        metric: Metric,
        model_index: int,
        draws: list[tuple[np.ndarray, np.ndarray]],
        bootstrap_weights: np.ndarray,
    ) -> SimulatedScores:
        """The labelled samples come first in the target."""
        predictions, label_count = self.target_predictions[model_index], len(self.target.y)
        score_source = metric.bind(self.source_predictions[model_index])
        score_target = metric.bind(predictions)
        # Each sampled row stands for the rows of its group that were not sampled.
        sampled_counts = np.array([label_count, len(self.target.X) - label_count])
        counts = self.result.label_count, self.result.target_count - self.result.label_count
        weights = np.repeat(counts / sampled_counts.clip(min=1), sampled_counts)
        labelled = labelled_draws = bootstrap = np.array(np.nan)
        if label_count:
            score, ones = (
                metric.bind(predictions.take(np.arange(label_count))),
                np.ones(label_count),
            )
            labelled = np.array(score(self.target.y, ones))
            labelled_draws = np.array([score(y[:label_count], ones) for _, y in draws])
            bootstrap = np.array([score(self.target.y, row) for row in bootstrap_weights])
        return SimulatedScores(
            np.array(
                score_source(self.source.y, self.source_weights) if self.has_source else np.nan
            ),
            np.array([score_source(y, self.source_weights) for y, _ in draws]),
            np.array([score_target(y, weights) for _, y in draws]),
            labelled,
            labelled_draws,
            bootstrap,
        )

    def _summarize_scores(self, scores: SimulatedScores, metric: Metric) -> np.ndarray:
        if np.isfinite(metric.minimum):
            return self._compute_quantiles(scores, (metric.minimum, metric.maximum))
        # A shift multiplies a loss, so its logarithm is estimated.
        losses = [metric.maximum - part for part in scores]
        min_loss = _MIN_RELATIVE_LOSS * np.fmax.reduce(np.hstack(losses), initial=1e-200)
        log_losses = (-np.log(np.maximum(part, min_loss)) for part in losses)
        quantiles = self._compute_quantiles(SimulatedScores(*log_losses), (-np.inf, np.inf))
        with np.errstate(over="ignore"):
            return np.asarray(metric.maximum - np.exp(-quantiles))

    def _compute_quantiles(
        self, scores: SimulatedScores, bounds: tuple[float, float]
    ) -> np.ndarray:
        label_count = len(self.target.y)
        fraction = label_count / self.result.target_count
        return compute_posterior_quantiles(scores, label_count, fraction, self.levels, bounds)
