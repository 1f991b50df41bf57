"""Derive all the randomness of a fit from one seed."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import get_worker_info

_GLOBAL_RNG_LOCK = threading.RLock()


@dataclass(frozen=True)
class SeedStreams:
    """Seeds by purpose, so that adding a critic or a network changes no other stream."""

    root: int
    n_networks: int

    def __call__(self, purpose: str) -> list[int]:
        """One seed for each network."""
        sequence = np.random.SeedSequence(self.root, spawn_key=tuple(purpose.encode()))
        return [int(seed) for seed in sequence.generate_state(self.n_networks)]


@contextmanager
def fork_torch_rng(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generator, which users' modules draw from, and restore it on exit.

    Holds a lock, because concurrent threads would share the generator.
    """
    gpus = [device] if device.type == "cuda" else []
    with _GLOBAL_RNG_LOCK, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def lock_deterministic_cuda() -> Iterator[None]:
    """Block the fits of other threads, and restrict cuDNN to deterministic kernels.

    That setting is process-wide, as is graph capture, which also uses the global generator.
    """
    with _GLOBAL_RNG_LOCK:
        was_deterministic = torch.backends.cudnn.deterministic
        torch.backends.cudnn.deterministic = True
        try:
            yield
        finally:
            torch.backends.cudnn.deterministic = was_deterministic


@contextmanager
def fork_global_rngs(seed: int) -> Iterator[None]:
    """Seed and restore the generators that augmentation may use: torch's, numpy's and Python's."""
    # A forked worker may inherit the lock in its acquired state.
    with nullcontext() if get_worker_info() else _GLOBAL_RNG_LOCK, torch.random.fork_rng([]):
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
