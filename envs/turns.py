"""A batch of turns: what each power sees, and the orders it may give. Every agent plays from this alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from .board import WINTER, Array
from .compiled import inlined
from .maps import GameMap
from .orders import BUILD, DISBAND, HOLD, kind_of


class TurnArrays(NamedTuple):
    """The arrays of `Turns`, in the form that a kernel can take."""

    views: Array
    view_index: Array
    power: Array
    seed: Array
    quota: Array
    first_row: Array
    province: Array
    first_option: Array
    options: Array


@dataclass(frozen=True)
class Turns:
    """One power's turn has a *row* for each unit or build site, by province, and each row has its legal *options*.

    A turn gives one order for each row, in row order. In winter a site may be waived and a unit kept (a hold), and
    `within_quota` says which options the turn's earlier orders leave open.
    """

    map: GameMap
    views: Array  # [views] boards; without fog the powers of a game share one
    view_index: Array  # [turns] index into `views`
    power: Array  # [turns]
    seed: Array  # [turns] for the agent's random choices
    quota: Array  # [turns] in winter, the builds allowed (above 0) or the disbands owed (below 0)
    first_row: Array  # [turns + 1]
    province: Array  # [rows]
    first_option: Array  # [rows + 1]
    options: Array  # [options] orders
    # The rules only carry these two for the layers above them, so they do not import their types.
    briefings: tuple[Any, ...] = ()  # [turns] a `press.parley.Briefing` each, in a game with press
    histories: tuple[Any, ...] = ()  # [turns] a `history.History` each, for a player whose `needs_history` is true

    def __len__(self) -> int:
        return len(self.power)

    @cached_property
    def turn_of_row(self) -> Array:
        return np.repeat(np.arange(len(self)), np.diff(self.first_row))

    @property
    def arrays(self) -> TurnArrays:
        return TurnArrays(*(getattr(self, name) for name in TurnArrays._fields))

    def rows(self, turn: int) -> range:
        return range(self.first_row[turn], self.first_row[turn + 1])

    def options_of(self, row: int) -> Array:
        return self.options[self.first_option[row] : self.first_option[row + 1]]

    def take(self, index: Array) -> "Turns":
        row_counts, option_counts = np.diff(self.first_row), np.diff(self.first_option)
        rows = spans(row_counts, index)
        return replace(
            self,
            **{name: getattr(self, name)[index] for name in ("view_index", "power", "seed", "quota")},
            first_row=np.append(0, np.cumsum(row_counts[index])),
            province=self.province[rows],
            first_option=np.append(0, np.cumsum(option_counts[rows])),
            options=self.options[spans(option_counts, rows)],
            briefings=self.briefings and tuple(self.briefings[turn] for turn in index),
            histories=self.histories and tuple(self.histories[turn] for turn in index),
        )


def without_rows(turns: Turns) -> Turns:
    """The same positions with nothing to order, so that a policy only values them."""
    return replace(
        turns,
        first_row=np.zeros_like(turns.first_row),
        province=turns.province[:0],
        first_option=turns.first_option[:1],
        options=turns.options[:0],
    )


def spans(sizes: Array, index: Array) -> Array:
    """The positions of the chosen spans' elements, in an array that holds all spans end to end."""
    starts, taken = (np.cumsum(sizes) - sizes)[index], sizes[index]
    positions: Array = np.repeat(starts - (np.cumsum(taken) - taken), taken) + np.arange(taken.sum())
    return positions


class Player(Protocol):
    """Anything that plays batches of turns: a bot, the board net, a language model."""

    def choose(self, turns: Turns) -> Array:
        """One legal order for each row, within each turn's quota. The turns' seeds fix any randomness."""


@inlined
def within_quota(order: int, phase: int, quota: int, rows_left: int) -> bool:
    """Whether an order is open, given what remains of the quota and the rows left, this one included."""
    if phase != WINTER:
        return True
    kind = kind_of(order)
    if kind == BUILD:
        return quota > 0
    if kind == DISBAND:
        return quota < 0
    if kind == HOLD:
        return -quota < rows_left
    return True


@inlined
def quota_after(order: int, quota: int) -> int:
    """What remains of a winter's quota once the order is given."""
    kind = kind_of(order)
    if kind == BUILD:
        return quota - 1
    if kind == DISBAND and quota < 0:
        return quota + 1
    return quota
