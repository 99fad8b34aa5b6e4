"""The PettingZoo environment: the powers are the agents, and a step is one phase."""

from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
import pettingzoo

from ..board import Array
from ..errors import InputError, unknown
from .games import CALLER, Games, read_settings
from .rendering import RENDER_METADATA, checked_mode, render
from .spaces import of_seat

Step = tuple[dict[str, Any], dict[str, float], dict[str, bool], dict[str, bool], dict[str, dict[str, Any]]]


class ParallelEnv(pettingzoo.ParallelEnv[str, Any, Array]):
    """`opponents` hands some powers to agents, by name. A power left out of a step's actions gives no orders.

    With `keep_eliminated`, every agent stays until the last one ends, as vector wrappers need.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "detente_v0", **RENDER_METADATA}
    render_mode: str | None = None

    def __init__(
        self,
        opponents: Mapping[str, Any] | None = None,
        *,
        render_mode: str | None = None,
        keep_eliminated: bool = False,
        **settings: Any,
    ) -> None:
        self.render_mode, self._keeps_eliminated = checked_mode(render_mode), keep_eliminated
        opponents = {} if opponents is None else opponents
        if not isinstance(opponents, Mapping):
            raise InputError("Here opponents maps powers to agents, such as {'FRANCE': 'dumbbot'}.")
        self._games = Games(1, list(opponents.values()), read_settings(settings))
        powers = self._games.map.powers
        self._seating = np.full(len(powers), CALLER)
        self._seating[[self._games.map.power_index(power) for power in opponents]] = range(len(opponents))
        self.possible_agents = [power for power, seat in zip(powers, self._seating, strict=True) if seat == CALLER]
        if not self.possible_agents:
            raise InputError("The opponents play every power. Leave at least one for the caller.")
        self.agents: list[str] = []
        self.observation_spaces = {power: self._games.layout.observation_space() for power in self.possible_agents}
        self.action_spaces = {power: self._games.layout.action_space() for power in self.possible_agents}
        self._rng: np.random.Generator | None = None  # none without a seed, or copies would play the same games
        self._has_begun = False

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._games.restart(np.arange(1), self._seating, self._rng or np.random.default_rng())
        self.agents, self._has_begun = list(self.possible_agents), True
        observations, _, _, _, infos = self._report(self.agents)
        return observations, infos

    def step(self, actions: dict[str, Array]) -> Step:
        if not self.agents:
            if self._has_begun and not actions:  # SuperSuit's `black_death` sees the end only by this empty step
                return {}, {}, {}, {}, {}
            raise gymnasium.error.ResetNeeded("No game is in progress. Call reset.")
        if strangers := [power for power in actions if power not in self.possible_agents]:
            raise unknown("agent", str(strangers[0]), self.possible_agents)
        if givers := [power for power in self.agents if power in actions]:
            checked = np.array([self._games.check(actions[power]) for power in givers])
            self._games.give(*self._seats(givers), checked)
        self._games.play(np.arange(1))
        return self._report(self._audience())

    def render(self) -> str | Array | None:
        return render(self._games.map, self._games.boards[0], self.render_mode) if self.render_mode else None

    def _audience(self) -> list[str]:
        """The agents that a step reports to."""
        return self.agents

    def _report(self, powers: list[str]) -> Step:
        observations, rewards, finished, infos = self._games.report(*self._seats(powers))
        if self._keeps_eliminated:
            finished = finished & self._games.finished()[self._seats(self.agents)].all()
        terminated = dict(zip(powers, finished.tolist(), strict=True))
        self.agents = [power for power in self.agents if not terminated.get(power)]
        return (
            {power: of_seat(observations, seat) for seat, power in enumerate(powers)},
            dict(zip(powers, rewards.tolist(), strict=True)),
            terminated,
            dict.fromkeys(powers, False),
            {power: of_seat(infos, seat) for seat, power in enumerate(powers)},
        )

    def _seats(self, powers: list[str]) -> tuple[Array, Array]:
        return np.zeros(len(powers), np.int64), np.array([self._games.map.power_index(power) for power in powers])
