"""The LoRA on a base model: its layers, a member's tensors, and several members' tensors joined for one pass.

On a CPU in float32, `streamline` replaces the forward pass of PEFT's linear layers with a faster one that computes the
same. It stores each frozen weight once, in the order in which oneDNN reads it.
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

from ...conf.policies import LmConfig
from ..matmul import PREFERS_ONE_DNN, product, takes_cpu_path

Adapter: TypeAlias = dict[str, nn.Parameter]  # a member's LoRA and value head


def add_lora(base: Any, config: LmConfig) -> dict[str, Any]:
    """Wrap the model's linear layers, and any experts, in PEFT's. Returns them by their names in an adapter's file."""
    # A router that extends `nn.Linear` returns its choice of experts too, to which PEFT cannot add.
    linear = {name: type(one) for name, one in base.named_modules() if isinstance(one, nn.Linear)}
    routers = [name for name, kind in linear.items() if kind.__name__.endswith("Router")]
    lora = LoraConfig(
        r=config.lora_rank, lora_alpha=config.lora_alpha, target_modules="all-linear", exclude_modules=routers or None
    )
    with warnings.catch_warnings(), torch.random.fork_rng([]):
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT corrects it for GPT-2's layers
        wrapped = get_peft_model(base, lora).eval().requires_grad_(False)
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
