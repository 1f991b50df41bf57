"""The base classes of the deep estimators: parameters, fitting, prediction and storage."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.utils import Tags
from skorch.callbacks import Callback
from torch import Tensor, nn

from skda._core.held_out import dispatch_by_domain
from skda._core.persistence import StateField, StateFields
from skda._core.target_correction import TargetCorrection
from skda._data.domain import Domain, check_min_target_rows
from skda._data.samples import Samples
from skda._data.table import as_table
from skda._utils.parameters import (
    AUTO,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_INTEGER,
    Constraints,
    estimator,
)
from skda._utils.random_state import draw_seed
from skda._utils.sklearn_compat import StrOptions
from skda._utils.types import State, UserData
from skda.base import AdaptClassifier, AdaptRegressor, FeatureTransformMixin
from skda.deep._estimators import options
from skda.deep._estimators.encoder_mixin import EncoderMixin
from skda.deep._estimators.heuristics import is_separable
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._loading.schedule import DECAYS, Schedule, TrainingSchedule
from skda.deep._networks.builder import Builder
from skda.deep._networks.network import Network, to_highest_precision
from skda.deep._networks.serialization import copy_to_cpu
from skda.deep._random_state import SeedStreams, fork_torch_rng, lock_deterministic_cuda
from skda.deep._training.callbacks import StepProgressBar, copy_callback
from skda.deep._training.checkpoint import Checkpoint, get_checkpoint_path
from skda.deep._training.criterion import Criterion, TaskCriterion
from skda.deep._training.early_stopping import EarlyStoppingPolicy
from skda.deep._training.input_layer import (
    compute_bin_edges,
    make_shift_decay,
    make_target_input_mask,
    zero_untrained_weights,
)
from skda.deep._training.trainer import AdaptationNet
from skda.nn import MLP

type NetworkFunction = Callable[[Network, Tensor], Tensor]

_MAX_SMALL_SOURCE_ROWS = 5000  # above this, the "auto" step count and batch size grow
_MAX_AUTO_BATCH_SIZE = 512
_NOISY_TABLE_STEP_FRACTION = 0.6


@estimator
class BaseDeep(FeatureTransformMixin, EncoderMixin):
    """Base of the deep estimators. By itself, it trains on the labelled samples only.

    Parameters
    ----------
    head : torch.nn.Module or None
        Maps features to a raw score for each class or output. ``None`` builds a linear layer.
    n_networks : int or "auto"
        Independent networks trained in parallel, whose predictions are averaged. ``"auto"`` is 4
        for up to 256 encoded columns, 2 up to 2048, and 1 for more, for a CNN, or with an
        ``encoder`` that is not frozen.
    max_steps : int or "auto"
        Maximum number of training steps. ``"auto"`` is 600 on a noisy table (continuous labels or
        overlapping classes) and else 1000. Above 5000 source samples, it grows with the cube root
        of their number.
    batch_size : int or "auto"
        Samples of each domain in a step. ``"auto"`` is 64, and grows likewise up to 512.
    optimizer : {"adam", "sgd"} or callable
        AdamW with betas (0.5, 0.999), SGD with momentum 0.9, or a function that is called as
        ``optimizer(parameters, lr=..., weight_decay=...)``, such as a torch optimizer class.
    learning_rate : float or "auto"
        The initial learning rate. ``"auto"`` is 0.004 on a noisy table, and else 0.002.
    learning_rate_schedule : {"cosine", "inverse", "constant"} or callable
        The learning rate's factor, as a function of progress from 0 to 1. ``"inverse"`` is the
        DANN paper's.
    weight_decay : float
        The optimizer's weight decay.
    early_stopping : bool or "auto"
        Each network holds out its own validation set, which selects its weights and calibrates it.
        ``True`` stops once no network improves. ``"auto"`` does so on tables of up to 256 columns,
        and trains for ``max_steps`` on other input; it holds out at least 4 samples, and is off
        below 16 or if a callback selects the weights. ``False`` holds out none.
    validation_fraction : float
        Fraction of the labelled samples that each network holds out, up to 1000 for a table and
        250 for other input.
    n_iter_no_change : int
        Epochs without improvement before stopping early. An epoch is 50 steps, or a tenth of a
        fit shorter than 500.
    callbacks : list of skorch callbacks or None
        Shallow copies are used; find them in ``net_.callbacks_``.
    checkpoint : path or None
        A directory in which the running fit is saved. After an interruption, a fit with the same
        parameters and data resumes and gives the same model. A finished fit removes its file.
    checkpoint_interval : float
        Seconds between those saves.
    device : str or torch.device
        The training device. ``"auto"`` selects a CUDA GPU if there is one.
    verbose : bool or int
        Show a progress bar.

    Attributes
    ----------
    net_ : skorch.NeuralNet
        The fitted network, on encoded samples. ``net_.module_`` maps names to its parts.
    history_ : dict of ndarray
        For each epoch: ``step``, ``task_loss``, ``learning_rate``, ``adaptation_weight`` and the
        method's own keys, such as ``adaptation_loss`` and ``domain_accuracy``. Losses are means
        over the epoch and the networks, and NaN where not computed.
    """

    head: nn.Module | None = None
    n_networks: int | Literal["auto"] = "auto"
    max_steps: int | Literal["auto"] = "auto"
    batch_size: int | Literal["auto"] = "auto"
    optimizer: str | Callable[..., torch.optim.Optimizer] = "adam"
    learning_rate: float | Literal["auto"] = "auto"
    learning_rate_schedule: str | Schedule = "cosine"
    weight_decay: float = 0.0
    early_stopping: bool | Literal["auto"] = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 2
    callbacks: Sequence[Any] | None = None
    checkpoint: str | PathLike[str] | None = None
    checkpoint_interval: float = 30.0
    device: str | torch.device = "auto"
    verbose: bool | int = 0

    _parameter_constraints: ClassVar[Constraints] = {
        "head": [nn.Module, None],
        "n_networks": [POSITIVE_INTEGER, AUTO],
        "max_steps": [POSITIVE_INTEGER, AUTO],
        "batch_size": [POSITIVE_INTEGER, AUTO],
        "optimizer": [StrOptions(set(options.OPTIMIZERS)), callable],
        "learning_rate": [POSITIVE, AUTO],
        "learning_rate_schedule": [StrOptions(set(DECAYS)), callable],
        "weight_decay": [NON_NEGATIVE],
        "early_stopping": ["boolean", AUTO],
        "validation_fraction": [FRACTION],
        "n_iter_no_change": [POSITIVE_INTEGER],
        "callbacks": [list, tuple, None],
        "checkpoint": [str, PathLike, None],
        "checkpoint_interval": [NON_NEGATIVE],
        "device": [str, torch.device],
        "verbose": ["verbose"],
    }

    _state_fields: ClassVar[StateFields] = {
        "network": StateField("net_", AdaptationNet.to_state, AdaptationNet.from_state),
        "correction": StateField(
            "_correction", TargetCorrection.to_state, TargetCorrection.from_state
        ),
    }

    # Only a model with target labels on a table sets this. An annotation would be a parameter.
    _correction = cast(TargetCorrection | None, None)

    _auto_steps: ClassVar[int] = 1000
    _auto_warm_up: ClassVar[float] = 0.15
    _requires_warm_up: ClassVar[bool] = False

    def transform(self, X: Any) -> np.ndarray:
        """The adapted features of target samples, concatenated over the networks."""
        return self._compute_features(X)

    def as_source(self) -> Self:
        """The fitted predictor for source samples; ``predict`` treats its input as target data."""
        model = super().as_source()
        if self._correction is not None:
            model = self._copy_with(_correction=None)
        if "source_encoder" not in self.net_.module_:
            return model
        network = self.net_.module_.for_source()
        net = AdaptationNet.from_trained_module(network, self.history_, self.net_.device)
        return model._copy_with(net_=net)

    def _make_criterion(self, build: Builder) -> Criterion:
        """Create the method's criterion, and add the parts that it needs to ``build``."""
        raise NotImplementedError

    def _encode_network_labels(self, domains: list[Domain]) -> tuple[list[Domain], int]:
        """The domains with the labels that the network is trained on, and its output count."""
        raise NotImplementedError

    def _attach_loader(self, criterion: Criterion, loader: BatchLoader) -> None:
        """Hook for a criterion that changes the samplers during training."""

    def _get_adaptation_weights(self, build: Builder) -> np.ndarray:
        return np.zeros(build.seeds.n_networks)

    def _get_ramp_and_warm_up(self) -> tuple[str | Schedule, float | str]:
        return "ramp", "auto"

    def _get_added_nwd_weight(self) -> float:
        return 0.0

    def _get_shift_decay(self) -> float:
        return 0.0

    def _match_missing_values(self, domains: list[Domain], seed: int) -> list[Domain]:
        return domains

    def _should_balance_classes(self) -> bool:
        return False

    def _get_learning_rate(self, build: Builder) -> float:
        if self.learning_rate == "auto":
            return 4e-3 if build.is_noisy_table else 2e-3
        return float(self.learning_rate)

    def _get_network_count(self, shape: tuple[int, ...]) -> int:
        if self.n_networks != "auto":
            return int(self.n_networks)
        if self.encoder is not None or len(shape) > 1 or shape[0] > 2048:
            return 1
        return 4 if shape[0] <= 256 else 2

    def _fit(self, source: Domain, target: Domain | None) -> None:
        device = options.resolve_device(self.device)
        domains = [source] if target is None else [source, target]
        domains, output_count = self._encode_network_labels(domains)
        self._fit_input_encoding(domains)
        has_user_modules = any(isinstance(value, nn.Module) for value in vars(self).values())
        checkpoint = self._open_checkpoint(domains, has_user_modules)
        seed = draw_seed(self.random_state) if checkpoint is None else checkpoint.seed
        domains = self._match_missing_values(domains, seed)
        build = self._make_builder(domains, output_count, seed, device)
        with (
            options.select_device(device),
            lock_deterministic_cuda() if device.type == "cuda" else nullcontext(),
            fork_torch_rng(build.seeds("modules")[0], device)
            if has_user_modules
            else nullcontext(),
            torch.inference_mode(False),  # the caller may have disabled gradients
            torch.enable_grad(),
        ):
            model = self._split_frozen_encoder(build) if self._get_pretrained_rate() == 0 else self
            shape = build.shape if len(build.shape) > 1 else (build.n_inputs,)
            build.seeds = replace(build.seeds, n_networks=model._get_network_count(shape))
            use_cuda_graph = device.type == "cuda" and not has_user_modules and len(shape) == 1
            self.net_, folds = model._train_net(build, domains, use_cuda_graph, checkpoint)
        self._n_features_out = build.seeds.n_networks * build.n_features
        self.history_ = self.net_.get_history_columns()
        if folds.size:
            self._fit_correction(domains[1], folds, build.seeds("correction")[0])
        if checkpoint is not None:
            checkpoint.path.unlink(missing_ok=True)

    def _fit_correction(self, target: Domain, folds: np.ndarray, seed: int) -> None:
        """Correct the ensemble by the residuals of the networks that held out each label."""
        held_out = np.unique(folds)
        target = replace(
            target, y=target.y[held_out], labelled_indices=target.labelled_indices[held_out]
        )
        predictions = self._apply_to_samples(
            target.X.take(target.labelled_indices),
            lambda network, x: network.predict_per_network(x).transpose(0, 1),
        )
        is_held_out = np.array([np.isin(held_out, fold) for fold in folds]).T[..., None]
        self._correction = TargetCorrection.fit(
            target,
            self._schema,
            lambda table: self._apply_to_samples(table, Network.forward),
            np.random.default_rng(seed),
            held_out_predictions=predictions.mean(axis=1, where=is_held_out),
        )

    def _open_checkpoint(self, domains: list[Domain], has_user_modules: bool) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        data = [replace(domain, X=replace(domain.X, original=None)) for domain in domains]
        path = get_checkpoint_path(self.checkpoint, self.get_params(False), (type(self), data))
        seed = draw_seed(self.random_state)
        return Checkpoint(path, self.checkpoint_interval, seed, uses_global_rng=has_user_modules)

    def _make_builder(
        self, domains: list[Domain], output_count: int, seed: int, device: torch.device
    ) -> Builder:
        index = domains[0].X.index
        tabular = self._get_tabular_preprocessor()
        return Builder(
            SeedStreams(seed, 1),
            device,
            n_inputs=self._preprocessor.width,
            n_outputs=output_count,
            n_sources=domains[0].domain_count,
            n_targets=domains[1].domain_count if len(domains) > 1 else 1,
            is_classifier=is_classifier(self),
            shape=self.input_shape_ if tabular is None else (tabular.width,),
            n_samples=len(domains[0].X),
            n_index=0 if index is None else index.shape[1],
            mixed_precision=options.resolve_mixed_precision(self.mixed_precision, device),
            category_counts={} if tabular is None else tabular.category_counts,
        )

    def _train_net(
        self,
        build: Builder,
        domains: list[Domain],
        use_cuda_graph: bool,
        checkpoint: Checkpoint | None,
    ) -> tuple[AdaptationNet, np.ndarray]:
        """The trained net, and the indices of the target labels that each network held out."""
        # Separable classes need a longer fit and a smoother boundary, as images do.
        build.is_noisy_table = self._is_tabular() and not is_separable(
            self._preprocessor, domains[0]
        )
        callbacks = self._copy_callbacks()
        policy = EarlyStoppingPolicy(
            self.early_stopping,
            self.validation_fraction,
            [callback for _, callback in callbacks],
            len(domains[0].y),
            self._is_tabular(),
        )
        loader = self._make_loader(build, domains, policy)
        selector = policy.make_selector(loader, build.n_outputs, self.n_iter_no_change)
        tabular = self._get_tabular_preprocessor()
        is_adapting = bool(loader.schedule.adaptation_weights.any())
        if tabular is not None and (bin_count := self._get_bin_count(build, is_adapting)):
            build.bin_edges = compute_bin_edges(
                loader.dataset, len(tabular.numeric_columns), bin_count
            )
        self._add_encoder_and_head(build)
        encoder, head = build.parts["encoder"], build.parts["head"]
        if self._is_tabular():
            zero_untrained_weights(encoder, loader.dataset)
            if isinstance(head, MLP):
                head.set_constant_output(loader.compute_prior_output(build.n_outputs))
        shift_decay = make_shift_decay(encoder, loader, self._get_shift_decay())
        if shift_decay is not None and tabular is not None:
            loader.target_input_mask = make_target_input_mask(loader.dataset, tabular.width)
        criterion = self._make_criterion(build) if is_adapting else TaskCriterion()
        self._attach_loader(criterion, loader)
        criterion.nwd_weight = self._get_added_nwd_weight()
        use_cuda_graph &= criterion.capturable and not criterion.nwd_weight
        use_cuda_graph &= self.optimizer == "adam"
        rate = self._get_pretrained_rate()
        net = AdaptationNet(
            Network(build.parts, build.seeds.n_networks, build.n_outputs, build.is_classifier),
            criterion,
            optimizer=options.resolve_optimizer(self.optimizer, self.weight_decay),
            lr=self._get_learning_rate(build),
            optimizer__param_groups=[] if rate is None else [("encoder.body.*", {"lr": rate})],
            batch_size=loader.batch_size,
            max_epochs=len(loader.schedule.epochs),
            callbacks=[(name, callback) if name else callback for name, callback in callbacks],
            device=build.device,
            verbose=self.verbose,
        )
        net.fit_loader(loader, use_cuda_graph, checkpoint, selector, shift_decay)
        return net, loader.target_folds

    def _copy_callbacks(self) -> list[tuple[str | None, Callback]]:
        pairs = [c if isinstance(c, tuple | list) else (None, c) for c in self.callbacks or ()]
        callbacks = [(name, copy_callback(callback)) for name, callback in pairs]
        return [*callbacks, (None, StepProgressBar())] if self.verbose else callbacks

    def _make_loader(
        self, build: Builder, domains: list[Domain], policy: EarlyStoppingPolicy
    ) -> BatchLoader:
        growth = max(1.0, len(domains[0].X) / _MAX_SMALL_SOURCE_ROWS) ** (1 / 3)
        step_count = round(self._auto_steps * growth)
        if build.is_noisy_table:
            step_count = round(_NOISY_TABLE_STEP_FRACTION * step_count)
        if self.max_steps != "auto":
            step_count = int(self.max_steps)
        batch_size = min(_MAX_AUTO_BATCH_SIZE, 32 * round(2 * growth))
        if self.batch_size != "auto":
            batch_size = int(self.batch_size)
        inputs = [domain.X for domain in domains]
        dataset = self._make_dataset(inputs, build.device, build.seeds("augmentation")[0])
        dataset.cache_on_device()
        may_stop_soon = policy.may_stop_soon and build.is_noisy_table
        return BatchLoader(
            dataset,
            domains,
            self._make_schedule(domains, step_count, build, may_stop_soon),
            build.seeds,
            batch_size=batch_size,
            balance_classes=self._should_balance_classes(),
            is_tabular=self._is_tabular(),
            validation_fraction=policy.validation_fraction,
            shares_validation=policy.shares_validation,
        )

    def _make_schedule(
        self, domains: list[Domain], step_count: int, build: Builder, may_stop_soon: bool
    ) -> TrainingSchedule:
        decay = self.learning_rate_schedule
        schedule = TrainingSchedule.from_decay(decay, step_count, build.seeds.n_networks)
        weights = self._get_adaptation_weights(build)
        has_target_loss = weights.any() or self._get_added_nwd_weight() > 0
        if len(domains) == 1 or not has_target_loss or not check_min_target_rows(domains[1]):
            return schedule
        ramp, warm_up = self._get_ramp_and_warm_up()
        if not isinstance(warm_up, str):
            return schedule.add_adaptation(weights, ramp, warm_up, use_short_ramp=False)
        # On noisy labels, training may stop within 100 steps, and must have adapted by then.
        warm_up = 0 if may_stop_soon and not self._requires_warm_up else self._auto_warm_up
        return schedule.add_adaptation(weights, ramp, warm_up, use_short_ramp=may_stop_soon)

    def _add_encoder_and_head(self, build: Builder) -> None:
        self._add_encoder(build, self._get_user_encoder())
        build.add_head("head", self.head)

    def _compute_features(self, X: UserData) -> np.ndarray:
        return self._run_network(
            X, lambda network, x: network.features(x).transpose(0, 1).flatten(1)
        )

    @dispatch_by_domain
    def _predict_outputs(self, X: UserData, function: NetworkFunction) -> np.ndarray:
        samples = self._validate_predict_data(X)
        outputs = self._apply_to_samples(samples, function)
        if self._correction is None:
            return outputs
        return self._correction.correct(outputs, as_table(samples))

    @dispatch_by_domain
    def _run_network(self, X: UserData, function: NetworkFunction) -> np.ndarray:
        return self._apply_to_samples(self._validate_predict_data(X), function)

    def _apply_to_samples(self, samples: Samples, function: NetworkFunction) -> np.ndarray:
        """Call ``function`` on chunks of the encoded samples, and concatenate the results."""
        device = torch.device(self.net_.device)
        with options.select_device(device), torch.inference_mode():
            chunks = self._make_dataset([samples], device).iter_chunks(self._n_features_out)
            result = np.concatenate([function(self.net_.module_, x).cpu().numpy() for x in chunks])
        if not np.isfinite(result).all():
            raise ValueError(
                "The network output for X contains NaN or infinity "
                f"(scale_features={self.scale_features}). Scale X or set scale_features=True."
            )
        return result

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        assert tags.transformer_tags is not None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __getstate__(self) -> State:
        state = super().__getstate__()
        state["attributes"] = {
            name: copy_to_cpu(value) if isinstance(value, nn.Module) else value
            for name, value in state["attributes"].items()
        }
        return state


