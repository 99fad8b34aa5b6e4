"""The torch sampler's keys and values, from one pass to the next and from one round of press to the next.

Transformers' own cache copies all of them in every pass, to append a few.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, DynamicLayer

from .packing import TokenTree
from .trie import Tokens

_GROWTH = 2


class _Layer(DynamicLayer):
    """`keys` and `values` are views of the start of buffers that have room to spare."""

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
            self._buffers = [key_states[..., :0, :], value_states[..., :0, :]]
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        for place, new in enumerate((key_states, value_states)):
            if end > (old := self._buffers[place]).shape[-2]:
                self._buffers[place] = new.new_empty(*new.shape[:-2], _GROWTH * end, new.shape[-1])
                self._buffers[place][..., :start, :] = old[..., :start, :]
            self._buffers[place][..., start:end, :] = new
        self.keys, self.values = (buffer[..., :end, :] for buffer in self._buffers)
        return self.keys, self.values


def new_cache() -> Any:
    return Cache(layer_class_to_replicate=_Layer)


class Computed(NamedTuple):
    """A tree, with the model's cache and final hidden states for its first nodes."""

    tree: TokenTree
    cache: Any
    hidden: Tensor


class PrefixCache:
    """Keeps the newest trees, up to a number of tokens, so that a round of press computes only what is new.

    A root must always stand for the same adapter.
    """

    def __init__(self, most_tokens: int) -> None:
        self._most_tokens, self._kept = most_tokens, deque[Computed]()

    def keep(self, computed: Computed) -> None:
        self._kept.appendleft(computed)
        while sum(len(one.tree) for one in self._kept) > self._most_tokens:
            self._kept.pop()

    def begin(self, prompts: Sequence[Tokens], roots: Sequence[int]) -> Computed | None:
        """A new tree of the longest known prefix of each prompt, or None if none is known."""
        tree, sources = TokenTree(), list[tuple[int, int]]()  # by new node: a kept tree, and its node there
        for prompt, root in dict.fromkeys(zip(prompts, roots, strict=True)) if self._kept else ():
            paths = [one.tree.path(prompt, root) for one in self._kept]
            best = max(range(len(paths)), key=lambda place: len(paths[place]))
            known = len(tree)
            tree.extend(root, prompt[: len(paths[best])])
            sources += [(best, node) for node in paths[best][len(paths[best]) - (len(tree) - known) :]]
        if not sources:
            return None
        kept, nodes = np.array(sources).T
        used, back = np.unique(kept).tolist(), np.argsort(np.argsort(kept, kind="stable"))

        def gathered(tensors: Sequence[Tensor]) -> Tensor:
            """Nodes are the last dimension but one."""
            parts = [one[..., nodes[kept == place], :] for place, one in zip(used, tensors, strict=True)]
            return torch.cat(parts, dim=-2)[..., back, :]

        cache, old = new_cache(), [self._kept[place] for place in used]
        for number, layers in enumerate(zip(*(one.cache.layers for one in old), strict=True)):
            cache.update(gathered([one.keys for one in layers]), gathered([one.values for one in layers]), number)
        return Computed(tree, cache, gathered([one.hidden for one in old]))
