"""The label shift correction of the methods that align marginal distributions."""

from torch import Tensor, nn

from skda.deep._loading.batch import Batch
from skda.deep._networks.builder import Builder
from skda.deep._training.criterion import Pass
from skda.nn import MLP, domain_loss, overlap_weights, reverse_gradient

LABEL_CRITIC_WIDTH = 16
# Measured: the full target gradient harms narrow tables with tight clusters, and helps wide ones.
_MIN_TARGET_GRADIENT_SCALE = 0.25
_MIN_FULL_GRADIENT_COLUMNS = 600


class LabelOverlap(nn.Module):
    """A small domain critic on the predicted labels, which yields overlap weights.

    Aligning marginals forces errors where the label distributions differ. Under these weights they
    agree, so alignment does not need to change a prediction.
    """

    def __init__(self, build: Builder, enabled: bool) -> None:
        super().__init__()
        min_scale = _MIN_TARGET_GRADIENT_SCALE if enabled else 1.0
        scale = build.n_inputs / _MIN_FULL_GRADIENT_COLUMNS
        self.target_gradient_scale = min(1.0, max(min_scale, scale))
        sizes = build.n_outputs, LABEL_CRITIC_WIDTH, build.n_pairs
        self.critic = MLP(sizes, build.seeds("overlap")) if enabled else None

    def compute_weights(self, output: Pass) -> tuple[Tensor | None, Tensor | float]:
        """Weights for the source and target rows, and the loss that trains this critic."""
        if self.critic is None:
            return None, 0.0
        batch = output.batch
        predictions = output.network.predictions(batch.select_domains(output.outputs.detach()))
        margins = batch.margins(self.critic(predictions))
        return overlap_weights(margins), domain_loss(margins)

    def scale_target_gradient(self, batch: Batch, values: Tensor) -> Tensor:
        """The source and target rows of ``values``, with a reduced gradient for the target rows.

        Labels constrain the source features, but a target cluster can drift into the wrong class.
        """
        values = batch.select_domains(values)
        if self.target_gradient_scale == 1:
            return values
        return reverse_gradient(values, -self._get_row_scales(batch))

    def reverse_gradient(self, batch: Batch, values: Tensor) -> Tensor:
        """Like :meth:`scale_target_gradient`, with gradient reversal of the batch's strength.

        The strength scales only the encoder's gradient, so a critic trains at the full rate.
        """
        strength = batch.strength.view(-1, 1, 1)
        if self.target_gradient_scale != 1:
            strength = strength * self._get_row_scales(batch)
        return reverse_gradient(batch.select_domains(values), strength)

    def _get_row_scales(self, batch: Batch) -> Tensor:
        return batch.sign.clamp(min=self.target_gradient_scale).unsqueeze(-1)
