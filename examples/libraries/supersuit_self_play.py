"""One policy plays every power, through SuperSuit: python -m examples.libraries.supersuit_self_play"""

from typing import Any

import numpy as np
import supersuit
import typer
from sb3_contrib import MaskablePPO
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnvWrapper

from detente.envs.adapters import ParallelEnv

from .against_random import GAME, PPO, compare


class MasksFromInfos(VecEnvWrapper):
    """MaskablePPO asks for masks through `env_method`, which SuperSuit's vector environments do not have."""

    def reset(self) -> Any:
        observations = self.venv.reset()
        self._infos = self.venv.reset_infos
        return observations

    def step_wait(self) -> Any:
        observations, rewards, dones, self._infos = self.venv.step_wait()
        return observations, rewards, dones, self._infos

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "action_masks"

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.venv, attr_name)] * self.num_envs

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        return [np.ravel(info["action_mask"]) for info in self._infos]


def train(steps: int, seed: int, map_name: str, max_year: int) -> MaskablePPO:
    game = ParallelEnv(**GAME, map=map_name, max_year=max_year, keep_eliminated=True)
    seats = supersuit.pettingzoo_env_to_vec_env_v1(game)
    envs = supersuit.concat_vec_envs_v1(seats, 16 // seats.num_envs, base_class="stable_baselines3")
    envs.venv.reset(seed=seed)  # SuperSuit's wrapper has no `seed` for MaskablePPO to call
    set_random_seed(seed)
    return MaskablePPO("MlpPolicy", MasksFromInfos(envs), device="cpu", **PPO).learn(steps)


def main(steps: int = 4096, seed: int = 0, map_name: str = "standard_france_austria", max_year: int = 1902) -> None:
    compare(train(steps, seed, map_name, max_year), map=map_name, max_year=max_year)


if __name__ == "__main__":
    typer.run(main)
