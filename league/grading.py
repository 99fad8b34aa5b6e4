"""Grading single turns: how much expected final score some orders lose beside the best that a search finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..conf.search import SEARCH
from ..envs.board import FIRST_YEAR, WINTER, Array, empty_boards
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.history import History, positions, recall
from ..envs.notation import orders_text
from ..envs.positions import COMPLETED, phase_name, state_board
from ..envs.rng import Draw, fold_in
from ..envs.saved.games import SavedGame
from ..envs.scores import board_scores
from ..envs.submission import read_turn
from ..envs.turns import Turns
from ..policies.agents import load_player
from ..policies.net.shared import SharedNet
from ..policies.search.one_turn import SearchPlayer, draw_picks, forecasts
from .matches import evaluation_seeds
from .results import difference_interval, mean_interval

GRADER = "pretrained"
MAX_POSITIONS = 10_000
_PLAYERS = ("pretrained", "pretrained_human", "pretrained_v2", "dumbbot", "greedy")  # in the positions' games
_YEARS, _PHASE_SHARES = 15, (0.38, 0.04, 0.42, 0.04, 0.12)  # of the positions, by phase from spring to winter
_DECIDED = 0.45  # a share of the squared centre counts
_DRAWS, _FEWEST_DRAWS, _FINALISTS = 16, 4, 3
_REVIEWED_IN_FULL = 100  # turns; a longer game gets fewer draws and candidates for each
_SECOND_LOOKS, _SECOND_EFFORT = 16, 4  # a review's costliest turns are graded again, twice this many at most
_TURNS_AT_ONCE = 128
_OWN_SEED = Draw.SEARCH_LEAVES - 1  # or a search that is being graded would know the grader's draws


@dataclass(frozen=True)
class Grade:
    phase: str
    power: str
    regret: float  # the expected final score that is lost
    value: float  # the expected final score with `orders`
    orders: list[str]
    better: list[str]  # the same as `orders` where the search found nothing better


@dataclass(frozen=True)
class Review:
    values: list[dict[str, float]]  # for each phase of the game, each power's expected final score
    turns: list[Grade]  # the largest regret first


class Grader:
    """Searches some turns once, and then grades any orders for them against the same draws of the other powers.

    `grader` names the net, or the search. Its forecast values each board that the orders may lead to. `effort`
    multiplies the numbers of draws and candidates.
    """

    def __init__(self, turns: Turns, grader: str = GRADER, effort: float = 1) -> None:
        player = load_player(SEARCH + grader.removeprefix(SEARCH))
        if not (isinstance(player, SearchPlayer) and isinstance(player.net, SharedNet)):
            raise InputError(f"Grading needs a net that forecasts the final score, and {grader} does not.")
        scaled = {"finalists": _FINALISTS, "candidates": max(1, round(effort * player.settings.candidates))}
        player.settings = player.settings.model_copy(update=scaled)
        self.turns, self.net, draws = turns, player.net, max(_FEWEST_DRAWS, round(effort * _DRAWS))
        self._others = np.zeros((len(turns), draws, turns.map.provinces), np.int32)
        finalists = np.zeros((_FINALISTS, len(turns.province)), np.int32)
        for index in _in_lots(len(turns)):
            part = turns.take(index)
            game, solution = player.equilibrium(replace(part, seed=fold_in(part.seed, np.full(len(part), _OWN_SEED))))
            self._others[index] = game.joint(draw_picks(game, solution.mix, draws))[game.everyone.view_index[game.own]]
            game, log_prior, _ = player.finalists(game, solution)
            ranked = np.argsort(-log_prior[game.own], axis=1, kind="stable")[:, :_FINALISTS]
            is_real = np.take_along_axis(log_prior[game.own], ranked, axis=1) > -np.inf
            for place, picks in enumerate(np.where(is_real, ranked, ranked[:, :1]).T):
                finalists[place, turns.first_row[index[0]] : turns.first_row[index[-1] + 1]] = game.orders(picks)
        values = np.array([self._values(orders) for orders in finalists])
        self._best = finalists[values.argmax(axis=0)[turns.turn_of_row], np.arange(len(turns.province))]
        self._best_values = values.max(axis=0)

    def grade(self, orders: Array) -> list[Grade]:
        """A grade for each turn, from its [rows] orders."""
        turns, grades = self.turns, []
        for turn, value in enumerate(self._values(orders).tolist()):
            view, rows = turns.views[turns.view_index[turn]], turns.rows(turn)
            given, better = (orders_text(turns.map, view["phase"], one[rows]) for one in (orders, self._best))
            regret = 0.0 if given == better else max(0.0, float(self._best_values[turn]) - value)
            power = turns.map.powers[turns.power[turn]]
            grades.append(Grade(phase_name(turns.map, view), power, regret, value, given, better if regret else given))
        return grades

    def _values(self, orders: Array) -> Array:
        """[turns] each power's expected final score with these orders. Draws that are the same are played once."""
        turns, joint, values = self.turns, self._others.copy(), np.zeros(len(self.turns))
        joint[turns.turn_of_row, :, turns.province] = orders[:, None]
        for index in _in_lots(len(turns)):
            distinct, counts = zip(*(np.unique(one, axis=0, return_counts=True) for one in joint[index]), strict=True)
            turn = index.repeat(list(map(len, counts)))
            boards = turns.views.take(turns.view_index[turn])
            Engine(turns.map.name).step(boards, np.concatenate(distinct))
            scores = forecasts(self.net, turns.map, boards)[np.arange(len(turn)), turns.power[turn]]
            np.add.at(values, turn, scores * np.concatenate(counts) / joint.shape[1])
        return values


def _in_lots(turns: int) -> Iterator[Array]:
    return (np.arange(start, min(start + _TURNS_AT_ONCE, turns)) for start in range(0, turns, _TURNS_AT_ONCE))


