"""Combine a score's simulated values with its value on the labelled target samples."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, stats

_PRIOR_DEGREES_OF_FREEDOM = 4  # heavy tails, so that labels which contradict the prior prevail
_PRIOR_QUANTILE = 0.95
_ACCEPTED_CHANGE_RANGE = (0.0, 1.2)
_ACCEPTED_BOUNDED_CHANGE_RANGE = (-0.5, 1.1)  # class probabilities transfer less well
_FLAT_PRIOR_WEIGHT = 0.01  # for each standard error
_GRID = np.sinh(np.linspace(-7, 7, 1001))  # in standard deviations


class SimulatedScores(NamedTuple):
    """One metric on the observed labels, and on each draw of simulated ones.

    The source is importance-weighted. ``bootstrap`` holds resamples of ``labelled``.
    """

    source: np.ndarray
    source_draws: np.ndarray
    target_draws: np.ndarray
    labelled: np.ndarray
    labelled_draws: np.ndarray
    bootstrap: np.ndarray


def compute_posterior_quantiles(
    scores: SimulatedScores,
    label_count: int,
    labelled_fraction: float,
    levels: np.ndarray,
    bounds: tuple[float, float],
) -> np.ndarray:
    """Quantiles of the score on the whole target; NaN if the metric is undefined there."""
    if labelled_fraction == 1:
        return np.full(len(levels), scores.labelled)
    is_bounded = bool(np.isfinite(bounds[0]))
    # The simulation's error on the source corrects its bias, and adds the source's sampling error.
    draws = scores.target_draws + np.nan_to_num(scores.source - scores.source_draws)
    if np.isnan(draws).all():
        return np.full(len(levels), np.nan)
    # What the weights leave of the shift is predicted from the models' outputs alone. Those may
    # have moved for no real reason, so each draw accepts only a part of that change.
    if not np.isnan(scores.source):
        change = np.nanmedian(draws) - scores.source
        accepted = _ACCEPTED_BOUNDED_CHANGE_RANGE if is_bounded else _ACCEPTED_CHANGE_RANGE
        draws = draws - change * (1 - np.linspace(*accepted, len(draws)))
    low, median, high = np.nanquantile(draws, [1 - _PRIOR_QUANTILE, 0.5, _PRIOR_QUANTILE])
    prior = stats.t(_PRIOR_DEGREES_OF_FREEDOM)
    scales = np.array([median - low, high - median]) / prior.ppf(_PRIOR_QUANTILE)
    scales = scales.clip(min=scales.max() / 10)
    likelihood = _fit_likelihood(scores, label_count, labelled_fraction, is_bounded)
    if likelihood is None:
        standardized = prior.ppf(levels)
        return np.asarray(median + standardized * scales[(levels > 0.5).astype(int)]).clip(*bounds)
    mean, std = likelihood
    scales = scales.clip(min=std / 100)
    grid = np.unique(np.r_[median + scales.min() * _GRID, mean + std * _GRID].clip(*bounds))
    scale = np.where(grid < median, *scales)
    # A flat component lets labels overrule a prior that is narrow and wrong.
    density = np.full(len(grid), _FLAT_PRIOR_WEIGHT / max(scales.max(), std))
    if not np.isnan(scores.source):  # or else the draws rest on the labels, which count only once
        density += prior.pdf((grid - median) / scale) / scale
    log_density = np.log(density)
    degrees_of_freedom = max(_PRIOR_DEGREES_OF_FREEDOM, label_count - 1)
    log_density += stats.t.logpdf((grid - mean) / std, degrees_of_freedom)
    cdf = integrate.cumulative_trapezoid(np.exp(log_density - log_density.max()), grid, initial=0)
    return np.asarray(np.interp(levels * cdf[-1], cdf, grid))


def _fit_likelihood(
    scores: SimulatedScores, label_count: int, labelled_fraction: float, is_bounded: bool
) -> tuple[float, float] | None:
    """The labels' estimate and its standard error, or ``None`` if they carry no information.

    The simulation tells how much easier the labelled samples are than the rest, as a control
    variate does in prediction-powered inference (Angelopoulos et al., 2023).
    """
    errors = scores.labelled_draws - scores.target_draws
    errors = errors[np.isfinite(errors)]
    # Precision is 0 for any labels if none of these samples is predicted to be positive.
    is_constant = scores.labelled == 0 and not scores.labelled_draws.any()
    if is_constant or len(errors) < 2 or not np.isfinite(scores.labelled):
        return None
    # The bootstrap is too narrow if the labels happen to agree, and the simulation if it is wrong.
    # If both are, one more label could still change a bounded score by its share.
    variance = max(np.nanvar(scores.bootstrap), is_bounded * 2 / label_count**2)
    variance = max(errors.var(), (1 - labelled_fraction) * variance)
    return float(scores.labelled - errors.mean()), max(float(np.sqrt(variance)), 1e-9)
