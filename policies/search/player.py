"""`search:AGENT`: a board net that solves each turn as a game of its own before it orders."""

import functools

import numpy as np

from ...conf.search import SearchSettings
from ...envs.board import Array
from ...envs.rng import Draw
from ...envs.turns import Turns
from ..net.policy import Net
from .one_turn import OneTurnGame, Solution, anchored, pick, solve

_CANDIDATES_AT_ONCE = 1 << 12  # of all the turns in a batch, which bounds its memory
_WHOLE_NET_SHARE = 0.3  # of a finalist's value; the rest is the lookahead's, which had more draws


class SearchPlayer:
    def __init__(self, net: Net, settings: SearchSettings) -> None:
        self.net, self.settings = net, settings

    def choose(self, turns: Turns) -> Array:
        orders = []
        for index in np.array_split(
            np.arange(len(turns)), len(turns) * self.settings.candidates // _CANDIDATES_AT_ONCE + 1
        ):
            part = turns.take(index)
            game, solution = self.search(part)
            orders.append(game.orders(pick(solution.mix[game.own], part.seed)))
        return np.concatenate(orders)

    def search(self, turns: Turns) -> tuple[OneTurnGame, Solution]:
        settings = self.settings
        game = OneTurnGame.around(
            turns, self.net, settings.temperature, settings.candidates, settings.rival_temperature
        )
        prior = game.candidates.prior
        payoffs = (
            game.lookahead_payoffs if game.outputs.lookahead else functools.partial(game.net_payoffs, wanted=prior > 0)
        )
        solution = solve(prior, payoffs, game.everyone.seed, settings.iterations, settings.anchor)
        return game, self._answer(game, solution) if settings.anchor else solution

    def _answer(self, game: OneTurnGame, solution: Solution) -> Solution:
        """Replace the searcher's own mix by a bolder reply to the others' mixes."""
        settings, prior, (mix, value) = self.settings, game.candidates.prior, solution
        own, anchor = np.isin(np.arange(len(prior)), game.own)[:, None], min(settings.anchor, settings.own_anchor)
        if settings.draws:
            merit = np.where(prior > 0, value + anchor * np.log(prior.clip(1e-9)), -np.inf)
            rank = np.argsort(np.argsort(-merit, axis=1, kind="stable"), axis=1)
            finalists = own & (prior > 0) & (rank < settings.finalists)
            payoffs = [game.net_payoffs(picks, finalists) for picks in draw_picks(game, mix, settings.draws)]
            value = value + _WHOLE_NET_SHARE * (np.mean(payoffs, axis=0) - value)
            prior = np.where(own, prior * finalists, prior)
        return Solution(np.where(own, anchored(prior, value, anchor), mix), value)


def draw_picks(game: OneTurnGame, mix: Array, draws: int) -> list[Array]:
    """For each draw, [turns] the candidate that each power plays from its `mix`."""
    return [pick(mix, game.everyone.seed, Draw.SEARCH_LEAVES + draw) for draw in range(draws)]
