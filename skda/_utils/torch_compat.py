"""The private names of torch that skda uses. ``benchmarks/fast_paths.py`` measures their gain."""

from collections.abc import Callable
from inspect import unwrap
from typing import overload

import torch
from torch import Tensor


class FusedAdamW(torch.optim.AdamW):
    """``AdamW(fused=True)`` without its Python overhead, for float32 parameters on one device."""

    # torch's wrappers of these methods import its compiler, which takes over a second.
    add_param_group = unwrap(torch.optim.Optimizer.add_param_group)
    zero_grad = unwrap(torch.optim.Optimizer.zero_grad)

    @overload
    def step(self, closure: None = None) -> None: ...

    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        loss = None if closure is None else torch.enable_grad()(closure)()
        for group in self.param_groups:
            parameters = [p for p in group["params"] if p.grad is not None]
            if not parameters:
                continue
            states = [self.state[p] or self._initialize_state(p) for p in parameters]
            steps = [state["step"] for state in states]
            with torch.no_grad():
                torch._foreach_add_(steps, [steps[0].new_ones(())] * len(steps))
                torch._fused_adamw_(
                    [_view_in_memory_order(p) for p in parameters],
                    [_view_in_memory_order(p.grad) for p in parameters],
                    [_view_in_memory_order(state["exp_avg"]) for state in states],
                    [_view_in_memory_order(state["exp_avg_sq"]) for state in states],
                    [],
                    steps,
                    lr=group["lr"],
                    beta1=group["betas"][0],
                    beta2=group["betas"][1],
                    weight_decay=group["weight_decay"],
                    eps=group["eps"],
                    amsgrad=False,
                    maximize=False,
                )
        return loss

    step.hooked = True  # type: ignore[attr-defined]  # disables torch's profiling wrapper

    def _initialize_state(self, parameter: Tensor) -> dict[str, Tensor]:
        moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
        self.state[parameter] = {"step": parameter.new_zeros(()), **moments}
        return {**self.state[parameter]}


def _view_in_memory_order(values: Tensor) -> Tensor:
    """The fused kernel would copy a tensor that is dense but not contiguous."""
    return values if values.is_contiguous() else values.as_strided([values.numel()], [1])


def multiply_with_onednn(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` for float32 matrices on the CPU. torch's public products use MKL."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(
        left, right.T, None, "none", [], ""
    )
    return product
