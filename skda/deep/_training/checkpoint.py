"""Save a running fit periodically, so that an identical call can resume it."""

import hashlib
import io
import pickle
import tempfile
import time
from os import PathLike
from pathlib import Path

import cloudpickle
import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import ProgressBar

from skda._data.hashing import compute_fingerprint
from skda._utils.atomic_write import atomic_write
from skda._utils.user_warnings import warn_user
from skda.deep._loading.batch_loader import BatchLoader
from skda.deep._loading.streaming import StreamingDataset
from skda.deep._training.callbacks import StepProgressBar

_IGNORED_PARAMETERS = ("checkpoint", "checkpoint_interval", "n_workers", "verbose")
_NET_STATE = ["module", "module_", "criterion", "criterion_", "optimizer_", "history_", "selector_"]
_LOADER_STATE = ["source_sampler", "labelled_samplers", "target_sampler", "y", "prefetched_indices"]
_DIGEST_BYTES = 32


def get_checkpoint_path(
    directory: str | PathLike[str], params: dict[str, object], problem: object
) -> Path:
    """The file of this fit. Fits that differ only in their initial state share its prefix."""
    directory = Path(directory).expanduser()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise ValueError(
            f"checkpoint={str(directory)!r} is not a writable directory ({error.strerror}). "
            "Choose another path."
        ) from error
    params = {name: value for name, value in params.items() if name not in _IGNORED_PARAMETERS}
    stateless_params = {name: _strip_state(value) for name, value in params.items()}
    prefix = compute_fingerprint((stateless_params, problem, torch.__version__))
    path = directory / f"{prefix}-{compute_fingerprint(params)}.checkpoint"
    if not path.exists() and (similar_path := next(directory.glob(f"{prefix}-*"), None)):
        warn_user(
            f"Cannot resume from checkpoint {similar_path}: the initial module weights, callback "
            "state or random_state differ. Training restarts at step 0. To get the same initial "
            "weights in every run, call torch.manual_seed before creating a module."
        )
    return path


def _strip_state(value: object) -> object:
    """A parameter value without the state that changes between runs of a script."""
    if isinstance(value, list | tuple):
        return [*map(_strip_state, value)]
    if isinstance(value, np.random.RandomState) or hasattr(value, "on_epoch_end"):
        return type(value).__name__
    return repr(value) if isinstance(value, torch.nn.Module) else value


class Checkpoint:
    """A file with a checksum, the fit's seed and the training state, but not the samples."""

    def __init__(self, path: Path, interval: float, seed: int, uses_global_rng: bool) -> None:
        self.path = path
        self.interval = interval
        self.seed = seed
        self.uses_global_rng = uses_global_rng
        self.next_save_time = 0.0  # save after the first epoch, so that pickling errors show early
        self.saved_state: io.BytesIO | None = None
        if not path.exists():
            return
        stream = io.BytesIO(path.read_bytes())
        expected_digest = stream.read(_DIGEST_BYTES)
        if hashlib.sha256(stream.getbuffer()[_DIGEST_BYTES:]).digest() == expected_digest:
            self.seed = pickle.load(stream)
            self.saved_state = stream
        else:
            warn_user(f"The checkpoint {path} is corrupt. Training restarts at step 0.")

    def save_if_due(self, net: NeuralNet, loader: BatchLoader) -> None:
        if time.monotonic() < self.next_save_time:
            return
        states = [
            {name: vars(owner)[name] for name in names}
            for owner, names in _get_stateful_objects(net, loader)
        ]
        cuda_rng_state = torch.cuda.get_rng_state(net.device) if _is_on_cuda(net) else None

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: object) -> str | None:
                if value is loader:
                    return "loader"
                return "net" if value is net else None

        content = io.BytesIO()
        pickle.dump(self.seed, content)
        Pickler(content).dump((states, torch.get_rng_state(), cuda_rng_state))
        with atomic_write(self.path) as stream:
            stream.writelines([hashlib.sha256(content.getbuffer()).digest(), content.getbuffer()])
        self.next_save_time = time.monotonic() + self.interval

    def restore_state(self, net: NeuralNet, loader: BatchLoader) -> None:
        if self.saved_state is None:
            return

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: object) -> object:
                return loader if name == "loader" else net

        states, cpu_rng_state, cuda_rng_state = Unpickler(self.saved_state).load()
        self.saved_state = None
        for (owner, _), state in zip(_get_stateful_objects(net, loader), states, strict=True):
            vars(owner).update(state)
        if self.uses_global_rng:
            torch.set_rng_state(cpu_rng_state)
            if _is_on_cuda(net):
                torch.cuda.set_rng_state(cuda_rng_state, net.device)


def _get_stateful_objects(net: NeuralNet, loader: BatchLoader) -> list[tuple[object, list[str]]]:
    """The objects that training mutates, each with the names of the attributes to save."""
    objects: list[tuple[object, list[str]]] = [(net, _NET_STATE), (loader, _LOADER_STATE)]
    if isinstance(loader.dataset, StreamingDataset):
        objects.append((loader.dataset, ["rng"]))
    for _, callback in net.callbacks_:
        if not isinstance(callback, StepProgressBar | ProgressBar):
            objects.append((callback, [name for name in vars(callback) if name.endswith("_")]))
    return objects


def _is_on_cuda(net: NeuralNet) -> bool:
    return torch.device(net.device).type == "cuda"