@estimator
class DeepClassifier(AdaptClassifier, BaseDeep):
    """Base of the deep classifiers.

    Parameters
    ----------
    balance_classes : bool
        Draw the labelled samples of every class equally often.
    nwd_weight : float
        Weight of the nuclear-norm Wasserstein discrepancy (Chen et al., 2022), added to the
        method's loss. It makes target predictions as confident and as diverse as the source's.
    """

    balance_classes: bool = False
    nwd_weight: float = 0.0

    _parameter_constraints: ClassVar[Constraints] = {
        "balance_classes": ["boolean"],
        "nwd_weight": [NON_NEGATIVE],
    }

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of ``classes_`` for target samples, averaged over the networks."""
        return self._predict_outputs(X, Network.forward)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each target sample."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def _encode_network_labels(self, domains: list[Domain]) -> tuple[list[Domain], int]:
        return domains, len(self.classes_)

    def _get_added_nwd_weight(self) -> float:
        return float(self.nwd_weight)

    def _should_balance_classes(self) -> bool:
        return self.balance_classes


@estimator
class DeepRegressor(AdaptRegressor, BaseDeep):
    """Base of the deep regressors, which train on standardized outputs."""

    _state_fields: ClassVar[StateFields] = {
        "y_mean": StateField("_y_mean"),
        "y_scale": StateField("_y_scale"),
    }

    def predict(self, X: Any) -> np.ndarray:
        """Outputs for target samples, averaged over the networks; 1-dimensional if there is one."""
        # In single precision, a sample's last digits would depend on the rest of its batch.
        outputs = self._predict_outputs(X, lambda network, x: network(to_highest_precision(x)))
        y: np.ndarray = outputs * self._y_scale + self._y_mean
        return y.ravel() if self.n_outputs_ == 1 else y

    def _encode_network_labels(self, domains: list[Domain]) -> tuple[list[Domain], int]:
        y = np.concatenate([domain.y for domain in domains])
        weights = np.ones(len(y))
        if (source_weights := domains[0].weights) is not None:
            weights[: len(source_weights)] = source_weights / source_weights.mean()
        self._y_mean = np.average(y, axis=0, weights=weights)
        self._y_scale = np.sqrt(np.average((y - self._y_mean) ** 2, axis=0, weights=weights))
        divisor = np.where(self._y_scale > 0, self._y_scale, 1)
        domains = [replace(domain, y=(domain.y - self._y_mean) / divisor) for domain in domains]
        return domains, self.n_outputs_
