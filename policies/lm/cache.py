"""What the model need not compute twice.

The torch sampler has KV caches: within a batch, between rounds of press, and under CUDA graphs. Transformers' own cache
copies all its keys and values in every pass, to append a few. `FrozenStates` serves the learner too.
"""

import functools
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import Cache, DynamicLayer

from .adapters import Adapter, owners
from .files import VALUE_BIAS
from .packing import TokenTree, attends_to, tree_mask
from .trie import Tokens

_FEWEST_ROWS, _FEWEST_KEYS = 16, 512
_GROWTH = 2
_FROZEN_TOKENS = 1 << 15  # several batches on a CPU. They take 75 MB in SmolLM2-135M, and 235 MB in a 7B model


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

    Each root of a tree must always belong to the same adapter.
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


class FrozenStates:
    """Keeps the output of the blocks below the LoRA for the newest tokens. It is the same under every adapter.

    So the learner, its reference and the other members all start from what the sampler, or the first of them, computed.
    """

    def __init__(self, blocks: Sequence[Any]) -> None:
        self._kept: OrderedDict[int, Tensor] = OrderedDict()  # by `TokenTree.sequences`
        self._known: Tensor | None = None
        self._output: Any = None
        for block in blocks:
            block.forward = functools.partial(self._forward, block.forward)

    def _forward(self, forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._output = forward(*arguments, **keywords) if self._known is None else self._known
        return self._output

    @contextmanager
    def reused(self, sequences: Sequence[int], needs_keys: bool) -> Iterator[None]:
        """Surround a pass over these nodes. It skips the blocks if all are known and no KV cache is being filled."""
        if not needs_keys and all(one in self._kept for one in sequences):
            self._known = torch.stack([self._kept[one] for one in sequences])[None]
        try:
            yield
            if self._known is None and isinstance(self._output, Tensor):  # a few old architectures return more
                for sequence, state in zip(sequences, self._output[0].detach(), strict=True):
                    self._kept[sequence] = state
                    self._kept.move_to_end(sequence)
                while len(self._kept) > _FROZEN_TOKENS:
                    self._kept.popitem(last=False)
        finally:
            self._known = self._output = None


def _rounded(count: int, least: int) -> int:
    return max(least, 1 << (count - 1).bit_length())


class _FixedLayer(DynamicLayer):
    """Writes to the slots that a tensor names, and always shows the whole of its buffers."""

    def __init__(self, keys: Tensor, values: Tensor, slots: Tensor) -> None:
        super().__init__()
        self._buffers, self._slots = (keys, values), slots

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        keys, values = self._buffers
        return keys.index_copy_(2, self._slots, key_states), values.index_copy_(2, self._slots, value_states)


class GraphedPasses:
    """Sampling passes as CUDA graphs. With so few tokens, launching kernels takes longer than running them.

    A graph repeats the same kernels on the same addresses. So the cache, the adapter and the inputs live in fixed
    buffers, and sizes are rounded up to powers of two, with one graph for each. A CPU runs the passes without a graph.

    It serves one tree at a time: call `begin`, `hidden` for each pass, and `cache` if the tree is to be kept.
    """

    def __init__(
        self, use: Callable[[Adapter | None], None], forward: Callable[..., Tensor], dtype: torch.dtype
    ) -> None:
        """`use` and `forward` are the methods of a `LanguageModel` that computes in `dtype`."""
        self._use, self._forward, self._dtype, self._room = use, forward, dtype, 0
        self._adapters: dict[int, Adapter] = {}  # fixed buffers, by the number of adapters mixed

    def begin(self, cache: Any, adapter: Adapter | None, most_nodes: int) -> None:
        """Take over from a cache that holds the prompts."""
        known = [one for layer in cache.layers for one in (layer.keys, layer.values)]
        if most_nodes > self._room:
            self._room = _rounded(most_nodes, _FEWEST_KEYS)
            self._graphs: dict[tuple[int, int, int], tuple[Tensor, Callable[[], Tensor]]] = {}
            self._pool = torch.cuda.graph_pool_handle() if known[0].is_cuda else None
            self._buffers = [one.new_zeros(*one.shape[:2], self._room, one.shape[3]) for one in known]
            self._spans = known[0].new_zeros(2, self._room, dtype=torch.int32)
        for buffer, one in zip(self._buffers, known, strict=True):
            buffer[:, :, : one.shape[2]] = one
        self._adapter, self._mixed = adapter, len(adapter[VALUE_BIAS]) if adapter else 0
        if adapter:
            if self._mixed not in self._adapters:
                self._adapters[self._mixed] = {name: nn.Parameter(one.clone(), False) for name, one in adapter.items()}
            for name, fixed in self._adapters[self._mixed].items():
                fixed.copy_(adapter[name])

    def hidden(self, tree: TokenTree, start: int) -> Tensor:
        """As `LanguageModel.hidden`. Padded rows repeat the last node, and nothing attends to padded keys."""
        count = len(tree) - start
        rows, keys = _rounded(count, _FEWEST_ROWS), _rounded(len(tree), _FEWEST_KEYS)
        spans = np.pad(tree.spans(), ((0, 0), (0, keys - len(tree))))
        self._spans[:, :keys].copy_(torch.from_numpy(spans), non_blocking=True)
        new = tree.tokens[start:], tree.positions[start:], range(start, len(tree))
        inputs = torch.from_numpy(
            np.pad([*new, owners(self._adapter, tree.roots[start:])], ((0, 0), (0, rows - count)), "edge")
        )
        if (shape := (rows, keys, self._mixed)) not in self._graphs:
            fixed = inputs.to(self._spans.device, copy=True)
            self._graphs[shape] = fixed, _record(lambda: self._pass(fixed, keys), self._pool)
        self._graphs[shape][0].copy_(inputs, non_blocking=True)
        return self._graphs[shape][1]()[:count].clone()  # the graphs share their memory

    def cache(self, nodes: int) -> Any:
        cache = new_cache()
        for number, (keys, values) in enumerate(self._layers(nodes)):
            cache.update(keys, values, number)
        return cache

    def _layers(self, nodes: int) -> list[tuple[Tensor, Tensor]]:
        shown = [buffer[:, :, :nodes] for buffer in self._buffers]
        return list(zip(shown[::2], shown[1::2], strict=True))

    def _pass(self, inputs: Tensor, keys: int) -> Tensor:
        tokens, positions, slots, owner = inputs
        self._use(self._adapters.get(self._mixed))
        attends = attends_to(self._spans.index_select(1, slots), self._spans[:, :keys])
        cache = Cache(layers=[_FixedLayer(*layer, slots) for layer in self._layers(keys)])
        mask = tree_mask(attends, self._dtype, inputs.device)
        return self._forward(tokens, positions, mask, cache, owner if self._mixed > 1 else None)


def _record(run: Callable[[], Tensor], pool: Any) -> Callable[[], Tensor]:
    """A function that repeats this one's kernels. Running a pass twice changes nothing."""
    if pool is None:
        return run
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()  # libraries set themselves up at their first call, which cannot be captured
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):  # a replica loads adapters meanwhile
        output = run()

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay
