"""The game for other RL libraries. Importing this registers `Detente-v0` with Gymnasium.

RLlib's environment is `detente.envs.adapters.rllib.RllibEnv`, which is not imported here because it needs Ray.
"""

import gymnasium

from .gym import SeatEnv, SeatVectorEnv
from .parallel import ParallelEnv
from .text import TextEnv

__all__ = ["ParallelEnv", "SeatEnv", "SeatVectorEnv", "TextEnv"]

gymnasium.register("Detente-v0", f"{__name__}:SeatEnv", vector_entry_point=f"{__name__}:SeatVectorEnv")
