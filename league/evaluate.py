"""The matches that users ask for: agents against tables of opponents, a round robin, and mixed tables."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any

from ..conf.api import unmuted, without_limits
from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR
from ..envs.board import FIRST_YEAR, LAST_YEAR, Array
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.press.phase import Muted
from ..envs.scores import sum_of_squares
from ..envs.teams import STANDARD_TEAMS
from ..envs.turns import Player
from ..policies.agents import DEFAULT_TEMPERATURE, has_weights, load_player
from ..policies.api.client import share_limits
from ..policies.api.player import ApiPlayer, clients_of, keeping_replies, take_usage
from ..policies.api.store import digest
from ..policies.seats import with_seats
from .matches import Save, evaluation_seeds, mixed_tables, play_match, play_tables, seating
from .ratings import ANCHORS, Rating, fit, fit_mixed, rate
from .results import MatchResult

_DEFAULT_ANCHOR = "dumbbot"


class Lineup:
    """A command's agents. All are loaded at once, so that a wrong name is refused before any game is played."""

    def __init__(self, names: Iterable[str], temperature: float | None) -> None:
        self._names, self._temperature = list(names), DEFAULT_TEMPERATURE if temperature is None else temperature
        self.players = {name: load_player(name, self._temperature) for name in dict.fromkeys(self._names)}
        self.clients = clients_of(self.players.values())
        share_limits(self.clients)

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
        return self._temperature if has_weights(player) else None


class Evaluation:
    """`detente eval`: each agent's matches against a table of each opponent, all on the same seeds and seats."""

    def __init__(
        self,
        agents: Sequence[str],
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
        if not agents:
            raise InputError("Name at least one agent to evaluate.")
        self.agents, self.opponents = list(dict.fromkeys(agents)), list(dict.fromkeys(opponents))
        self._pairs, self._games, self._seed = list(dict.fromkeys(itertools.combinations(agents, 2))), games, seed
        if ally and not teams and map_name != "standard":
            raise InputError(f"Name the teams for the {map_name} map, as in --team POWER+POWER.")
        self._teams = [list(team) for team in teams or (STANDARD_TEAMS if ally else ())]
        self._ally = str(ally) if ally else None  # without one, each agent is its own ally
        self._engine = Engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds, teams=self._teams)
        game_map = self._engine.map
        self._seats = {game_map.powers[game_map.power_index(power)]: str(one) for power, one in (seats or {}).items()}
        allies = [self._ally or agent for agent in agents]
        self._lineup = Lineup([*agents, *allies, *self.opponents, *self._seats.values()], temperature)
        kind = f"eval of {len(agents)}" if self._pairs else "eval"
        self._settings = (kind, games, seed, max_year, map_name, fog, press_rounds, list(self._seats), self._teams)
        self.command = self._lineup.command(*self._settings)
        self._results: dict[str, dict[str, MatchResult]] = {agent: {} for agent in agents}
        self.usage: dict[tuple[str, str], dict[str, dict[str, int]]] = {}  # by (agent, opponent), then by API model

    def keeping_replies(self) -> AbstractContextManager[None]:
        return self._lineup.keeping_replies(*self._settings)

    def play(self, agent: str, opponent: str, save: Save | None = None) -> MatchResult:
        players = self._lineup.players
        table = with_seats(players[opponent], {power: players[name] for power, name in self._seats.items()})
        player, ally, at_once = players[agent], players[self._ally or agent], None
        if save:
            save = self._with_names(agent, opponent, save)
            # Games in play end together. An API model gains little from more than it has requests under way.
            at_once = max((client.settings.concurrency for client in self._lineup.clients), default=None)
        result = play_match(self._engine, player, table, self._games, self._seed, save, ally, at_once)
        self._results[agent][opponent], self.usage[agent, opponent] = result, self._lineup.take_usage()
        return result

    def _with_names(self, agent: str, opponent: str, save: Save) -> Save:
        """Add to each game who played each power. The agent and its ally take precedence over `seats`."""
        seats, teams = seating(self._engine, evaluation_seeds(self._games, self._seed))
        powers, numbers = self._engine.map.powers, itertools.count()

        def save_named(game: dict[str, Any]) -> None:
            number, players = next(numbers), dict.fromkeys(powers, opponent) | self._seats
            if teams is not None:
                players |= dict.fromkeys(itertools.compress(powers, teams[number]), self._ally or agent)
            players[powers[seats[number]]] = agent
            save({"agent": agent, "opponent": opponent, "players": players, **game})

        return save_named

    def rating(self, agent: str) -> Rating | None:
        """None with press, teams or fixed seats, since the bots were rated without them."""
        against_bots = {name: result for name, result in self._results[agent].items() if name in ANCHORS}
        is_plain = not (self._seats or self._engine.press_rounds or self._teams)
        return rate(against_bots) if against_bots and is_plain else None

    def report(self) -> dict[str, Any]:
        results = {
            agent: {name: one.summary() | {"api": self.usage[agent, name]} for name, one in matches.items()}
            for agent, matches in self._results.items()
        }
        ratings = {agent: asdict(rating) if (rating := self.rating(agent)) else None for agent in self.agents}
        if not self._pairs:
            (agent,) = self.agents
            settings = self._described(self._ally or agent)
            return {"agent": agent, **settings, "results": results[agent], "rating": ratings[agent]}
        differences = [
            {"agent": agent, "minus": other, "opponent": name, **result.minus(self._results[other][name])}
            for agent, other in self._pairs
            for name, result in self._results[agent].items()
        ]
        settings = self._described(self._ally)
        return {"agents": self.agents, **settings, "results": results, "ratings": ratings, "differences": differences}

    def _described(self, ally: str | None) -> dict[str, Any]:
        engine = self._engine
        return {
            "games": self._games,
            "map": engine.map.name,
            "fog": engine.fog,
            "max_year": engine.max_year,
            "seed": self._seed,
            "press_rounds": engine.press_rounds,
            "seats": self._seats,
            **({"ally": ally, "teams": self._teams} if self._teams else {}),
            **self._lineup.temperatures(),
        }


