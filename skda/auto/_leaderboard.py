"""The metrics and the weight of each candidate."""

from collections import defaultdict

import numpy as np
from scipy import special

from skda.auto._candidate_fits import CandidateResult

_MIN_RELATIVE_WEIGHT = 0.05
_MAX_REPORTED_LOG_FACTOR = np.log(2 / 3)
_METRIC_COLUMNS = ("prior", "source_error", "target_error", "disagreement", "fit_time")


class Leaderboard:
    """A weight is the prior times the factors, whose logs are stored by candidate and reason."""

    def __init__(self, priors: dict[str, float]) -> None:
        self.metrics = {name: {"prior": prior, "fit_time": 0.0} for name, prior in priors.items()}
        self.log_factors: dict[str, dict[str, float]] = defaultdict(dict)
        self.exclusion_reasons: dict[str, str] = {}
        self.errors: dict[str, str] = {}

    @property
    def active_candidates(self) -> list[str]:
        return [name for name in self.metrics if name not in self.exclusion_reasons]

    def record_results(self, results: dict[str, CandidateResult]) -> None:
        for name, result in results.items():
            self.metrics[name]["fit_time"] += result.fit_time
            if result.error is not None:
                self.errors[name] = result.error
                self.exclusion_reasons[name] = f"failed: {result.error}"
        if not self.active_candidates:
            errors = "".join(f"\n- {name}: {error}" for name, error in self.errors.items())
            raise ValueError(f"Every candidate failed.{errors}")

    def record_metric(
        self, column: str, values: np.ndarray, log_factors: np.ndarray, reason: str
    ) -> None:
        for name, value, factor in zip(self.active_candidates, values, log_factors, strict=True):
            self.metrics[name][column] = float(value)
            self.log_factors[name][reason] = float(factor - log_factors.max())

    def compute_weights(self) -> np.ndarray:
        """The normalized weights of the active candidates."""
        log_weights = [
            np.log(self.metrics[name]["prior"]) + sum(self.log_factors[name].values())
            for name in self.active_candidates
        ]
        return np.asarray(special.softmax(log_weights))

    def prune_low_weights(self) -> None:
        weights = self.compute_weights()
        for name, weight in zip(self.active_candidates, weights, strict=True):
            if weight < _MIN_RELATIVE_WEIGHT * weights.max():
                reason = self._get_largest_penalty(name) or "low prior weight"
                self.exclusion_reasons[name] = f"dropped: {reason}"

    def to_columns(self) -> dict[str, list[str] | list[float]]:
        """The stored form of the table, sorted by descending weight."""
        weights = dict.fromkeys(self.metrics, 0.0)
        weights.update(zip(self.active_candidates, self.compute_weights().tolist(), strict=True))
        names = sorted(weights, key=lambda name: -weights[name])
        return {
            "candidate": names,
            "weight": [weights[name] for name in names],
            **{key: [self.metrics[n].get(key, np.nan) for n in names] for key in _METRIC_COLUMNS},
            "reason": [self._get_reason(name) for name in names],
        }

    def _get_reason(self, name: str) -> str:
        penalty = self._get_largest_penalty(name)
        return self.exclusion_reasons.get(
            name, f"kept, penalized: {penalty}" if penalty else "kept"
        )

    def _get_largest_penalty(self, name: str) -> str | None:
        """The reason for a candidate's smallest factor, if that is worth reporting."""
        log_factors = self.log_factors[name]
        reasons = [key for key, value in log_factors.items() if value <= _MAX_REPORTED_LOG_FACTOR]
        return min(reasons, key=log_factors.__getitem__, default=None)
