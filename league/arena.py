"""An arena's folder: which games it has played, which are still due, and playing those.

A game follows from its seed and the replies, so one that was stopped is played again from the start, at no cost.
"""

import copy
import functools
import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ..conf.api import Price, unmuted, without_limits
from ..conf.arena import ArenaFile, Rules
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.press.phase import Muted
from ..envs.saved.games import read_game
from ..envs.saved.replay import reviews
from ..envs.scores import sum_of_squares
from ..envs.turns import Player, Turns
from ..policies.agents import load_weights, net_inside
from ..policies.api.client import ApiClient, Budget, MaxCostError
from ..policies.api.player import ApiPlayer, clients_of
from ..policies.api.store import ReplyStore, digest, read_rows
from ..policies.process import side_by_side
from ..store import documents
from ..store.disk import Disk
from ..store.errors import DamageError
from ..store.folder import DRAFT
from .evaluate import Lineup
from .grading import GRADER, Grade, Grader, grading_positions
from .matches import evaluation_seeds, mixed_tables, play_tables

STATE, REPLIES, GAMES = "arena.json", "replies.jsonl", "games"
GRADING = "grading"  # stands for the game, in the label of a reply about one of the graded positions


class Member(BaseModel):
    """A player that is in the arena, or that was."""

    agent: str  # without the settings that cannot change its play
    is_api_model: bool
    price: Price | None = None
    weights: str | None = None  # a hash of a trained agent's
    grades: list[Grade] = []  # one for each position
    graded_on: str | None = None  # a hash of the positions and the grader behind `grades`


class Round(BaseModel):
    """Games from one seed, in which each of `own` plays every power once. Other players fill the other seats."""

    number: int  # from 1
    own: list[str]
    tables: dict[str, list[str]]  # by the game's name, the player of each power


class State(BaseModel):
    rules: Rules
    members: dict[str, Member] = {}
    rounds: list[Round] = []


class Result(BaseModel):
    """What a saved game holds under the key `arena`. The lists are by power."""

    players: list[str]
    centres: list[int]
    scores: list[float]
    counts: dict[str, dict[str, int]]  # by player: its promises, and an API model's usage
    replies: list[str]  # their keys in the store


