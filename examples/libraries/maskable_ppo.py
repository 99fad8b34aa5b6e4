"""sb3-contrib's MaskablePPO learns one seat against random play: python -m examples.libraries.maskable_ppo"""

import typer
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

from .against_random import GAME, PPO, compare


def train(steps: int, seed: int, map_name: str, max_year: int) -> MaskablePPO:
    game = {**GAME, "map": map_name, "max_year": max_year, "opponents": "random"}
    envs = make_vec_env("detente.envs.adapters:Detente-v0", n_envs=16, env_kwargs=game)
    return MaskablePPO("MlpPolicy", envs, seed=seed, device="cpu", **PPO).learn(steps)


def main(steps: int = 4096, seed: int = 0, map_name: str = "standard_france_austria", max_year: int = 1902) -> None:
    compare(train(steps, seed, map_name, max_year), map=map_name, max_year=max_year)


if __name__ == "__main__":
    typer.run(main)
