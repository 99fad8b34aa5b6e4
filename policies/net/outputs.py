"""What one forward pass of a board net gives."""

from typing import NamedTuple

from torch import Tensor

from ...envs.board import Array


class Lookahead(NamedTuple):
    """A linear model of each turn's return, given where units stand after this phase. Search asks it in a microsecond.

    A *node* is a province that matters to a turn's power. Its weights are for the marks of `features.mark`.
    """

    first_node: Array  # [turns + 1]
    province: Array  # [nodes]
    unmoved: Tensor  # [turns] the return if every mark stays as it is
    weights: Tensor  # [nodes, MARKS]


class Outputs(NamedTuple):
    """Only the `shared` architecture gives the last two."""

    terms: Tensor  # [options, terms]: each option's logit, and what each relation to earlier orders would add to it
    value: Tensor  # [turns] the discounted return, in the run's reward
    score_logits: Tensor | None = None  # [turns, powers]: their softmax is everyone's expected final score
    lookahead: Lookahead | None = None
