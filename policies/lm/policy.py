"""The learner's side of the language model: one base model, and a LoRA and a value head for each member."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from conf.language_model import LmConfig
from envs.board import Array
from envs.turns import Turns
from policies.base import Policy, Scores
from policies.lm.model import Adapter, LanguageModel
from policies.lm.packing import ROOT, TokenTree, packs
from policies.lm.trie import Walk, choice_rows, walk_orders


class LmPolicy(Policy):
    def __init__(self, config: LmConfig) -> None:
        self.config = config
        self.model = LanguageModel(config)
        self.device = self.model.device
        self._members: dict[str, Adapter] = {}

    def add_member(self, member: str, seed: int) -> None:
        """It starts as PEFT would start it: A is random and B is zero, so it plays as the base model does."""
        random = np.random.default_rng(seed)
        weights = {
            name: random.uniform(-1, 1, shape) / np.sqrt(shape[1]) if ".lora_A." in name else np.zeros(shape)
            for name, shape in self.model.shapes.items()
        }
        self._members[member] = self.model.adapter(weights, trainable=True)

    def parameters(self, member: str) -> dict[str, nn.Parameter]:
        return dict(self._members[member])

    def score(self, member: str | None, turns: Turns, orders: Array) -> Scores:
        """The base model has no value head, and its values are 0."""
        model, adapter = self.model, None if member is None else self._members[member]
        tries = model.encoder.tries(turns)
        walks = [walk_orders(trie, orders[turns.rows(turn)].tolist()) for turn, trie in enumerate(tries)]
        choices = [choice for walk in walks for choice in walk.choices]
        model.use(adapter)
        after_prompt, before_choice = self._hidden(walks)

        allowed = [choice.allowed for choice in choices]
        counts = model.indices([len(tokens) for tokens in allowed])
        chosen = counts.cumsum(0) - counts + model.indices([choice.allowed.index(choice.token) for choice in choices])
        return Scores.from_logits(
            model.logits(before_choice, allowed) / self.config.temperature,
            torch.repeat_interleave(counts),
            chosen,
            np.array(choice_rows(walks), np.int64),
            torch.zeros(len(turns), device=self.device) if adapter is None else model.value(after_prompt, adapter),
        )

    def _hidden(self, walks: Sequence[Walk]) -> tuple[Tensor, Tensor]:
        """The hidden states that end each prompt, and those that precede each choice."""
        if not walks:
            nothing = torch.zeros(0, self.model.width, device=self.device)
            return nothing, nothing
        states: dict[int, Tensor] = {}
        for pack in packs([walk.trie for walk in walks], self.config.pack_tokens):
            tree = TokenTree()
            nodes = [_plant(tree, walks[turn]) for turn in pack]
            wanted = self.model.indices([node for of_turn in nodes for node in of_turn])
            hidden = self.model.hidden(tree).index_select(0, wanted)
            states |= zip(pack, hidden.split([len(of_turn) for of_turn in nodes]), strict=True)
        in_order = [states[turn] for turn in range(len(walks))]
        return torch.stack([state[0] for state in in_order]), torch.cat([state[1:] for state in in_order])


def _plant(tree: TokenTree, walk: Walk) -> list[int]:
    """The node that ends the prompt, then the one before each choice. Nothing needs the tokens after the last."""
    nodes, planted = [tree.extend(ROOT, walk.trie.prompt)], 0
    for choice in walk.choices:
        nodes.append(tree.extend(nodes[-1], walk.answer[planted : choice.offset]))
        planted = choice.offset
    return nodes
