"""Linear layers with a LoRA, made faster for a CPU in float32. They compute what PEFT's do."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional


def streamline(layer: Any) -> None:
    """Changes one of PEFT's layers in place, if it wraps a plain `nn.Linear`."""
    base = layer.base_layer
    if type(base) is not nn.Linear:
        return
    # With weights stored by column, the few dozen tokens of a sampling pass multiply up to twice as fast.
    base.weight.data = base.weight.data.T.contiguous().T
    down, up, scale = layer.lora_A["default"], layer.lora_B["default"], layer.scaling["default"]

    def forward(states: Tensor) -> Tensor:
        rows = states.reshape(-1, states.shape[-1])
        result = functional.linear(rows, base.weight, base.bias)
        if not layer.disable_adapters:  # PEFT takes three passes over the result to multiply, scale and add
            result.addmm_(functional.linear(rows, down.weight), up.weight.T, alpha=scale)
        return result.unflatten(0, states.shape[:-1])

    layer.forward = forward
