"""One member's games in progress. They are plain data, so a checkpoint holds them and any actor can carry on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..conf.game import EnvConfig, RewardConfig
from ..conf.schema import Config
from ..envs.board import FIRST_YEAR, Array, empty_boards
from ..envs.engine.batch import Engine
from ..envs.press.phase import Phase, Seating, is_alive, new_parleys
from ..envs.reference import make_engine
from ..envs.rewards import outcome, potential_with_press
from ..envs.rng import Draw, Games, fold_in, game_seeds, uniform
from ..envs.saved.recorder import Recorder
from ..envs.scatter import scattered
from ..envs.teams import member_at, members, shared
from ..envs.turns import Player
from ..policies.base import Sampler
from .samples import Samples

SELF = "self"  # the opponent in a game where the member plays every power
_SCATTERED_YEARS = 4


class GameResult(NamedTuple):
    """How a training game ended for the member's seat."""

    opponent: str
    outcome: float
    solo: bool
    id: str = ""  # its seed, which is a saved game's id too
    saved: dict[str, Any] | None = None  # the whole game, if it was one of those recorded


Results = dict[str, list[GameResult]]  # by member


@dataclass
class GameBatch:
    map_name: str
    boards: Array  # [games]
    seeds: Array  # [games] each slot's stream of games
    started: Array  # [games] how many games each slot has begun
    seat: Array  # [games] the member's power
    opponent: list[str]  # [games] who plays all the others
    parleys: Array  # [games]
    recorders: dict[int, Recorder] = field(default_factory=dict)  # by slot; a checkpoint leaves them out

    @classmethod
    def empty(cls, games: int, *stream: int) -> "GameBatch":
        boards = empty_boards(games)
        boards["done"] = True
        zeros = np.zeros(games, np.int64)
        seeds = game_seeds(games, Games.TRAINING, *stream)
        return cls("", boards, seeds, zeros, zeros.copy(), [""] * games, new_parleys(games))

    def auto_reset(
        self, engine: Engine, opponent_probs: Mapping[str, float], recorded: float = 0, scatter: float = 0
    ) -> None:
        """Start a game in each free slot, and find an opponent for each game that has none among `opponent_probs`.

        The `recorded` share of new games is spread evenly, from the first. The `scatter` share starts at random.
        """
        games, powers = len(self.boards), len(engine.map.powers)
        over = self.boards["done"] | (self.boards["year"] > engine.max_year) | (self.map_name != engine.map.name)
        free = np.flatnonzero(over)
        self.map_name = engine.map.name
        self.boards[free] = engine.reset(fold_in(self.seeds[free], self.started[free]))
        # With a multiple of the powers as `games`, each slot keeps its power, so every batch holds each equally.
        number = free + games * self.started[free]
        self.seat[free], self.parleys[free] = number % powers, new_parleys(len(free))
        if engine.teams:
            self.seat[free] = member_at(self.boards.take(free), powers, free + self.started[free])
        self._scatter(engine, free, scatter)
        self.recorders = {slot: recorder for slot, recorder in self.recorders.items() if not over[slot]}
        for slot in free[np.ceil((number + 1) * recorded) > np.ceil(number * recorded)].tolist():
            self.recorders[slot] = Recorder(engine.map, self.boards[slot], str(self.boards["seed"][slot]))
        self.started[free] += 1
        names, shares = list(opponent_probs), np.cumsum(list(opponent_probs.values()))
        draws = np.searchsorted(
            shares, uniform(self.boards["seed"], np.full(games, Draw.OPPONENT)) * shares[-1], side="right"
        )
        for game in range(games):
            if over[game] or self.opponent[game] not in opponent_probs:
                self.opponent[game] = names[draws[game]]

    def _scatter(self, engine: Engine, slots: Array, share: float) -> None:
        seeds = self.boards["seed"][slots]
        for slot in slots[uniform(seeds, np.full(len(slots), Draw.SCATTER)) < share]:
            seed, team = int(self.boards["seed"][slot]), self.boards["team"][slot]
            self.boards[slot] = scattered(engine.map, seed, self.seat[slot])[0]
            self.boards["team"][slot] = team
            self.boards["year"][slot] = max(FIRST_YEAR, engine.max_year - seed % _SCATTERED_YEARS)

    def stagger(self, engine: Engine, player: Player, recorded: float) -> None:
        """Start every game, and let a player take each a different number of years ahead, in every seat."""
        self.auto_reset(engine, {"": 1}, recorded)  # no opponent has this name, so the next call draws real ones
        games, years = len(self.boards), engine.max_year - FIRST_YEAR + 1
        until = FIRST_YEAR + np.arange(games) * years // games
        everyone = np.ones((games, len(engine.map.powers)), bool)
        while (due := np.flatnonzero((self.boards["year"] < until) & ~self.boards["done"])).size:
            phase = self.phase(engine, due)
            self.advance(due, phase, phase.play([(player, everyone[due])]))

    def own_seat(self, powers: int) -> Array:
        """[games, powers]"""
        mask: Array = self.seat[:, None] == np.arange(powers)
        return mask

    def trained_seats(self, powers: int, erratic: float, mixed: float = 0) -> Array:
        """[games, powers] the seats whose turns become samples.

        They are the member's own, and in self-play its team's, or every seat if there are no teams. In the `erratic`
        share of those games, about half of the others are left out. Against an opponent, the member takes each other
        seat with a chance that the game draws from between 0 and twice `mixed`.
        """
        counters = np.tile(Draw.ERRATIC + np.arange(2 + powers), len(self.boards))
        draws = uniform(np.repeat(self.boards["seed"], 2 + powers), counters).reshape(-1, 2 + powers)
        of_game, of_seat, share = draws[:, :1], draws[:, 1:-1], draws[:, -1:]
        is_self_play = (np.array(self.opponent) == SELF)[:, None]
        is_taken = np.where(is_self_play, (of_game >= erratic) | (of_seat < 0.5), of_seat < 2 * mixed * share)
        is_taken &= members(self.boards, powers) | (self.boards["team"] == 0)[:, None]
        seats: Array = self.own_seat(powers) | is_taken
        return seats

    def advance(self, slots: Array, phase: Phase, results: Array, chances: Array | None = None, step: int = 1) -> None:
        """Go on with these slots' games from an adjudicated phase. If it holds `step` forks of each, use the first."""
        self.boards[slots], self.parleys[slots] = phase.boards[::step], phase.parleys[::step]
        if not self.recorders:
            return
        for place in np.flatnonzero(np.isin(slots, list(self.recorders))).tolist():
            game = place * step
            played = phase.orders[game], results[game], phase.boards[game], phase.messages(game)
            self.recorders[slots[place]].add(*played, None if chances is None else chances[game])

    def phase(self, engine: Engine, slots: Array) -> Phase:
        """The next phase of a copy of these slots' games."""
        return Phase(engine, self.boards.take(slots), self.parleys[slots])

    def finish(self, engine: Engine, reward: RewardConfig, mixed: float = 0) -> list[GameResult]:
        """End each game against an opponent in which the member's powers are gone, and report all that are over."""
        powers, is_self_play = len(engine.map.powers), np.array(self.opponent) == SELF
        is_playing = (is_alive(self.boards, powers) & self.trained_seats(powers, 0, mixed)).any(axis=1)
        self.boards["done"] |= ~is_self_play & ~is_playing
        done = np.flatnonzero(self.boards["done"])
        ended = self.boards.take(done)
        outcomes = shared(outcome(reward, engine.map, ended), ended)[np.arange(len(done)), self.seat[done]]
        won, seeds = self.boards["winner"] == self.seat, self.boards["seed"]
        return [
            GameResult(self.opponent[game], float(score), bool(won[game]), str(seeds[game]), self._saved(engine, game))
            for game, score in zip(done, outcomes, strict=True)
        ]

    def _saved(self, engine: Engine, slot: int) -> dict[str, Any] | None:
        if slot not in self.recorders:
            return None
        powers = engine.map.powers
        about: dict[str, Any] = {"seat": powers[self.seat[slot]], "opponent": self.opponent[slot]}
        if engine.teams:
            about["team"] = [powers[at] for at in np.flatnonzero(members(self.boards, len(powers))[slot])]
        return {**about, **self.recorders.pop(slot).saved_game()}


