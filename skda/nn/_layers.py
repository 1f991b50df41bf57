"""Layers that batch an ensemble of independent networks along a leading axis."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from skda.nn._embedding import CategoryEmbedding, PiecewiseLinearEncoding
from skda.nn._matmul import apply_affine, to_preferred_layout


def reverse_gradient(x: Tensor, strength: Tensor | float = 1.0) -> Tensor:
    """The identity, with its gradient multiplied by ``-strength``.

    A tensor ``strength`` is broadcast against ``x``.

    Examples
    --------
    >>> import torch
    >>> x = torch.ones(2, requires_grad=True)
    >>> reverse_gradient(x, 0.5).sum().backward()
    >>> x.grad
    tensor([-0.5000, -0.5000])
    """
    # One native operation, much faster than a Python autograd function.
    return torch.lerp(x.detach(), x, -strength)


class Linear(nn.Module):
    """One linear layer for each generator, on input of shape (networks, samples, n_inputs)."""

    def __init__(self, n_inputs: int, n_outputs: int, rngs: Sequence[np.random.Generator]) -> None:
        super().__init__()
        uniform = np.stack([rng.random((n_inputs + 1, n_outputs), np.float32) for rng in rngs])
        initial = torch.from_numpy(uniform).sub_(0.5).mul_(2 * n_inputs**-0.5)  # as torch.nn.Linear
        self.weight = nn.Parameter(to_preferred_layout(initial[:, 1:]))
        self.bias = nn.Parameter(initial[:, :1].clone().contiguous())

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype == torch.float64:
            return torch.baddbmm(self.bias.double(), x, self.weight.double())
        return apply_affine(x, self.weight, self.bias)


class Dropout(nn.Module):
    """Dropout with its own generator, so that fits in concurrent threads are reproducible.

    The networks share a mask: sampling it costs more than their arithmetic, and they receive
    different batches.
    """

    def __init__(self, rate: float, seed: int) -> None:
        super().__init__()
        self.rate, self.seed = rate, seed
        self.generator: torch.Generator | None = None

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        if self.generator is None or self.generator.device != x.device:
            self.generator = torch.Generator(x.device).manual_seed(self.seed)
        noise = x.new_empty(x.shape[-2:]).uniform_(generator=self.generator)
        return x * noise.ge_(self.rate).div_(1 - self.rate)


class MLP(nn.Module):
    """An ensemble of independent ReLU networks, computed with batched matrix products.

    Input has shape (networks, samples, sizes[0]) and output (networks, samples, sizes[-1]). With
    one network, the first axis is optional.

    Parameters
    ----------
    sizes : sequence of int
        Widths from the input to the output. A single width gives the identity.
    seeds : sequence of int, default=(0,)
        The seed of each network.
    dropout : float, default=0
        Rate of dropout after each activation.
    activate_output : bool, default=False
        Whether a ReLU also follows the last layer, as in an encoder.
    category_counts : dict or None, default=None
        Maps each input column that holds an estimator's category codes to its number of
        categories. The first layer also receives an embedding of each.
    bin_edges : dict or None, default=None
        Maps numeric input columns to equally many bin edges. The first layer of every second
        network also receives their piecewise-linear encoding, with weights that start at zero.

    Examples
    --------
    >>> import torch
    >>> MLP((5, 16, 3), seeds=(0, 1))(torch.zeros(2, 10, 5)).shape
    torch.Size([2, 10, 3])
    """

    def __init__(
        self,
        sizes: Sequence[int],
        seeds: Sequence[int] = (0,),
        dropout: float = 0.0,
        activate_output: bool = False,
        category_counts: Mapping[int, int] | None = None,
        bin_edges: Mapping[int, Sequence[float]] | None = None,
    ) -> None:
        super().__init__()
        self.config = {
            "sizes": [int(size) for size in sizes],
            "seeds": list(seeds),
            "dropout": float(dropout),
            "activate_output": activate_output,
            "category_counts": category_counts,
            "bin_edges": bin_edges,
        }
        if category_counts:
            self.embedding = CategoryEmbedding(category_counts, len(seeds))
            sizes = [sizes[0] + self.embedding.width, *sizes[1:]]
        rngs = [np.random.default_rng(seed) for seed in seeds]
        self.layers = nn.ModuleList(Linear(n_in, n_out, rngs) for n_in, n_out in pairwise(sizes))
        if bin_edges:
            self.bin_encoding = PiecewiseLinearEncoding(bin_edges, len(seeds))
            weight = self.layers[0].get_parameter("weight").detach()
            weight = nn.functional.pad(weight, (0, 0, 0, self.bin_encoding.width))
            self.layers[0].weight = nn.Parameter(to_preferred_layout(weight))
        self.dropout = Dropout(dropout, seeds[0]) if dropout else None
        self.n_activated = len(self.layers) - (not activate_output)

    def forward(self, x: Tensor) -> Tensor:
        return self.activations(x)[-1] if x.ndim == 3 else self.activations(x[None])[-1][0]

    @torch.no_grad()
    def set_constant_output(self, output: Tensor) -> None:
        """Zero the last layer's weights, and set its bias."""
        layer = self.layers[-1]
        layer.get_parameter("weight").zero_()
        layer.get_parameter("bias").copy_(output)

    def embed(self, x: Tensor) -> Tensor:
        """The input of the first layer."""
        x = self.embedding(x) if self.config.get("category_counts") else x
        return torch.cat([x, self.bin_encoding(x)], -1) if self.config.get("bin_edges") else x

    def activations(self, x: Tensor) -> list[Tensor]:
        """The input, then the output of each layer."""
        x = self.embed(x)
        dropout = self.dropout  # a submodule lookup is slow
        outputs = [x]
        for depth, layer in enumerate(self.layers):
            x = layer(x)
            if depth < self.n_activated:
                x = x.relu_() if dropout is None else dropout(x.relu_())
            outputs.append(x)
        return outputs


