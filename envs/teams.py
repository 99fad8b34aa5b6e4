"""Two powers that share a reward and cannot talk. A board's `team` has a bit for each of them."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from .board import NOBODY, Array, is_movement
from .errors import InputError
from .maps import GameMap
from .orders import CONVOY, HOLD, MOVE, MOVE_VIA, SUPPORT_MOVE, destination_of, kind_of, make_order, piece_of
from .scores import sum_of_squares
from .turns import Turns

STANDARD_TEAMS = (("ENGLAND", "FRANCE"), ("AUSTRIA", "ITALY"))

Bot = TypeVar("Bot")


def team_bits(game_map: GameMap, teams: Iterable[Sequence[str]]) -> tuple[int, ...]:
    bits = []
    for team in teams:
        if isinstance(team, str) or len(team) != 2 or len(powers := set(map(game_map.power_index, team))) != 2:
            raise InputError(f"A team is two different powers, and {team!r} is not.")
        if len(game_map.powers) == 2:
            raise InputError(f"The {game_map.name} map has only two powers, so a team would have no rival.")
        bits.append(sum(1 << power for power in powers))
    return tuple(bits)


def members(boards: Array, powers: int) -> Array:
    """[boards, powers] who is in each board's team."""
    found: Array = boards["team"][:, None] >> np.arange(powers) & 1 == 1
    return found


def member_at(boards: Array, powers: int, number: Array) -> Array:
    """[boards] the first of each team's two powers where `number` is even, and the second where it is odd."""
    power: Array = np.nonzero(members(boards, powers))[1].reshape(-1, 2)[np.arange(len(boards)), number % 2]
    return power


def allies(turns: Turns) -> Array:
    """[turns] each power's ally, or NOBODY."""
    team = members(turns.views, len(turns.map.powers))[turns.view_index]
    is_self = np.arange(team.shape[1]) == turns.power[:, None]
    return np.where((team & is_self).any(axis=1), (team & ~is_self).argmax(axis=1), NOBODY)


def shared(values: Array, boards: Array) -> Array:
    """[boards, powers, ...] values, in which both powers of a team have the mean of their two."""
    if not boards["team"].any():
        return values
    team = members(boards, values.shape[1]).reshape(*values.shape[:2], *[1] * (values.ndim - 2))
    return np.where(team, (values * team).sum(axis=1, keepdims=True) / 2, values)


def team_scores(centres: Array, winner: Array, team: Array) -> Array:
    """[games] the sum-of-squares score of a [games, powers] `team`, as if each ally had their geometric mean.

    The plain sum of their two scores grows when one ally eats the other, and this falls. For the same reason an ally's
    solo counts only by its centres. A rival's solo leaves the team nothing.
    """
    evened = np.where(team, np.sqrt(centres.prod(axis=1, where=team, keepdims=True)), centres)
    rival = np.where(team[np.arange(len(team)), winner], NOBODY, winner)
    scores: Array = sum_of_squares(evened, rival).sum(axis=1, where=team)
    return scores


def loyal(choose: Callable[[Bot, Turns], Array]) -> Callable[[Bot, Turns], Array]:
    """In a team, a bot plans as though its ally's centres were its own, and holds where it would attack its ally."""

    @functools.wraps(choose)
    def as_ally(self: Bot, turns: Turns) -> Array:
        if not turns.views["team"].any():
            return choose(self, turns)
        ally, views = allies(turns), turns.views.take(turns.view_index)
        plans = ((ally != NOBODY) & is_movement(views["phase"]))[:, None]
        units, centres = (plans & (views[field] == ally[:, None]) for field in ("owner", "centre"))
        views["owner"][units] = NOBODY
        views["centre"] = np.where(centres, turns.power[:, None], views["centre"])
        orders = choose(self, replace(turns, views=views, view_index=np.arange(len(turns))))
        is_theirs = (units | centres)[turns.turn_of_row, turns.map.tables["province"][destination_of(orders)]]
        is_attack = is_theirs & np.isin(kind_of(orders), (MOVE, MOVE_VIA, SUPPORT_MOVE, CONVOY))
        return np.where(is_attack, make_order(HOLD, piece_of(orders)), orders)

    return as_ally
