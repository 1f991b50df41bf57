"""The input of one training step."""

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """The samples of one step, for every network.

    The rows form three blocks: labelled target samples (if any), ``size`` source samples and
    ``size`` target samples. The last block is omitted while only the task is trained.

    Attributes
    ----------
    x : Tensor of shape (networks, rows, n_inputs)
    y : Tensor of shape (networks, labelled rows) or (networks, labelled rows, n_outputs)
        Class indices or standardized outputs of the first two blocks.
    size : int
    sign : Tensor of shape (2 * size,)
        +1 for the source and -1 for the target, over the rows of :meth:`select_domains`.
    pair : Tensor of shape (networks, size, 1) or None
        With named domains, the index of the domain pair of source row i and target row i.
    sources : Tensor of shape (networks, size) or None
        With named sources, the domain index of each source row.
    weight : Tensor of shape (networks,)
        ``adaptation_weight``.
    ramp : Tensor of shape ()
        The adaptation schedule at this step.
    strength : Tensor of shape (networks,)
        ``weight`` times ``ramp``.
    """

    x: Tensor
    y: Tensor
    size: int
    sign: Tensor
    pair: Tensor | None
    sources: Tensor | None
    weight: Tensor
    ramp: Tensor
    strength: Tensor

    def labelled(self, values: Tensor) -> Tensor:
        """The rows of ``values`` (networks, rows, ...) that ``y`` labels."""
        return values if values.shape[1] == self.y.shape[1] else values[:, : self.y.shape[1]]

    def select_domains(self, values: Tensor) -> Tensor:
        """The source block and the target block of ``values``, as one tensor."""
        return values if values.shape[1] == 2 * self.size else values[:, -2 * self.size :]

    def split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The source block and the target block of ``values``."""
        source, target = self.select_domains(values).chunk(2, dim=1)
        return source, target

    def gather_pair_scores(self, scores: Tensor) -> Tensor:
        """Each row's critic score for its domain pair. ``scores`` has whole blocks of rows."""
        if self.pair is not None and scores.shape[-1] > 1:
            scores = scores.gather(-1, self.pair.repeat(1, scores.shape[1] // self.size, 1))
        return scores.squeeze(-1)

    def margins(self, scores: Tensor) -> Tensor:
        """The critic scores of both domains, signed so that a correct one is positive."""
        return self.gather_pair_scores(scores) * self.sign
