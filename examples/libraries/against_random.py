"""What both examples share: the game, PPO's settings, and a test of the trained model against random play."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO

from detente.envs.adapters import SeatVectorEnv
from detente.envs.board import Array

GAME: dict[str, Any] = {"flat": True, "max_options": 16}
PPO: dict[str, Any] = {"n_steps": 16, "batch_size": 128, "n_epochs": 3, "learning_rate": 2e-3, "gae_lambda": 0.8}


def compare(model: MaskablePPO, games: int = 200, **game: Any) -> tuple[Array, Array]:
    """The final centres of the model, and of random play in the same seats, among powers that play at random."""
    envs = SeatVectorEnv(games, "random", **GAME, **game)
    envs.action_space.seed(0)
    best = partial(model.predict, deterministic=True)
    trained = final_centres(envs, lambda seen: best(seen, action_masks=envs.action_masks())[0])
    random = final_centres(envs, lambda _: envs.action_space.sample(envs.action_masks()))
    for name, centres in (("MaskablePPO", trained), ("Random play", random)):
        print(f"{name}: {centres.mean():.2f} ± {1.96 * centres.std(ddof=1) / games**0.5:.2f} centres in {games} games")
    return trained, random


def final_centres(envs: SeatVectorEnv, policy: Callable[[Array], Array]) -> Array:
    """Of each environment's first game."""
    observations, _ = envs.reset(seed=2**31)
    centres = np.full(envs.num_envs, -1)
    while (centres < 0).any():
        observations, _, ended, _, infos = envs.step(policy(observations))
        centres = np.where(ended & (centres < 0), infos["centres"], centres)
    return centres
