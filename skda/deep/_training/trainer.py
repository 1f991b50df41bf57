"""The training loop of all deep methods, as a skorch network."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import ClassifierTags, Tags
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, PassthroughScoring
from skorch.callbacks.scoring import ScoringBase
from skorch.dataset import Dataset
from skorch.utils import TeeGenerator
from torch import Tensor

from skda._utils.sampling import get_evenly_spaced_indices
from skda._utils.types import State
from skda.deep._loading.batch import Batch
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._networks.network import Network
from skda.deep._training.callbacks import has_batch_hooks
from skda.deep._training.checkpoint import Checkpoint
from skda.deep._training.criterion import TaskCriterion, Update
from skda.deep._training.cuda_graph import GraphedStep, StepFunction
from skda.deep._training.early_stopping import WeightSelector
from skda.deep._training.input_layer import ShiftDecay

type UpdateGenerator = Callable[[Network, Batch], Iterator[Update]]

_SKORCH_ONLY_KEYS = ("train_loss", "train_batch_count")
_MAX_CALLBACK_DATASET_CELLS = 2**26
_VALIDATION_INTERVAL = 10  # steps, if the validation inputs are cached


class AdaptationNet(NeuralNet):
    """A skorch network that trains on a :class:`BatchLoader` and predicts on encoded samples.

    Unlike skorch's loop, it records history per epoch, calls batch hooks only if a callback
    defines them, and propagates ``KeyboardInterrupt``.
    """

    @classmethod
    def from_trained_module(
        cls, network: Network, history: dict[str, np.ndarray], device: str | torch.device = "cpu"
    ) -> Self:
        net = cls(
            network, TaskCriterion(), optimizer=lambda *_, **__: None, device=device, verbose=0
        )
        net.initialize()  # type: ignore[no-untyped-call]
        for values in zip(*(column.tolist() for column in history.values()), strict=True):
            net.history.append({"batches": [], **dict(zip(history, values, strict=True))})
        return net

    def to_state(self) -> State:
        return {"module": self.module_.to_state(), "history": self.get_history_columns()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.from_trained_module(Network.from_state(state["module"]), state["history"])

    def get_history_columns(self) -> dict[str, np.ndarray]:
        """The numeric entries of the history, as one array for each key."""
        keys = dict.fromkeys(
            key
            for epoch in self.history
            for key, value in epoch.items()
            if isinstance(value, Real) and not isinstance(value, bool)
            if key not in _SKORCH_ONLY_KEYS
        )
        return {key: np.array([epoch.get(key, math.nan) for epoch in self.history]) for key in keys}

    def fit_loader(
        self,
        loader: BatchLoader,
        use_cuda_graph: bool,
        checkpoint: Checkpoint | None,
        selector: WeightSelector | None,
        shift_decay: ShiftDecay | None,
    ) -> Self:
        """Train. A callback with batch hooks overrides ``use_cuda_graph``."""
        self.initialize()  # type: ignore[no-untyped-call]
        self.has_batch_hooks_ = any(has_batch_hooks(callback) for _, callback in self.callbacks_)
        self.stop_requested_ = False
        self.min_steps_ = loader.schedule.min_steps
        self.selector_ = selector
        self.shift_decay_ = shift_decay
        # A graph reads the learning rate from a tensor, which is refilled before each replay.
        self.learning_rate_tensors_: list[Tensor] = []
        if use_cuda_graph and not self.has_batch_hooks_:
            self.learning_rate_tensors_ = [
                torch.zeros((), device=self.device).float() for _ in self.optimizer_.param_groups
            ]
        self.notify("on_train_begin", X=loader, y=None)
        # LoadInitState also loads a history, which would skip part of the schedule.
        self.history.clear()
        self._run_epochs(loader, checkpoint)
        if self.selector_ is not None:
            self.selector_.restore_weights(self.module_)
            self.selector_.calibrate_outputs(self.module_)
            self.selector_ = None
        self.notify("on_train_end", X=loader, y=None)
        self.optimizer_.zero_grad()
        self._set_training(False)  # type: ignore[no-untyped-call]
        self.criterion_.finish(self.module_, loader)
        _check_finite(*(weight.detach().sum().item() for weight in self.module_.parameters()))
        return self

    def _run_epochs(self, loader: BatchLoader, checkpoint: Checkpoint | None) -> None:
        datasets: dict[str, Dataset | None] = {"dataset_train": None, "dataset_valid": None}
        if self.callbacks_:
            datasets["dataset_train"] = _make_skorch_dataset(loader, loader.get_epoch_indices())
        if loader.validation is not None and loader.shares_validation:
            datasets["dataset_valid"] = _make_skorch_dataset(loader, loader.validation.indices[0])
        if checkpoint is not None:
            checkpoint.restore_state(self, loader)
        warm_up_steps = loader.schedule.warm_up_steps
        epochs = loader.schedule.epochs[len(self.history) :]
        is_adapting = epochs[0].start > warm_up_steps
        updates = self.criterion_.updates if is_adapting else self.criterion_.warm_up_updates
        run_step = self._make_step_function(updates)
        for steps in epochs:
            if steps.start == warm_up_steps:
                if self.selector_ is not None and self.selector_.stops_training:
                    self.selector_.restore_weights(self.module_)
                self.criterion_.begin_adaptation(self.module_)
                run_step = self._make_step_function(self.criterion_.updates)
            self.notify("on_epoch_begin", **datasets)
            if steps.start >= warm_up_steps:
                self._set_training(False)
                self.criterion_.begin_epoch(self.module_, steps.start)
            self._train_epoch(loader, steps, run_step)
            self._validate_epoch(loader, steps.stop)
            self.notify("on_epoch_end", **datasets)
            is_stale = self.selector_ is not None and self.selector_.is_stale(steps.stop)
            if self.stop_requested_ or (is_stale and steps.stop > self.min_steps_):
                break
            if checkpoint is not None and steps != epochs[-1]:
                checkpoint.save_if_due(self, loader)

    def _train_epoch(self, loader: BatchLoader, steps: range, run_step: StepFunction) -> None:
        self._set_training(True)
        schedule = loader.schedule
        groups = self.optimizer_.param_groups
        logs, rate = [], 0.0
        with_target = steps.start >= schedule.warm_up_steps or self.criterion_.warms_up_on_target
        for step, batch in zip(steps, loader.iter_batches(steps, with_target), strict=True):
            if self.has_batch_hooks_:
                skorch_batch = batch.labelled(batch.x)[0], batch.y[0]
                self.notify("on_batch_begin", batch=skorch_batch, training=True)
            # The decay is undone after the step, so that it multiplies a callback's schedule.
            base_rates = [group["lr"] for group in groups]
            for index, group in enumerate(groups):
                group["lr"] = rate = group["lr"] * float(schedule.decay[step])
                if self.learning_rate_tensors_:
                    group["lr"] = self.learning_rate_tensors_[index].fill_(rate)
            logs.append(run_step(batch))
            for group, base_rate in zip(groups, base_rates, strict=True):
                group["lr"] = base_rate
            if self.has_batch_hooks_:
                self._end_batch(skorch_batch, logs[-1]["task_loss"].mean(), training=True)
            if self.shift_decay_ is not None and step >= schedule.warm_up_steps:
                self.shift_decay_.apply(self.module_["encoder"], rate)
            self._select_weights(loader, step + 1)
        means = {k: torch.stack([log[k] for log in logs]).float().mean().item() for k in logs[0]}
        _check_finite(*means.values())
        weight = schedule.ramp[steps[-1]] * schedule.adaptation_weights.mean()
        record = {"step": steps.stop, "learning_rate": rate, "adaptation_weight": float(weight)}
        for key, value in {**means, **record, "train_batch_count": len(steps)}.items():
            self.history.record(key, value)
        if not self.has_batch_hooks_:
            self.history.new_batch()  # skorch's Checkpoint requires one
        self._record_loss("train_loss", means["task_loss"])

    def _make_step_function(self, updates: UpdateGenerator) -> StepFunction:
        run_step = partial(self._run_step, updates)
        if not self.learning_rate_tensors_:
            return run_step
        return GraphedStep(run_step, [self.module_, self.criterion_], self.device)

    def _run_step(self, updates: UpdateGenerator, batch: Batch) -> dict[str, Tensor]:
        self.criterion_.logged.clear()
        optimizer = self.optimizer_
        for loss, parts in updates(self.module_, batch):
            inputs = parts and self._get_trainable_parameters(parts)
            if inputs == []:  # frozen by the user
                continue
            # The optimizer skips parameters without a gradient, so one serves all parts.
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    parameter.grad = None
            loss.backward(torch.ones_like(loss), inputs=inputs)
            if self.has_batch_hooks_:
                named = TeeGenerator(self.get_all_learnable_params())
                self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)
            optimizer.step()
        return dict(self.criterion_.logged)

    def _get_trainable_parameters(self, parts: tuple[str, ...]) -> list[Tensor]:
        modules = [self.criterion_ if name == "criterion" else self.module_[name] for name in parts]
        return [p for module in modules for p in module.parameters() if p.requires_grad]

    def _end_batch(self, batch: tuple[Tensor, Tensor], loss: Tensor, training: bool) -> None:
        prefix = "train" if training else "valid"
        self.history.record_batch(f"{prefix}_loss", loss.item())
        self.history.record_batch(f"{prefix}_batch_size", len(batch[1]))
        y_pred = self.evaluation_step(batch)
        self._set_training(training)
        self.notify("on_batch_end", batch=batch, training=training, loss=loss, y_pred=y_pred)

    def _select_weights(self, loader: BatchLoader, step: int) -> None:
        """Called after each step. ``step`` counts from 1."""
        selector, validation = self.selector_, loader.validation
        if selector is None or validation is None:
            return
        schedule = loader.schedule
        if step == schedule.min_steps + 1:
            selector.reset_best_losses()
        # Loading validation samples within an epoch would interrupt the loading of its batches.
        is_due = validation.cached_batches is not None and step % _VALIDATION_INTERVAL == 0
        is_due |= step % schedule.epoch_length == 0 or step == schedule.step_count
        is_task_only = step <= schedule.warm_up_steps and not self.criterion_.warms_up_on_target
        if is_due and (step > schedule.min_steps or (is_task_only and selector.stops_training)):
            self.module_.eval()
            selector.update(self.module_, self.criterion_, validation, step)
            self.module_.train()

    @torch.no_grad()
    def _validate_epoch(self, loader: BatchLoader, step: int) -> None:
        if loader.validation is None:
            return
        self._set_training(False)
        total_loss = 0.0
        for x, y, weights, outputs in loader.validation.infer(self.module_, step):
            losses = self.criterion_.row_losses(self.module_, outputs, y)
            total_loss += (losses * weights).sum(1).mean().item()
            if self.has_batch_hooks_ and loader.shares_validation:
                self.notify("on_batch_begin", batch=(x[0], y[0]), training=False)
                self._end_batch((x[0], y[0]), losses.mean(), training=False)
        self._record_loss("valid_loss", total_loss)

    def _record_loss(self, key: str, loss: float) -> None:
        best_loss = min((epoch[key] for epoch in self._get_adapted_epochs()), default=math.inf)
        self.history.record(key, loss)
        self.history.record(f"{key}_best", loss < best_loss)

    def _get_adapted_epochs(self) -> list[dict[str, float]]:
        """The earlier epochs after ``min_steps_``. Only these compete for the best score."""
        return [epoch for epoch in self.history[:-1] if epoch["step"] > self.min_steps_]

    def notify(self, method_name: str, **cb_kwargs: object) -> None:
        getattr(self, method_name)(self, **cb_kwargs)
        is_epoch_end = method_name == "on_epoch_end"
        for _, callback in self.callbacks_:
            is_early_stopping = isinstance(callback, EarlyStopping)
            if is_epoch_end and is_early_stopping and self.history[-1, "step"] <= self.min_steps_:
                continue
            is_scorer = isinstance(callback, ScoringBase | PassthroughScoring)
            if is_epoch_end and is_scorer and not self._get_adapted_epochs():
                callback.best_score_ = math.inf if callback.lower_is_better else -math.inf
            try:
                getattr(callback, method_name)(self, **cb_kwargs)
            except KeyboardInterrupt:
                # skorch's EarlyStopping raises this to request a stop. Any other is the user's.
                if not is_early_stopping:
                    raise
                self.stop_requested_ = True

    def get_default_callbacks(self) -> list[Callback]:
        return []

    def predict(self, X: Any) -> np.ndarray:
        """Class indices, or standardized outputs, for encoded samples."""
        predictions: np.ndarray = self.predict_proba(X)
        return predictions.argmax(axis=1) if self.module_.is_classifier else predictions

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.module_.n_outputs)

    def __sklearn_tags__(self) -> Tags:
        # Scoring callbacks pass this network to scikit-learn's scorers.
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        if self.module.is_classifier:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


def _make_skorch_dataset(loader: BatchLoader, indices: np.ndarray) -> Dataset:
    max_rows = _MAX_CALLBACK_DATASET_CELLS // loader.dataset.width + 1
    chunks = loader.iter_chunks(indices[get_evenly_spaced_indices(len(indices), max_rows)])
    x, y = (torch.cat(tensors).cpu() for tensors in zip(*chunks, strict=True))
    return Dataset(x.numpy(), y.numpy())


def _check_finite(*values: float) -> None:
    if not all(map(math.isfinite, values)):
        raise ValueError(
            "Training diverged: the loss or a weight is not finite. Lower learning_rate or "
            "adaptation_weight, and keep scale_features=True."
        )
