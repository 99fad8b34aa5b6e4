"""Keys and values that a sampler keeps from one round of press, so that the next computes only what is new."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .cache import new_cache
from .packing import TokenTree
from .trie import Tokens


class Computed(NamedTuple):
    """A tree, with the model's cache and final hidden states for its first nodes."""

    tree: TokenTree
    cache: Any
    hidden: Tensor


class PrefixCache:
    """It holds the newest trees, up to a number of tokens. A root must always stand for the same adapter."""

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
