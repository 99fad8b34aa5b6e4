"""The agents that one command plays with: their players, their kept replies, and how they really played."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from ..conf.api import unmuted, without_limits
from ..envs.bots import BOTS
from ..envs.press.muted import Muted
from ..envs.turns import Player
from ..policies.agents import DEFAULT_TEMPERATURE, load_player
from ..policies.api.player import ApiPlayer, clients_of, keeping_replies, take_usage
from ..policies.api.store import digest


class Lineup:
    """Every agent is loaded at once, so that a wrong name is refused before any game is played."""

    def __init__(self, names: Iterable[str], temperature: float | None) -> None:
        self._names, self._temperature = list(names), DEFAULT_TEMPERATURE if temperature is None else temperature
        self.players = {name: load_player(name, self._temperature) for name in dict.fromkeys(self._names)}
        self.clients = clients_of(self.players.values())

    def command(self, *settings: object) -> str:
        """Name a command by its agents and these settings. A higher budget or rate does not make it another."""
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

    def _used_by(self, player: Player) -> float | None:
        player = player.player if isinstance(player, Muted) else player
        if isinstance(player, ApiPlayer):
            return player.client.temperature
        return self._temperature if hasattr(player, "sample") else None  # a net or a language model
