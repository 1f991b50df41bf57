"""Fit a candidate, and subsample the data for the validation fits."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from skda._core.domain_index_mixin import DomainIndexMixin
from skda._core.meta_estimators import get_source_predictor
from skda._core.routing import fit_routed, supports_fit_parameter, takes_index_as_domain
from skda._core.scoring import predict_scores
from skda._data.domain import Domain, FitArguments
from skda._data.domain_index import IndexedInput
from skda._utils.random_state import clone_with_seed
from skda._utils.sampling import sample_indices
from skda._utils.types import Estimator, UserData
from skda.auto._candidates import Candidate

_MAX_SUBSAMPLE_ROWS = 6000
_HOLDOUT_STRIDE = 5
_MAX_VALIDATION_LABELS = 1000
_MIN_VALIDATION_LABELS = 200  # fewer labels gain more by correction than by training


class CandidateResult(NamedTuple):
    """A fitted model and its predictions, or the error that prevented them."""

    fit_time: float
    model: Estimator = None
    source_predictions: np.ndarray | None = None
    target_predictions: np.ndarray | None = None
    error: str | None = None


@dataclass(frozen=True)
class CandidateFitJob:
    """The arguments of a fit, and the samples of each domain to predict after it.

    A job with a ``source_prediction_set`` is a validation fit: its built-in networks are
    trained for fewer steps.
    """

    arguments: FitArguments
    source_prediction_set: UserData
    target_prediction_set: UserData
    classes: np.ndarray | None

    def run(self, candidate: Candidate, seed: int) -> CandidateResult:
        is_validation = self.source_prediction_set is not None
        start = time.perf_counter()
        try:
            model = clone_with_seed(candidate.model, seed)
            if is_validation:
                model.set_params(**candidate.get_validation_params())
            keywords = {
                name: _strip_unused_index(model, value)
                for name, value in self.arguments.get_keywords().items()
                if is_forwarded(model, name)
            }
            X = _strip_unused_index(model, self.arguments.X)
            fit_routed(model, X, self.arguments.y, **keywords)
            predictions = (
                self._predict_finite(get_source_predictor(model), self.source_prediction_set),
                self._predict_finite(model, self.target_prediction_set),
            )
        except Exception as error:
            message = f"{type(error).__name__}: {error}"
            return CandidateResult(time.perf_counter() - start, error=message)
        fit_time = time.perf_counter() - start
        return CandidateResult(fit_time, model, *predictions)

    def _predict_finite(self, model: Estimator, X: UserData) -> np.ndarray | None:
        if X is None:
            return None
        predictions = predict_matrix(model, X, self.classes)
        if not np.isfinite(predictions).all():
            raise ValueError("The predictions contain NaN or infinity.")
        return predictions


def is_forwarded(model: Estimator, parameter: str) -> bool:
    """Whether a candidate receives this parameter of AutoAdapt's ``fit``."""
    if parameter.startswith("domain") and takes_index_as_domain(model):
        return False  # it would read the domain names as a continuous index
    return supports_fit_parameter(model, parameter)


def _strip_unused_index(model: Estimator, X: UserData) -> UserData:
    return X.X if isinstance(X, IndexedInput) and not isinstance(model, DomainIndexMixin) else X


def predict_matrix(model: Estimator, X: UserData, classes: np.ndarray | None) -> np.ndarray:
    """A column for each output, or for each class, including those absent from the model's fit."""
    X = _strip_unused_index(model, X)
    if classes is None:
        outputs = np.asarray(model.predict(X), float)
        return outputs.reshape(len(outputs), -1)
    scores = predict_scores(model, X, lambda labels: labels[:, None] == model.classes_)
    return np.asarray(scores @ (model.classes_[:, None] == classes))


def subsample_source(
    source: Domain, times: np.ndarray | None, stratify: bool, rng: np.random.Generator
) -> tuple[Domain, np.ndarray]:
    """A subsample and its holdout mask. Every class remains in the training part.

    With ``times``, the latest samples are held out, which makes the validation a backtest.
    """
    order = rng.permutation(len(source.y))
    strata = source.y[order] if stratify else np.zeros(len(order))
    rank_in_stratum = pd.Series(strata).groupby(strata).cumcount().to_numpy()
    is_sampled = (np.arange(len(order)) < _MAX_SUBSAMPLE_ROWS) | (rank_in_stratum == 0)
    is_held_out = rank_in_stratum[is_sampled] % _HOLDOUT_STRIDE == 1
    if times is not None and np.ptp(times) > 0:
        times = times[order[is_sampled]]
        is_late = times > np.quantile(times, 1 - 1 / _HOLDOUT_STRIDE)
        is_late = is_late if is_late.any() else times == times.max()
        if is_late.mean() <= 0.5:  # ties at the end may leave too few earlier samples
            is_held_out = is_late & (rank_in_stratum[is_sampled] > 0)
    return source.take(order[is_sampled]), is_held_out


def split_target_labels(target: Domain, rng: np.random.Generator) -> tuple[Domain, Domain]:
    """The target with the labels for training, and the target with those for validation."""
    count = np.clip(len(target.y) // 2, _MIN_VALIDATION_LABELS, _MAX_VALIDATION_LABELS)
    is_validation = rng.permutation(len(target.y)) < count
    return target.keep_labels(~is_validation), target.keep_labels(is_validation)


def subsample_target(target: Domain, rng: np.random.Generator) -> Domain:
    labelled = target.labelled_indices[sample_indices(len(target.y), _MAX_SUBSAMPLE_ROWS, rng)]
    return target.take(
        np.union1d(sample_indices(len(target.X), _MAX_SUBSAMPLE_ROWS, rng), labelled)
    )
