"""The game for other RL libraries. Importing this registers `Detente-v0` with Gymnasium.

RLlib's environment is `envs.adapters.rllib.RllibEnv`, which is not imported here because it needs Ray.
"""

import gymnasium

from envs.adapters.one_seat import SeatEnv, SeatVectorEnv
from envs.adapters.parallel import ParallelEnv

__all__ = ["ParallelEnv", "SeatEnv", "SeatVectorEnv"]

gymnasium.register("Detente-v0", "envs.adapters:SeatEnv", vector_entry_point="envs.adapters:SeatVectorEnv")
