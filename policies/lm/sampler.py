"""Sampling with PyTorch. Each forward pass takes every turn of a pack from one branch of its trie to the next."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...conf.language_model import COLDEST_LM, LmConfig
from ...envs.turns import Turns
from ..base import Decisions, Sampler, Talker, Weights
from .answers import Answer, Task, decisions
from .cache import new_cache
from .drawing import draw
from .model import Adapter, LanguageModel
from .packing import ROOT, TokenTree, packs
from .prefixes import Computed, PrefixCache

_PACKS = 4  # to a tree: each pass reads all the weights, and sampling keeps no activations
_MOST_TOKENS = 12_288  # for which a whole mask can take 600 MB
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


@torch.no_grad()
def answer(
    model: LanguageModel,
    adapter: Adapter | None,
    tasks: Sequence[Task],
    seeds: Sequence[int],
    temperature: float,
    prefixes: PrefixCache | None = None,
) -> list[Answer]:
    """A turn's draws come from its own seed, whatever it is batched with."""
    model.use(adapter)
    answers: dict[int, Answer] = {}
    budget = model.pack_tokens
    for pack in packs(tasks, max(budget, min(_PACKS * budget, _MOST_TOKENS))):
        found = _sample_pack(model, adapter, [tasks[i] for i in pack], [seeds[i] for i in pack], temperature, prefixes)
        answers |= zip(pack, found, strict=True)
    return [answers[turn] for turn in range(len(tasks))]


def _sample_pack(
    model: LanguageModel,
    adapter: Adapter | None,
    tasks: list[Task],
    seeds: list[int],
    temperature: float,
    prefixes: PrefixCache | None,
) -> list[Answer]:
    known = prefixes.begin([task.prompt for task in tasks]) if prefixes else None
    tree, cache, hidden = known or (TokenTree(), new_cache(), torch.zeros(0, model.width, device=model.device))
    walks = [task.begin() for task in tasks]
    generators = [np.random.default_rng(seed) for seed in seeds]
    log_probs: list[list[float]] = [[] for _ in walks]

    prompt_ends = [tree.extend(ROOT, task.prompt) for task in tasks]
    tips = {turn: tree.extend(prompt_ends[turn], walk.answer) for turn, walk in enumerate(walks) if walk.allowed}
    hidden = _caught_up(model, tree, cache, hidden)
    values = (
        [math.nan] * len(walks)
        if adapter is None
        else model.value(hidden[model.indices(prompt_ends)], adapter).tolist()
    )

    while tips:
        allowed, own = [walks[turn].allowed for turn in tips], [generators[turn] for turn in tips]
        drawn = draw(model, hidden[model.indices(list(tips.values()))], allowed, own, temperature)
        for turn, (option, log_prob) in zip(list(tips), drawn, strict=True):
            walk, tip = walks[turn], tips.pop(turn)
            log_probs[turn].append(log_prob)
            walk.take(walk.allowed[option])
            if walk.allowed:
                tips[turn] = tree.extend(tip, walk.answer[walk.choices[-1].offset :])
        hidden = _caught_up(model, tree, cache, hidden)
    if prefixes:
        prefixes.keep(Computed(tree, cache, hidden))
    return [Answer(*parts) for parts in zip(walks, log_probs, values, strict=True)]


def _caught_up(model: LanguageModel, tree: TokenTree, cache: Any, hidden: torch.Tensor) -> torch.Tensor:
    """The hidden states of all the tree's nodes, given those of the first."""
    return torch.cat([hidden, model.hidden(tree, cache, len(hidden))]) if len(tree) > len(hidden) else hidden
