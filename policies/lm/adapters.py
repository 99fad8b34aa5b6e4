"""A member's tensors, and those of several side by side, so that one pass can serve them all."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import nn

from ...conf.language_model import LmConfig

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
    """LoRAs joined along their rank. Each has its own root in a tree, and a token uses only the ranks of its root's."""

    def __init__(self, adapters: Mapping[int, Adapter]) -> None:
        for name in next(iter(adapters.values())):
            joined = torch.cat([adapter[name] for adapter in adapters.values()], dim=int(".lora_B." in name))
            self[name] = nn.Parameter(joined, requires_grad=False)
        self._places = {root: place for place, root in enumerate(adapters)}


def owners(adapter: Adapter | None, roots: Sequence[int]) -> list[int]:
    """For each root, the place of its adapter in a mixture. A lone adapter owns them all."""
    return [adapter._places[root] for root in roots] if isinstance(adapter, Mixture) else [0] * len(roots)
