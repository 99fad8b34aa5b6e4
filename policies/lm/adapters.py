"""The LoRA on a base model: its layers, a member's tensors, and several members' tensors joined for one pass.

On a CPU in float32, `streamline` replaces the forward pass of PEFT's linear layers with a faster one that computes the
same. It stores each frozen weight once, in the order in which the processor's fastest library reads it.
"""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from ...conf.policies import LmConfig
from ...envs.errors import InputError
from ..matmul import PREFERS_ONE_DNN, product, takes_cpu_path

Adapter: TypeAlias = dict[str, nn.Parameter]  # a member's LoRA and value head


def blocks_of(base: Any) -> list[Any]:
    return [module for module in base.modules() if isinstance(module, GradientCheckpointingLayer)]


def frozen_blocks(base: Any, config: LmConfig) -> list[Any]:
    """The first blocks of the model, which have no LoRA."""
    return blocks_of(base)[: -config.lora_layers] if config.lora_layers else []


def lora_config(base: Any, config: LmConfig) -> LoraConfig:
    """PEFT's settings for a LoRA on the linear layers and any experts above the frozen blocks."""
    # A router that extends `nn.Linear` returns its choice of experts too, to which PEFT cannot add.
    linear = {name: one for name, one in base.named_modules() if isinstance(one, nn.Linear | Conv1D)}
    frozen = {module for block in frozen_blocks(base, config) for module in block.modules()}
    left_out = [name for name, one in linear.items() if one in frozen or type(one).__name__.endswith("Router")]
    return LoraConfig(
        r=config.lora_rank, lora_alpha=config.lora_alpha, target_modules="all-linear", exclude_modules=left_out or None
    )


def add_lora(base: Any, config: LmConfig) -> dict[str, Any]:
    """Wrap the model's layers in PEFT's. Returns them by their names in an adapter's file."""
    with warnings.catch_warnings(), torch.random.fork_rng([]):
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT corrects it for GPT-2's layers
        wrapped = get_peft_model(base, lora_config(base, config)).eval().requires_grad_(False)
    if any(isinstance(module, LoraLayer) for block in frozen_blocks(base, config) for module in block.modules()):
        raise InputError(f"PEFT adapts the experts in every block of {config.model!r}. Set policy.lora_layers=null.")
    return {name: layer for name, layer in wrapped.named_modules() if isinstance(layer, LoraLayer)}


def adapts_experts(layers: Mapping[str, Any]) -> bool:
    """Whether the LoRA reaches into routed experts, which see only some of a pass's tokens and in their own order."""
    return any("experts" in name.split(".") for name in layers)


class Mixture(Adapter):
    """Several members' LoRAs joined along their rank, so that one pass serves them all.

    Each has its own root in the `TokenTree`, and a token uses only the ranks of the LoRA at its root.
    """

    def __init__(self, adapters: Mapping[int, Adapter]) -> None:
        for name in next(iter(adapters.values())):
            joined = torch.cat([adapter[name] for adapter in adapters.values()], dim=int(".lora_B." in name))
            self[name] = nn.Parameter(joined, requires_grad=False)
        self._places = {root: place for place, root in enumerate(adapters)}


def owners(adapter: Adapter | None, roots: Sequence[int]) -> list[int]:
    """For each root, the place of its adapter in a mixture. A lone adapter owns them all."""
    return [adapter._places[root] for root in roots] if isinstance(adapter, Mixture) else [0] * len(roots)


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
    """Changes a plain `nn.Linear` in place, or one of PEFT's layers that wraps one."""
    if type(layer) is nn.Linear:
        layer.forward = _frozen(layer)  # type: ignore[method-assign, assignment]
    if type(getattr(layer, "base_layer", None)) is not nn.Linear:
        return
    base = _frozen(layer.base_layer)
    down, up, scale = layer.lora_A["default"], layer.lora_B["default"], layer.scaling["default"]

    def forward(states: Tensor) -> Tensor:
        rows = states.reshape(-1, states.shape[-1])
        result = base(rows)
        if not layer.disable_adapters:  # PEFT takes three passes over the result to multiply, scale and add
            add = result.addmm_ if takes_cpu_path(rows) else result.addmm
            # The gradient of a transposed weight would take four times as long.
            weight = up.weight.T.contiguous() if torch.is_grad_enabled() else up.weight.T
            result = add(down.forward(rows), weight, alpha=scale)
        return result.unflatten(0, states.shape[:-1])

    layer.forward = forward
