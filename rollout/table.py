"""One member's games in progress. They are plain data, so a checkpoint holds them and any actor can carry on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conf.schema import RewardConfig
from envs.board import Array, count_by_power, empty_boards
from envs.chance import derive, game_seeds, uniform
from envs.engine.batch import Engine
from envs.rewards import outcome
from envs.turns import Player

SELF = "self"  # the opponent in a game where the member plays every power
TRAINING_STREAM = 0
_OPPONENT_DRAW = 1 << 21  # a counter for the game's seed that no turn uses


class GameResult(NamedTuple):
    """How a training game ended for the member's seat."""

    opponent: str
    outcome: float
    solo: bool


@dataclass
class Table:
    map_name: str
    boards: Array  # [games]
    seeds: Array  # [games] each slot's stream of games
    started: Array  # [games] how many games each slot has begun
    seat: Array  # [games] the member's power
    opponent: list[str]  # [games] who plays all the others

    @classmethod
    def empty(cls, games: int, *stream: int) -> "Table":
        boards = empty_boards(games)
        boards["done"] = True
        zeros = np.zeros(games, np.int64)
        return cls("", boards, game_seeds(games, TRAINING_STREAM, *stream), zeros, zeros.copy(), [""] * games)

    def deal(self, engine: Engine, odds: Mapping[str, float]) -> None:
        """Start a game in each free slot, and find an opponent for each game that has none among `odds`."""
        games, powers = len(self.boards), len(engine.map.powers)
        over = self.boards["done"] | (self.boards["year"] > engine.max_year) | (self.map_name != engine.map.name)
        free = np.flatnonzero(over)
        self.map_name = engine.map.name
        self.boards[free] = engine.reset(derive(self.seeds[free], self.started[free]))
        # With a multiple of the powers as `games`, each slot keeps its power, so every batch holds each equally.
        self.seat[free] = (free + games * self.started[free]) % powers
        self.started[free] += 1
        names, shares = list(odds), np.cumsum(list(odds.values()))
        draws = np.searchsorted(
            shares, uniform(self.boards["seed"], np.full(games, _OPPONENT_DRAW)) * shares[-1], side="right"
        )
        for game in range(games):
            if over[game] or self.opponent[game] not in odds:
                self.opponent[game] = names[draws[game]]

    def own_seat(self, powers: int) -> Array:
        """[games, powers]"""
        mask: Array = self.seat[:, None] == np.arange(powers)
        return mask

    def finish(self, engine: Engine, reward: RewardConfig) -> list[GameResult]:
        """End each game in which the member's power is gone, and report all that are over. `deal` replaces them."""
        powers, games = len(engine.map.powers), np.arange(len(self.boards))
        shared = np.array(self.opponent) == SELF
        self.boards["done"] |= ~shared & ~is_alive(self.boards, powers)[games, self.seat]
        done = np.flatnonzero(self.boards["done"])
        outcomes = outcome(reward, engine.map, self.boards.take(done))[np.arange(len(done)), self.seat[done]]
        winner = self.boards["winner"]
        return [
            GameResult(self.opponent[game], float(score), bool(winner[game] == self.seat[game]))
            for game, score in zip(done, outcomes, strict=True)
        ]


def is_alive(boards: Array, powers: int) -> Array:
    """[games, powers]"""
    alive: Array = count_by_power(boards["centre"], powers) + count_by_power(boards["owner"], powers) > 0
    return alive


def ask_opponents(
    engine: Engine, players: Mapping[str, Player], opponent: Array, boards: Array, seats: Array, orders: Array
) -> None:
    """Fill in `orders` for the [games, powers] `seats`, each game by its own opponent."""
    for name in np.unique(opponent[seats.any(axis=1)]):
        engine.ask(players[name], boards, orders, seats & (opponent == name)[:, None])
