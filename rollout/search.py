"""Playing trajectories with search: each turn is drawn from piKL's mix over candidates that the net proposes."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..conf.schema import SearchConfig
from ..envs.board import MAX_LOCATIONS
from ..envs.turns import Turns
from ..policies.base import Decisions, Sampler
from ..policies.net.policy import NetSampler
from ..policies.search.one_turn import OneTurnGame, pick, solve
from ..policies.search.payoffs import looked_ahead
from .games import Played, Rollout
from .samples import Samples
from .trajectories import play_trajectories


class SearchSampler(Sampler):
    """Plays the search's mix, and hands the candidates and the mix on to the samples."""

    def __init__(self, sampler: NetSampler, algo: SearchConfig) -> None:
        self._sampler, self._algo = sampler, algo

    def sample(self, turns: Turns) -> Decisions:
        algo, size = self._algo, self._algo.candidates
        shares = [("prior", np.float32, size), ("mix", np.float32, size)]
        values = [("search_value", np.float32), ("lookahead", np.float32)]
        turn = np.zeros(len(turns), [*shares, *values])
        row = np.zeros(len(turns.province), [("candidates", np.int32, size)])
        if not len(row):  # these positions are only to be valued
            return replace(self._sampler.sample(turns), more=(turn, row))
        game = self._game = OneTurnGame.around(turns, self._sampler.net, self._sampler.temperature, size)
        prior, own = game.candidates.prior, game.own
        mix, value = solve(prior, game.lookahead_payoffs, game.everyone.seed, algo.iterations, algo.anchor)
        turn["prior"], turn["mix"], turn["search_value"] = prior[own], mix[own], (mix * value).sum(axis=1)[own]
        row["candidates"] = game.candidates.orders[game.own_rows]
        return replace(game.decisions(pick(mix[own], turns.seed), self._sampler.temperature), more=(turn, row))

    def observe(self, samples: Samples) -> None:
        """Note what the lookahead makes of what followed the turns that were last sampled."""
        everyone, own, lookahead = self._game.everyone, self._game.own, self._game.outputs.lookahead
        all_marks = np.zeros((len(everyone), MAX_LOCATIONS), np.uint8)
        all_marks[own] = samples.turn["marks"]
        assert lookahead
        samples.turn["lookahead"] = looked_ahead(lookahead, everyone, all_marks).cpu().numpy()[own]


def play_with_search(rollout: Rollout, algo: SearchConfig) -> Played:
    """Only the member searches. An opponent that is a snapshot plays its policy alone."""
    searcher = SearchSampler(cast(NetSampler, rollout.sampler), algo)
    return play_trajectories(replace(rollout, sampler=searcher), algo)