def engine_for(env: EnvConfig) -> Engine:
    return make_engine(
        env.engine, env.map, fog=env.fog, max_year=env.max_year, press_rounds=env.press_rounds, teams=env.teams
    )


Played = tuple[Samples, list[GameResult]]  # what a way of play returns: its samples, and the games that ended


@dataclass(frozen=True)
class Rollout:
    """What a way of play is given: one member's games, its sampler and its opponents."""

    config: Config
    engine: Engine
    games: GameBatch
    sampler: Sampler
    players: Mapping[str, Player]  # by the opponent's name
    opponent_probs: Mapping[str, float]
    version: int  # of the sampler's weights

    def start_games(self) -> None:
        self.games.auto_reset(self.engine, self.opponent_probs, self.config.run.save_games, self.config.rollout.scatter)

    def finish_games(self, mixed: float = 0) -> list[GameResult]:
        return self.games.finish(self.engine, self.config.reward, mixed)

    def opponents(self, slots: Array, seats: Array) -> Seating:
        """Seat each game's opponent in the powers that the [slots, powers] mask `seats` marks."""
        opponent = np.array(self.games.opponent)[slots]
        names = np.unique(opponent[seats.any(axis=1)])
        return [(self.players[name], seats & (opponent == name)[:, None]) for name in names]

    def potential(self, boards: Array, parleys: Array) -> Array:
        """[games, powers, levels] of the run's reward."""
        return potential_with_press(self.config.reward, self.engine, boards, parleys)

    def wait_for_turns(self) -> list[GameResult]:
        """Play each game on until the member's power has an order to give."""
        games, engine, results = self.games, self.engine, list[GameResult]()
        while True:
            self.start_games()
            seats = games.own_seat(len(engine.map.powers))
            idle = np.setdiff1d(np.arange(len(seats)), engine.turns(games.boards, seats)[0])
            if not len(idle):
                return results
            phase = games.phase(engine, idle)
            games.advance(idle, phase, phase.play(self.opponents(idle, ~seats[idle])))
            results += self.finish_games()
