"""`search:AGENT`: a board net that treats each turn as a one-shot game, and solves it before it orders.

The net samples candidate turns for every power and values the boards that they lead to. Regret matching or piKL then
finds each power's *mix*, which is a probability for each of its candidates.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from ...conf.search import SearchSettings
from ...envs.board import Array, count_by_power
from ...envs.engine.batch import Engine
from ...envs.maps import GameMap
from ...envs.rng import Draw, fold_in, uniform
from ...envs.scores import sum_of_squares
from ...envs.turns import Turns, spans, without_rows
from ..base import Decisions, Outputs
from ..net.policy import Net, decide_from, own_forecast, run_net
from ..net.shared import SharedNet
from .candidates import Candidates, draw_candidates
from .payoffs import LookaheadArrays, lookahead_payoffs, outcomes

_EXPLORATION = 0.3  # piKL's kappa at the first iteration, in standard deviations of the candidates' payoffs
_CANDIDATES_AT_ONCE = 1 << 12  # of all the turns in a batch, which bounds its memory
_WHOLE_NET_SHARE = 0.3  # of a finalist's value; the rest is the lookahead's, which had more draws
_PASS = 128  # boards at a time, which fit the cache


@torch.no_grad()
def forecasts(net: SharedNet, game_map: GameMap, boards: Array) -> Array:
    """[boards, powers] expected final scores, which add up to 1. A finished game gets its real scores."""
    parts = [net.forecast(game_map, boards[at : at + _PASS]).cpu().numpy() for at in range(0, len(boards), _PASS)]
    scores = sum_of_squares(count_by_power(boards["centre"], len(game_map.powers)), boards["winner"])
    return np.where(boards["done"][:, None], scores, np.concatenate([scores[:0], *parts]))


@torch.no_grad()
def leaf_values(net: Net, game_map: GameMap, boards: Array, power: Array) -> Array:
    """[boards] each board's worth to its `power`: the expected final score, or for a `seat` net centres plus value."""
    index = np.arange(len(boards))
    if isinstance(net, SharedNet):
        return forecasts(net, game_map, boards)[index, power]
    engine, values = Engine(game_map.name), []
    for part in np.array_split(index, len(index) // _PASS + 1):
        turns = without_rows(engine.turns_of_views(boards.take(part), np.arange(len(part)), power[part]))
        values.append(run_net(net, turns).value.cpu().numpy())
    held = count_by_power(boards["centre"], len(game_map.powers))[index, power] / game_map.tables["centres_to_win"]
    return np.where(boards["done"], 2 * (boards["winner"] == power), held + np.concatenate(values))


@dataclass(frozen=True)
class OneTurnGame:
    """Every power's candidate turns on a player's boards. A *pick* is the index of the candidate that one plays."""

    everyone: Turns  # of all powers that have an order to give
    own: Array  # [the player's turns] their places in `everyone`
    net: Net
    outputs: Outputs
    candidates: Candidates

    @classmethod
    @torch.no_grad()
    def around(
        cls, turns: Turns, net: Net, temperature: float, draws: int, rival_temperature: float | None = None
    ) -> "OneTurnGame":
        """Sample the candidates. They come from the player's own seeds, so they leak nothing of the others' play."""
        used, first, view = np.unique(turns.view_index, return_index=True, return_inverse=True)
        game, everyone = Engine(turns.map.name).turns(turns.views.take(used))
        everyone = replace(everyone, seed=fold_in(turns.seed[first[game]], Draw.SEARCH_RIVALS + everyone.power))
        powers = len(turns.map.powers)
        own = np.searchsorted(game * powers + everyone.power, view * powers + turns.power)
        outputs = run_net(net, everyone)
        temperatures = np.full(len(everyone), rival_temperature or temperature, float)
        temperatures[own] = temperature
        candidates = draw_candidates(
            turns.map.tables, everyone.arrays, outputs.terms.cpu().numpy(), temperatures, draws
        )
        return cls(everyone, own, net, outputs, candidates)

    @property
    def own_rows(self) -> Array:
        return spans(np.diff(self.everyone.first_row), self.own)

    def orders(self, picks: Array) -> Array:
        """[the player's rows] the orders of one candidate for each of the player's turns."""
        pick_of_row = np.repeat(picks, np.diff(self.everyone.first_row)[self.own])
        orders: Array = self.candidates.orders[self.own_rows, pick_of_row]
        return orders

    def decisions(self, picks: Array, temperature: float) -> Decisions:
        """Those candidates as the player's decisions, with the policy's own log-probabilities of them."""
        orders, own_rows = self.candidates.orders[:, 0].copy(), self.own_rows
        orders[own_rows] = self.orders(picks)
        scores = decide_from(self.outputs, self.everyone, orders, temperature)
        is_own = np.isin(scores.choice_row, own_rows)
        choices = np.searchsorted(own_rows, scores.choice_row[is_own]), scores.log_prob.cpu().numpy()[is_own]
        forecast = own_forecast(self.outputs, self.everyone).cpu().numpy()[self.own]
        return Decisions(orders[own_rows], *choices, scores.value.cpu().numpy()[self.own], forecast=forecast)

    def boards_after(self, picks: Array, wanted: Array) -> Array:
        """The board that follows each of the [turns, candidates] that are `wanted`, if the others play `picks`."""
        return outcomes(self.everyone.map.tables, self.everyone.arrays, self.candidates, picks, wanted)

    def net_payoffs(self, picks: Array, wanted: Array) -> Array:
        """[turns, candidates] payoffs against `picks` from a full pass of the net, and 0 where not `wanted`."""
        everyone, payoffs = self.everyone, np.zeros_like(self.candidates.prior)
        boards = self.boards_after(picks, wanted)
        payoffs[wanted] = leaf_values(self.net, everyone.map, boards, everyone.power[np.nonzero(wanted)[0]])
        return payoffs

    def lookahead_payoffs(self, picks: Array) -> Array:
        """[turns, candidates] payoffs against `picks` from the net's linear lookahead, which is far cheaper."""
        lookahead, everyone = self.outputs.lookahead, self.everyone
        assert lookahead
        arrays = LookaheadArrays(*lookahead[:2], lookahead.unmoved.cpu().numpy(), lookahead.weights.cpu().numpy())
        return lookahead_payoffs(everyone.map.tables, everyone.arrays, self.candidates, picks, arrays)


class Solution(NamedTuple):
    """Both are [turns, candidates]."""

    mix: Array
    value: Array  # each candidate's mean payoff over the iterations


def pick(mix: Array, seeds: Array, counter: int = Draw.SEARCH_ITERATION) -> Array:
    """[turns] one candidate from each mix."""
    shares = mix.cumsum(axis=1)
    chance = uniform(seeds, np.full(len(seeds), counter)) * shares[:, -1]
    picks: Array = np.minimum((shares <= chance[:, None]).sum(axis=1), shares.argmax(axis=1))
    return picks


def anchored(prior: Array, value: Array, anchor: float, kappa: Array | float = 0) -> Array:
    """piKL's mix (Jacob et al., 2022): in proportion to exp((value + anchor * log prior) / (kappa + anchor))."""
    with np.errstate(divide="ignore"):
        mix: Array = softmax((value + anchor * np.log(prior)) / (kappa + anchor), axis=1)
    return mix


def solve(prior: Array, payoffs: Callable[[Array], Array], seeds: Array, iterations: int, anchor: float) -> Solution:
    """Regret matching, or piKL if `anchor` is above 0. Only candidates with a `prior` above 0 are played.

    `payoffs` takes each turn's pick, and gives what each candidate earns against the other turns' picks.
    """
    is_real, mix = prior > 0, prior.astype(float)
    total, regret, average = (np.zeros_like(mix) for _ in range(3))
    for done in range(1, iterations + 1):
        payoff = payoffs(pick(mix, seeds, Draw.SEARCH_ITERATION + done))
        total += payoff
        if anchor:
            spread = (total / done).std(axis=1, where=is_real, keepdims=True)
            mix = anchored(prior, total / done, anchor, _EXPLORATION * spread / done)
        else:
            # Later iterations count for more, as in linear CFR, so that the first wild picks are soon forgotten.
            regret += done * is_real * (payoff - (mix * payoff).sum(axis=1, keepdims=True))
            gains = regret.clip(0).sum(axis=1, keepdims=True)
            mix = np.divide(regret.clip(0), gains, out=mix, where=gains > 0)
            average += done * mix
    value = total / iterations
    return Solution(anchored(prior, value, anchor) if anchor else average / average.sum(axis=1, keepdims=True), value)


class SearchPlayer:
    def __init__(self, net: Net, settings: SearchSettings) -> None:
        self.net, self.settings = net, settings

    def choose(self, turns: Turns) -> Array:
        orders, parts = [], len(turns) * self.settings.candidates // _CANDIDATES_AT_ONCE + 1
        for index in np.array_split(np.arange(len(turns)), parts):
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
        """Replace the searcher's own mix by a reply to the others' mixes that is held less close to the policy.

        Its best few candidates, the finalists, are first valued again with full passes of the net.
        """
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