@dataclass(frozen=True)
class Tournament:
    anchor: str  # the bot whose rating was held fixed
    ratings: dict[str, Rating]  # the best first
    games: int  # for each ordered pair, or in all at mixed tables
    results: dict[str, dict[str, Any]]  # each agent's figures, ready for JSON


def _field(players: Mapping[str, Player]) -> tuple[str, dict[str, Player]]:
    """The anchor, which is the first bot named, and all who play. If no bot is named, `dumbbot` joins."""
    anchor = next((name for name in players if name in ANCHORS), _DEFAULT_ANCHOR)
    field = {anchor: BOTS[anchor], **players}
    if len(field) < 2:
        raise InputError(f"A tournament needs two different agents, and has only {anchor!r}. Name another.")
    return anchor, field


def _best_first(ratings: Mapping[str, Rating]) -> dict[str, Rating]:
    return dict(sorted(ratings.items(), key=lambda entry: -entry[1].elo))


def play_tournament(engine: Engine, players: Mapping[str, Player], games: int, seed: int) -> Tournament:
    """Play `games` for each ordered pair, with one seat against a table of the other."""
    anchor, field = _field(players)
    matches = {
        (player, opponent): play_match(engine, field[player], field[opponent], games, seed)
        for player, opponent in itertools.permutations(field, 2)
    }
    ratings = _best_first(fit(matches, {anchor: ANCHORS[anchor]}))
    results = {name: {other: matches[name, other].summary() for other in field if other != name} for name in ratings}
    return Tournament(anchor, ratings, games, results)


def play_mixed(engine: Engine, players: Mapping[str, Player], games: int, seed: int) -> Tournament:
    """Play `games` in all, rounded up to a multiple of the number of players, at tables that seat them together."""
    anchor, field = _field(players)
    names = list(field)
    tables, seeds = mixed_tables(len(names), len(engine.map.powers), games, seed)
    centres, winner, _ = play_tables(engine, list(field.values()), tables, seeds)
    scores = sum_of_squares(centres, winner)
    ratings = _best_first(fit_mixed(names, tables, scores, anchor))
    results = {name: seat_figures(tables == names.index(name), centres, scores) for name in ratings}
    return Tournament(anchor, ratings, len(seeds), results)


def seat_figures(own: Array, centres: Array, scores: Array) -> dict[str, Any]:
    """One player's figures at mixed tables. Each array is [games, powers], and `own` marks its seats."""
    means = {"mean_centers": centres[own], "sum_of_squares": scores[own]}
    figures = {name: float(values.mean()) if len(values) else None for name, values in means.items()}
    return {"games": int(own.any(axis=1).sum()), "seats": int(own.sum()), **figures}
