"""Models of how a rival plays, weighed for each power by the orders that it has really given."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from cachetools import LRUCache

from ...conf.search import HABITS, SearchSettings
from ...envs.board import Array, is_movement
from ...envs.bots import BOTS
from ...envs.engine.batch import Engine
from ...envs.history import History, PlayedPhase
from ...envs.maps import GameMap
from ...envs.orders import HOLD, NO_ORDER, make_order
from ...envs.rng import fold_in
from ...envs.turns import Player, Turns, spans
from ..base import Outputs
from ..net.policy import Net, run_net
from .candidates import draw_turns

_LOOSER = 2.5  # times `rival_temperature`, at which each net is a second model
_MEMORY = 8  # the movement phases that count, so that a power which changes its ways is read anew
_READING_DRAWS = 16  # of each model, from which its chance of a past order is estimated
_PRIOR_ORDERS = 6  # the weight, in orders, of the belief that a power plays as the whole table does
_EM_STEPS = 12
_PHASES_AT_ONCE, _PHASES_KEPT = 64, 1 << 14


class NetModel(NamedTuple):
    net: Net
    temperature: float
    habit: str | None = None  # one of HABITS, which overrules the net wherever it gives a legal order


Model: TypeAlias = NetModel | Player


class Evidence(NamedTuple):
    """The orders that were seen in one phase."""

    power: Array  # [orders] who gave each
    chance: Array  # [orders, models] that each model would have


def rival_models(nets: Sequence[Net], settings: SearchSettings) -> list[Model]:
    """Each net at two temperatures, and the habits and bots that the settings name. The searcher's net is first."""
    cold, names = settings.rival_temperature, settings.rival_names
    return [
        *(NetModel(net, temperature) for net in nets for temperature in (cold, _LOOSER * cold)),
        *(NetModel(nets[0], _LOOSER * cold, name) for name in names if name in HABITS),
        *(BOTS[name] for name in names if name in BOTS),
    ]


def draw_models(models: Sequence[Model], turns: Turns, which: Array, outputs_of: Callable[[Net], Outputs]) -> Array:
    """[rows, draws] orders. Each of the [turns, draws] is a whole turn of the model that `which` names."""
    drawn, sizes = np.zeros((len(turns.province), which.shape[1]), np.int32), np.diff(turns.first_row)
    terms_of = functools.cache(lambda net: outputs_of(net).terms.cpu().numpy())
    for number in np.unique(which):
        model, wanted = models[number], which == number
        if isinstance(model, NetModel):
            temperature = np.full(len(turns), model.temperature)
            draw_turns(turns.map.tables, turns.arrays, terms_of(model.net), temperature, wanted, drawn)
            if model.habit:
                usual = _by_habit(turns, model.habit)[:, None]
                np.copyto(drawn, usual, where=wanted[turns.turn_of_row] & (usual != NO_ORDER))
        else:
            turn, draw = np.nonzero(wanted)
            copies = replace(turns.take(turn), seed=fold_in(turns.seed[turn], draw))
            drawn[spans(sizes, turn), draw.repeat(sizes[turn])] = model.choose(copies)
    return drawn


def _by_habit(turns: Turns, habit: str) -> Array:
    """[rows] each unit's hold, or its last order, in a movement phase. Where that is not legal it is NO_ORDER."""
    view = turns.view_index[turns.turn_of_row]
    piece, owner, last = (turns.views[field][view, turns.province] for field in ("piece", "last_owner", "last_order"))
    usual = (
        make_order(HOLD, piece.astype(np.int32))
        if habit == "hold"
        else last * (owner == turns.power[turns.turn_of_row])
    )
    is_given = turns.options == usual.repeat(np.diff(turns.first_option))
    orders: Array = (
        usual * np.logical_or.reduceat(is_given, turns.first_option[:-1]) * is_movement(turns.views["phase"][view])
    )
    return orders


def mixture_weights(chance: Array, power: Array, powers: int) -> Array:
    """[powers, models] the mix of models that best explains each power's orders, by expectation-maximisation.

    Bayes' rule would soon stake everything on one model, though a stranger is none of them. A power that has shown
    little is taken to play as the table does.
    """
    models, gave = chance.shape[1], (np.arange(powers)[:, None] == power).astype(float)
    weights = np.full((powers, models), 1 / models)
    for _ in range(_EM_STEPS):
        credit = weights[power] * chance
        counts = gave @ (credit / credit.sum(axis=1, keepdims=True))
        table = (counts.sum(axis=0) + _PRIOR_ORDERS / models) / (len(power) + _PRIOR_ORDERS)
        weights = counts + _PRIOR_ORDERS * table
        weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _last_moves(history: History) -> list[PlayedPhase]:
    """The movement phases that are read. Under fog there are none, since no rival's order was seen."""
    moves = (one for one in reversed(history.phases) if is_movement(one.board["phase"][0]))
    return [] if history.fog else list(itertools.islice(moves, _MEMORY))


class Rivals:
    """Weighs some models by the histories that a player is handed. It keeps what it has read of each past phase."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, self._read = models, LRUCache[int, Evidence](_PHASES_KEPT)

    def weights(self, game_map: GameMap, histories: Sequence[History]) -> Array:
        """[histories, powers, models]. With no orders to go by, all models weigh the same."""
        moves = [_last_moves(history) for history in histories]
        keys = [[hash((game_map.name, one.board.tobytes(), one.orders.tobytes())) for one in own] for own in moves]
        phases = {key: one for own, seen in zip(keys, moves, strict=True) for key, one in zip(own, seen, strict=True)}
        known = {key: self._read[key] for key in phases if key in self._read}
        new = [key for key in phases if key not in known]
        for start in range(0, len(new), _PHASES_AT_ONCE):
            lot = new[start : start + _PHASES_AT_ONCE]
            known.update(zip(lot, self.evidence(game_map, [phases[key] for key in lot]), strict=True))
        self._read.update((key, known[key]) for key in new)
        nothing = Evidence(np.zeros(0, int), np.zeros((0, len(self.models))))
        joined = (map(np.concatenate, zip(nothing, *(known[key] for key in own), strict=True)) for own in keys)
        return np.array([mixture_weights(chance, power, len(game_map.powers)) for power, chance in joined])

    @torch.no_grad()
    def evidence(self, game_map: GameMap, phases: Sequence[PlayedPhase]) -> list[Evidence]:
        """A past board has no seed, so what is read from it depends on nothing but the phase."""
        boards = np.concatenate([one.board for one in phases], dtype=phases[0].board.dtype)
        phase, turns = Engine(game_map.name).turns(boards)
        which = np.tile(np.arange(len(self.models)).repeat(_READING_DRAWS), (len(turns), 1))
        drawn = draw_models(self.models, turns, which, lambda net: run_net(net, turns))
        phase, power = phase[turns.turn_of_row], turns.power[turns.turn_of_row]
        given = np.array([one.orders for one in phases])[phase, turns.province]
        given = np.where(given == NO_ORDER, _by_habit(turns, "hold"), given)
        hits = (drawn == given[:, None]).reshape(len(given), len(self.models), _READING_DRAWS).sum(axis=2)
        chance = (hits + 1 / np.diff(turns.first_option)[:, None]) / (_READING_DRAWS + 1)
        return [Evidence(power[phase == one], chance[phase == one]) for one in range(len(phases))]