class CosineHead(nn.Module):
    """MME's head: class prototypes times unit-length features, divided by a temperature.

    ``sizes`` are the numbers of features and of classes. Shapes are those of :class:`MLP`.
    """

    def __init__(
        self, sizes: Sequence[int], seeds: Sequence[int] = (0,), temperature: float = 0.05
    ) -> None:
        super().__init__()
        n_features, n_classes = map(int, sizes)
        self.temperature = float(temperature)
        self.config = {
            "sizes": [n_features, n_classes],
            "seeds": list(seeds),
            "temperature": self.temperature,
        }
        self.weight = Linear(n_features, n_classes, [*map(np.random.default_rng, seeds)]).weight

    def forward(self, x: Tensor) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(1e-6)
        return x @ self.weight / (self.temperature * norms)


class SideBySide(nn.ModuleList):
    """An ensemble of torch modules, one for each network, with the interface of :class:`MLP`."""

    def forward(self, x: Tensor) -> Tensor:
        pairs = zip(self, x, strict=True)
        return torch.stack([self.run(module, batch.float()) for module, batch in pairs])

    def run(self, module: nn.Module, rows: Tensor) -> Tensor:
        """One network's output for its batch, flattened to (samples, features)."""
        output: Tensor = module(rows)
        return output.reshape(len(rows), -1)

    def activations(self, x: Tensor, names: Sequence[str]) -> list[Tensor]:
        """The outputs of the named submodules, then the final output."""
        outputs: dict[nn.Module, Tensor] = {}

        def record_output(layer: nn.Module, _: object, output: Tensor) -> None:
            outputs[layer] = output.reshape(x.shape[1], -1).float()

        layers = [[module.get_submodule(name) for module in self] for name in names]
        with ExitStack() as hooks:
            for layer in chain(*layers):
                hooks.enter_context(layer.register_forward_hook(record_output))
            output = self(x)
        hidden = [torch.stack([outputs[layer] for layer in copies]) for copies in layers]
        return [*hidden, output]


class Concatenated(nn.ModuleList):
    """Applies each module to the same input, and concatenates the flattened outputs."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([module(x).flatten(1) for module in self], dim=1)
