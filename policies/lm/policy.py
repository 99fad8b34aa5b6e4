"""The learner's side of the language model: one base model, and a LoRA and a value head for each member."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ...conf.policies import LmConfig
from ...envs.board import Array
from ...envs.turns import Turns
from ..base import Policy, Sampler, Scores, Weights, normalised
from .answers import AnyWalk, Task, choice_rows, retrace
from .model import Adapter, LanguageModel
from .packing import ROOT, TokenTree, footprint, packs
from .sampler import LocalSampler
from .trie import Trie, branch_weights

_FREE_CHOICES_AT_ONCE = 32  # each takes a row of logits as long as the vocabulary


class LmPolicy(Policy):
    def __init__(self, config: LmConfig) -> None:
        self.config = config
        self.model = LanguageModel(config)
        self.device = self.model.device
        self._members: dict[str, Adapter] = {}

    def add_member(self, member: str, seed: int) -> None:
        """Add a LoRA as PEFT would start it: A is random and B is zero, so it plays as the base model does."""
        random = np.random.default_rng(seed)
        weights = {
            name: random.uniform(-1, 1, shape) / np.sqrt(shape[1]) if ".lora_A." in name else np.zeros(shape)
            for name, shape in self.model.shapes.items()
        }
        self._members[member] = self.model.adapter(weights, trainable=True)

    def parameters(self, member: str) -> dict[str, nn.Parameter]:
        return dict(self._members[member])

    def packs(self, turns: Turns, tokens: Array | int = 0) -> list[Array]:
        lengths = np.broadcast_to(tokens, len(turns)).tolist()
        footprints = list(map(footprint, self.model.encoder.segments(turns), lengths))
        return [np.array(pack) for pack in packs(footprints, self.model.pack_tokens)]

    def score(self, member: str, turns: Turns, orders: Array, written: Sequence[Array] = ()) -> Scores:
        model, adapter = self.model, self._members[member]
        segments = model.encoder.segments(turns)
        walks = self._walks(segments, turns, orders, written)
        choices, rows = [choice for own in walks for walk in own for choice in walk.choices], choice_rows(turns, walks)
        model.use(adapter)
        after_prompt, before_choice = self._hidden(segments, walks)
        value = model.value(after_prompt, adapter)
        chosen = model.indices([choice.allowed.index(choice.token) for choice in choices])
        is_free = np.array([isinstance(choice.allowed, range) for choice in choices], bool)
        free, bound = (model.indices(np.flatnonzero(kind)) for kind in (is_free, ~is_free))

        allowed = [choice.allowed for choice in choices if not isinstance(choice.allowed, range)]
        counts = model.indices([len(tokens) for tokens in allowed])
        logits = model.logits(before_choice[bound], allowed) / self.config.temperature
        first_option = counts.cumsum(0) - counts
        scores = Scores.from_logits(logits, model.choice_of_option(allowed), first_option + chosen[bound], rows, value)
        if not len(free):
            return scores
        rest, place = (
            self._free_scores(before_choice[free], chosen[free], rows, value),
            torch.cat([bound, free]).argsort(),
        )
        log_prob, entropy = torch.cat([scores.log_prob, rest.log_prob]), torch.cat([scores.entropy, rest.entropy])
        options = torch.cat([scores.option_log_prob, rest.option_log_prob])
        return Scores(rows, log_prob[place], entropy[place], value, options)

    def texts(self, turns: Turns, orders: Array, written: Sequence[Array] = ()) -> list[list[tuple[str, str]]]:
        segments, decode = self.model.encoder.segments(turns), self.model.encoder.decode
        return [
            [(decode(task.prompt), decode(walk.answer)) for task, walk in zip(tasks, walks, strict=True)]
            for tasks, walks in zip(segments, self._walks(segments, turns, orders, written), strict=True)
        ]

    def option_probs(self, turns: Turns, orders: Array, order_probs: Array) -> Array:
        branches: list[list[float]] = []
        for turn, trie in enumerate(self.model.encoder.tasks(turns)):
            assert isinstance(trie, Trie)
            rows = turns.rows(turn)
            weights = [order_probs[turns.first_option[row] : turns.first_option[row + 1]].tolist() for row in rows]
            branches += branch_weights(trie, orders[rows].tolist(), weights)
        option_choice = np.repeat(np.arange(len(branches)), [len(branch) for branch in branches])
        return normalised(np.concatenate([[], *branches]), option_choice)

    def sampler(self, weights: Weights, temperature: float) -> Sampler:
        return LocalSampler(self.model, self.model.adapter(weights), temperature)

    def _walks(
        self, segments: Sequence[Sequence[Task]], turns: Turns, orders: Array, written: Sequence[Array]
    ) -> list[list[AnyWalk]]:
        """The answers to each turn's tasks, from its tokens if those were kept, and otherwise from its orders."""
        return [
            retrace(tasks, written[turn].tolist())
            if written
            else self.model.encoder.shown(tasks, turns, turn, orders[turns.rows(turn)])
            for turn, tasks in enumerate(segments)
        ]

    def _free_scores(self, hidden: Tensor, chosen: Tensor, rows: Array, value: Tensor) -> Scores:
        """The backward pass computes the logits again, a few rows at a time, so that they are never all kept."""

        def log_softmax(hidden: Tensor) -> Tensor:
            return (self.model.all_logits(hidden) / self.config.temperature).log_softmax(dim=1)

        def part(hidden: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
            log_probs = log_softmax(hidden)
            return log_probs.gather(1, chosen[:, None])[:, 0], -(log_probs.exp() * log_probs).sum(dim=1)

        pairs = zip(hidden.split(_FREE_CHOICES_AT_ONCE), chosen.split(_FREE_CHOICES_AT_ONCE), strict=True)
        parts = [checkpoint(part, *pair, use_reentrant=False, preserve_rng_state=False) for pair in pairs]
        log_prob, entropy = map(torch.cat, zip(*parts, strict=True))
        spread = hidden[:: len(hidden) // _FREE_CHOICES_AT_ONCE + 1]
        return Scores(rows, log_prob, entropy, value, log_softmax(spread).flatten())

    def _hidden(self, segments: Sequence[Sequence[Task]], walks: Sequence[Sequence[AnyWalk]]) -> tuple[Tensor, Tensor]:
        """The hidden states that end each turn's first prompt, and those that precede each choice."""
        if not walks:
            nothing = torch.zeros(0, self.model.width, device=self.device)
            return nothing, nothing
        states: dict[int, Tensor] = {}
        lengths = [sum(len(walk.answer) for walk in own) for own in walks]
        for pack in packs(list(map(footprint, segments, lengths)), self.model.pack_tokens):
            tree = TokenTree()
            nodes = [_add_turn(tree, segments[turn], walks[turn]) for turn in pack]
            wanted = self.model.indices([node for of_turn in nodes for node in of_turn])
            hidden = self.model.hidden(tree).index_select(0, wanted)
            self.trained_tokens += len(tree) * hidden.requires_grad
            states |= zip(pack, hidden.split([len(of_turn) for of_turn in nodes]), strict=True)
        in_order = [states[turn] for turn in range(len(walks))]
        return torch.stack([state[0] for state in in_order]), torch.cat([state[1:] for state in in_order])


def _add_turn(tree: TokenTree, tasks: Sequence[Task], walks: Sequence[AnyWalk]) -> list[int]:
    """Add a turn up to its last choice. Return the node that ends its first prompt, and the one before each choice."""
    nodes = [tree.extend(ROOT, tasks[0].prompt)]
    for task, walk in zip(tasks, walks, strict=True):
        prompt_end, answer = tree.extend(ROOT, task.prompt), walk.answer
        node, added, unseen = prompt_end, 0, range(0)
        for choice in walk.choices:
            if choice.unseen != unseen:
                unseen = choice.unseen
                node, added = tree.extend(prompt_end, answer[: unseen.start]), unseen.stop
            node, added = tree.extend(node, answer[added : choice.offset]), choice.offset
            nodes.append(node)
    return nodes
