"""The board net under RLlib's PPO: an example of the environments in use, and the peer of `detente bench ppo`."""

from .module import BoardNetModule
from .ppo import ppo_config, running

__all__ = ["BoardNetModule", "ppo_config", "running"]
