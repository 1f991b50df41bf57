"""Deep adaptation networks."""

from collections.abc import Sequence
from typing import ClassVar, cast

from torch import Tensor

from skda._utils.formatting import format_values
from skda._utils.parameters import POSITIVE_INTEGER, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, KernelMixin
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._loading.batch import Batch
from skda.deep._networks.builder import Builder
from skda.deep._networks.encoders import SequentialEncoder
from skda.deep._networks.network import Network
from skda.deep._training.alignment import Discrepancy
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LabelOverlap
from skda.nn import Estimate, mmd


class DANLoss(Discrepancy):
    def __init__(
        self, overlap: LabelOverlap, estimate: Estimate, layers: int | Sequence[str]
    ) -> None:
        super().__init__(overlap)
        self.estimate = estimate
        self.layers = layers

    def infer(self, network: Network, batch: Batch) -> Pass:
        # _make_criterion has checked that this encoder's `activations` supports `layers`.
        encoder = cast(SequentialEncoder, network["encoder"])
        if isinstance(self.layers, Sequence):
            *hidden, features = encoder.activations(batch.x, self.layers)
        else:
            *hidden, features = encoder.activations(batch.x)[-self.layers :]
        return Pass(network, batch, features, network.outputs(features), hidden)

    def distance(self, output: Pass, weights: Tensor | None) -> Tensor:
        last, *others = (
            mmd(*output.batch.split(layer), weights, estimate=self.estimate)
            for layer in (output.features, *output.hidden)
        )
        return sum(others, last)


@estimator
class _DAN(KernelMixin):
    """
    Parameters
    ----------
    layers : int or sequence of str
        How many of the built-in encoder's last layers to align. With a custom ``encoder``, the
        names of submodules whose outputs are aligned in addition to the encoder's.

    References
    ----------
    Long et al., "Learning Transferable Features with Deep Adaptation Networks", ICML 2015.
    """

    adaptation_weight: AdaptationWeight = "auto"
    layers: int | Sequence[str] = 1

    _parameter_constraints: ClassVar[Constraints] = {"layers": [POSITIVE_INTEGER, list, tuple]}

    _auto_weight: ClassVar[float] = 0.2

    def _make_criterion(self, build: Builder) -> Criterion:
        layers, encoder = self.layers, self._get_user_encoder()
        if encoder is None or (build.n_layers and not isinstance(layers, Sequence)):
            depth = max(1, build.n_layers)
            is_valid = layers in range(depth + 1)
            expected = f"an integer from 1 to {depth}"
        else:
            layers = () if layers == 1 else layers
            names = [name for name, _ in encoder.named_modules() if name]
            is_valid = isinstance(layers, Sequence) and set(layers) <= set(names)
            expected = f"a list of the encoder's submodules ({format_values(names)})"
        if not is_valid:
            raise ValueError(f"layers must be {expected}, got {self.layers!r}.")
        return DANLoss(self._overlap(build), self.estimate, layers)


@estimator
class DANClassifier(_DAN, DeepClassifier):
    """Classifier trained to minimize the multi-kernel MMD between the domains' features.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = DANClassifier(adaptation_weight=1, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class DANRegressor(_DAN, DeepRegressor):
    """Regressor trained to minimize the multi-kernel MMD between the domains' features.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = DANRegressor(adaptation_weight=1, shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """
