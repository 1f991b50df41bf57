"""Parameters of the methods that add a loss on target samples."""

from collections.abc import Sequence
from typing import ClassVar, Literal, get_args

import numpy as np
from torch import nn

from skda._data.domain import Domain
from skda._data.missingness import match_missing_values
from skda._utils.parameters import (
    AUTO,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE_INTEGER,
    Constraints,
    estimator,
)
from skda._utils.sklearn_compat import StrOptions
from skda.deep._estimators.base import BaseDeep
from skda.deep._estimators.options import validate_layer_sizes
from skda.deep._loading.schedule import RAMPS, Schedule
from skda.deep._networks.builder import Builder
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import Estimate

AdaptationWeight = float | Sequence[float] | Literal["auto"]


@estimator
class Adaptive(BaseDeep):
    """Base of the methods that adapt. A subclass implements ``_make_criterion``.

    Parameters
    ----------
    adaptation_weight : float, sequence of float or "auto"
        Weight of the adaptation loss, or one weight for each network. At 0, with no other loss
        or target label, the model is the source-only one. ``"auto"`` depends on the method and
        the input; the manual's page on the deep methods lists the values.
    adaptation_schedule : {"ramp", "constant"} or callable
        Its factor as a function of progress from 0 to 1 after the warm-up. ``"ramp"`` is the DANN
        paper's, ``tanh(5 p)``.
    warm_up : float or "auto"
        Fraction of the steps, at the start, that train on the labelled samples only. It is rounded
        to whole epochs. ``"auto"`` is 0.15, except with early stopping on a table whose classes
        overlap or whose labels are continuous: there it is 0, and ``"ramp"`` takes 100 steps.
    shift_decay : float
        On a table, weight decay on the built-in encoder's first layer, times the squared difference
        (at most 1) of each standardized column's source and target means. Above 0, columns
        that are constant in the source are not adapted either. The paper has none.
    """

    adaptation_weight: AdaptationWeight = 0.1
    adaptation_schedule: str | Schedule = "ramp"
    warm_up: float | Literal["auto"] = "auto"
    shift_decay: float = 3.0

    _parameter_constraints: ClassVar[Constraints] = {
        "adaptation_weight": [NON_NEGATIVE, "array-like", AUTO],
        "adaptation_schedule": [StrOptions(set(RAMPS)), callable],
        "warm_up": [FRACTION, AUTO],
        "shift_decay": [NON_NEGATIVE],
    }

    _auto_weight: ClassVar[float] = 0.1
    _auto_tensor_weight: ClassVar[float | None] = 1.0
    # The label distribution of a noisy table often shifts too, which adaptation losses resist.
    _noisy_table_factor: ClassVar[float] = 1.0

    def _get_network_count(self, shape: tuple[int, ...]) -> int:
        if self.n_networks == "auto" and np.ndim(self.adaptation_weight):
            return max(1, np.size(self.adaptation_weight))
        return super()._get_network_count(shape)

    def _get_adaptation_weights(self, build: Builder) -> np.ndarray:
        network_count = build.seeds.n_networks
        if isinstance(self.adaptation_weight, str):
            return np.full(network_count, self._get_auto_weight(build))
        weights = np.asarray(self.adaptation_weight, dtype=float)
        is_non_negative = np.isfinite(weights) & (weights >= 0)
        if weights.shape not in ((), (network_count,)) or not is_non_negative.all():
            raise ValueError(
                "adaptation_weight must be a non-negative number, or one for each of the "
                f"{network_count} networks, got {self.adaptation_weight!r}."
            )
        return np.broadcast_to(weights, network_count)

    def _get_auto_weight(self, build: Builder) -> float:
        if self._auto_tensor_weight is not None and self._is_trained_on_raw_tensors():
            return self._auto_tensor_weight
        return self._auto_weight * (self._noisy_table_factor if build.is_noisy_table else 1)

    def _get_shift_decay(self) -> float:
        return float(self.shift_decay) if self._is_tabular() else 0.0

    def _match_missing_values(self, domains: list[Domain], seed: int) -> list[Domain]:
        is_adapting = isinstance(self.adaptation_weight, str) or np.any(self.adaptation_weight)
        if len(domains) == 1 or not (is_adapting and self._is_tabular()):
            return domains
        source, target = domains
        return [match_missing_values(source, target, np.random.default_rng(seed)), target]

    def _get_ramp_and_warm_up(self) -> tuple[str | Schedule, float | str]:
        return self.adaptation_schedule, self.warm_up


@estimator
class Aligning(Adaptive):
    """Base of the methods that align the domains' marginal distributions.

    Parameters
    ----------
    label_shift : "auto" or None
        ``"auto"`` corrects for label shift: samples are weighted so that only the overlap of the
        predicted label distributions is aligned. ``None`` is the paper's loss.
    """

    label_shift: Literal["auto"] | None = "auto"

    _parameter_constraints: ClassVar[Constraints] = {"label_shift": [AUTO, None]}

    def _overlap(self, build: Builder) -> LabelOverlap:
        return LabelOverlap(build, enabled=self.label_shift is not None)


@estimator
class WithCritic(Aligning):
    """Base of the methods that align against a critic.

    Parameters
    ----------
    critic : torch.nn.Module or None
        Maps features to one raw score for each sample (with named domains, optionally one for each
        pair of a source and a target). ``None`` builds an MLP.
    critic_layer_sizes : tuple of int or "auto"
        Hidden widths of the built-in critic. ``"auto"`` is one layer of 64, or of 256 for more
        than 256 encoded columns.
    """

    critic: nn.Module | None = None
    critic_layer_sizes: Sequence[int] | int | Literal["auto"] = (64,)

    _parameter_constraints: ClassVar[Constraints] = {
        "critic": [nn.Module, None],
        "critic_layer_sizes": ["array-like", POSITIVE_INTEGER, AUTO],
    }

    def _add_critic(self, build: Builder, input_size: int, output_size: int | None = None) -> None:
        sizes = self.critic_layer_sizes
        if isinstance(sizes, str):
            sizes = 64 if build.n_inputs <= 256 else 256
        sizes = validate_layer_sizes(sizes, "critic_layer_sizes")
        build.add("critic", (input_size, *sizes, output_size or build.n_pairs), self.critic)


@estimator
class KernelMixin(Aligning):
    """Base of the methods that minimize a maximum mean discrepancy.

    Parameters
    ----------
    estimate : {"unbiased", "biased", "linear"}
        The pairs of a batch that are compared: all distinct pairs, all pairs, or each sample with
        the next. The last is faster and has a higher variance.
    """

    estimate: Estimate = "unbiased"

    _parameter_constraints: ClassVar[Constraints] = {
        "estimate": [StrOptions(set(get_args(Estimate)))]
    }


@estimator
class NormalizeMixin(Aligning):
    """Base of the methods whose distance grows with the scale of the features.

    Parameters
    ----------
    normalize : bool
        Compare features after centering them and scaling them to a mean variance of 1. Otherwise,
        as in the paper, the size of the loss depends on their scale.
    """

    normalize: bool = True

    _parameter_constraints: ClassVar[Constraints] = {"normalize": ["boolean"]}
