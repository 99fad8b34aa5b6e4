"""What a net sees of a turn. No feature names a power or a place, so they mean the same on every map."""

from typing import NamedTuple

import numpy as np

from .board import (
    FALL_MOVES,
    FIRST_YEAR,
    MAX_LOCATIONS,
    MAX_POWERS,
    NOBODY,
    PHASES_PER_YEAR,
    Array,
    Record,
    is_fleet,
    make_piece,
)
from .compiled import inlined, kernel
from .maps import FAR
from .turns import Turns

BOARD_FEATURES, SEAT_FEATURES, SUMMARY_FEATURES = 18, 20, 14
OWN_COLUMNS = [0, 1, 4]  # the seat features that mark the power's armies, fleets and centres
YEARS_PLAYED = SUMMARY_FEATURES - 1  # the column of the summary that holds them

CROWD = 3  # counts of neighbouring units are divided by this
PULL = np.append(0.5 ** np.arange(FAR), 0).astype(np.float32)  # of a centre that is so many moves away


class Observation(NamedTuple):
    """Float32 arrays with values in [-1, 1]."""

    board: Array  # [views, provinces, BOARD_FEATURES], the same for every power that shares the view
    seat: Array  # [turns, provinces, SEAT_FEATURES], as the turn's power sees each province
    summary: Array  # [turns, SUMMARY_FEATURES]


@inlined
def take_census(tables: Record, view: Record, reach: Array, centres: Array, units: Array) -> None:
    """Count each power's centres, its units, and how many of them can reach each province."""
    reach[:], centres[:], units[:] = 0, 0, 0
    for province in range(tables.provinces):
        if view.centre[province] != NOBODY:
            centres[view.centre[province]] += 1
        power, piece = view.owner[province], view.piece[province]
        if power != NOBODY:
            units[power] += 1
            for step in range(tables.reach_count[piece]):
                reach[tables.reach[piece, step], power] += 1


@inlined
def rivals(tables: Record, counts: Array, power: int) -> tuple[int, int]:
    """The largest count among the other powers, and their total."""
    most, total = 0, 0
    for other in range(tables.powers):
        count = counts[other] * (other != power)
        most, total = max(most, count), total + count
    return most, total


@inlined
def share(count: float, whole: float) -> float:
    return max(-1.0, min(count / whole, 1.0))


@inlined
def describe_province(tables: Record, view: Record, province: int, reach: Array, centres: Array, out: Array) -> None:
    owner, holder = view.owner[province], view.centre[province]
    occupied, owned = owner != NOBODY, holder != NOBODY
    most, total = rivals(tables, reach[province], owner)
    out[0] = occupied and not is_fleet(view.piece[province])
    out[1] = occupied and is_fleet(view.piece[province])
    out[2] = tables.is_centre[province]
    out[3] = owned
    out[4] = owned and owner == holder
    out[5] = tables.is_centre[province] and occupied and owner != holder
    out[6] = owned and tables.home[province] == holder
    out[7] = tables.sea[province] != 0
    out[8] = tables.can_stand[make_piece(province, 0)] and tables.shore[province] != 0
    out[9] = share(centres[owner], tables.centres_to_win) if occupied else 0.0
    out[10] = share(centres[holder], tables.centres_to_win) if owned else 0.0
    out[11] = share(reach[province, owner], CROWD) if occupied else 0.0
    out[12] = share(most, CROWD)
    out[13] = share(total, 2 * CROWD)
    out[14] = occupied and total > 0
    out[15] = view.dislodged_owner[province] != NOBODY
    out[16] = view.hidden[province]
    out[17] = view.phase >= FALL_MOVES


