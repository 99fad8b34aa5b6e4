"""A member's tensors, and those of several side by side, so that one pass can serve them all."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import torch
from torch import nn

Adapter: TypeAlias = dict[str, nn.Parameter]  # a member's LoRA and value head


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
