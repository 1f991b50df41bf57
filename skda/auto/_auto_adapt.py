"""A weighted ensemble of adaptation methods, chosen for the detected type of shift."""

import time
from itertools import batched
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import delayed
from sklearn.utils.validation import check_is_fitted

from skda._core.domain_index_mixin import DomainIndexMixin
from skda._core.held_out import dispatch_by_domain
from skda._core.input_conversion import plan_input_conversion
from skda._core.meta_estimators import get_source_predictor
from skda._core.persistence import StateField, StateFields
from skda._core.target_correction import TargetCorrection
from skda._core.wrapped_input import get_category_layout, to_input_container
from skda._data.containers import drop_columns
from skda._data.domain import MIN_TARGET_ROWS, Domain, FitArguments, check_min_target_rows
from skda._data.domain_index import IndexedInput
from skda._data.labels import make_partial_labels
from skda._data.missingness import match_missing_values
from skda._data.table import Table, as_table
from skda._preprocessing.table_pair import TablePair
from skda._preprocessing.tabular import split_columns
from skda._utils.parallel import make_parallel
from skda._utils.parameters import AUTO, POSITIVE, POSITIVE_INTEGER, Constraints, estimator
from skda._utils.random_state import draw_seed
from skda._utils.types import UserData
from skda._utils.user_warnings import warn_user
from skda.auto._candidate_fits import (
    CandidateFitJob,
    CandidateResult,
    is_forwarded,
    predict_matrix,
    split_target_labels,
    subsample_source,
    subsample_target,
)
from skda.auto._candidates import FEATURE_SHIFTS, Candidate, CandidateFactory, check_devices
from skda.auto._leaderboard import Leaderboard
from skda.auto._shift_estimate import ShiftEstimate, estimate_shift
from skda.auto._temporal import compute_times, fit_time_axis
from skda.auto._weighting import CandidateWeighter
from skda.base import AdaptClassifier, AdaptRegressor

_SHIFT_MISMATCH_FACTOR = 0.1
_MIN_PARALLEL_BUDGET = 30  # seconds; starting the worker processes takes about 10
_REFIT_TIME_FACTOR = 2  # relative to a validation fit, on as many samples


