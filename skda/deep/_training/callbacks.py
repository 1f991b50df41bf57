"""The progress bar, and inspection of the user's skorch callbacks."""

import copy

from skorch import NeuralNet
from skorch.callbacks import Callback, Checkpoint, EarlyStopping, LoadInitState, TrainEndCheckpoint
from tqdm import tqdm

from skda._utils.types import UserData

_PROGRESS_KEYS = ("task_loss", "domain_accuracy", "valid_loss")


class StepProgressBar(Callback):
    """A progress bar over the steps of a fit. ``X`` is the fit's ``BatchLoader``."""

    def on_train_begin(self, net: NeuralNet, X: UserData = None, *_: object, **__: object) -> None:
        self.bar_ = tqdm(total=X.schedule.step_count, unit="step")

    def on_epoch_end(self, net: NeuralNet, *_: object, **__: object) -> None:
        epoch = net.history[-1]
        metrics = {key: epoch[key] for key in _PROGRESS_KEYS if key in epoch}
        self.bar_.set_postfix(metrics, refresh=False)
        self.bar_.update(epoch["step"] - self.bar_.n)

    def on_train_end(self, net: NeuralNet, *_: object, **__: object) -> None:
        self.bar_.close()


def copy_callback(callback: Callback | type[Callback]) -> Callback:
    """A shallow copy, or a new instance of a class, so that a fit leaves the original unchanged."""
    result = callback() if isinstance(callback, type) else copy.copy(callback)
    if not hasattr(result, "on_epoch_end"):
        raise TypeError(
            f"callbacks has {callback!r}, which is not a skorch callback. Pass an instance or a "
            "subclass of skorch.callbacks.Callback, or a (name, callback) pair."
        )
    if isinstance(result, LoadInitState) and isinstance(result.checkpoint, TrainEndCheckpoint):
        # The user's instance lacks its file names, because only copies of it are initialized.
        result.checkpoint = copy_callback(result.checkpoint).initialize()
    return result


def has_batch_hooks(callback: Callback) -> bool:
    hooks = ("on_batch_begin", "on_batch_end", "on_grad_computed")
    return any(getattr(type(callback), hook) is not getattr(Callback, hook) for hook in hooks)


def is_validation_callback(callback: Callback) -> bool:
    """Whether a callback scores validation samples or monitors their loss."""
    monitors_validation = str(getattr(callback, "monitor", "")).startswith("valid")
    return monitors_validation or not getattr(callback, "on_train", True)


def is_selection_callback(callback: Callback) -> bool:
    """Whether a callback selects the epoch whose weights a fit ends with."""
    restores_best = isinstance(callback, Checkpoint) and callback.load_best
    return bool(restores_best) or isinstance(callback, EarlyStopping)
