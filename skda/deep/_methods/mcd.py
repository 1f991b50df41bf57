"""Maximum classifier discrepancy."""

from collections.abc import Iterator
from typing import ClassVar

from torch import Tensor

from skda._utils.parameters import POSITIVE_INTEGER, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import Adaptive
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._loading.batch import Batch
from skda.deep._networks.builder import Builder
from skda.deep._networks.network import Network
from skda.deep._training.criterion import Criterion, Pass, Update
from skda.nn import head_discrepancy

_HEADS = "head", "head_2"


class MCDLoss(Criterion):
    capturable = True

    def __init__(self, n_encoder_steps: int) -> None:
        super().__init__()
        self.n_encoder_steps = n_encoder_steps

    def task_loss(self, output: Pass) -> Tensor:
        network, batch = output.network, output.batch
        features = batch.labelled(output.features)
        losses = [self.row_losses(network, network[name](features), batch.y) for name in _HEADS]
        return 2 * self.log("task_loss", (losses[0] + losses[1]).mean(1) / 2)

    def adaptation_loss(self, output: Pass) -> Tensor:
        network, batch = output.network, output.batch
        _, target = batch.split(output.features)
        predictions = [network.predictions(network[name](target)) for name in _HEADS]
        return batch.strength * self.log("adaptation_loss", head_discrepancy(*predictions))

    def updates(self, network: Network, batch: Batch) -> Iterator[Update]:
        output = self.infer(network, batch)
        yield Update(self.with_nwd(self.task_loss(output), output))
        output = self.infer(network, batch)
        yield Update(self.task_loss(output) - self.adaptation_loss(output), _HEADS)
        for step in range(self.n_encoder_steps):
            # The update of the heads left the encoder unchanged, so its features are reused.
            output = self.infer(network, batch) if step else output
            yield Update(self.adaptation_loss(output), ("encoder",))


@estimator
class _MCD(Adaptive):
    """
    Parameters
    ----------
    n_encoder_steps : int
        Encoder steps on each batch that minimize the discrepancy of the heads. The paper uses 4.

    References
    ----------
    Saito et al., "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation", CVPR 2018.
    """

    n_encoder_steps: int = 1

    _parameter_constraints: ClassVar[Constraints] = {"n_encoder_steps": [POSITIVE_INTEGER]}

    def _make_criterion(self, build: Builder) -> Criterion:
        build.add_head(_HEADS[1], self.head)
        return MCDLoss(self.n_encoder_steps)


@estimator
class MCDClassifier(_MCD, DeepClassifier):
    """Classifier whose encoder minimizes the target discrepancy of two adversarial heads.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", n_classes=2, rotation=80, random_state=0)
    >>> model = MCDClassifier(adaptation_weight=1, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.87
    True
    """


@estimator
class MCDRegressor(_MCD, DeepRegressor):
    """Regressor whose encoder minimizes the target discrepancy of two adversarial heads.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(scale=2, regression=True, random_state=0)
    >>> model = MCDRegressor(adaptation_weight=1, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.2
    True
    """
