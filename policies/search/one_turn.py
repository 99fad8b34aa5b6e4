"""`search:AGENT`: a board net that treats each turn as a one-shot game, and solves it before it orders.

Every power's candidate turns are drawn from the models that best explain its past orders. Regret matching or piKL then
finds each power's *mix*, which is a probability for each of its candidates, and the searcher answers the others' mixes.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax

from ...conf.search import SearchSettings
from ...envs.board import Array, count_by_power
from ...envs.engine.batch import Engine
from ...envs.history import History
from ...envs.maps import GameMap
from ...envs.rng import Draw, fold_in, uniform
from ...envs.scores import board_scores
from ...envs.turns import Turns, spans, without_rows
from ..base import Outputs
from ..net.policy import Net, run_net
from ..net.shared import SharedNet
from .candidates import Candidates, draw_candidates, merged, tidy
from .climbing import climb
from .payoffs import LookaheadArrays, lookahead_payoffs, outcomes
from .rivals import NetModel, Rivals, draw_models, rival_models

_EXPLORATION = 0.3  # piKL's kappa at the first iteration, in standard deviations of the candidates' payoffs
_CANDIDATES_AT_ONCE = 1 << 12  # of all the turns in a batch, which bounds its memory
_WHOLE_NET_SHARE = 0.6  # of a finalist's value; the rest is the lookahead's, which had more draws
_CLIMBS_DRAWS = Draw.SEARCH_LEAVES + (1 << 16)  # counters past those of the draws that the whole net values
_PASS = 128  # boards at a time, which fit the cache


@torch.no_grad()
def forecasts(net: SharedNet, game_map: GameMap, boards: Array) -> Array:
    """[boards, powers] expected final scores, which add up to 1. A finished game gets its real scores."""
    parts = [net.forecast(game_map, boards[at : at + _PASS]).cpu().numpy() for at in range(0, len(boards), _PASS)]
    scores = board_scores(boards, len(game_map.powers))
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


def everyone_around(turns: Turns) -> tuple[Turns, Array]:
    """The turns of all powers on a player's boards, and the places of the player's own among them.

    Their seeds come from the player's, so they leak nothing of the others' play. Their histories are the player's.
    """
    used, first, view = np.unique(turns.view_index, return_index=True, return_inverse=True)
    game, everyone = Engine(turns.map.name).turns(turns.views.take(used))
    seed, powers = fold_in(turns.seed[first[game]], Draw.SEARCH_RIVALS + everyone.power), len(turns.map.powers)
    histories = turns.histories and tuple(turns.histories[turn] for turn in first[game])
    own = np.searchsorted(game * powers + everyone.power, view * powers + turns.power)
    return replace(everyone, seed=seed, histories=histories), own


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
    def around(cls, turns: Turns, net: Net, temperature: float, draws: int) -> "OneTurnGame":
        """Every power's candidates are drawn from the net."""
        everyone, own = everyone_around(turns)
        outputs = run_net(net, everyone)
        terms, temperatures = outputs.terms.cpu().numpy(), np.full(len(everyone), temperature, float)
        candidates = draw_candidates(turns.map.tables, everyone.arrays, terms, temperatures, draws)
        return cls(everyone, own, net, outputs, candidates)

    def with_more(self, orders: Array) -> "OneTurnGame":
        """The player's turns get the [the player's rows, more] `orders` as their last candidates, with no prior."""
        padding = (0, 0), (0, orders.shape[1])
        candidates = Candidates(*(np.pad(one, padding) for one in self.candidates))
        candidates.orders[self.own_rows, -orders.shape[1] :] = orders
        return replace(self, candidates=candidates)

    @property
    def own_rows(self) -> Array:
        return spans(np.diff(self.everyone.first_row), self.own)

    def orders(self, picks: Array) -> Array:
        """[the player's rows] the orders of one candidate for each of the player's turns."""
        pick_of_row = np.repeat(picks, np.diff(self.everyone.first_row)[self.own])
        orders: Array = self.candidates.orders[self.own_rows, pick_of_row]
        return orders

    def joint(self, draws: list[Array]) -> Array:
        """[views, draws, provinces] everyone's orders, for each draw of [turns] picks."""
        everyone = self.everyone
        orders = np.zeros((len(everyone.views), len(draws), everyone.map.provinces), np.int32)
        picked = np.take_along_axis(self.candidates.orders, np.transpose(draws)[everyone.turn_of_row], axis=1)
        orders[everyone.view_index[everyone.turn_of_row], :, everyone.province] = picked
        return orders

    def boards_after(self, picks: Array, wanted: Array) -> Array:
        """The board that follows each of the [turns, candidates] that are `wanted`, if the others play `picks`."""
        return outcomes(self.everyone.map.tables, self.everyone.arrays, self.candidates, picks, wanted)

    def net_payoffs(self, picks: Array, wanted: Array) -> Array:
        """[turns, candidates] payoffs against `picks` from a full pass of the net, and 0 where not `wanted`."""
        everyone, payoffs = self.everyone, np.zeros_like(self.candidates.prior)
        boards = self.boards_after(picks, wanted)
        payoffs[wanted] = leaf_values(self.net, everyone.map, boards, everyone.power[np.nonzero(wanted)[0]])
        return payoffs

    @functools.cached_property
    def lookahead(self) -> LookaheadArrays:
        lookahead = self.outputs.lookahead
        assert lookahead
        return LookaheadArrays(*lookahead[:2], lookahead.unmoved.cpu().numpy(), lookahead.weights.cpu().numpy())

    def lookahead_payoffs(self, picks: Array) -> Array:
        """[turns, candidates] payoffs against `picks` from the net's linear lookahead, which is far cheaper."""
        return lookahead_payoffs(self.everyone.map.tables, self.everyone.arrays, self.candidates, picks, self.lookahead)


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


