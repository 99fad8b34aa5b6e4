"""What both policies have in common: a decision is a sequence of masked choices.

A *choice* picks one of at least two allowed options: an order for the board net, a token for the language model.
Each belongs to a row of `Turns`, and they come in row order. A row may have none.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from ..envs.board import Array
from ..envs.press.messages import Speech
from ..envs.rng import Draw, fold_in
from ..envs.turns import Turns


class Lookahead(NamedTuple):
    """A linear model of each turn's return, given where units stand after this phase. It is cheap enough for search.

    A *node* is a province that matters to a turn's power. It has a weight for each *mark*, or kind of unit that may
    stand there: the power's army, its fleet, a rival's unit, or a dislodged one (see `net.features.mark`).
    """

    first_node: Array  # [turns + 1]
    province: Array  # [nodes]
    unmoved: Tensor  # [turns] the return if every mark stays as it is
    weights: Tensor  # [nodes, MARKS]


class Outputs(NamedTuple):
    """What one pass of a board net gives. Only the `shared` architecture has the last two fields."""

    terms: Tensor  # [options, terms]: each option's logit, and what each relation to earlier orders would add to it
    value: Tensor  # [turns] the discounted return, in the run's reward
    score_logits: Tensor | None = None  # [turns, powers]: their softmax is everyone's expected final score
    lookahead: Lookahead | None = None


Weights: TypeAlias = dict[str, Array]  # all that training changes in one member, in float32


@dataclass(frozen=True)
class Decisions:
    """What a sampler did with a batch of turns."""

    orders: Array  # [rows]
    choice_row: Array  # [choices]
    log_prob: Array  # [choices] float32
    value: Array  # [turns] float32; NaN from a sampler without a value head
    tokens: Array | int = 0  # [turns] the length of a language model's answer
    written: Array = field(default_factory=lambda: np.zeros(0, np.int32))  # [choices] the tokens, where kept
    invalid: Array | bool = False  # [rows] a free answer gave it no legal order, so it got its default
    said: tuple[Speech, ...] = ()  # [turns] in a round of press, where `orders` mean nothing
    forecast: Array | float = np.nan  # [turns] the expected final score, from a net that has that head

    @staticmethod
    def given(turns: Turns, orders: Array, invalid: Array | bool = False, said: tuple[Speech, ...] = ()) -> "Decisions":
        """Orders or messages that no policy of ours sampled, and so have no choices or values."""
        none, value, tokens = np.zeros(0, np.int64), np.full(len(turns), np.nan), np.zeros(len(turns), np.int64)
        return Decisions(orders, none, none.astype(np.float32), value, tokens, invalid=invalid, said=said)


@dataclass(frozen=True)
class Scores:
    """The learner's log-probabilities and values for given orders. Its choices match the sampler's one for one."""

    choice_row: Array  # [choices]
    log_prob: Tensor  # [choices]
    entropy: Tensor  # [choices]
    value: Tensor  # [turns]
    option_log_prob: Tensor  # [options] of all that the choices allowed; for free answers, of a few choices
    option_choice: Tensor | None = None  # [options] the choice of each, where they are all that the choices allowed
    outputs: Outputs | None = None  # of a board net's pass, for the losses of its other heads

    @staticmethod
    def from_logits(
        logits: Tensor, option_choice: Tensor, chosen: Tensor, choice_row: Array, value: Tensor
    ) -> "Scores":
        """A softmax over each choice's options. `logits` include the temperature, and `chosen` indexes them."""
        zeros = logits.new_zeros(len(chosen))
        peak = zeros.scatter_reduce(0, option_choice, logits.detach(), "amax", include_self=False)
        shifted = logits - peak.index_select(0, option_choice)
        log_total = zeros.index_add(0, option_choice, shifted.exp()).log()
        log_probs = shifted - log_total.index_select(0, option_choice)
        entropy = zeros.index_add(0, option_choice, -log_probs.exp() * log_probs)
        return Scores(choice_row, log_probs.index_select(0, chosen), entropy, value, log_probs, option_choice)


class Sampler(Protocol):
    """Plays with one fixed set of weights."""

    def sample(self, turns: Turns) -> Decisions: ...

    def choose(self, turns: Turns) -> Array:
        return self.sample(turns).orders


class Talker(Sampler):
    """A sampler that answers a round of press with messages."""

    def say(self, turns: Turns) -> Decisions:
        rounds = np.array([briefing.round for briefing in turns.briefings])
        return self.sample(replace(turns, seed=fold_in(turns.seed, Draw.SPEECH + rounds)))

    def speak(self, turns: Turns) -> Sequence[Speech]:
        return self.say(turns).said


class Policy(Protocol):
    """The learner's side of a policy: any number of named members of one architecture."""

    device: torch.device
    trained_tokens: int = 0  # that a language model has computed with gradients, a shared prefix counting once

    def add_member(self, member: str, seed: int) -> None:
        """Create a member with fresh weights that the seed fixes."""

    def parameters(self, member: str) -> dict[str, nn.Parameter]:
        """What training changes. The names are the same for every member, and are the keys of `Weights`."""

    def packs(self, turns: Turns, tokens: Array | int = 0) -> Sequence[Array]:
        """The turns' indices, in parts that each fit in memory. `tokens` are their answers' lengths, if known."""

    def score(self, member: str, turns: Turns, orders: Array, written: Sequence[Array] = ()) -> Scores:
        """Score one order per row, or the tokens `written` in each turn, its rounds of press included.

        A turn with no rows still gets a value.
        """

    def texts(self, turns: Turns, orders: Array, written: Sequence[Array] = ()) -> list[list[tuple[str, str]]]:
        """Each turn's prompts and answers, those of its rounds of press first. Only a language model has any."""
        return [[] for _ in range(len(turns))]

    def option_probs(self, turns: Turns, orders: Array, order_probs: Array) -> Array:
        """Turn weights of the turns' legal orders into probabilities that match `Scores.option_log_prob`.

        A choice whose options all have no weight gets zeros.
        """

    def sampler(self, weights: Weights, temperature: float) -> Sampler:
        """A sampler in this thread, which shares what it can with the policy."""


def normalised(weights: Array, option_choice: Array) -> Array:
    """[options] weights, scaled to add up to 1 within each choice that has any."""
    probs: Array = weights / np.maximum(np.bincount(option_choice, weights), np.finfo(float).tiny)[option_choice]
    return probs


def get_weights(policy: Policy, member: str) -> Weights:
    return {name: tensor.detach().float().cpu().numpy().copy() for name, tensor in policy.parameters(member).items()}


@torch.no_grad()
def set_weights(policy: Policy, member: str, weights: Weights) -> None:
    for name, tensor in policy.parameters(member).items():
        tensor.copy_(torch.tensor(weights[name]))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
