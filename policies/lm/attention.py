"""Attention over a tree of tokens that skips most of what the mask hides.

Neighbouring nodes have few ancestors between them. So the nodes are taken a block at a time, each with only the keys
that it attends to, and the cost grows with the size of the tree and not its square. The host sends two numbers for each
node, and the masks are made on the device.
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
from ..matmul import takes_cpu_path
from .packing import TokenTree, attends_to

TREE_ATTENTION = "detente_tree"  # its name in Transformers
_CPU_BLOCK, _GPU_BLOCK = 96, 2048  # nodes


class _Block(NamedTuple):
    keys: Tensor  # [keys] indices
    mask: Tensor  # [1, 1, queries, keys]


def sent(values: Array, device: torch.device) -> Tensor:
    """A copy that does not make the host wait for the device."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def tree_mask(attends: Array | Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[1, 1, queries, keys] to add to the attention logits."""
    hides = ~torch.as_tensor(attends, device=device)
    return torch.zeros_like(hides, dtype=dtype).masked_fill_(hides, torch.finfo(dtype).min)[None, None]


def whole_mask(tree: TokenTree, start: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """For the nodes from `start`, in a model with its own attention."""
    spans = sent(tree.spans(), device)
    return tree_mask(attends_to(spans[:, start:], spans), dtype, device)


def block_mask(tree: TokenTree, start: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """For TREE_ATTENTION. It has the shape of the whole mask but no room, and carries the blocks to every layer."""
    spans, size = tree.spans(), _CPU_BLOCK if device.type == "cpu" else _GPU_BLOCK
    there, blocks = sent(spans, device), []
    for first in range(start, len(tree), size):
        before, until = np.searchsorted(np.sort(spans[0, first : first + size]), spans)
        keys = sent(np.flatnonzero(before < until), device)
        attends = attends_to(there[:, first : first + size], there.index_select(1, keys))
        blocks.append(_Block(keys, tree_mask(attends, dtype, device)))
    mask: Any = torch.zeros((), dtype=dtype, device=device).expand(1, 1, len(tree) - start, len(tree))
    mask.blocks = blocks
    return mask


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **settings: Any
) -> tuple[Tensor, None]:
    """All are [1, heads, nodes, features], and the result is [1, nodes, heads, features]."""
    if not hasattr(attention_mask, "blocks"):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **settings)
    shares_heads = takes_cpu_path(query)  # a GPU's fast kernels take a mask or shared heads, but not both
    if not shares_heads:
        key, value = (one.repeat_interleave(query.shape[1] // one.shape[1], dim=1) for one in (key, value))
    blocks = attention_mask.blocks
    outputs = [
        functional.scaled_dot_product_attention(
            queries,
            key.index_select(2, block.keys),
            value.index_select(2, block.keys),
            block.mask,
            scale=settings.get("scaling"),
            enable_gqa=shares_heads,
        ).transpose(1, 2)
        for queries, block in zip(query.split([one.mask.shape[2] for one in blocks], dim=2), blocks, strict=True)
    ]
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(TREE_ATTENTION, _attend)
AttentionMaskInterface.register(TREE_ATTENTION, sdpa_mask)
