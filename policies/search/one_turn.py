"""The one-turn game around a player's turns: every power's candidates, whoever really plays that power."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ...envs.board import Array
from ...envs.engine.batch import Engine
from ...envs.rng import fold_in
from ...envs.turns import Turns, spans
from ..base import Decisions
from ..net.outputs import Outputs
from ..net.policy import Net, decide_from, own_forecast, run_net
from .candidates import Candidates, draw_candidates
from .leaves import leaf_values
from .payoffs import LookaheadArrays, lookahead_payoffs, outcomes

_OTHERS = 1 << 25  # counters for a turn's seed that nothing else uses


@dataclass(frozen=True)
class OneTurnGame:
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
        """All its random draws come from the player's own seeds, so they tell nothing of what others will really do."""
        used, first, view = np.unique(turns.view_index, return_index=True, return_inverse=True)
        game, everyone = Engine(turns.map.name).turns(turns.views.take(used))
        everyone = replace(everyone, seed=fold_in(turns.seed[first[game]], _OTHERS + everyone.power))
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
        orders: Array = self.candidates.orders[
            self.own_rows, np.repeat(picks, np.diff(self.everyone.first_row)[self.own])
        ]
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
        """[turns, candidates] by the whole net, for the candidates that are `wanted`, and 0 for the rest."""
        everyone, payoffs = self.everyone, np.zeros_like(self.candidates.prior)
        boards = self.boards_after(picks, wanted)
        payoffs[wanted] = leaf_values(self.net, everyone.map, boards, everyone.power[np.nonzero(wanted)[0]])
        return payoffs

    def lookahead_payoffs(self, picks: Array) -> Array:
        """[turns, candidates] by the net's lookahead."""
        lookahead, everyone = self.outputs.lookahead, self.everyone
        assert lookahead
        arrays = LookaheadArrays(*lookahead[:2], lookahead.unmoved.cpu().numpy(), lookahead.weights.cpu().numpy())
        return lookahead_payoffs(everyone.map.tables, everyone.arrays, self.candidates, picks, arrays)
