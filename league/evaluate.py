"""The matches that users ask for: one agent against several opponents, and a round robin."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any

from ..conf.api import unmuted, without_limits
from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR
from ..envs.board import FIRST_YEAR, LAST_YEAR
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.press.phase import Muted
from ..envs.teams import STANDARD_TEAMS
from ..envs.turns import Player
from ..policies.agents import DEFAULT_TEMPERATURE, load_player
from ..policies.api.player import ApiPlayer, clients_of, keeping_replies, take_usage
from ..policies.api.store import digest
from ..policies.seats import with_seats
from .matches import Save, evaluation_seeds, play_match, seating
from .ratings import ANCHORS, Rating, fit, rate
from .results import MatchResult

_DEFAULT_ANCHOR = "dumbbot"


class Lineup:
    """A command's agents. All are loaded at once, so that a wrong name is refused before any game is played."""

    def __init__(self, names: Iterable[str], temperature: float | None) -> None:
        self._names, self._temperature = list(names), DEFAULT_TEMPERATURE if temperature is None else temperature
        self.players = {name: load_player(name, self._temperature) for name in dict.fromkeys(self._names)}
        self.clients = clients_of(self.players.values())

    def command(self, *settings: object) -> str:
        """A hash of the agents and these settings, without an API model's budget and rate, which may be raised."""
        return digest([without_limits(name) for name in self._names], self._temperature, settings)

    def keeping_replies(self, *settings: object) -> AbstractContextManager[None]:
        """Inside this block, a command with the same agents and settings goes on from where it stopped."""
        return keeping_replies(self.clients, self.command(*settings))

    def take_usage(self) -> dict[str, dict[str, int]]:
        """Each API model's counts since they were last taken."""
        return {name: counts for name, player in self.players.items() if (counts := take_usage([player]))}

    def temperatures(self) -> dict[str, Any]:
        """The JSON fields `temperatures`, for each agent but the bots, and `temperature`, if they all share one."""
        each = {name: self._used_by(player) for name, player in self.players.items() if unmuted(name) not in BOTS}
        used = set(each.values()) or {self._temperature}
        return {"temperature": used.pop() if len(used) == 1 else None, "temperatures": each}

    def temperatures_and_usage(self) -> dict[str, Any]:
        return {**self.temperatures(), "api": self.take_usage()}

    def _used_by(self, player: Player) -> float | None:
        player = player.player if isinstance(player, Muted) else player
        if isinstance(player, ApiPlayer):
            return player.client.temperature
        return self._temperature if hasattr(player, "sample") else None  # a net or a language model


class Evaluation:
    """`detente eval`: one agent's matches against a table of each opponent, and their report."""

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
        """Add to each game who played each power. The agent and its ally take precedence over `seats`."""
        seats, teams = seating(self._engine, evaluation_seeds(self._games, self._seed))
        powers, numbers = self._engine.map.powers, itertools.count()

        def save_named(game: dict[str, Any]) -> None:
            number, players = next(numbers), dict.fromkeys(powers, opponent) | self._seats
            if teams is not None:
                players |= dict.fromkeys(itertools.compress(powers, teams[number]), self._ally or self.agent)
            players[powers[seats[number]]] = self.agent
            save({"agent": self.agent, "opponent": opponent, "players": players, **game})

        return save_named

    def rating(self) -> Rating | None:
        """None with press, teams or fixed seats, since the bots were rated without them."""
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


@dataclass(frozen=True)
class Tournament:
    anchor: str  # the bot whose rating was held fixed
    ratings: dict[str, Rating]  # the best first
    matches: dict[tuple[str, str], MatchResult]  # by (player, opponent)


def play_tournament(engine: Engine, players: Mapping[str, Player], games: int, seed: int) -> Tournament:
    """Play `games` for each ordered pair. The first bot named anchors the scale; if there is none, `dumbbot` joins."""
    anchor = next((name for name in players if name in ANCHORS), _DEFAULT_ANCHOR)
    field = {anchor: BOTS[anchor], **players}
    if len(field) < 2:
        raise InputError(f"A tournament needs two different agents, and has only {anchor!r}. Name another.")
    matches = {
        (player, opponent): play_match(engine, field[player], field[opponent], games, seed)
        for player, opponent in itertools.permutations(field, 2)
    }
    ratings = fit(matches, {anchor: ANCHORS[anchor]})
    return Tournament(anchor, dict(sorted(ratings.items(), key=lambda entry: -entry[1].elo)), matches)
