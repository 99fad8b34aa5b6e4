"""Sampling with PyTorch. Each forward pass takes every turn of a pack from one branch of its trie to the next."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...conf.policies import COLDEST_LM, LmConfig
from ...envs.board import Array
from ...envs.turns import Turns
from ..base import Decisions, Sampler, Talker, Weights
from .adapters import Adapter, Mixture
from .answers import Answer, Task, context, decisions
from .cache import Computed, GraphedPasses, PrefixCache, new_cache
from .model import LanguageModel
from .packing import ROOT, Footprint, TokenTree, footprint, packs
from .trie import Trie

_PACKS = 4  # times the learner's tokens in a pass: each pass reads all weights, and sampling keeps no activations
_MOST_TOKENS = 12_288  # in one tree, whose dense attention mask can then take 600 MB
_LOCAL_SLACK = 4  # a group's `local` answers share most of their reports, and take far less room than their longest
_USUAL_PACK = 4096
_KEPT_PACKS = 6  # whose keys and values wait for the next round of press


def local_sampler(config: LmConfig, weights: Weights | None) -> Sampler:
    """Loads the model into this process. Without weights it plays as the base model."""
    model = LanguageModel(config)
    return LocalSampler(model, None if weights is None else model.adapter(weights))


class LocalSampler(Talker):
    def __init__(self, model: LanguageModel, adapter: Adapter | None, temperature: float | None = None) -> None:
        self._model = model
        self._temperature = model.config.temperature if temperature is None else max(temperature, COLDEST_LM)
        self._adapter = adapter
        self._prefixes = prefix_cache(model.config)

    def sample(self, turns: Turns) -> Decisions:
        model, encoder = self._model, self._model.encoder
        prefixes = self._prefixes if any(briefing.rounds for briefing in turns.briefings) else None
        answers = answer(model, self._adapter, encoder.tasks(turns), turns.seed.tolist(), self._temperature, prefixes)
        return decisions(turns, answers, encoder.decode)


def prefix_cache(config: LmConfig) -> PrefixCache:
    return PrefixCache(_KEPT_PACKS * (config.pack_tokens or _USUAL_PACK))


class Request(NamedTuple):
    task: Task
    seed: int
    root: int  # of its prompt in the `TokenTree`; each adapter has its own


def answer(
    model: LanguageModel,
    adapter: Adapter | None,
    tasks: Sequence[Task],
    seeds: Sequence[int],
    temperature: float,
    prefixes: PrefixCache | None = None,
) -> list[Answer]:
    requests = [Request(task, seed, ROOT) for task, seed in zip(tasks, seeds, strict=True)]
    return answer_together(model, {ROOT: adapter} if adapter else {}, requests, temperature, prefixes)


@torch.no_grad()
def answer_together(
    model: LanguageModel,
    adapters: Mapping[int, Adapter],
    requests: Sequence[Request],
    temperature: float,
    prefixes: PrefixCache | None = None,
) -> list[Answer]:
    """`adapters` are by root, and share passes if the model allows. A turn's draws come only from its own seed."""
    answers: dict[int, Answer] = {}
    budget = model.pack_tokens
    parts = packs([_room(request) for request in requests], max(budget, min(_PACKS * budget, _MOST_TOKENS)))
    if not model.mixes_adapters:
        parts = (list(own) for pack in parts for _, own in itertools.groupby(pack, lambda turn: requests[turn].root))
    for pack in parts:
        own = [requests[turn] for turn in pack]
        used = {root: adapters[root] for _, _, root in own if adapters}
        adapter = Mixture(used) if len(used) > 1 else next(iter(used.values()), None)
        answers |= zip(pack, _sample_pack(model, adapter, own, temperature, prefixes), strict=True)
    return [answers[turn] for turn in range(len(requests))]


