"""An agent's candidate turns with their probabilities and values, for people to read."""

from dataclasses import dataclass

import numpy as np

from ...envs.board import Array
from ...envs.maps import GameMap
from ...envs.notation import orders_text
from ...envs.turns import Player, Turns
from ..net.policy import NetSampler
from ..net.shared import SharedNet
from .one_turn import OneTurnGame, SearchPlayer, draw_picks, forecasts

_POLICY_DRAWS, _VALUE_DRAWS = 64, 16


@dataclass(frozen=True)
class Candidate:
    orders: list[str]
    probability: float  # that the agent plays it; for a net without search, its share of 64 draws
    value: float | None  # the expected final score, or the return for a net without that head


@dataclass(frozen=True)
class Advice:
    candidates: list[Candidate]  # the likeliest first; none if the power has nothing to order
    values: dict[str, float] | None  # each power's expected final score, if the candidates are played at those odds


def position_values(player: Player, game_map: GameMap, boards: Array) -> Array | None:
    """[boards, powers] expected final scores, or None if the player has no net that forecasts them."""
    net = getattr(player, "net", None)
    return forecasts(net, game_map, boards) if isinstance(net, SharedNet) else None


def advise(player: Player, turns: Turns) -> Advice:
    """`turns` holds one turn, or none. Without a net, or under fog, the one candidate is what the player orders.

    Where there are candidates to value, the position's values are read from the same boards after the turn. The net's
    forecast for the board before the turn is another estimate, which need not agree with them.
    """
    if not len(turns):
        return Advice([], None)
    view = turns.views.take(turns.view_index)

    def by_power(scores: Array | None) -> dict[str, float] | None:
        return None if scores is None else dict(zip(turns.map.powers, scores.ravel().tolist(), strict=True))

    if isinstance(player, SearchPlayer):
        game, (mix, _) = player.search(turns)
    elif isinstance(player, NetSampler) and not view["hidden"].any():
        game = OneTurnGame.around(turns, player.net, player.temperature, _POLICY_DRAWS)
        mix = game.candidates.prior
    else:
        only = Candidate(orders_text(turns.map, view["phase"][0], player.choose(turns)), 1.0, None)
        return Advice([only], by_power(position_values(player, turns.map, view)))
    (own,), wanted = game.own, np.zeros(mix.shape, bool)
    wanted[own] = mix[own] > 0
    draws, values = draw_picks(game, mix, _VALUE_DRAWS), None
    if isinstance(game.net, SharedNet):
        scores = np.zeros((mix.shape[1], len(turns.map.powers)))
        after = [forecasts(game.net, turns.map, game.boards_after(picks, wanted)) for picks in draws]
        scores[wanted[own]] = np.mean(after, axis=0)
        value, values = scores[:, turns.power[0]], by_power(mix[own] @ scores)
    else:
        value = np.mean([game.net_payoffs(picks, wanted)[own] for picks in draws], axis=0)
    likeliest = sorted(np.flatnonzero(wanted[own]), key=lambda one: (-mix[own, one], -value[one]))
    candidates = [
        Candidate(
            orders_text(turns.map, view["phase"][0], game.orders(np.array([one]))),
            float(mix[own, one]),
            float(value[one]),
        )
        for one in likeliest
    ]
    return Advice(candidates, values)
