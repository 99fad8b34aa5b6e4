"""The server's agents. Clients know them only by name."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import cast

import numpy as np
from pydantic import BaseModel

from ..conf.api import is_api_model
from ..conf.diplomat import DIPLOMAT
from ..conf.search import SEARCH
from ..envs.bots import BOTS
from ..envs.errors import InputError, unknown
from ..envs.notation import orders_text
from ..envs.press.phase import Speaker
from ..envs.turns import Player, Turns
from ..policies.agents import has_weights, load_player
from ..policies.api.player import clients_of
from ..policies.base import Sampler
from ..policies.reader import Reader
from ..policies.search import advice
from ..store.errors import StoreError
from ..store.finding import default_folders, find_runs
from ..store.run import CHAMPION
from .requests import HUMAN, RefusalError

_BUILT_IN = ("pretrained", "search:pretrained", "diplomat:pretrained", "pretrained_press", *BOTS)
_CANDIDATES = 5  # in a hint

logger = logging.getLogger(__name__)


class AgentInfo(BaseModel, use_attribute_docstrings=True):
    """One of the server's agents."""

    name: str
    talks: bool
    """Whether it sends press."""


class Advice(BaseModel, use_attribute_docstrings=True):
    """An agent's orders."""

    agent: str
    orders: list[str]
    probabilities: dict[str, float]
    """By order, from an agent that has them."""


class Candidates(BaseModel, use_attribute_docstrings=True):
    """The turns that an agent considers."""

    agent: str
    candidates: list[advice.Candidate]
    """The five likeliest. An agent that can value no turn gives the one that it would play."""
    values: dict[str, float] | None
    """Each power's expected final score, from a net that forecasts it."""


class Roster:
    """The given agents, or else the newest champion, and then the built-in ones. The first is the default.

    With press the default is the first that talks.
    """

    def __init__(self, agents: Sequence[str], temperature: float) -> None:
        self._players: dict[str, Player] = {}
        for name, agent in map(_named, dict.fromkeys(agents)):
            if name in self._players or name == HUMAN or (name != agent and name in BOTS):
                raise InputError(f"The name {name!r} is taken. Give that agent another, as in --agent mine=AGENT.")
            self._players[name] = load_player(agent, temperature)
        self.champion = None if agents else newest_champion()
        if self.champion:
            try:
                self._players["champion"] = load_player(str(self.champion), temperature)
            except (InputError, StoreError) as error:
                logger.warning("The newest champion cannot play. %s", error)
                self.champion = None
        self._players |= {name: load_player(name, temperature) for name in _BUILT_IN if name not in self._players}
        self._locks = {name: threading.Lock() for name in self._players}

    @property
    def agents(self) -> list[AgentInfo]:
        return [AgentInfo(name=name, talks=isinstance(player, Speaker)) for name, player in self._players.items()]

    def checked(self, name: str | None) -> str:
        if name and name not in self._players:
            raise unknown("agent", name, self._players)
        return name or next(iter(self._players))

    @contextmanager
    def borrowed(self, name: str) -> Iterator[Player]:
        """Lend an agent to a request. A local one serves one request at a time, and an API model many at once."""
        if name not in self._players:
            message = f"This game's agent {name!r} is no longer on the server. Start the server with it again."
            raise RefusalError(HTTPStatus.CONFLICT, message)
        player = self._players[name]
        with answering(name) if clients_of([player]) else self._locks[name]:
            yield player

    def reader(self, name: str | None) -> Reader | None:
        """The language model that reads English for this agent, or None."""
        return getattr(self._players.get(name or ""), "reader", None)

    def candidates(self, name: str, turn: Turns) -> Candidates:
        with self.borrowed(name) as player:
            found = advice.advise(player, turn)
        return Candidates(agent=name, candidates=found.candidates[:_CANDIDATES], values=found.values)

    def advise(self, name: str, turns: Turns) -> list[Advice]:
        """The agent's orders for each turn, with their probabilities if it has them."""
        if not len(turns):
            return []
        with self.borrowed(name) as player:
            decisions = cast(Sampler, player).sample(turns) if has_weights(player) else None
            orders = decisions.orders if decisions else player.choose(turns)
        chances = np.exp(np.bincount(decisions.choice_row, decisions.log_prob, len(orders))) if decisions else None
        found = []
        for turn in range(len(turns)):
            rows = {
                text: row
                for row in turns.rows(turn)
                for text in orders_text(turns.map, turns.views["phase"][0], [orders[row]])
            }
            known = {} if chances is None else {text: float(f"{chances[row]:.4g}") for text, row in rows.items()}
            found.append(Advice(agent=name, orders=list(rows), probabilities=known))
        return found


@contextmanager
def answering(name: str) -> Iterator[None]:
    """Report the failure of an agent's model service as that, and not as the client's mistake."""
    try:
        yield
    except InputError as error:
        message = f"The agent {name!r} cannot answer. {error} The game is as it was, so you can try again later."
        raise RefusalError(HTTPStatus.BAD_GATEWAY, message) from error


def newest_champion() -> Path | None:
    """The run with the newest champion, at any depth in the two folders where runs go by default."""
    files = [file for run in find_runs(*default_folders()) if (file := Path(str(run.path), CHAMPION)).is_file()]
    return max(files, key=lambda file: file.stat().st_mtime).parent if files else None


def _named(text: str) -> tuple[str, str]:
    """Split `NAME=AGENT`. An agent with no name is known by the end of its path, so clients see no path or URL."""
    name, equals, agent = text.partition("=")
    if equals and name.replace("-", "_").isidentifier() and not Path(text).exists():
        return name, agent
    for prefix in (SEARCH, DIPLOMAT):
        if text.startswith(prefix):
            return prefix + _named(text.removeprefix(prefix).partition("?")[0])[0], text
    if is_api_model(text) or "://" in text:
        return text.partition("?")[0].rstrip("/").rpartition("/")[2], text
    return Path(text).resolve().name, text
