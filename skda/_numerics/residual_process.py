"""A Gaussian process on the residuals of a fixed model.

The correction is an offset, a slope on the model's own scores, a linear term and a Gaussian kernel
term. Each term's prior variance is averaged over a grid by its marginal likelihood, so a term
contributes only as far as the labels support it. The process is fitted in weight space, with
Nyström features for the kernel, so the time is linear in the number of labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from skda._numerics.kernels import compute_gaussian_kernel, multiply_kernel
from skda._numerics.matrices import sample_rows
from skda._utils.threadpools import limit_scipy_threads
from skda._utils.types import State

MAX_FEATURES = 64
_MAX_LANDMARKS = 128
_MIN_PROBABILITY = 1e-6
_LINEARIZATION_COUNT = 2
# An inverse-gamma prior on the noise variance, relative to the variance of the predictions. A few
# residuals can be tiny by chance, which would otherwise support every term.
_NOISE_PRIOR_COUNT = 3
_NOISE_PRIOR_FRACTION = 0.5

# Prior variances of the offset, linear and kernel terms, and of the slope. For regression they are
# relative to the noise variance; for classification they are in squared logits.
_REGRESSION_GRID = ((0.003, 0.02, 0.3, 30), (0, 0.01, 0.1, 1, 30), (0, 0.05, 3), (0, 0.02, 0.5, 30))
_CLASSIFICATION_GRID = ((0.003, 0.01, 0.05, 0.5, 8), (0, 0.03, 1, 30), (0, 0.1, 30))
_TEMPERATURE_GRID = (0.001, 0.005, 0.05, 1)
# Hyperprior weights, relative to 1 for the other variances. Most terms are not needed, and the
# largest variance is for a model that has broken down, which is rare.
_SMALLEST_VARIANCE_WEIGHT = 4.0
_LARGEST_VARIANCE_WEIGHT = 0.1


@dataclass(frozen=True)
class ResidualProcess:
    """The posterior mean, which maps a model's predictions and the features to corrected ones.

    Predictions have a column for each class (its probability) or for each regression output.
    """

    is_classifier: bool
    slope: np.ndarray
    offset: np.ndarray
    linear_weights: np.ndarray
    landmarks: np.ndarray
    bandwidth: float
    kernel_weights: np.ndarray

    @classmethod
    @limit_scipy_threads()
    def fit(
        cls, predictions: np.ndarray, X: np.ndarray, y: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """``y`` labels the first rows, with class indices or a column for each output.

        The other rows set the scales of the terms, which a few labelled rows would underestimate.
        """
        is_classifier = y.ndim == 1
        scores = _to_logits(predictions) if is_classifier else predictions
        basis = _Basis.fit(X, len(y), rng)
        fit_weights = _fit_classification if is_classifier else _fit_regression
        slope, weights = fit_weights(scores, basis, y)
        offset, linear_weights, kernel_weights = basis.unpack_weights(weights)
        offset = offset - slope * scores.mean(axis=0)
        landmarks, bandwidth = basis.landmarks, basis.bandwidth
        return cls(
            is_classifier, 1 + slope, offset, linear_weights, landmarks, bandwidth, kernel_weights
        )

    def correct(self, predictions: np.ndarray, X: np.ndarray) -> np.ndarray:
        scores = self.slope * (_to_logits(predictions) if self.is_classifier else predictions)
        scores += self.offset + X @ self.linear_weights
        scores += multiply_kernel(X, self.landmarks, self.bandwidth, self.kernel_weights)
        return np.asarray(special.softmax(scores, axis=1) if self.is_classifier else scores)

    def to_state(self) -> State:
        return {
            "is_classifier": self.is_classifier,
            "slope": self.slope,
            "offset": self.offset,
            "linear_weights": self.linear_weights,
            "landmarks": self.landmarks,
            "bandwidth": self.bandwidth,
            "kernel_weights": self.kernel_weights,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            is_classifier=state["is_classifier"],
            slope=state["slope"],
            offset=state["offset"],
            linear_weights=state["linear_weights"],
            landmarks=state["landmarks"],
            bandwidth=state["bandwidth"],
            kernel_weights=state["kernel_weights"],
        )


class _Basis(NamedTuple):
    """The basis functions at the labelled samples. ``terms`` gives each column's term, 0 to 2."""

    values: np.ndarray
    terms: np.ndarray
    mean: np.ndarray
    scale: float
    landmarks: np.ndarray
    bandwidth: float
    whitening: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, label_count: int, rng: np.random.Generator) -> Self:
        mean = X.mean(axis=0)
        scale = float(np.sqrt(X.var(axis=0).sum())) or 1.0
        bandwidth = 2**0.5 * scale  # the root mean square distance
        X = X[:label_count]
        landmarks = sample_rows(X, _MAX_LANDMARKS, rng)
        kernel = compute_gaussian_kernel(landmarks, landmarks, bandwidth)
        eigenvalues, eigenvectors = np.linalg.eigh(kernel)
        is_kept = eigenvalues > 1e-6 * eigenvalues[-1]
        whitening = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])
        blocks = (
            np.ones((len(X), 1)),
            (X - mean) / scale,
            multiply_kernel(X, landmarks, bandwidth, whitening),
        )
        terms = np.repeat([0, 1, 2], [block.shape[1] for block in blocks])
        return cls(np.hstack(blocks), terms, mean, scale, landmarks, bandwidth, whitening)

    def unpack_weights(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The equivalent offset, weights of the raw features and weights of the landmarks."""
        linear_weights = weights[self.terms == 1] / self.scale
        offset = weights[0] - self.mean @ linear_weights
        return offset, linear_weights, self.whitening @ weights[self.terms == 2]


class _Posteriors(NamedTuple):
    """For each prior: the mean weights, and the two terms of the log marginal likelihood."""

    weights: np.ndarray
    data_fits: np.ndarray
    log_determinants: np.ndarray

    def compute_probabilities(self, log_hyperprior: np.ndarray) -> np.ndarray:
        """The posterior over the priors, if the noise variance is known."""
        return np.asarray(
            special.softmax(log_hyperprior + (self.data_fits - self.log_determinants) / 2)
        )


def _make_priors(
    grid: Sequence[Sequence[float]], terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each combination in the grid, the variance of each weight and the log hyperprior."""
    variances = np.array(list(product(*grid)), float)
    weights = np.where(variances == variances.min(axis=0), _SMALLEST_VARIANCE_WEIGHT, 1)
    weights[variances == variances.max(axis=0)] = _LARGEST_VARIANCE_WEIGHT
    return variances[:, terms], np.log(weights).sum(axis=1)


def _compute_posteriors(
    gram: np.ndarray, moments: np.ndarray, precisions: np.ndarray, prior_variances: np.ndarray
) -> _Posteriors:
    """Bayesian linear regressions, one for each row of ``prior_variances``.

    The weights of output ``k`` have the log likelihood
    ``w @ moments[:, k] - precisions[k] * w @ gram @ w / 2``.
    """
    weights = np.zeros((len(prior_variances), *moments.shape))
    log_determinants = np.zeros(len(prior_variances))
    for index, variances in enumerate(prior_variances):
        active = np.flatnonzero(variances)
        std = np.sqrt(variances[active, None])
        eigenvalues, eigenvectors = np.linalg.eigh(std * gram[np.ix_(active, active)] * std.T)
        factors = 1 + np.outer(eigenvalues.clip(min=0), precisions)
        rotation = std * eigenvectors
        weights[index, active] = rotation @ (rotation.T @ moments[active] / factors)
        log_determinants[index] = np.log(factors).sum()
    return _Posteriors(weights, np.tensordot(weights, moments), log_determinants)


def _fit_regression(
    scores: np.ndarray, basis: _Basis, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the basis weights of each output. The noise variance is integrated out."""
    prior_variances, log_hyperprior = _make_priors(_REGRESSION_GRID, np.r_[basis.terms, 3])
    score_std = scores.std(axis=0)
    # A constant prediction differs from its mean by rounding, which must not be amplified.
    score_std[score_std <= 1e-9 * abs(scores).max(axis=0)] = np.inf
    weights = []
    standardized = ((scores - scores.mean(axis=0)) / score_std)[: len(y)]
    for output, residuals in enumerate((y - scores[: len(y)]).T):
        design = np.column_stack([basis.values, standardized[:, output]])
        moments = design.T @ residuals[:, None]
        posteriors = _compute_posteriors(design.T @ design, moments, np.ones(1), prior_variances)
        squared_errors = residuals @ residuals - posteriors.data_fits
        squared_errors += _NOISE_PRIOR_COUNT * _NOISE_PRIOR_FRACTION * scores[:, output].var()
        squared_errors = squared_errors.clip(min=1e-300)
        log_evidence = (
            -((len(y) + _NOISE_PRIOR_COUNT) * np.log(squared_errors) + posteriors.log_determinants)
            / 2
        )
        weights.append(special.softmax(log_hyperprior + log_evidence) @ posteriors.weights[..., 0])
    stacked = np.column_stack(weights)
    return stacked[-1] / score_std, stacked[:-1]


def _fit_classification(
    logits: np.ndarray, basis: _Basis, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One slope for all classes, and the basis weights of each, by a Laplace approximation.

    The Hessian is approximated by a Kronecker product over the basis and the classes, which is
    exact for two classes and keeps many classes fast.
    """
    prior_variances, log_hyperprior = _make_priors(_CLASSIFICATION_GRID, basis.terms)
    slope_variances, slope_log_hyperprior = _make_priors([_TEMPERATURE_GRID], np.array([0]))
    variances = special.softmax(log_hyperprior) @ prior_variances
    slope_variance = special.softmax(slope_log_hyperprior) @ slope_variances[:, 0]
    centered_logits = (logits - logits.mean(axis=0))[: len(y)]
    logits = logits[: len(y)]
    one_hot = y[:, None] == np.arange(logits.shape[1])
    for _ in range(_LINEARIZATION_COUNT):
        slope, weights, probabilities = _find_mode(
            logits, centered_logits, basis.values, one_hot, variances, slope_variance
        )
        errors = one_hot - probabilities
        curvatures = 1 - np.square(probabilities).sum(axis=1) + 1e-12
        class_hessian = np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
        precisions, class_axes = np.linalg.eigh(class_hessian / curvatures.sum())
        precisions = precisions.clip(min=0)
        gram = basis.values.T * curvatures @ basis.values
        moments = basis.values.T @ errors @ class_axes + gram @ weights @ class_axes * precisions
        posteriors = _compute_posteriors(gram, moments, precisions, prior_variances)
        variances = posteriors.compute_probabilities(log_hyperprior) @ prior_variances

        deviations = centered_logits - (probabilities * centered_logits).sum(axis=1, keepdims=True)
        curvature = (probabilities * np.square(deviations)).sum().reshape(1, 1)
        moment = (errors * centered_logits).sum() + curvature * slope
        slopes = _compute_posteriors(curvature, moment, np.ones(1), slope_variances)
        slope_variance = slopes.compute_probabilities(slope_log_hyperprior) @ slope_variances[:, 0]
    weights = np.tensordot(posteriors.compute_probabilities(log_hyperprior), posteriors.weights, 1)
    return slopes.compute_probabilities(slope_log_hyperprior) @ slopes.weights[
        :, 0
    ], weights @ class_axes.T


def _find_mode(
    logits: np.ndarray,
    centered_logits: np.ndarray,
    design: np.ndarray,
    one_hot: np.ndarray,
    variances: np.ndarray,
    slope_variance: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The slope and the weights at the posterior mode, and the probabilities there."""
    # Scaling each parameter by its approximate posterior deviation speeds up convergence.
    precisions = np.r_[
        1 / slope_variance, np.repeat(1 / variances.clip(min=1e-12), logits.shape[1])
    ]
    curvatures = np.repeat(np.square(design).sum(axis=0), logits.shape[1])
    curvatures = np.r_[np.square(centered_logits).sum(), curvatures] / (2 * logits.shape[1])
    scales = (precisions + curvatures) ** -0.5

    def evaluate(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        slope, weights = parameters[0], parameters[1:].reshape(len(variances), -1)
        corrected = logits + slope * centered_logits + design @ weights
        return slope, weights, special.log_softmax(corrected, axis=1)

    def compute_loss(scaled_parameters: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = scales * scaled_parameters
        log_probabilities = evaluate(parameters)[2]
        errors = np.exp(log_probabilities) - one_hot
        gradient = np.r_[(errors * centered_logits).sum(), (design.T @ errors).ravel()]
        loss = precisions @ np.square(parameters) / 2 - log_probabilities[one_hot].sum()
        return loss, scales * (gradient + precisions * parameters)

    result = optimize.minimize(
        compute_loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B", options={"maxiter": 100}
    )
    slope, weights, log_probabilities = evaluate(scales * result.x)
    return slope, weights, np.exp(log_probabilities)


def _to_logits(probabilities: np.ndarray) -> np.ndarray:
    logits = np.log(probabilities.clip(min=_MIN_PROBABILITY), dtype=float)
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))