class Finalists(NamedTuple):
    """The searcher's best few candidates. The arrays are [turns, candidates] of the `game`."""

    game: OneTurnGame
    log_prior: Array  # -inf for all but the finalists of the searcher's own turns
    value: Array


class SearchPlayer:
    needs_history = True

    def __init__(self, net: Net, settings: SearchSettings, others: Sequence[Net] = ()) -> None:
        """`others` are the nets among `settings.rivals`."""
        self.net, self.settings, self.rivals = net, settings, Rivals(rival_models([net, *others], settings))

    def choose(self, turns: Turns) -> Array:
        orders, parts = [], len(turns) * self.settings.samples // _CANDIDATES_AT_ONCE + 1
        for index in np.array_split(np.arange(len(turns)), parts):
            part = turns.take(index)
            game, solution = self.search(part)
            orders.append(game.orders(pick(solution.mix[game.own], part.seed)))
        return np.concatenate(orders)

    def search(self, turns: Turns) -> tuple[OneTurnGame, Solution]:
        """Under piKL the searcher's own mix is a reply to the others' mixes, which is held less close to the policy."""
        settings, (game, solution) = self.settings, self.equilibrium(turns)
        if not settings.anchor:
            return game, solution
        draws = draw_picks(game, solution.mix, settings.draws)
        game, log_prior, value = self.finalists(game, solution)
        if draws:
            payoffs = [game.net_payoffs(picks, log_prior > -np.inf) for picks in draws]
            value = value + _WHOLE_NET_SHARE * (np.mean(payoffs, axis=0) - value)
        mix = np.pad(solution.mix, ((0, 0), (0, value.shape[1] - solution.mix.shape[1])))
        mix[game.own] = softmax((log_prior + value / self._own_anchor)[game.own], axis=1)
        return game, Solution(mix, value)

    @torch.no_grad()
    def equilibrium(self, turns: Turns) -> tuple[OneTurnGame, Solution]:
        """Draw what each power may do, and find the mixes."""
        settings, models, (everyone, own) = self.settings, self.rivals.models, everyone_around(turns)
        outputs_of = functools.cache(lambda net: run_net(net, everyone))
        outputs, (_, first) = outputs_of(self.net), np.unique(everyone.view_index, return_index=True)
        histories = [everyone.histories[turn] if everyone.histories else History() for turn in first]
        shares = self.rivals.weights(turns.map, histories)[everyone.view_index, everyone.power].cumsum(axis=1)
        will_climb = settings.anchor and outputs.lookahead
        draws = settings.samples if will_climb else settings.candidates
        # Each model gets its share of a power's draws, as nearly as whole numbers allow.
        chance = (np.arange(draws) + uniform(everyone.seed, np.zeros_like(everyone.power))[:, None]) / draws
        which = (shares[:, None, :-1] <= chance[:, :, None]).sum(axis=2)
        if not will_climb:  # so the searcher will play one of the candidates that are drawn here
            which[own], models = len(models), [*models, NetModel(self.net, settings.temperature)]
        drawn = draw_models(models, everyone, which, outputs_of)
        tidy(turns.map.tables, everyone.arrays, drawn)
        game = OneTurnGame(everyone, own, self.net, outputs, merged(everyone.first_row, drawn))
        prior = game.candidates.prior
        payoffs = game.lookahead_payoffs if outputs.lookahead else functools.partial(game.net_payoffs, wanted=prior > 0)
        return game, solve(prior, payoffs, everyone.seed, settings.iterations, settings.anchor)

    def finalists(self, game: OneTurnGame, solution: Solution) -> Finalists:
        """The best replies to the others' mixes: by climbing, or without a lookahead among the candidates drawn."""
        if game.outputs.lookahead:
            game, log_prior, value = self._climb(game, solution.mix)
        else:
            is_own = np.isin(np.arange(len(game.everyone)), game.own)[:, None]
            with np.errstate(divide="ignore"):
                log_prior, value = np.log(game.candidates.prior * is_own), solution.value
        rank = np.argsort(np.argsort(-value - self._own_anchor * log_prior, axis=1, kind="stable"), axis=1)
        return Finalists(game, np.where(rank < self.settings.finalists, log_prior, -np.inf), value)

    def _climb(self, game: OneTurnGame, mix: Array) -> Finalists:
        everyone, settings, terms = game.everyone, self.settings, game.outputs.terms.cpu().numpy()
        joint = game.joint(draw_picks(game, mix, settings.samples, _CLIMBS_DRAWS))
        tables, arrays = everyone.map.tables, everyone.arrays
        how = settings.candidates, settings.temperature, self._own_anchor
        tried = [
            climb(tables, arrays, turn, terms, game.lookahead, joint[everyone.view_index[turn]], *how)
            for turn in game.own
        ]
        game = game.with_more(np.concatenate([one.orders for one in tried]))
        log_prior, value = np.full(game.candidates.prior.shape, -np.inf), np.zeros(game.candidates.prior.shape)
        log_prior[game.own, mix.shape[1] :] = [one.log_prob for one in tried]
        value[game.own, mix.shape[1] :] = [one.value for one in tried]
        return Finalists(game, log_prior, value)

    @property
    def _own_anchor(self) -> float:
        return min(self.settings.anchor or np.inf, self.settings.own_anchor)


def draw_picks(game: OneTurnGame, mix: Array, draws: int, counter: int = Draw.SEARCH_LEAVES) -> list[Array]:
    """For each draw, [turns] the candidate that each power plays from its `mix`.

    Each candidate is picked as nearly in proportion as whole numbers allow, in an order of the power's own.
    """
    seeds, shares = game.everyone.seed[:, None], mix.cumsum(axis=1)
    noise = uniform(seeds, counter + np.arange(draws + 1))
    chance = (noise[:, 1:].argsort(axis=1) + noise[:, :1]) / max(draws, 1) * shares[:, -1:]
    return list(
        np.minimum((shares[:, :, None] <= chance[:, None]).sum(axis=1), shares.argmax(axis=1)[:, None]).T.copy()
    )
