"""Gymnasium's environments for one seat against any agents, as a vector and alone. A step is one turn of that seat."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..board import Array
from ..errors import InputError
from .games import CALLER, Games, read_settings
from .rendering import RENDER_METADATA, checked_mode, render
from .spaces import Observations, of_seat

Infos = dict[str, Any]


class SeatVectorEnv(VectorEnv[Any, Array, Array]):
    """`num_envs` games in one batch of the engine. By default a game that has ended restarts at its next step.

    Each game draws one of `opponents` for all other seats, and draws the caller's power unless `power` names it.
    """

    metadata = RENDER_METADATA

    def __init__(
        self,
        num_envs: int = 1,
        opponents: Any = "dumbbot",
        power: str | None = None,
        render_mode: str | None = None,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        opponents = list(opponents) if isinstance(opponents, list | tuple) else [opponents]
        if num_envs < 1 or not opponents:
            raise InputError("The environment needs at least one game and one opponent.")
        if max_episode_steps is not None and max_episode_steps < 1:
            raise InputError(f"max_episode_steps is None or at least 1, and not {max_episode_steps}.")
        self.num_envs, self.render_mode = num_envs, checked_mode(render_mode)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**RENDER_METADATA, "autoreset_mode": self.autoreset_mode}
        self._games = Games(num_envs, opponents, read_settings(settings))
        self._opponent_count, self._most_steps = len(opponents), max_episode_steps or np.inf
        self._fixed_power = None if power is None else self._games.map.power_index(power)
        self._power, self._steps = np.zeros((2, num_envs), np.int64)
        self._ended, self._has_begun = np.zeros(num_envs, bool), False
        self._own_rngs: dict[int, np.random.Generator] = {}  # by game; the others share `np_random`
        self.single_observation_space = self._games.layout.observation_space()
        self.single_action_space = self._games.layout.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Any = None) -> tuple[Any, Infos]:
        """With `options={"reset_mask": mask}`, only those games restart. A list of seeds gives each game its own."""
        chosen = self._chosen((options or {}).get("reset_mask"))
        if isinstance(seed, int | np.integer) and chosen.all():
            super().reset(seed=int(seed))
            self._own_rngs.clear()
        elif seed is not None:
            seeds = range(seed, seed + self.num_envs) if isinstance(seed, int | np.integer) else seed
            if len(seeds) != self.num_envs:
                raise InputError(f"Give one seed, or one for each of the {self.num_envs} games, and not {len(seeds)}.")
            given = ((game, own) for game, own in enumerate(seeds) if chosen[game] and own is not None)
            self._own_rngs |= {game: np_random(int(own))[0] for game, own in given}
        self._restart(np.flatnonzero(chosen))
        self._has_begun = True
        observations, _, _, _, infos = self._report()
        return observations, _flagged(infos, chosen)

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, Infos]:
        if not self._has_begun:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        playing, ended = np.flatnonzero(~self._ended), np.flatnonzero(self._ended)
        if len(ended) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise gymnasium.error.ResetNeeded(f"Game {ended[0]} has ended. Call reset with a reset_mask.")
        self._games.give(playing, self._power[playing], self._games.check(actions, self.num_envs)[playing])
        self._games.play(playing)
        self._steps[playing] += 1
        self._restart(ended)
        observations, rewards, terminated, truncated, infos = self._report()
        finals: Infos = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and len(ended := np.flatnonzero(self._ended)):
            for game in ended:
                last = {"final_obs": of_seat(observations, game), "final_info": of_seat(infos, game)}
                finals = self._add_info(finals, last, game)
            self._restart(ended)
            observations, _, _, _, first = self._report()
            for key, values in infos.items():
                values[ended] = first[key][ended]
        return observations, rewards, terminated, truncated, _flagged(infos, np.ones(self.num_envs, bool)) | finals

    def action_masks(self) -> Array:
        """[games, slots * options], the form that maskable PPO takes."""
        return self._games.masks(np.arange(self.num_envs), self._power).reshape(self.num_envs, -1)

    def render(self) -> tuple[Any, ...] | None:
        mode = self.render_mode
        return tuple(render(self._games.map, board, mode) for board in self._games.boards) if mode else None

    def _chosen(self, mask: Any) -> Array:
        chosen = np.ones(self.num_envs, bool) if mask is None else np.asarray(mask)
        if chosen.shape != (self.num_envs,) or chosen.dtype != bool:
            raise InputError(f"reset_mask is {self.num_envs} booleans, and not {chosen.dtype} of {chosen.shape}.")
        if not (self._has_begun or chosen.all()):
            raise gymnasium.error.ResetNeeded("The first reset must start every game.")
        return chosen

    def _restart(self, games: Array) -> None:
        self._steps[games] = 0
        has_own = np.isin(games, list(self._own_rngs))
        for game in games[has_own]:
            self._seat(np.array([game]), self._own_rngs[game])
        if not has_own.all():
            self._seat(games[~has_own], self.np_random)

    def _seat(self, games: Array, rng: np.random.Generator) -> None:
        powers = len(self._games.map.powers)
        self._power[games] = rng.integers(powers, size=len(games)) if self._fixed_power is None else self._fixed_power
        opponent = rng.integers(self._opponent_count, size=(len(games), 1))
        self._games.restart(games, np.where(np.arange(powers) == self._power[games, None], CALLER, opponent), rng)

    def _report(self) -> tuple[Observations | Array, Array, Array, Array, dict[str, Array]]:
        observations, rewards, terminated, infos = self._games.report(np.arange(self.num_envs), self._power)
        truncated = self._steps >= self._most_steps
        self._ended = terminated | truncated
        return observations, rewards, terminated, truncated, infos


def _flagged(infos: dict[str, Array], games: Array) -> Infos:
    """Add to each key of `infos` the `_key` with which Gymnasium says for which games it holds."""
    return infos | {f"_{key}": games.copy() for key in infos}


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
