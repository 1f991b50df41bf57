"""Continuously indexed domain adaptation."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor

from skda._data.domain import MIN_TARGET_ROWS, Domain
from skda._data.domain_index import attach_index
from skda._data.tensors import Tensors
from skda._utils.parameters import AUTO, Constraints, estimator
from skda.deep._estimators.adaptation_mixins import WithCritic
from skda.deep._estimators.base import DeepClassifier, DeepRegressor
from skda.deep._estimators.heuristics import is_curriculum_supported
from skda.deep._estimators.index_mixin import IndexInputMixin
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._loading.indexed_preprocessor import IndexedPreprocessor
from skda.deep._methods.cida_curriculum import Curriculum, is_label_independent_of_index
from skda.deep._networks.builder import Builder
from skda.deep._networks.network import Network
from skda.deep._training.criterion import Criterion, Pass
from skda.deep._training.label_shift import LABEL_CRITIC_WIDTH
from skda.nn import MLP, gaussian_index_loss, index_loss, reverse_gradient


class CIDALoss(Criterion):
    """The domain index is the last ``index_width`` inputs, divided by ``index_scale``.

    ``from_label`` estimates the index from the prediction alone. The critic estimates only the
    residual, so the encoder is not pushed to remove a label that changes with the index.
    """

    capturable = True

    def __init__(
        self, index_width: int, index_scale: float, with_variance: bool, from_label: MLP | None
    ) -> None:
        super().__init__()
        self.index_width = index_width
        self.index_scale = index_scale
        self.with_variance = with_variance
        self.from_label = from_label
        self.curriculum: Curriculum | None = None

    def begin_epoch(self, network: Network, step: int) -> None:
        if self.curriculum is not None:
            self.curriculum.update_samplers(network, step)

    def adaptation_loss(self, output: Pass) -> Tensor:
        network, batch = output.network, output.batch
        index = batch.select_domains(batch.x)[..., -self.index_width :] / self.index_scale
        label_loss: Tensor | float = 0.0
        if self.from_label is not None:
            predictions = network.predictions(batch.select_domains(output.outputs.detach()))
            explained_index = self.from_label(predictions)
            label_loss = index_loss(explained_index, index)
            index = index - explained_index.detach()
        features = batch.select_domains(output.features)
        estimates = network["critic"](reverse_gradient(features, batch.strength.view(-1, 1, 1)))
        if self.with_variance:
            means, log_variances = estimates.chunk(2, dim=-1)
            loss = gaussian_index_loss(means, log_variances, index)
        else:
            loss = index_loss(estimates, index)
        return self.log("adaptation_loss", loss) + label_loss

    def finish(self, network: Network, loader: BatchLoader) -> None:
        self.curriculum = None  # releases the training data


@estimator
class _CIDA(IndexInputMixin, WithCritic):
    """
    Parameters
    ----------
    curriculum : bool or "auto"
        Use gradual self-training: add target samples, with pseudo-labels, in order of their index
        distance from the source. Pseudo-labels are overconfident if labels are noisy, so on a
        table ``"auto"`` requires that a small forest explains 70% of the source's labels, and
        that the features or the labels depend on the index.
    label_shift : "auto" or None
        ``"auto"`` lets the label change with the index: the critic estimates only the part of the
        index that the prediction does not explain. With ``None``, or if the source's labels are
        independent of its index, the curriculum matches pseudo-labels to the source's class priors.
    dropout : float or "auto"
        Dropout rate of the built-in encoder. ``"auto"`` is 0 with the curriculum, and on tensors
        or wide input. Otherwise it is 0.1, or 0.3 for separable classes.
    critic : torch.nn.Module or None
        Maps features to an estimate of each coordinate of the standardized index, followed in
        PCIDA by their log variances. ``None`` builds an MLP.
    max_steps : int or "auto"
        Training steps. ``"auto"`` is 2000, or 1200 on a noisy table without the curriculum, for
        up to 5000 source samples. It grows with the cube
        root of their number.

    Attributes
    ----------
    curriculum_ : bool
        Whether the curriculum was selected.

    References
    ----------
    Wang et al., "Continuously Indexed Domain Adaptation", ICML 2020.
    """

    curriculum: bool | Literal["auto"] = "auto"
    critic_layer_sizes: Sequence[int] | int | Literal["auto"] = (64, 64)

    _parameter_constraints: ClassVar[Constraints] = {"curriculum": ["boolean", AUTO]}

    _auto_steps: ClassVar[int] = 2000
    _with_variance: ClassVar[bool] = False

    def predict(self, X: Any, *, domain: Any = None) -> np.ndarray:
        """Predictions for samples with the index ``domain``, or with one in ``index_columns``."""
        return np.asarray(super().predict(attach_index(X, domain)))  # type: ignore[misc]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, domain: Any = None) -> float:
        """Accuracy or R² of :meth:`predict`."""
        return float(super().score(attach_index(X, domain), y, sample_weight))  # type: ignore[misc]

    def _fit_preprocessor(
        self, domains: list[Domain], skipped_columns: Sequence[int] = ()
    ) -> IndexedPreprocessor:
        preprocessor = super()._fit_preprocessor(domains, skipped_columns)
        has_target = len(domains) > 1 and len(domains[1].X) >= MIN_TARGET_ROWS
        self.curriculum_ = has_target and bool(self.curriculum)
        if has_target and self.curriculum == "auto" and not isinstance(domains[0].X, Tensors):
            self.curriculum_ = is_curriculum_supported(preprocessor, domains)
        return preprocessor

    def _is_tabular(self) -> bool:
        # Like a fit on images, the curriculum must run for all of max_steps.
        return super()._is_tabular() and not self.curriculum_

    def _get_auto_dropout(self, build: Builder) -> float:
        return super()._get_auto_dropout(build) if self._is_tabular() else 0.0

    def _make_criterion(self, build: Builder) -> Criterion:
        self._add_critic(build, build.n_features, build.n_index * (1 + self._with_variance))
        sizes = build.n_outputs, LABEL_CRITIC_WIDTH, build.n_index
        from_label = None if self.label_shift is None else MLP(sizes, build.seeds("overlap"))
        return CIDALoss(build.n_index, self.index_scale_, self._with_variance, from_label)

    def _attach_loader(self, criterion: Criterion, loader: BatchLoader) -> None:
        if not (self.curriculum_ and isinstance(criterion, CIDALoss)):
            return
        assert isinstance(self._preprocessor, IndexedPreprocessor)
        index, target_index = map(self._preprocessor.standardize_index, loader.dataset.inputs)
        source = loader.source
        priors = None
        if isinstance(self, DeepClassifier) and (
            self.label_shift is None or is_label_independent_of_index(source.y, index)
        ):
            counts = np.bincount(source.y, source.weights, len(self.classes_))
            priors = counts / counts.sum()
        criterion.curriculum = Curriculum(loader, index, target_index, self.index_scale_, priors)


@estimator
class CIDAClassifier(_CIDA, DeepClassifier):
    """Classifier on features from which a critic cannot estimate a continuous index, such as age.

    Examples
    --------
    >>> from skda.datasets import make_circle
    >>> task = make_circle(n_domains=15, random_state=0)
    >>> model = CIDAClassifier(n_networks=1, max_steps=500, random_state=0)
    >>> task.score(task.fit(model)) > 0.85
    True
    """

    def predict_proba(self, X: Any, *, domain: Any = None) -> np.ndarray:
        """Probabilities of ``classes_`` for samples with the index ``domain``."""
        return super().predict_proba(attach_index(X, domain))


@estimator
class CIDARegressor(_CIDA, DeepRegressor):
    """Regressor on features from which a critic cannot estimate a continuous index, such as age.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> task = make_shift(n_features=4, translation=[0, 0, 3, 3], regression=True, random_state=0)
    >>> model = CIDARegressor(index_columns=3, shift_decay=0, max_steps=200, random_state=0)
    >>> task.score(task.fit(model)) > 0.4
    True
    """


@estimator
class PCIDAClassifier(CIDAClassifier):
    """As :class:`CIDAClassifier`, with a critic that estimates the index's mean and variance."""

    _with_variance: ClassVar[bool] = True


@estimator
class PCIDARegressor(CIDARegressor):
    """As :class:`CIDARegressor`, with a critic that estimates the index's mean and variance."""

    _with_variance: ClassVar[bool] = True
