"""Many sequences in one forward pass, with every shared prefix computed once.

The sequences form a tree of tokens. Each token keeps its position in its own sequence and attends only to its
ancestors, so the result is that of running them one by one. The rules are shared by all turns, a board by its powers, a
prompt by its group, and the first orders by the answers that agree on them.

Attention skips most of what the tree's mask hides. Neighbouring nodes have few ancestors between them, so the nodes are
taken a block at a time, each with only the keys that it attends to, and the cost grows with the size of the tree and
not its square. The host sends two numbers for each node, and the masks are made on the device.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ...envs.board import Array
from ...envs.compiled import kernel
from ..matmul import takes_cpu_path
from .answers import Task
from .trie import Tokens, Trie

ROOT = -1  # any lower number is a root too, which shares nothing with the others
TREE_ATTENTION = "detente_tree"  # its name in Transformers
_CPU_BLOCK, _GPU_BLOCK = 96, 2048  # nodes


class TokenTree:
    """Nodes are numbered as they are added, so a parent comes before its children."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.roots: list[int] = []
        self.sequences: list[int] = []  # a hash of the tokens up to each node, whatever its root
        self._parents: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def extend(self, node: int, tokens: Iterable[int]) -> int:
        """The node that these tokens lead to from another, adding any that are new."""
        for token in tokens:
            child = self._children.setdefault((node, token), len(self))
            if child == len(self):
                self._parents.append(max(node, ROOT))
                self.tokens.append(token)
                self.positions.append(0 if node <= ROOT else self.positions[node] + 1)
                self.sequences.append(hash((0 if node <= ROOT else self.sequences[node], token)))
                self.roots.append(node if node <= ROOT else self.roots[node])
            node = child
        return node

    def path(self, tokens: Iterable[int], root: int = ROOT) -> list[int]:
        """The nodes of as many of these first tokens as the tree has."""
        nodes = [root]
        for token in tokens:
            if (child := self._children.get((nodes[-1], token))) is None:
                break
            nodes.append(child)
        return nodes[1:]

    def spans(self) -> Array:
        """[2, nodes]: each node's place in a depth-first walk, and the first place after its descendants."""
        return _spans(np.array(self._parents, np.int32))


@kernel
def _spans(parents: Array) -> Array:
    sizes = np.ones(len(parents) + 1, np.int32)  # the root's is last
    for node in range(len(parents) - 1, -1, -1):
        sizes[parents[node]] += sizes[node]
    spans, free = np.empty((2, len(parents)), np.int32), np.zeros(len(parents) + 1, np.int32)
    for node in range(len(parents)):
        spans[0, node] = free[parents[node]]
        spans[1, node] = free[parents[node]] = spans[0, node] + sizes[node]
        free[node] = spans[0, node] + 1
    return spans


def attends_to(queries: Any, keys: Any) -> Any:
    """[queries, keys] whether each query attends to each key, from their `TokenTree.spans` as arrays or tensors."""
    return (keys[0] <= queries[0, :, None]) & (queries[0, :, None] < keys[1])


class Footprint(NamedTuple):
    """The room that a turn's rounds of press and its orders take in a tree, as though they were one task."""

    prompt: Tokens
    longest_answer: int


def footprint(segments: Sequence[Task], written: int = 0) -> Footprint:
    """`written` is the length of its answers. Where that is not known, they may be the longest."""
    first, answers = segments[0], written or sum(task.longest_answer for task in segments)
    if isinstance(first, Trie) and first.areas:  # a group shares these notes as it does the prompt
        notes = tuple(itertools.chain(*first.notes))
        return Footprint(first.prompt + notes, answers - len(notes))
    news = (len(later.prompt) - _shared_length(one.prompt, later.prompt) for one, later in itertools.pairwise(segments))
    return Footprint(first.prompt, sum(news) + answers)


def packs(tasks: Sequence[Task | Footprint], budget: int) -> Iterator[list[int]]:
    """Indices of the tasks that share each tree, with like prompts together.

    Whatever the answers, a tree stays within the budget unless one turn exceeds it. A group is split only if it does
    not fit in a tree of its own.
    """
    pack: list[int] = []
    size = 0
    in_order = sorted(range(len(tasks)), key=lambda index: tasks[index].prompt)
    for prompt, members in itertools.groupby(in_order, key=lambda index: tasks[index].prompt):
        group = list(members)
        size += len(prompt) - (_shared_length(prompt, tasks[pack[-1]].prompt) if pack else 0)
        for place, index in enumerate(group):
            coming = group if place == 0 else [index]
            if pack and size + sum(tasks[one].longest_answer for one in coming) > budget:
                yield pack
                pack, size = [], len(prompt)
            pack.append(index)
            size += tasks[index].longest_answer
    if pack:
        yield pack


def _shared_length(one: Tokens, other: Tokens) -> int:
    differences = (position for position, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


class _Block(NamedTuple):
    keys: Tensor  # [keys] indices
    mask: Tensor  # [1, 1, queries, keys]


def sent(values: Array, device: torch.device) -> Tensor:
    """Copy an array to the device without making the host wait."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def tree_mask(attends: Array | Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """[1, 1, queries, keys] to add to the attention logits."""
    hides = ~torch.as_tensor(attends, device=device)
    return torch.zeros_like(hides, dtype=dtype).masked_fill_(hides, torch.finfo(dtype).min)[None, None]


def whole_mask(tree: TokenTree, start: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The dense attention mask of the nodes from `start`, for a model that cannot use TREE_ATTENTION."""
    spans = sent(tree.spans(), device)
    return tree_mask(attends_to(spans[:, start:], spans), dtype, device)


def block_mask(tree: TokenTree, start: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The mask for TREE_ATTENTION: a tensor of the dense shape with no memory, whose `blocks` reach every layer."""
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
