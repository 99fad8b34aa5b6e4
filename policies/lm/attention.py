"""Attention over a tree of tokens that skips most of what the mask hides.

Neighbouring nodes have few ancestors between them. So a CPU takes the nodes a block at a time, each with only the keys
that it attends to, and the cost grows with the size of the tree and not its square. A GPU is faster with one block.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ...envs.board import Array

TREE_ATTENTION = "detente_tree"  # its name in Transformers
_BLOCK = 96  # nodes


class _Block(NamedTuple):
    keys: Tensor  # [keys] indices
    mask: Tensor  # [queries, keys]


def tree_mask(attends: Array, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[1, 1, queries, keys] to add to the attention logits. On a CPU it carries its blocks to every layer."""
    hides = torch.from_numpy(~attends).to(device)
    mask: Any = torch.zeros_like(hides, dtype=dtype).masked_fill_(hides, torch.finfo(dtype).min)[None, None]
    if device.type == "cpu":
        rows = [slice(start, start + _BLOCK) for start in range(0, len(attends), _BLOCK)]
        keys = [torch.from_numpy(np.flatnonzero(attends[block].any(axis=0))) for block in rows]
        mask.blocks = [_Block(own, mask[0, 0, block][:, own]) for block, own in zip(rows, keys, strict=True)]
    return mask


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **settings: Any
) -> tuple[Tensor, None]:
    """All are [1, heads, nodes, features], and the result is [1, nodes, heads, features]."""
    if not hasattr(attention_mask, "blocks"):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **settings)
    outputs = [
        functional.scaled_dot_product_attention(
            queries,
            key.index_select(2, block.keys),
            value.index_select(2, block.keys),
            block.mask,
            scale=settings.get("scaling"),
            enable_gqa=True,
        ).transpose(1, 2)
        for queries, block in zip(query.split(_BLOCK, dim=2), attention_mask.blocks, strict=True)
    ]
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(TREE_ATTENTION, _attend)
AttentionMaskInterface.register(TREE_ATTENTION, sdpa_mask)
