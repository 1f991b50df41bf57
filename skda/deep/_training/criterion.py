"""A deep method is a criterion: a loss, and the order in which parts are updated."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from skda.deep._loading.batch import Batch
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._networks.network import Network
from skda.nn import nuclear_norm_discrepancy, reverse_gradient


class Update(NamedTuple):
    """One optimizer step on a loss of shape (networks,), for the named parts or for all.

    The other parts keep their weights and their optimizer state.
    """

    loss: Tensor
    parts: tuple[str, ...] | None = None


class Pass(NamedTuple):
    """The result of a forward pass: features and head outputs, each (networks, rows, width).

    ``hidden`` holds the activations of earlier encoder layers, if the criterion needs them.
    """

    network: Network
    batch: Batch
    features: Tensor
    outputs: Tensor
    hidden: Sequence[Tensor] = ()


class Criterion(nn.Module):
    """The task loss, plus the adaptation loss of a subclass.

    Most methods override :meth:`adaptation_loss` alone. One that takes several optimizer steps on
    a batch overrides :meth:`updates`. Every loss has one value for each network.

    Attributes
    ----------
    capturable : bool
        Whether a step may be replayed as a CUDA graph: it runs the same tensor operations every
        time and reads no value back to Python.
    warms_up_on_target : bool
        Whether the warm-up batches include target samples, and do not train the task.
    """

    capturable = False
    warms_up_on_target = False

    def __init__(self) -> None:
        super().__init__()
        self.logged: dict[str, Tensor] = {}
        self.nwd_weight = 0.0

    def adaptation_loss(self, output: Pass) -> Tensor:
        """The method's loss, with ``output.batch.strength`` applied."""
        raise NotImplementedError

    def updates(self, network: Network, batch: Batch) -> Iterator[Update]:
        """The optimizer steps on a batch. Each is applied before the next one is computed."""
        yield Update(self(self.infer(network, batch)))

    def warm_up_updates(self, network: Network, batch: Batch) -> Iterator[Update]:
        """The optimizer steps on a warm-up batch, which has labelled samples only."""
        yield Update(self.task_loss(self.infer(network, batch)))

    def begin_adaptation(self, network: Network) -> None:
        """Called once, between the warm-up and the first adaptation step."""

    def begin_epoch(self, network: Network, step: int) -> None:
        """Called before each adaptation epoch, with the network in evaluation mode."""

    def finish(self, network: Network, loader: BatchLoader) -> None:
        """Called once after training, with the network in evaluation mode."""

    def forward(self, output: Pass) -> Tensor:
        return self.with_nwd(self.task_loss(output) + self.adaptation_loss(output), output)

    def with_nwd(self, loss: Tensor, output: Pass) -> Tensor:
        """``loss`` plus the term that the estimator's ``nwd_weight`` enables."""
        if not self.nwd_weight:
            return loss
        return loss - self.nwd_weight * self.log("nwd", self.nwd(output))

    def nwd(self, output: Pass) -> Tensor:
        """The nuclear-norm Wasserstein discrepancy, with gradient reversal for the encoder."""
        network, batch = output.network, output.batch
        features = reverse_gradient(batch.select_domains(output.features), batch.ramp)
        probabilities = network.predictions(network.outputs(features))
        return nuclear_norm_discrepancy(*batch.split(probabilities))

    def infer(self, network: Network, batch: Batch) -> Pass:
        """Run the encoder and the head on both domains in one forward pass."""
        features = network["encoder"](batch.x)
        return Pass(network, batch, features, network.outputs(features))

    def task_loss(self, output: Pass) -> Tensor:
        batch = output.batch
        losses = self.row_losses(output.network, batch.labelled(output.outputs), batch.y)
        return self.log("task_loss", losses.mean(1))

    def row_losses(self, network: Network, outputs: Tensor, y: Tensor) -> Tensor:
        """Cross-entropy or squared error, of shape (networks, rows)."""
        if network.is_classifier:
            return functional.cross_entropy(outputs.mT, y, reduction="none")
        return functional.mse_loss(outputs, y, reduction="none").mean(-1)

    def log(self, name: str, value: Tensor) -> Tensor:
        """Record the mean of ``value`` in ``history_``, and return ``value``."""
        self.logged[name] = value.detach()
        return value


class TaskCriterion(Criterion):
    """The criterion of a fit without an adaptation loss."""

    capturable = True

    def forward(self, output: Pass) -> Tensor:
        return self.with_nwd(self.task_loss(output), output)