class Arena:
    """Reads a folder and plans what its file still asks for. Only `play` writes to the folder."""

    def __init__(self, file: ArenaFile, path: Path) -> None:
        self.file, self.folder = file, Disk(str(path))
        self.engine = Engine(file.map, fog=file.fog, max_year=file.max_year, press_rounds=file.press_rounds)
        self.state = State(rules=Rules(**{key: getattr(file, key) for key in Rules.model_fields}))
        self.results: dict[str, Result] = {}  # by the game's name
        self._read()
        for name, entry in file.players.items():
            # A server may move. The model's name says what it serves.
            new = Member(agent=without_limits(entry.agent, "url"), is_api_model=bool(entry.api))
            if name not in self.state.members or self.state.members[name].agent != new.agent:
                self._replace(name, new, "agent or settings")
            self.state.members[name].price = entry.price
        self.due = self._plan()  # by the game's name: its round's number, and its table

    def _read(self) -> None:
        if (document := documents.read(self.folder, STATE)) is None:
            if {name for name in self.folder.names() if name[0] != "."} - {REPLIES, STATE + DRAFT}:
                raise InputError(f"{self.folder.path} holds other files and no arena. Give another folder with --out.")
            return
        try:
            stored, rules = State.model_validate(document), self.state.rules
            for name in (name for one in stored.rounds for name in one.tables):
                if game := self.saved_game(name):
                    self.results[name] = Result.model_validate(game["arena"])
        except ValidationError as error:
            problem = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
            raise DamageError(f"The arena in {self.folder.path} is damaged at {problem}.") from error
        if rules == stored.rules:
            self.state = stored
        elif self.results:
            key, old = next((key, old) for key, old in stored.rules if old != getattr(rules, key))
            raise InputError(
                f"The games in {self.folder.path} were played with {key}: {json.dumps(old)}. Change it back, or give "
                "another folder with --out."
            )

    def saved_game(self, name: str) -> documents.Document | None:
        return documents.read(self.folder, f"{GAMES}/{name}.json", arena=dict)

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of its store of replies."""
        return read_rows(self.folder.path / REPLIES)

    def spent(self) -> float:
        """All that it has spent. A request that timed out or was killed counts as the most that it could cost."""
        return round(math.fsum(row.get("charge", 0) for row in self.rows()), 9)

    @property
    def finished(self) -> list[str]:
        """The names of the finished games, in an order that does not depend on when they ended."""
        return sorted(self.results, key=lambda name: tuple(map(int, name.split("-"))))

    def _replace(self, name: str, member: Member, what: str) -> None:
        if any(name in result.players for result in self.results.values()):
            raise InputError(
                f"{name} has played in {self.folder.path} with other {what}, and one rating cannot cover both. Change "
                "it back, or give the player a new name."
            )
        self.state.members[name] = member

    def _plan(self) -> dict[str, tuple[int, list[str]]]:
        """Add to the rounds that have begun whatever gives each player all of its own, and return the games due."""
        names, powers = sorted(self.file.players), len(self.engine.map.powers)
        begun = {*self.results, *(row.get("game") for row in self.rows())}
        rounds = self.state.rounds = [one for one in self.state.rounds if begun & one.tables.keys()]
        tables, _ = mixed_tables(len(names), powers, self.file.rounds * len(names), self.file.seed)
        due: dict[str, tuple[int, list[str]]] = {}
        for number, fresh in enumerate(np.array(names)[tables].reshape(-1, len(names), powers).tolist(), 1):
            earlier = [one for one in rounds if one.number == number]
            # A round cannot be finished if a player that it still needs has left the file.
            live = [one for one in earlier if all(set(table) <= set(names) for table in self._unplayed(one).values())]
            if own := [name for name in names if not any(name in one.own for one in live)]:
                first = sum(len(one.tables) for one in earlier) + 1
                seated = enumerate((table for table in fresh if set(table) & set(own)), first)
                live.append(Round(number=number, own=own, tables={f"{number}-{n}": table for n, table in seated}))
                rounds.append(live[-1])
            due |= {game: (number, table) for one in live for game, table in self._unplayed(one).items()}
        return due

    def _unplayed(self, one: Round) -> dict[str, list[str]]:
        return {game: table for game, table in one.tables.items() if game not in self.results}

    @functools.cached_property
    def positions(self) -> Turns:
        return grading_positions(self.file.positions, self.file.seed, self.file.map)

    @functools.cached_property
    def _exam(self) -> str:
        return digest(self.file.positions, _weights_hash(GRADER) if self.file.positions else None)

    def grades(self, name: str) -> list[Grade]:
        """A player's grades, unless the positions or the grader have changed since they were given."""
        member = self.state.members[name]
        return member.grades if member.graded_on == self._exam else []

    @property
    def ungraded(self) -> list[str]:
        return [name for name in self.file.players if self.file.positions and not self.grades(name)]

    def play(self, tell: Callable[[str], None]) -> None:
        """Grade the players and play the games that are due, until all are done or `max_cost` is reached."""
        with closing(ReplyStore(self.folder.path / REPLIES)) as store:
            if not self.file.max_cost:
                return self._save()
            players, budget = self._load_players(), Budget(self.file.max_cost, store.charged, store.charge)
            for name, player in players.items():
                for client in clients_of([player]):
                    client.store = store
                    if price := self.file.players[name].price:
                        client.budget, client.price = budget, price
            self._save()

            def run(job: Callable[[Mapping[str, Player], str], None], name: str, what: str) -> None:
                job(players, name)
                tell(f"{what} {name}. Games to go: {len(self.due)}. Spent: {budget.spent:.4g}.")

            jobs = [functools.partial(run, self._grade, name, "Graded") for name in self.ungraded]
            jobs += [functools.partial(run, self._play_game, game, "Played game") for game in self.due]
            with suppress(MaxCostError):
                side_by_side(lambda job: job(), jobs, self._games_at_once(players))

    def _load_players(self) -> dict[str, Player]:
        """Load only those with something left to do, so that a finished arena needs no key and no weights."""
        needed = {*self.ungraded, *(name for _, table in self.due.values() for name in table)}
        agents = {name: entry.agent for name, entry in self.file.players.items() if name in needed}
        lineup = Lineup(agents.values(), self.file.temperature)
        for name, agent in agents.items():
            member = self.state.members[name]
            if (weights := _weights_hash(agent)) != member.weights:
                self._replace(name, member.model_copy(update={"weights": weights, "grades": []}), "weights")
        # Two players may be one agent at two prices, so each gets a client of its own.
        return {name: _labelled(lineup.players[agent]) for name, agent in agents.items()}

    def _games_at_once(self, players: Mapping[str, Player]) -> int:
        """Enough to keep the servers busy. With more, a stop would leave more games half played."""
        clients = clients_of(players.values())
        requests = sum(gate.concurrency for gate in {client.gate for client in clients})
        seats = len(self.engine.map.powers) * len(clients) / len(self.file.players)
        return math.ceil(2 * requests / seats) if clients else 1

    def _seated(self, players: Mapping[str, Player], name: str, game: str) -> Player:
        return _labelled(
            players[name], game=game, player=name, agent=digest(self.state.members[name].agent), rules=self.rules_digest
        )

    @property
    def rules_digest(self) -> str:
        return digest(self.state.rules.model_dump())

    @functools.cached_property
    def _grader(self) -> Grader:
        return Grader(self.positions)

    def _grade(self, players: Mapping[str, Player], name: str) -> None:
        grades = self._grader.grade(self._seated(players, name, GRADING).choose(self.positions))
        self.state.members[name].grades, self.state.members[name].graded_on = grades, self._exam
        self._save()

    def _play_game(self, players: Mapping[str, Player], game: str) -> None:
        """A game is a batch of its own, so that its result cannot depend on which others were in play."""
        table, powers = self.due[game][1], self.engine.map.powers
        seated = {name: self._seated(players, name, game) for name in dict.fromkeys(table)}
        saved, centres, scores = self.play_table(seated, game)
        counts = defaultdict[str, Counter[str]](Counter)
        for _, review in reviews(read_game(saved, game)) if self.file.press_rounds else ():
            for (message, _, _), kept in review.promises if review else ():
                counts[table[powers.index(message.sender)]].update(promises=1, promises_kept=int(kept))
        clients: dict[str, ApiClient] = {name: one for name in seated for one in clients_of([seated[name]])}
        for name, client in clients.items():
            counts[name].update(client.take_usage())
        replies = sorted(key for client in clients.values() for key in client.kept)
        result = Result(players=table, centres=centres, scores=scores, counts=dict(counts), replies=replies)
        saved |= {"format_version": documents.FORMAT_VERSION, "arena": result.model_dump()}
        self.folder.write(f"{GAMES}/{game}.json", f"{json.dumps(saved)}\n".encode())
        self.results[game] = result
        del self.due[game]

    def play_table(self, players: Mapping[str, Player], game: str) -> tuple[dict[str, Any], list[int], list[float]]:
        """Play a game that is due, and return it as a saved game, with each power's centres and score."""
        (number, table), saved = self.due[game], list[dict[str, Any]]()
        names = list(dict.fromkeys(table))
        seats, seeds = np.array([[names.index(name) for name in table]]), evaluation_seeds(number, self.file.seed)[-1:]
        centres, winner, _ = play_tables(self.engine, [players[name] for name in names], seats, seeds, saved.append)
        about = {"id": game, "fog": self.file.fog, "players": dict(zip(self.engine.map.powers, table, strict=True))}
        return saved[0] | about, centres[0].tolist(), sum_of_squares(centres, winner)[0].tolist()

    def _save(self) -> None:
        self.folder.write(STATE, documents.encode(self.state.model_dump()))


def _labelled(player: Player, /, **labels: object) -> Player:
    """An API model with counts of its own, whose replies are kept under these labels. Other players have none."""
    if isinstance(player, Muted):
        return Muted(_labelled(player.player, **labels))
    if isinstance(player, ApiPlayer):
        player = copy.copy(player)
        player.client = player.client.labelled(**labels)
    return player


def _weights_hash(agent: str) -> str | None:
    """The name of a run that is still training stands for other weights each day, so the arena keeps their hash."""
    with suppress(InputError):  # it has no weights of ours
        if weights := load_weights(net_inside(agent) or unmuted(agent))[1]:
            return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()
    return None
