"""Gymnasium environments for one seat against any agents. A step is one turn of that seat."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..board import Array
from ..errors import InputError
from .games import CALLER, Games, read_settings
from .spaces import Observations


class SeatVectorEnv(VectorEnv[Observations, Array, Array]):
    """`num_envs` games in one batch of the engine. A game that has ended restarts at its next step.

    Each game draws one of `opponents` for all other seats, and draws the caller's power unless `power` names it.
    """

    def __init__(
        self,
        num_envs: int = 1,
        opponents: Any = "dumbbot",
        power: str | None = None,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        opponents = list(opponents) if isinstance(opponents, list | tuple) else [opponents]
        if num_envs < 1 or not opponents or render_mode:
            raise InputError("The environment needs at least one game and one opponent, and has no render mode.")
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.num_envs = num_envs
        self._games = Games(num_envs, opponents, read_settings(settings))
        self._opponent_count = len(opponents)
        self._fixed_power = None if power is None else self._games.map.power_index(power)
        self._power = np.zeros(num_envs, np.int64)
        self._finished: Array | None = None
        self._masks = np.zeros((num_envs, *self._games.layout.shape), bool)
        self.single_observation_space = self._games.layout.observation_space()
        self.single_action_space = self._games.layout.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._restart(np.arange(self.num_envs))
        observations, _, _, _, infos = self._report()
        return observations, infos

    def step(self, actions: Array) -> tuple[Observations, Array, Array, Array, dict[str, Any]]:
        if self._finished is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        playing = np.flatnonzero(~self._finished)
        self._games.give(playing, self._power[playing], self._games.check(actions, self.num_envs)[playing])
        self._games.play(playing)
        if self._finished.any():
            self._restart(np.flatnonzero(self._finished))
        return self._report()

    def action_masks(self) -> Array:
        """[games, slots * options], the form that maskable PPO takes."""
        return self._masks.reshape(self.num_envs, -1)

    def _restart(self, games: Array) -> None:
        powers, rng = len(self._games.map.powers), self.np_random
        self._power[games] = rng.integers(powers, size=len(games)) if self._fixed_power is None else self._fixed_power
        opponent = rng.integers(self._opponent_count, size=(len(games), 1))
        self._games.restart(games, np.where(np.arange(powers) == self._power[games, None], CALLER, opponent), rng)

    def _report(self) -> tuple[Observations, Array, Array, Array, dict[str, Any]]:
        observations, rewards, finished, infos = self._games.report(np.arange(self.num_envs), self._power)
        self._finished, self._masks = finished.copy(), observations["action_mask"] != 0
        infos |= {f"_{key}": np.ones(self.num_envs, bool) for key in infos}
        return observations, rewards, finished, np.zeros(self.num_envs, bool), infos


class SeatEnv(gymnasium.Env[Observations, Array]):
    """One game. It takes the arguments of `SeatVectorEnv`, but for `num_envs`."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]

    def __init__(self, opponents: Any = "dumbbot", power: str | None = None, **settings: Any) -> None:
        self._batch = SeatVectorEnv(1, opponents, power, **settings)
        self._playing = False
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random, self._playing = self.np_random, True
        return _first(*self._batch.reset())

    def step(self, action: Array) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gymnasium.error.ResetNeeded("No game is in progress. Call reset.")
        observations, rewards, finished, _, infos = self._batch.step(np.asarray(action)[None])
        self._playing = not finished[0]
        observation, info = _first(observations, infos)
        return observation, float(rewards[0]), bool(finished[0]), False, info

    def action_masks(self) -> Array:
        """[slots * options], the form that maskable PPO takes."""
        masks: Array = self._batch.action_masks()[0]
        return masks


def _first(observations: Observations, infos: dict[str, Array]) -> tuple[Observations, dict[str, Any]]:
    info = {key: int(value[0]) for key, value in infos.items() if not key.startswith("_")}
    return {key: value[0] for key, value in observations.items()}, info
