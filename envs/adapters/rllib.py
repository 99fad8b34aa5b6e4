"""The RLlib environment. It is the PettingZoo one, but a power sits out the phases in which it has no order to give."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv

from ..board import Array
from ..errors import InputError
from .parallel import ParallelEnv, Step
from .spaces import Observations

__all__ = ["RllibEnv"]


class _ActorsOnly(ParallelEnv):
    def _audience(self) -> list[str]:
        concerned = (self._games.acting() | self._games.finished())[self._seats(self.agents)]
        return [power for power, is_concerned in zip(self.agents, concerned, strict=True) if is_concerned]


class RllibEnv(MultiAgentEnv):
    """`ParallelEnv` as a multi-agent environment of RLlib. `config` holds its arguments."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        if (config or {}).get("keep_eliminated"):
            raise InputError("RLlib lets each power end by itself, so its environment takes no keep_eliminated.")
        self._game = _ActorsOnly(**(config or {}))
        self.possible_agents = list(self._game.possible_agents)
        self.agents = list(self.possible_agents)
        self.observation_spaces = self._game.observation_spaces
        self.action_spaces = self._game.action_spaces

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Observations], dict[str, Any]]:
        self.agents = list(self._game.possible_agents)
        return self._game.reset(seed)

    def step(self, action_dict: dict[str, Array]) -> Step:
        self.agents = list(self._game.agents)  # RLlib expects a power to be listed in the step that ends its game
        observations, rewards, terminated, truncated, infos = self._game.step(action_dict)
        terminated["__all__"], truncated["__all__"] = not self._game.agents, False
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        return self._game.render()
