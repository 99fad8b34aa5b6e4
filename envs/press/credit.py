"""The diplomacy reward. Words earn nothing: two powers are paid only for new ground, or for beating a third."""

import numpy as np

from ..board import Array, Record
from ..maps import GameMap
from ..scores import centres_in_hand
from .review import Review

SUPPORT, AGREEMENT, BETRAYAL = 0.5, 0.5, -1.0


def in_hand(game_map: GameMap, board: Record) -> Array:
    """[powers, powers] the centres that each pair would own together if they changed hands now."""
    centres = centres_in_hand(game_map, np.array([board]))[0]
    pairs: Array = centres[:, None] + centres
    return pairs


def phase_credit(review: Review, rose: Array) -> Array:
    """[powers] in [-1, 1]. `rose` says which [powers, powers] pairs now have more centres in hand than ever before."""
    deeds, index = review.deeds, review.deeds.map.power_index
    credit = np.zeros(len(deeds.map.powers))
    for helper, helped, unit in review.granted:
        pair, aim = [index(helper), index(helped)], deeds.aims[unit]
        has_succeeded = not deeds.results[unit] and not deeds.results[aim.mover]
        if has_succeeded and deeds.rivals_for(aim.place) - set(pair):
            credit[pair] += SUPPORT
    broken = {(one.one, one.other) for one, breaches in review.agreements.items() if breaches}
    for one, other in {(one.one, one.other) for one in review.agreements} - broken:
        pair = [index(one), index(other)]
        if rose[pair[0], pair[1]] and are_in_contact(deeds.map, deeds.board, *pair):
            credit[pair] += AGREEMENT
    for betrayal in review.betrayals:
        credit[index(betrayal.power)] += BETRAYAL
    return credit.clip(-1, 1)


def reach(game_map: GameMap, board: Record, power: int) -> Array:
    """[provinces] where the power has a unit or a centre, or can move to without a convoy."""
    units = board["owner"] == power
    near: Array = game_map.tables["can_reach"][board["piece"][units]].any(axis=0) | units | (board["centre"] == power)
    return near


def are_in_contact(game_map: GameMap, board: Record, one: int, other: int) -> bool:
    """Whether they could get in each other's way in this phase."""
    return bool((reach(game_map, board, one) & reach(game_map, board, other)).any())
