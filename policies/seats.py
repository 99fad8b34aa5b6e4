"""Several players that act as one, each for its own powers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..envs.board import NOBODY, Array
from ..envs.press.messages import Speech
from ..envs.press.phase import Speaker
from ..envs.teams import allies
from ..envs.turns import Player, Turns


def with_seats(player: Player, fixed: Mapping[str, Player]) -> Player:
    """Give the powers in `fixed` to their own players. Case does not matter, and a power not on the map is ignored."""
    return _Seats(player, {power.upper(): own for power, own in fixed.items()}) if fixed else player


def against_rivals(ally: Player, rivals: Player) -> Player:
    """One player for the powers of each game's team, and another for the rest."""
    return _Sides(ally, {"": rivals})


@dataclass(frozen=True)
class _Seats:
    player: Player
    fixed: Mapping[str, Player]

    @property
    def needs_history(self) -> bool:
        return any(getattr(player, "needs_history", False) for player in (self.player, *self.fixed.values()))

    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        for player, is_own in self._shares(turns):
            orders[is_own[turns.turn_of_row]] = player.choose(turns.take(np.flatnonzero(is_own)))
        return orders

    def speak(self, turns: Turns) -> list[Speech]:
        said: dict[int, Speech] = {}
        for player, is_own in self._shares(turns):
            if isinstance(player, Speaker):
                index = np.flatnonzero(is_own)
                said |= zip(index.tolist(), player.speak(turns.take(index)), strict=True)
        return [said.get(turn, Speech()) for turn in range(len(turns))]

    def _shares(self, turns: Turns) -> Iterator[tuple[Player, Array]]:
        """Each player that has turns, with a [turns] mask of its own."""
        players = self._players(turns)
        for player in {id(player): player for player in players}.values():
            yield player, np.array([one is player for one in players])

    def _players(self, turns: Turns) -> list[Player]:
        return [self.fixed.get(turns.map.powers[power], self.player) for power in turns.power]


class _Sides(_Seats):
    def _players(self, turns: Turns) -> list[Player]:
        (rivals,) = self.fixed.values()
        return [rivals if ally == NOBODY else self.player for ally in allies(turns)]
