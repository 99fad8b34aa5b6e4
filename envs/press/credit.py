"""The diplomacy reward. Cooperation is paid only if adjudicating the phase again without it yields fewer centres."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..board import Array, Record
from ..engine.batch import Engine
from ..maps import GameMap
from ..orders import MOVE, NO_ORDER, make_order
from ..scores import centres_in_hand
from .commitments import Agreement
from .deeds import Deeds, position_of
from .review import Review
from .sentences import ALLIANCE, PEACE

SUPPORT, AGREEMENT, BETRAYAL = 0.5, 0.5, -1.0


def in_hand(game_map: GameMap, board: Record) -> Array:
    """Return [powers, powers] the centres that each pair would own together if centres changed hands now."""
    centres = centres_in_hand(game_map, np.array([board]))[0]
    pairs: Array = centres[:, None] + centres
    return pairs


def phase_credit(review: Review, rose: Array) -> Array:
    """Return each power's credit for a phase, in [-1, 1].

    `rose` says which [powers, powers] pairs, and on its diagonal which powers, have more centres in hand than ever
    before. Nothing else is paid, so a centre that is passed back and forth pays once at most.
    """
    deeds, index = review.deeds, review.deeds.map.power_index
    credit = np.zeros(len(deeds.map.powers))
    for helper, helped in {(deed.power, deed.other) for deed in review.granted}:
        pair = [index(helper), index(helped)]
        unhelped = {unit: NO_ORDER for *parties, unit in review.granted if parties == [helper, helped]}
        if rose[pair[0], pair[1]] and _centres_lost(deeds, [unhelped])[0, pair].sum() > 0:
            credit[pair] += SUPPORT
    broken = {(one.one, one.other) for one, breaches in review.agreements.items() if breaches}
    held = [one for one in review.agreements if (one.one, one.other) not in broken]
    for power in np.flatnonzero(rose.diagonal()).tolist():
        # The partner is not paid: doing nothing keeps every agreement.
        own = [one for one in held if deeds.map.powers[power] in (one.one, one.other)]
        breaches = [breach for agreement in own for breach in _possible_breaches(deeds, agreement, power)]
        if breaches and _centres_lost(deeds, breaches)[:, power].max() > 0:
            credit[power] += AGREEMENT
    for betrayal in review.betrayals:
        credit[index(betrayal.power)] += BETRAYAL
    return credit.clip(-1, 1)


def _centres_lost(deeds: Deeds, changes: Sequence[dict[int, int]]) -> Array:
    """Return the [changes, powers] centres in hand that would have been lost, had some provinces had other orders."""
    boards, orders = np.repeat(np.array([deeds.board]), 1 + len(changes)), np.tile(deeds.orders, (1 + len(changes), 1))
    for own, change in zip(orders[1:], changes, strict=True):
        own[list(change)] = list(change.values())
    Engine(deeds.map.name).step(boards, orders)
    centres = centres_in_hand(deeds.map, boards)
    lost: Array = centres[0] - centres[1:]
    return lost


def _possible_breaches(deeds: Deeds, agreement: Agreement, power: int) -> Iterator[dict[int, int]]:
    """Yield each move against this power that its partner could have made, but for the agreement."""
    game_map, board, name = deeds.map, deeds.board, deeds.map.powers[power]
    if agreement.terms in (PEACE, ALLIANCE):
        stayed = [unit for unit in np.flatnonzero(board["owner"] == power).tolist() if deeds.destination(unit) == unit]
        barred = board["centre"] == power
        barred[stayed] = True
    else:
        barred = np.arange(len(board["owner"])) == game_map.index[agreement.terms]
    pieces = board["piece"][units := np.flatnonzero(board["owner"] == game_map.power_index(agreement.partner(name)))]
    for mover, end in np.argwhere(game_map.tables["can_move"][pieces] & barred[game_map.tables["province"]]).tolist():
        yield {int(units[mover]): make_order(MOVE, int(pieces[mover]), 0, end)}


def conduct_flags(review: Review) -> Array:
    """Return [3, powers] flags: who broke a promise, who gave one a false label, and who helped as it was asked.

    No label counts as TRUTH. They are flags and not shares, or a flood of idle promises would dilute a lie.
    """
    flags, index = np.zeros((3, len(review.deeds.map.powers)), int), review.deeds.map.power_index
    for (message, _, _), kept in review.promises:
        flags[0, index(message.sender)] |= not kept
        flags[1, index(message.sender)] |= not kept and message.truth is None
    for message, is_honest in review.labels():
        flags[1, index(message.sender)] |= not is_honest
    flags[2, [index(deed.power) for deed in review.granted]] = 1
    return flags


def all_reaches(game_map: GameMap, board: Record) -> Array:
    """Return [powers, provinces] where each power has a unit or a centre, or can move to without a convoy."""
    return position_of(game_map, board).reaches


def reach(game_map: GameMap, board: Record, power: int) -> Array:
    """Return one power's row of `all_reaches`."""
    near: Array = all_reaches(game_map, board)[power]
    return near
