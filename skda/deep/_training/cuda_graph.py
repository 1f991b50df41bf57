"""Replay a training step as a CUDA graph, which removes the cost of launching its kernels."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from skda.deep._loading.batch import Batch
from skda.nn import Dropout

StepFunction = Callable[[Batch], dict[str, Tensor]]

# The optimizer's state and the libraries' workspaces must exist before capture.
_EAGER_STEPS = 3


@cache
def _get_side_stream(device: torch.device) -> torch.cuda.Stream:
    """Shared by all fits, because cuBLAS keeps a workspace of up to 64 MB for every stream."""
    return torch.cuda.Stream(device)


class GraphedStep:
    """Run ``step`` eagerly a few times, then capture it and replay it on later batches."""

    def __init__(self, step: StepFunction, modules: list[nn.Module], device: torch.device) -> None:
        self.step = step
        self.modules = modules
        self.device = device
        self.stream = _get_side_stream(device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.call_count = 0

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        self.call_count += 1
        with torch.cuda.device(self.device):
            if self.call_count <= _EAGER_STEPS:
                return self._run_eagerly(batch)
            if self.graph is None:
                self.graph = self._capture_graph(batch)
            for static_value, value in zip(self.static_batch, batch, strict=True):
                if isinstance(static_value, Tensor) and isinstance(value, Tensor):
                    static_value.copy_(value)
            self.graph.replay()
        return {name: value.clone() for name, value in self.static_log.items()}

    def _run_eagerly(self, batch: Batch) -> dict[str, Tensor]:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            log = self.step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return log

    def _capture_graph(self, batch: Batch) -> torch.cuda.CUDAGraph:
        """Record the step without running it."""
        self.static_batch = Batch._make(v.clone() if isinstance(v, Tensor) else v for v in batch)
        graph = torch.cuda.CUDAGraph()
        for layer in (layer for module in self.modules for layer in module.modules()):
            if isinstance(layer, Dropout) and layer.generator is not None:
                graph.register_generator_state(layer.generator)
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            self.static_log = self.step(self.static_batch)
        return graph
