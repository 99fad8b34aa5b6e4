"""One agent's matches against several opponents, as `detente eval` and `detente.evaluate` report them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR
from ..envs.board import FIRST_YEAR, LAST_YEAR
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.teams import STANDARD_TEAMS
from ..policies.seats import with_seats
from .lineup import Lineup
from .matches import Save, evaluation_seeds, play_match, seating
from .ratings import ANCHORS, Rating, rate
from .results import MatchResult


class Trial:
    def __init__(
        self,
        agent: str,
        opponents: Iterable[str],
        *,
        games: int = DEFAULT_GAMES,
        seed: int = 0,
        max_year: int = DEFAULT_MAX_YEAR,
        map_name: str = "standard",
        fog: bool = False,
        press_rounds: int = 0,
        seats: Mapping[str, str] | None = None,
        temperature: float | None = None,
        ally: str | None = None,
        teams: Sequence[Sequence[str]] = (),
    ) -> None:
        if not FIRST_YEAR <= max_year <= LAST_YEAR:
            raise InputError(f"max_year must be from {FIRST_YEAR} to {LAST_YEAR}, not {max_year}.")
        self.agent, self.opponents, self._games, self._seed = agent, list(dict.fromkeys(opponents)), games, seed
        if ally and not teams and map_name != "standard":
            raise InputError(f"Name the teams for the {map_name} map, as in --team POWER+POWER.")
        self._teams = [list(team) for team in teams or (STANDARD_TEAMS if ally else ())]
        self._ally = str(ally or agent) if self._teams else None
        self._engine = Engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds, teams=self._teams)
        game_map = self._engine.map
        self._seats = {game_map.powers[game_map.power_index(power)]: str(one) for power, one in (seats or {}).items()}
        self._lineup = Lineup([agent, self._ally or agent, *self.opponents, *self._seats.values()], temperature)
        self._settings = ("eval", games, seed, max_year, map_name, fog, press_rounds, list(self._seats), self._teams)
        self.command = self._lineup.command(*self._settings)
        self._results: dict[str, MatchResult] = {}
        self.usage: dict[str, dict[str, dict[str, int]]] = {}  # by opponent, then by API model

    def keeping_replies(self) -> AbstractContextManager[None]:
        return self._lineup.keeping_replies(*self._settings)

    def play(self, opponent: str, save: Save | None = None) -> MatchResult:
        players = self._lineup.players
        table = with_seats(players[opponent], {power: players[name] for power, name in self._seats.items()})
        player, ally, at_once = players[self.agent], players[self._ally or self.agent], None
        if save:
            save = self._with_names(opponent, save)
            # Games in play end together. An API model gains little from more than it has requests under way.
            at_once = max((client.settings.concurrency for client in self._lineup.clients), default=None)
        self._results[opponent] = play_match(self._engine, player, table, self._games, self._seed, save, ally, at_once)
        self.usage[opponent] = self._lineup.take_usage()
        return self._results[opponent]

    def _with_names(self, opponent: str, save: Save) -> Save:
        """Add to each game who played each power. The agent and its ally go before a fixed seat."""
        (seats, teams), powers = (
            seating(self._engine, evaluation_seeds(self._games, self._seed)),
            self._engine.map.powers,
        )
        numbers = itertools.count()

        def save_named(game: dict[str, Any]) -> None:
            number, players = next(numbers), dict.fromkeys(powers, opponent) | self._seats
            if teams is not None:
                players |= dict.fromkeys(itertools.compress(powers, teams[number]), self._ally or self.agent)
            players[powers[seats[number]]] = self.agent
            save({"agent": self.agent, "opponent": opponent, "players": players, **game})

        return save_named

    def rating(self) -> Rating | None:
        """The bots' own ratings hold only at a table of one bot, without press or teams."""
        against_bots = {name: result for name, result in self._results.items() if name in ANCHORS}
        is_plain = not (self._seats or self._engine.press_rounds or self._teams)
        return rate(against_bots) if against_bots and is_plain else None

    def report(self) -> dict[str, Any]:
        engine, rating = self._engine, self.rating()
        return {
            "agent": self.agent,
            "games": self._games,
            "map": engine.map.name,
            "fog": engine.fog,
            "max_year": engine.max_year,
            "seed": self._seed,
            "press_rounds": engine.press_rounds,
            "seats": self._seats,
            **({"ally": self._ally, "teams": self._teams} if self._teams else {}),
            **self._lineup.temperatures(),
            "results": {name: one.summary() | {"api": self.usage[name]} for name, one in self._results.items()},
            "rating": asdict(rating) if rating else None,
        }