def _room(request: Request) -> Footprint:
    """With its root in front, a prompt shares nothing with another adapter's."""
    prompt, longest = footprint([request.task])
    is_local = isinstance(request.task, Trie) and request.task.areas
    return Footprint((request.root, *prompt), longest // _LOCAL_SLACK if is_local else longest)


def _sample_pack(
    model: LanguageModel,
    adapter: Adapter | None,
    requests: list[Request],
    temperature: float,
    prefixes: PrefixCache | None,
) -> list[Answer]:
    tasks, seeds, roots = zip(*requests, strict=True)
    known = prefixes.begin([task.prompt for task in tasks], roots) if prefixes else None
    tree, cache, hidden = known or (TokenTree(), new_cache(), torch.zeros(0, model.width, device=model.device))
    walks = [task.begin() for task in tasks]
    generators = [np.random.default_rng(seed) for seed in seeds]
    log_probs: list[list[float]] = [[] for _ in walks]

    prompt_ends = [tree.extend(root, task.prompt) for task, _, root in requests]
    most_nodes = len(tree) + sum(task.longest_answer for task in tasks)
    tips = {turn: tree.extend(prompt_ends[turn], context(walk)) for turn, walk in enumerate(walks) if walk.allowed}
    model.use(adapter)
    hidden = _extend_hidden(model, tree, cache, hidden)
    values = (
        [math.nan] * len(walks)
        if adapter is None
        else model.value(hidden[model.indices(prompt_ends)], adapter, roots).tolist()
    )
    if graphs := model.graphs:
        graphs.begin(cache, adapter, most_nodes)

    while tips:
        allowed, own = [walks[turn].allowed for turn in tips], [generators[turn] for turn in tips]
        drawn = _sample_choices(model, hidden[model.indices(list(tips.values()))], allowed, own, temperature)
        for turn, (option, log_prob) in zip(list(tips), drawn, strict=True):
            walk, tip = walks[turn], tips.pop(turn)
            log_probs[turn].append(log_prob)
            walk.take(walk.allowed[option])
            if walk.allowed and walk.unseen == (last := walk.choices[-1]).unseen:
                tips[turn] = tree.extend(tip, walk.answer[last.offset :])
            elif walk.allowed:
                tips[turn] = tree.extend(prompt_ends[turn], context(walk))
        hidden = _extend_hidden(model, tree, cache, hidden, graphs)
    if prefixes:
        prefixes.keep(Computed(tree, graphs.cache(len(tree)) if graphs else cache, hidden))
    return [Answer(*parts) for parts in zip(walks, log_probs, values, strict=True)]


def _extend_hidden(
    model: LanguageModel, tree: TokenTree, cache: Any, hidden: Tensor, graphs: GraphedPasses | None = None
) -> Tensor:
    """The hidden states of all the tree's nodes, given those of the first."""
    if len(tree) <= (start := len(hidden)):
        return hidden
    return torch.cat([hidden, graphs.hidden(tree, start) if graphs else model.hidden(tree, cache, start)])


def _sample_choices(
    model: LanguageModel,
    states: Tensor,
    allowed: Sequence[Sequence[int]],
    generators: Sequence[np.random.Generator],
    temperature: float,
) -> list[tuple[int, float]]:
    """Each state's option, by the Gumbel-max trick, and its log-probability.

    The host waits for the device once. It reads the few logits of a choice in the trie, and only the outcome of a free
    choice, whose `allowed` is the range of the whole vocabulary.
    """
    free = [at for at, tokens in enumerate(allowed) if isinstance(tokens, range)]
    bound = [at for at, tokens in enumerate(allowed) if not isinstance(tokens, range)]
    parts = [model.logits(states[model.indices(bound)], [allowed[at] for at in bound])] if bound else []
    if free:
        logits = model.all_logits(states[model.indices(free)]) / temperature
        parts.append(_on_device(logits, [generators[at] for at in free]).flatten())
    sizes = [len(allowed[at]) for at in bound] + [2] * len(free)
    read = torch.cat(parts).cpu().numpy().astype(np.float64)
    if not np.isfinite(read).all():
        raise FloatingPointError("The model gave a logit that is not finite, so its weights have diverged.")
    own = dict(zip(bound + free, np.split(read, np.cumsum(sizes)[:-1]), strict=True))
    drawn = {at: _on_host(own[at] / temperature, generators[at]) for at in bound}
    drawn |= {at: (int(own[at][0]), float(own[at][1])) for at in free}
    return [drawn[at] for at in range(len(allowed))]


def _on_device(logits: Tensor, generators: Sequence[np.random.Generator]) -> Tensor:
    """[choices, 2] tokens and log-probabilities."""
    noise, source = torch.empty_like(logits), torch.Generator(logits.device)
    for row, generator in zip(noise, generators, strict=True):
        row.exponential_(generator=source.manual_seed(int(generator.integers(1 << 63))))
    log_probs = logits.log_softmax(dim=1)
    tokens = (log_probs - noise.log()).argmax(dim=1, keepdim=True)
    return torch.cat([tokens.float(), log_probs.gather(1, tokens)], dim=1)


def _on_host(logits: Array, generator: np.random.Generator) -> tuple[int, float]:
    option = int(np.argmax(logits + generator.gumbel(size=len(logits))))
    shifted = logits - logits.max()
    return option, float(shifted[option] - math.log(np.exp(shifted).sum()))
