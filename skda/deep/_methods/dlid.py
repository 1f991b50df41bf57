"""Deep learning by interpolating between domains."""

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skda._utils.parameters import Constraints, estimator
from skda._utils.sklearn_compat import Interval
from skda.deep._estimators.adaptation_mixins import Adaptive
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._loading.batch import Batch
from skda.deep._networks.builder import Builder
from skda.deep._networks.network import Network
from skda.deep._training.criterion import Criterion, Pass, Update
from skda.nn import MLP, Concatenated


class DLIDLoss(Criterion):
    """Each extractor is an autoencoder for one mixture of the source and the target."""

    capturable = True
    warms_up_on_target = True

    def __init__(self, decoders: list[MLP], code_sizes: list[int], splits_layer: bool) -> None:
        super().__init__()
        self.decoders = nn.ModuleList(decoders)
        self.code_sizes = code_sizes
        self.splits_layer = splits_layer

    def infer(self, network: Network, batch: Batch) -> Pass:
        encoder = cast(MLP, network["encoder"])
        layers = encoder.activations(batch.x)[1:] if self.splits_layer else [encoder(batch.x)]
        return Pass(network, batch, layers[-1], network.outputs(layers[-1]), layers[:1])

    def compute_reconstruction_loss(self, output: Pass) -> Tensor:
        batch = output.batch
        x = batch.select_domains(batch.x)
        codes = batch.select_domains(output.hidden[0]).split(self.code_sizes, dim=-1)
        losses = []
        for index, (decoder, code) in enumerate(zip(self.decoders, codes, strict=True)):
            # A sliding window from the source block to the target block.
            start = index * batch.size // (len(codes) - 1)
            rows = slice(start, start + batch.size)
            errors = functional.mse_loss(decoder(code[:, rows]), x[:, rows], reduction="none")
            losses.append(errors.mean((1, 2)))
        return self.log("adaptation_loss", torch.stack(losses).mean(0))

    def adaptation_loss(self, output: Pass) -> Tensor:
        return output.batch.strength * self.compute_reconstruction_loss(output)

    def warm_up_updates(self, network: Network, batch: Batch) -> Iterator[Update]:
        output = self.infer(network, batch)
        self.task_loss(output)  # for the history only
        yield Update(self.compute_reconstruction_loss(output))


@estimator
class _DLID(Adaptive):
    """
    Parameters
    ----------
    encoder : torch.nn.Module or None
        The feature extractor of one point on the path. It is copied for each, and their features
        are concatenated. ``None`` builds an MLP, whose first layer is split among the points.
    n_path_points : int
        Mixtures of the domains, from pure source to pure target, that each train an extractor as
        an autoencoder.
    warm_up : float or "auto"
        Fraction of the steps, at the start, that train the extractors without labels. ``"auto"``
        is 0.15, or 0.05 for regression.
    adaptation_weight : float or sequence of float
        Weight of their reconstruction error after the warm-up. At 0 there is no
        path, and the model is the source-only one.

    References
    ----------
    Chopra et al., "DLID: Deep Learning for Domain Adaptation by Interpolating between Domains",
    ICML Workshop on Challenges in Representation Learning 2013.
    """

    n_path_points: int = 3

    _parameter_constraints: ClassVar[Constraints] = {
        "n_path_points": [Interval(Integral, 2, None, closed="left")]
    }

    _requires_warm_up: ClassVar[bool] = True

    def _make_criterion(self, build: Builder) -> Criterion:
        point_count = self.n_path_points
        if splits_layer := self.encoder is None or build.n_layers > 0:
            width = next(iter(self._get_layer_sizes(build)), 0)
            if width < point_count:
                raise ValueError(
                    f"hidden_layer_sizes must start with at least n_path_points={point_count} "
                    f"units, got {self.hidden_layer_sizes!r}."
                )
        else:
            extractors = Concatenated(copy.deepcopy(self.encoder) for _ in range(point_count))
            self._add_encoder(build, extractors)
            build.add_head("head", self.head)
            width = build.n_features
        code_sizes = [len(units) for units in np.array_split(range(width), point_count)]
        decoders = [
            MLP((size, build.n_inputs), build.seeds(f"decoder {index}"))
            for index, size in enumerate(code_sizes)
        ]
        return DLIDLoss(decoders, code_sizes, splits_layer)


@estimator
class DLIDClassifier(_DLID, DeepClassifier):
    """Classifier on the features of autoencoders along a path from source to target.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", random_state=0)
    >>> model = DLIDClassifier(adaptation_weight=1, warm_up=0.1, max_steps=200, random_state=0)
    >>> task.fit(model).history_["adaptation_loss"][-1].item() < 0.2
    True
    """


@estimator
class DLIDRegressor(_DLID, DeepRegressor):
    """Regressor on the features of autoencoders along a path from source to target.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift("blobs", regression=True, random_state=0)
    >>> model = DLIDRegressor(max_steps=200, random_state=0)
    >>> task.fit(model).history_["adaptation_loss"][-1].item() < 0.3
    True
    """

    _auto_warm_up: ClassVar[float] = 0.05
