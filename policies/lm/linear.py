"""Linear layers with a LoRA, made faster for a CPU in float32. They compute what PEFT's do.

A frozen weight can be stored once in the order in which oneDNN reads it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..matmul import PREFERS_ONE_DNN, product, takes_cpu_path


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return product(gradient, context.weight.to_dense().T), None, None


def _frozen(base: nn.Linear) -> Callable[[Tensor], Tensor]:
    """The layer's function. The weight is kept only once, so `base` itself may no longer work."""
    if not PREFERS_ONE_DNN:
        # With weights stored by column, the few dozen tokens of a sampling pass multiply up to twice as fast.
        base.weight.data = base.weight.data.T.contiguous().T
        return functools.partial(functional.linear, weight=base.weight, bias=base.bias)
    weight = torch.ops.mkldnn._reorder_linear_weight(base.weight.data)
    base.weight.data = base.weight.data.new_empty(0)

    def forward(rows: Tensor) -> Tensor:
        if not takes_cpu_path(rows):
            return functional.linear(rows, weight.to_dense(), base.bias)
        result: Tensor = _FrozenLinear.apply(rows, weight, base.bias)
        return result

    return forward


def streamline(layer: Any) -> None:
    """Changes one of PEFT's layers in place, if it wraps a plain `nn.Linear`."""
    if type(layer.base_layer) is not nn.Linear:
        return
    base = _frozen(layer.base_layer)
    down, up, scale = layer.lora_A["default"], layer.lora_B["default"], layer.scaling["default"]

    def forward(states: Tensor) -> Tensor:
        rows = states.reshape(-1, states.shape[-1])
        result = base(rows)
        if not layer.disable_adapters:  # PEFT takes three passes over the result to multiply, scale and add
            add = result.addmm_ if takes_cpu_path(rows) else result.addmm
            result = add(down.forward(rows), up.weight.T, alpha=scale)
        return result.unflatten(0, states.shape[:-1])

    layer.forward = forward