@estimator
class _AutoAdapt(DomainIndexMixin):
    """
    Parameters
    ----------
    candidates : list or None
        The models to combine: skda estimators, other scikit-learn models, or ``(name, model)``
        pairs. They receive ``X`` without preprocessing. ``"default"`` in the list adds the built-in
        ones; ``None`` uses only those.
    index_columns : name, column index, a list of them, or None
        The columns that hold a continuous domain index such as age or time. Candidates are then
        validated on the source samples nearest to the target. Recency weights, a trend and CIDA are
        added to the built-in ones, and only such methods receive these columns.
    max_steps : int or "auto"
        Training steps of the built-in networks.
    device : str
        The device that they train on.
    n_jobs : int or None
        Number of candidates to fit in parallel processes.
    time_budget : float or None
        Approximate limit on the time of ``fit``, in seconds. Candidates are taken in order, and
        skipped if they are not expected to finish within it. The first is always fitted, and a
        running fit is not interrupted. The result then depends on the speed of the machine. Below
        30 seconds, the candidates are fitted in one process.

    Attributes
    ----------
    estimators_ : dict
        The fitted candidates that were kept, by name.
    weights_ : ndarray of shape (n_kept,)
        Their weights, which sum to 1.
    family_ : str
        The detected type of shift, as in :func:`skda.diagnose`.
    coverage_ : float
        The fraction of target samples within the support of the source.
    """

    candidates: Any = None
    max_steps: int | str = "auto"
    device: str = "auto"
    n_jobs: int | None = None
    time_budget: float | None = None

    _parameter_constraints: ClassVar[Constraints] = {
        "candidates": [list, tuple, None],
        "max_steps": [POSITIVE_INTEGER, AUTO],
        "device": [str],
        "n_jobs": [Integral, None],
        "time_budget": [POSITIVE, None],
    }
    _state_fields: ClassVar[StateFields] = {
        "category_layout": StateField("_category_layout"),
        "input_conversion": StateField("_input_conversion"),
        "leaderboard": StateField("_leaderboard"),
        "logit_offset": StateField("_logit_offset"),
        "correction": StateField(
            "_correction", TargetCorrection.to_state, TargetCorrection.from_state
        ),
    }

    # Only a model with target labels sets this. An annotation would be a parameter.
    _correction = cast(TargetCorrection | None, None)

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """A row for each candidate: its weight, the metrics that determine it, and the reason.

        ``source_error`` and ``target_error`` are held-out squared errors, relative to a constant
        predictor. ``disagreement`` is the distance from the median target prediction (or from a
        linear regression that fits the source), in probability or standard deviations of ``y``.
        """
        check_is_fitted(self)
        return pd.DataFrame(self._leaderboard).set_index("candidate")

    def as_source(self) -> Self:
        """The fitted predictor for source samples; ``predict`` treats its input as target data."""
        check_is_fitted(self)
        estimators = {name: get_source_predictor(model) for name, model in self.estimators_.items()}
        return self._copy_with(estimators_=estimators, _logit_offset=0.0, _correction=None)

    def _decode_labels(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @property
    def _classes(self) -> np.ndarray | None:
        return getattr(self, "classes_", None)

    def _fit(self, source: Domain, target: Domain | None) -> None:
        deadline = time.perf_counter() + (self.time_budget or np.inf)
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._category_layout = get_category_layout(source.table)
        self._input_conversion = plan_input_conversion(
            [source.table], self._schema, self.candidates
        )
        if target is not None and self.candidates is None:  # a user's model may not impute
            source = match_missing_values(source, target, rng)
        times = None
        if source.X.index is not None:
            times = compute_times(source.X, fit_time_axis(source, target))
        source_sample, is_held_out = subsample_source(source, times, self._classes is not None, rng)
        target_sample = correction_set = target_validation = None
        if target is not None and len(target.y):
            # No candidate is trained on these labels, so its residuals on them are unbiased.
            target, correction_set = split_target_labels(target, rng)
            target_validation = correction_set.take(correction_set.labelled_indices)
        if target is not None:
            target_sample = subsample_target(target, rng)
        candidates = self._make_candidates(source, target, target_sample)

        shift = ShiftEstimate()
        if target_sample is not None and check_min_target_rows(target_sample):
            pair = TablePair(
                source_sample.table, target_sample.table, self._schema, self._index_column_indices
            )
            shift = estimate_shift(pair, source_sample.y, self._classes, rng)
        self.family_, self.coverage_ = shift.shift_type, shift.coverage
        leaderboard = self._select_candidates(candidates, correction_set)
        weighter = CandidateWeighter(leaderboard, source, shift, self._classes, candidates)
        seeds = dict(zip(candidates, rng.integers(2**31, size=len(candidates)), strict=True))

        refit_factor = _REFIT_TIME_FACTOR * len(source.X) / len(source_sample.X)

        n_jobs = self.n_jobs if (self.time_budget or np.inf) >= _MIN_PARALLEL_BUDGET else 1

        def fit_candidates(job: CandidateFitJob) -> dict[str, CandidateResult]:
            results: dict[str, CandidateResult] = {}
            names = leaderboard.active_candidates
            is_validation = job.source_prediction_set is not None
            batch_size = effective_n_jobs(n_jobs) if self.time_budget else len(names)
            for batch in batched(names, batch_size):
                # A validation leaves time for the refits so far; a refit, for itself.
                pending = results if is_validation else batch
                expected = refit_factor * sum(leaderboard.metrics[n]["fit_time"] for n in pending)
                has_model = any(result.error is None for result in results.values())
                if has_model and time.perf_counter() + expected / batch_size > deadline:
                    leaderboard.exclusion_reasons |= dict.fromkeys(batch, "skipped: time_budget")
                    continue
                tasks = (delayed(job.run)(candidates[name], int(seeds[name])) for name in batch)
                results.update(zip(batch, make_parallel(n_jobs)(tasks), strict=True))
            leaderboard.record_results(results)
            return results

        if is_held_out.any():
            source_train = source_sample.take(np.flatnonzero(~is_held_out))
            source_validation = source_sample.take(np.flatnonzero(is_held_out))
            job = self._make_job(source_train, target_sample, source_validation, target_validation)
            weighter.weight_by_validation_error(
                fit_candidates(job), source_validation, is_held_out, target_validation
            )
        # Target labels are more reliable than disagreement.
        uses_disagreement = target_validation is None and shift.coverage < 1
        prediction_set = target_sample if uses_disagreement else None
        results = fit_candidates(self._make_job(source, target, None, prediction_set))
        if uses_disagreement:
            weighter.weight_by_disagreement(results)
        self._logit_offset = 0.0  # only some stored models have another value
        self.estimators_ = {name: results[name].model for name in leaderboard.active_candidates}
        self.weights_ = leaderboard.compute_weights()
        self._leaderboard = leaderboard.to_columns()
        if correction_set is not None:
            self._correction = TargetCorrection.fit(
                correction_set, self._schema, self._average_predictions, rng
            )
        for name, error in leaderboard.errors.items():
            warn_user(f"Candidate {name!r} failed and was excluded. {error}", FitFailedWarning)

    def _make_candidates(
        self, source: Domain, target: Domain | None, target_sample: Domain | None
    ) -> dict[str, Candidate]:
        numeric, _ = split_columns(self._schema, self._index_column_indices)
        factory = CandidateFactory(
            is_classification=self._classes is not None,
            feature_count=len(numeric),
            output_count=source.y.shape[1] if self._classes is None else len(self._classes),
            has_index=source.X.index is not None,
            has_target_labels=target_sample is not None and len(target_sample.y) > 0,
            max_steps=self.max_steps,
            device=self.device,
        )
        candidates = factory.make_candidates(self.candidates)
        models = [candidate.model for candidate in candidates]
        for parameter, domain in (("domain", source), ("domain_target", target)):
            is_given = domain is not None and domain.domain_codes is not None
            if is_given and not any(is_forwarded(model, parameter) for model in models):
                raise ValueError(
                    f"No model in candidates supports {parameter}. Pass {parameter}=None, or add a "
                    "deep method to candidates."
                )
        check_devices(models, self.device)
        return {candidate.name: candidate for candidate in candidates}

    def _select_candidates(
        self, candidates: dict[str, Candidate], target: Domain | None
    ) -> Leaderboard:
        """Skip the candidates for other shift types. ``target`` is ``None`` without labels."""
        leaderboard = Leaderboard({name: candidate.prior for name, candidate in candidates.items()})
        reason = "no shift detected" if self.family_ == "none" else "another shift type detected"
        has_labels = target is not None and len(target.X) >= MIN_TARGET_ROWS
        for name, candidate in candidates.items():
            if self.family_ in candidate.shift_types:
                continue
            # A mapping needs labels to be told from a real difference. Labels that contradict the
            # source's class priors are handled by the correction.
            is_mapping = "label shift" not in candidate.shift_types
            if has_labels and is_mapping and self.family_ in FEATURE_SHIFTS:
                leaderboard.log_factors[name][reason] = np.log(_SHIFT_MISMATCH_FACTOR)
            elif candidate.shift_types or has_labels:
                leaderboard.exclusion_reasons[name] = f"not fitted: {reason}"
            else:
                leaderboard.exclusion_reasons[name] = "not fitted: requires target labels"
        return leaderboard

    def _make_job(
        self, source: Domain, target: Domain | None, *prediction_sets: Domain | None
    ) -> CandidateFitJob:
        """``prediction_sets`` are the source samples and the target samples to predict."""
        X_target = y_target = domain_target = None
        if target is not None:
            X_target = self._to_candidate_input(target.table)
            domain_target = target.domain_codes
            if len(target.y):
                labels = self._decode_labels(target.y)
                y_target = make_partial_labels(labels, target.labelled_indices, len(target.X))
        X = self._to_candidate_input(source.table)
        y = self._decode_labels(source.y)
        arguments = FitArguments(
            X, y, X_target, y_target, source.weights, source.domain_codes, domain_target
        )
        source_input, target_input = (
            None if samples is None else self._to_candidate_input(samples.table)
            for samples in prediction_sets
        )
        return CandidateFitJob(arguments, source_input, target_input, self._classes)

    def _to_candidate_input(self, table: Table) -> UserData:
        X = to_input_container(table, self._category_layout, False, self._input_conversion)
        if table.index is None:
            return X
        return IndexedInput(drop_columns(X, self._index_column_indices), table.index)

    def _predict_outputs(self, X: UserData) -> np.ndarray:
        table = as_table(self._validate_predict_data(X))
        outputs = self._average_predictions(table)
        return outputs if self._correction is None else self._correction.correct(outputs, table)

    def _average_predictions(self, table: Table) -> np.ndarray:
        X = self._to_candidate_input(table)
        predictions = (
            weight * predict_matrix(model, X, self._classes)
            for weight, model in zip(self.weights_, self.estimators_.values(), strict=True)
        )
        return np.asarray(sum(predictions))


@estimator
class AutoAdaptClassifier(_AutoAdapt, AdaptClassifier):
    """Classifier that detects the type of shift, fits several methods for it, and averages them.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", "label", noise=1.5, source_shares=[1, 4, 16], random_state=0)
    >>> model = task.fit(AutoAdaptClassifier(max_steps=50, random_state=0))
    >>> model.family_, task.score(model) > 0.6  # about 0.3 without adaptation
    ('label shift', True)
    """

    @dispatch_by_domain
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of ``classes_`` for target samples."""
        probabilities = self._predict_outputs(X)
        probabilities[:, 1] *= np.exp(self._logit_offset)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each target sample."""
        return self._decode_labels(self.predict_proba(X).argmax(axis=1))

    def _decode_labels(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(self.classes_[y])


@estimator
class AutoAdaptRegressor(_AutoAdapt, AdaptRegressor):
    """Regressor that detects the type of shift, fits several methods for it, and averages them.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", translation=5, regression=True, random_state=0)
    >>> model = task.with_few_labels(10).fit(AutoAdaptRegressor(max_steps=50, random_state=0))
    >>> model.leaderboard_.index[0].startswith("mapped"), task.score(model) > 0.8
    (True, True)
    """

    @dispatch_by_domain
    def predict(self, X: Any) -> np.ndarray:
        """Predictions for target samples; 1-dimensional if there is one output."""
        return self._decode_labels(self._predict_outputs(X))

    def _decode_labels(self, y: np.ndarray) -> np.ndarray:
        return y.ravel() if self.n_outputs_ == 1 else y
