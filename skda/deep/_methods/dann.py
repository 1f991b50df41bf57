"""Domain-adversarial neural networks."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from torch import Tensor

from skda._utils.parameters import estimator
from skda.deep._estimators.adaptation_mixins import AdaptationWeight, WithCritic
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._networks.builder import Builder
from skda.deep._training.alignment import Alignment
from skda.deep._training.criterion import Criterion, Pass
from skda.nn import domain_loss


class DANNLoss(Alignment):
    def adaptation_loss(self, output: Pass) -> Tensor:
        weights, overlap_loss = self.overlap.compute_weights(output)
        inputs, weights = self.get_critic_inputs(output, weights)
        margins = output.batch.margins(output.network["critic"](inputs))
        self.log("domain_accuracy", margins > 0)
        return self.log("adaptation_loss", domain_loss(margins, weights)) + overlap_loss

    def get_critic_inputs(
        self, output: Pass, weights: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """The critic's input, and the sample weights of its loss."""
        return self.overlap.reverse_gradient(output.batch, output.features), weights


@estimator
class _DANN(WithCritic):
    """
    References
    ----------
    Ganin et al., "Domain-Adversarial Training of Neural Networks", JMLR 17, 2016.
    """

    adaptation_weight: AdaptationWeight = "auto"
    critic_layer_sizes: Sequence[int] | int | Literal["auto"] = "auto"

    def _make_criterion(self, build: Builder) -> Criterion:
        self._add_critic(build, build.n_features)
        return DANNLoss(self._overlap(build))


@estimator
class DANNClassifier(_DANN, DeepClassifier):
    """Classifier trained on features that a domain critic cannot discriminate.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = DANNClassifier(max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class DANNRegressor(_DANN, DeepRegressor):
    """Regressor trained on features that a domain critic cannot discriminate.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=3, translation=[0, 0, 3], regression=True, random_state=0)
    >>> model = DANNRegressor(adaptation_weight=1, shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.5
    True
    """

    _noisy_table_factor: ClassVar[float] = 0.2
