"""Build a network's parts from the shape of the data, or from the user's modules."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from skda.deep._networks.encoders import BackboneEnsemble, FrozenFeatureExtractor, SequentialEncoder
from skda.deep._random_state import SeedStreams
from skda.nn import MLP, Backbone, SideBySide


@dataclass
class Builder:
    """The dimensions of the data, and the registry of a network's parts.

    Attributes
    ----------
    n_inputs : int
        Encoded values of a sample. The last ``n_index`` are its continuous domain index.
    shape : tuple of int
        The shape of the other values.
    n_outputs : int
        Classes, or regression outputs.
    n_sources, n_targets : int
        Named source and target domains, or 1.
    is_classifier : bool
    parts : dict of modules
        The added parts, which are trained and stored with the model.
    category_counts : dict of int
        The number of categories of each input column that holds codes to embed.
    n_samples : int
        Number of source samples.
    is_noisy_table : bool
        Whether the input is a table with continuous labels or with classes that overlap.
    bin_edges : dict of list
        The quantiles of each input column that also gets a piecewise-linear encoding.
    """

    seeds: SeedStreams
    device: torch.device
    n_inputs: int
    n_outputs: int = 0
    n_sources: int = 1
    n_targets: int = 1
    is_classifier: bool = False
    shape: tuple[int, ...] = ()
    n_index: int = 0
    mixed_precision: bool = False
    parts: dict[str, nn.Module] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)
    category_counts: dict[int, int] = field(default_factory=dict)
    bin_edges: dict[int, list[float]] = field(default_factory=dict)
    n_samples: int = 0
    is_noisy_table: bool = False

    @property
    def n_pairs(self) -> int:
        return self.n_sources * self.n_targets

    @property
    def n_features(self) -> int:
        """Width of the encoder's output."""
        return self.widths["encoder"]

    @property
    def n_layers(self) -> int:
        """Number of built-in layers at the end of the encoder."""
        encoder = self.parts["encoder"]
        top = encoder.top if isinstance(encoder, SequentialEncoder) else encoder
        return len(top.layers) if isinstance(top, MLP) else 0

    def add(
        self,
        name: str,
        sizes: Sequence[int],
        module: nn.Module | None = None,
        *,
        dropout: float = 0.0,
        activate_output: bool = False,
        category_counts: Mapping[int, int] | None = None,
        bin_edges: Mapping[int, Sequence[float]] | None = None,
    ) -> None:
        """Add an MLP of these widths, or else a copy of ``module`` for each network."""
        if module is None:
            mlp = MLP(sizes, self.seeds(name), dropout, activate_output, category_counts, bin_edges)
            self.parts[name] = mlp
            has_layers = len(sizes) > 1 or not category_counts
            self.widths[name] = sizes[-1] if has_layers else sizes[0] + mlp.embedding.width
            return
        if name == "critic" or (self.is_classifier and name != "encoder"):
            _check_returns_logits(module, name)
        part = SideBySide(self.copies(module)).to(self.device, torch.float32)
        self.parts[name] = part
        self.widths[name] = width = self._infer_output_size(part, name, sizes[0], (sizes[0],))
        is_shared_critic = name == "critic" and width == 1 and sizes[-1] == self.n_pairs
        if name != "encoder" and width != sizes[-1] and not is_shared_critic:
            raise ValueError(
                f"{name} returns {width} value(s) for each sample, but {sizes[-1]} are required. "
                "Change the width of its last layer."
            )

    def add_head(self, name: str, module: nn.Module | None) -> None:
        """Add a part shaped like the head. If its name starts with "head", it also predicts."""
        self.add(name, (self.n_features, self.n_outputs), module)
        if module is not None and name != "head":
            # Symmetry breaking: identically initialized heads would stay identical.
            for weight in (p for p in self.parts[name].parameters() if p.ndim > 1):
                weight.data.add_(torch.randn_like(weight), alpha=0.5 * weight.shape[-1] ** -0.5)

    def add_sequential_encoder(
        self, modules: Sequence[nn.Module], layer_sizes: Sequence[int], dropout: float
    ) -> None:
        """Add an encoder of one module for each network, followed by built-in layers."""
        body, width = self.body(modules)
        sizes = width, *layer_sizes
        top = MLP(sizes, self.seeds("encoder"), dropout, activate_output=True)
        self.parts["encoder"] = SequentialEncoder(body, top)
        self.widths["encoder"] = sizes[-1]

    def copies(self, module: nn.Module) -> list[nn.Module]:
        return [copy.deepcopy(module) for _ in range(self.seeds.n_networks)]

    def frozen(self, module: nn.Module) -> FrozenFeatureExtractor:
        return FrozenFeatureExtractor(*self.body([copy.deepcopy(module)])).to(self.device)

    def body(self, modules: Sequence[nn.Module]) -> tuple[BackboneEnsemble, int]:
        """An ensemble of modules that receive samples of ``shape``, and its output width."""
        body = BackboneEnsemble(modules, self.shape, self.mixed_precision)
        body.to(self.device, torch.float32)
        return body, self._infer_output_size(body, "encoder", self.n_inputs, self.shape)

    def _infer_output_size(
        self, part: SideBySide, name: str, input_size: int, sample_shape: tuple[int, ...]
    ) -> int:
        """Run a part on two samples, which also initializes its lazy layers."""
        x = torch.zeros(len(part), 2, input_size, dtype=torch.float32, device=self.device)
        try:
            with torch.no_grad():
                output: Tensor = part.eval()(x)
        except (RuntimeError, AttributeError, TypeError, ValueError, AssertionError) as error:
            remedy = "Change its first layer, or use torch.nn.LazyLinear."
            if isinstance(part[0], Backbone):
                remedy = "Check the Backbone's module, and that it accepts images of this size."
            raise ValueError(
                f"{name} must map float32 samples of shape {sample_shape} to one tensor, but "
                f"failed: {str(error).rstrip('.')}. {remedy}"
            ) from error
        return output.shape[-1]


def _check_returns_logits(module: nn.Module, name: str) -> None:
    """A second softmax shrinks the gradient, and over one unit it makes the gradient zero."""
    while isinstance(module, nn.Sequential) and len(module):
        module = module[-1]
    is_log_softmax_critic = name == "critic" and isinstance(module, nn.LogSoftmax)
    if isinstance(module, nn.Softmax | nn.Sigmoid) or is_log_softmax_critic:
        raise ValueError(
            f"{name} must return raw scores. Remove its final {type(module).__name__}."
        )
