"""Gymnasium's environment for one seat against any agents. A step is one turn of that seat."""

from typing import Any

import gymnasium
import numpy as np

from ..board import Array
from .rendering import RENDER_METADATA
from .spaces import of_seat
from .vector import SeatVectorEnv


class SeatEnv(gymnasium.Env[Any, Array]):
    """One game. It takes the arguments of `SeatVectorEnv`, but for `num_envs` and `autoreset_mode`."""

    metadata = RENDER_METADATA

    def __init__(
        self, opponents: Any = "dumbbot", power: str | None = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        self._batch = SeatVectorEnv(1, opponents, power, render_mode, autoreset_mode="Disabled", **settings)
        self._playing = False
        self.render_mode = self._batch.render_mode
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random, self._playing = self.np_random, True
        return _first(*self._batch.reset())

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gymnasium.error.ResetNeeded("No game is in progress. Call reset.")
        observations, rewards, terminated, truncated, infos = self._batch.step(np.asarray(action)[None])
        self._playing = not (terminated[0] or truncated[0])
        observation, info = _first(observations, infos)
        return observation, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def action_masks(self) -> Array:
        """[slots * options], the form that maskable PPO takes."""
        masks: Array = self._batch.action_masks()[0]
        return masks

    def render(self) -> Any:
        frames = self._batch.render()
        return frames and frames[0]


def _first(observations: Any, infos: dict[str, Array]) -> tuple[Any, dict[str, Any]]:
    return of_seat(observations, 0), of_seat({key: one for key, one in infos.items() if not key.startswith("_")}, 0)