def mean_regret(grades: Sequence[Grade]) -> dict[str, Any]:
    """The mean and its 95% interval, ready for JSON. The turns are taken to come from different games."""
    regrets = np.array([one.regret for one in grades])
    interval = list(mean_interval(regrets, np.zeros(len(grades))))
    return {"turns": len(grades), "regret": float(regrets.mean()), "interval": interval}


def regret_difference(first: Sequence[Grade], second: Sequence[Grade]) -> dict[str, Any]:
    """The first mean regret less the second, on the same turns, with its paired interval."""
    one, other = (np.array([grade.regret for grade in grades]) for grades in (first, second))
    interval = list(difference_interval(one, other, np.zeros(len(one))))
    return {"regret": float((one - other).mean()), "interval": interval}


def grading_positions(count: int, seed: int, map_name: str = "standard") -> Turns:
    """One turn from each of `count` games, with its history. A longer set begins with a shorter one.

    Each game seats a random mix of nets and bots, and stops at a random year and phase. A turn tells little once its
    power has all but won or lost, so those are seldom drawn, and a game also stops when one power is far ahead.
    """
    if not 1 <= count <= MAX_POSITIONS:
        raise InputError(f"Cannot grade {count} positions. Ask for 1 to {MAX_POSITIONS:,}.")
    engine, seeds = Engine(map_name, max_year=FIRST_YEAR + _YEARS + 5), evaluation_seeds(count, seed)
    randoms, powers = [np.random.default_rng(one) for one in seeds], len(engine.map.powers)
    players = [load_player(name) for name in _PLAYERS]
    tables = np.array([one.choice(len(players), powers, p=one.dirichlet([0.5] * len(players))) for one in randoms])
    years = np.array([FIRST_YEAR + one.integers(_YEARS) for one in randoms])
    phases = np.array([one.choice(len(_PHASE_SHARES), p=_PHASE_SHARES) for one in randoms])
    boards, histories, going = engine.reset(seeds), [History() for _ in seeds], np.arange(count)
    kept, shown = boards.copy(), histories.copy()  # the last board of the phase wanted, in case the game ends early
    while len(going):
        before, orders = boards.copy(), engine.blank_orders(len(going))
        for number, player in enumerate(players):
            engine.ask(player, boards, orders, tables[going] == number)
        for game, board, own, results in zip(going, before, orders, engine.step(boards, orders), strict=True):
            if board["phase"] == phases[game]:
                kept[game], shown[game] = board, histories[game]
            histories[game] = histories[game].after(board, own, results)
        goes_on = ~boards["done"] & ((before["year"] < years[going]) | (before["phase"] != phases[going]))
        goes_on &= board_scores(boards, powers).max(axis=1) < _DECIDED
        boards, going = boards[goes_on], going[goes_on]
    origin, turns = engine.turns(kept)
    share = board_scores(kept, powers)[origin, turns.power]
    stakes = np.diff(turns.first_row) * (share * (1 - share) + 1e-9)
    weights = (stakes * (origin == number) for number in range(count))
    chosen = [one.choice(len(turns), p=own / own.sum()) for one, own in zip(randoms, weights, strict=True)]
    return replace(turns.take(np.array(chosen)), histories=tuple(shown))


def review_game(game: SavedGame, grader: str = GRADER) -> Review:
    """Grade every turn that was played. Under fog a power is graded on what it saw."""
    engine, played = Engine(game.map.name, fog=game.fog), list(positions(game))
    every = [boards for _, boards in played]
    every += [state_board(game.map, phase.state) for phase in game.phases if phase.name == COMPLETED]
    boards = np.concatenate(every, dtype=every[0].dtype)
    boards["seed"], seats = evaluation_seeds(len(boards), 0), np.ones((len(boards), len(game.map.powers)), bool)
    seats[-1] = any(game.phases[-1].orders.values())
    seats[(boards["phase"] == WINTER) & game.map.tables["build_anywhere"]] = False  # search builds only at home
    number, turns = engine.turns(boards, seats)
    past = recall(game.map, empty_boards(1), ((phase.state, phase.orders) for phase, _ in played))
    pasts = [past.seen_by(engine, power) for power in range(len(game.map.powers))]
    seen = (
        replace(pasts[power], phases=pasts[power].phases[:one]) for one, power in zip(number, turns.power, strict=True)
    )
    turns, orders = replace(turns, histories=tuple(seen)), np.zeros(len(turns.province), np.int32)
    for turn, (one, power) in enumerate(zip(number, turns.power, strict=True)):
        orders[turns.rows(turn)], _ = read_turn(turns, turn, played[one][0].orders.get(game.map.powers[power], ()))
    exam = Grader(turns, grader, min(1, _REVIEWED_IN_FULL / max(len(turns), 1)))
    grades, is_rough = exam.grade(orders), np.ones(len(turns), bool)
    for _ in range(2):  # among many rough grades, the highest owe much to lucky draws
        index = np.argsort([-grade.regret for grade in grades], kind="stable")[:_SECOND_LOOKS]
        part = turns.take(index := np.sort(index[is_rough[index]]))
        again = Grader(replace(part, seed=~part.seed), grader, _SECOND_EFFORT)
        for turn, grade in zip(index, again.grade(orders[np.isin(turns.turn_of_row, index)]), strict=True):
            grades[turn], is_rough[turn] = grade, False
    grades = [replace(grade, phase=played[one][0].name) for one, grade in zip(number, grades, strict=True)]
    values = [dict(zip(game.map.powers, own, strict=True)) for own in forecasts(exam.net, game.map, boards).tolist()]
    return Review(values, sorted(grades, key=lambda grade: -grade.regret))