@inlined
def describe_stake(tables: Record, view: Record, province: int, me: int, reach: Array, out: Array) -> None:
    owner, mine = view.owner[province], view.centre[province] == me
    is_prize = tables.is_centre[province] and not mine
    friends = reach[province, me]
    most, total = rivals(tables, reach[province], me)
    out[0] = owner == me and not is_fleet(view.piece[province])
    out[1] = owner == me and is_fleet(view.piece[province])
    out[2] = owner != me and owner != NOBODY
    out[3] = view.dislodged_owner[province] == me
    out[4] = mine
    out[5] = is_prize
    out[6] = is_prize and owner == NOBODY
    out[7] = is_prize and owner == me
    out[8] = mine and total > 0
    out[9] = mine and (tables.build_anywhere or tables.home[province] == me)
    out[10] = friends > 0
    out[11] = friends > 1
    out[12] = total > 0
    out[13] = most > 1
    out[14] = share(friends - most, CROWD)
    out[15] = share(total, 2 * CROWD)


@inlined
def _describe_pull(tables: Record, view: Record, me: int, prizes: Array, out: Array) -> None:
    """How near an army, and a fleet, in each province is to the centres that the power lacks."""
    count = 0
    for province in range(tables.provinces):
        prizes[count] = province
        count += tables.is_centre[province] and view.centre[province] != me
    for piece in range(2 * tables.locations):
        if tables.can_stand[piece]:
            nearest, pull = FAR, np.float32(0)
            for prize in range(count):
                distance = tables.distance[piece, prizes[prize]]
                nearest, pull = min(nearest, distance), pull + PULL[distance]
            province, column = tables.province[piece // 2], 16 + 2 * is_fleet(piece)
            out[province, column] = max(out[province, column], 1 - min(nearest, 6) / 6)
            out[province, column + 1] = max(out[province, column + 1], share(float(pull), 4))


@inlined
def summarise(tables: Record, view: Record, me: int, centres: Array, units: Array, out: Array) -> None:
    out[view.phase] = 1
    out[PHASES_PER_YEAR] = share(centres[me], tables.centres_to_win)
    out[PHASES_PER_YEAR + 1] = share(units[me], tables.centres_to_win)
    out[PHASES_PER_YEAR + 2] = share(centres[me] - units[me], CROWD)
    out[PHASES_PER_YEAR + 3] = share(rivals(tables, centres, me)[0], tables.centres_to_win)
    out[PHASES_PER_YEAR + 4] = share(rivals(tables, units, me)[1], 2 * tables.centres_to_win)
    out[PHASES_PER_YEAR + 5] = view.year == FIRST_YEAR
    taking, losing = 0, 0
    for province in range(tables.provinces):
        owner, mine = view.owner[province], view.centre[province] == me
        taking += tables.is_centre[province] and owner == me and not mine
        losing += mine and owner != me and owner != NOBODY
    out[PHASES_PER_YEAR + 6] = share(taking, 2 * CROWD)
    out[PHASES_PER_YEAR + 7] = share(losing, 2 * CROWD)
    out[YEARS_PLAYED] = share(view.year - FIRST_YEAR, 40)


@kernel
def _observe(tables: Record, views: Array, view_index: Array, power: Array, out: Observation) -> None:
    reach = np.empty((MAX_LOCATIONS, MAX_POWERS), np.int64)
    centres, units = np.empty(MAX_POWERS, np.int64), np.empty(MAX_POWERS, np.int64)
    prizes = np.empty(MAX_LOCATIONS + 1, np.int64)
    for turn in range(len(power)):
        index, me = view_index[turn], power[turn]
        view = views[index]
        if turn == 0 or index != view_index[turn - 1]:
            take_census(tables, view, reach, centres, units)
            for province in range(tables.provinces):
                describe_province(tables, view, province, reach, centres, out.board[index, province])
        for province in range(tables.provinces):
            describe_stake(tables, view, province, me, reach, out.seat[turn, province])
        _describe_pull(tables, view, me, prizes, out.seat[turn])
        summarise(tables, view, me, centres, units, out.summary[turn])


def observe(turns: Turns) -> Observation:
    provinces = turns.map.provinces
    observation = Observation(
        np.zeros((len(turns.views), provinces, BOARD_FEATURES), np.float32),
        np.zeros((len(turns), provinces, SEAT_FEATURES), np.float32),
        np.zeros((len(turns), SUMMARY_FEATURES), np.float32),
    )
    _observe(turns.map.tables, turns.views, turns.view_index, turns.power, observation)
    return observation
