"""RLlib's PPO, set up from one of our configs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from ...conf.schema import Config
from ...envs.adapters.rllib import RllibEnv
from ...envs.errors import InputError
from .module import BoardNetModule

POLICY = "board_net"
# Fewer than the environments' default, because RLlib stores a logit for every slot and option of every sample.
MAX_OPTIONS = 64


def ppo_config(config: Config, batch: int, opponents: Mapping[str, Any] | None = None) -> PPOConfig:
    """One net plays every power that `opponents` leaves, and is updated after each `batch` phases."""
    if config.policy.name != "net" or config.algo.name != "ppo":
        raise InputError("RLlib trains the board net by PPO, so the config needs policy=net and algo=ppo.")
    algo = config.algo
    environment = config.env.model_dump(include={"map", "max_year", "fog", "engine"})
    environment |= {"reward": config.reward, "opponents": opponents, "features": False, "max_options": MAX_OPTIONS}
    module = RLModuleSpec(BoardNetModule, model_config={"map": config.env.map, "net": config.policy.model_dump()})
    return (
        PPOConfig()
        .environment(RllibEnv, env_config=environment)
        .multi_agent(policies={POLICY}, policy_mapping_fn=lambda *_, **__: POLICY)
        .rl_module(rl_module_spec=module)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
        .training(
            train_batch_size_per_learner=batch,
            minibatch_size=algo.minibatch,
            num_epochs=algo.epochs,
            lr=algo.learning_rate,
            gamma=algo.gamma,
            lambda_=algo.gae_lambda,
            clip_param=algo.clip,
            entropy_coeff=algo.entropy,
            vf_loss_coeff=algo.value_weight,
            grad_clip=algo.max_grad_norm,
            use_kl_loss=False,
        )
        .debugging(seed=config.run.seed, log_level="ERROR")
    )


@contextmanager
def running(ppo: PPOConfig) -> Iterator[PPO]:
    """The built algorithm, which is stopped when the block ends."""
    if not ray.is_initialized():
        # Left to itself, RLlib would start a Ray with the default settings, which contacts outside addresses.
        raise InputError("Ray is not running. Use RLlib inside `with cluster.local.connect():`.")
    algorithm = ppo.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()
        with suppress(OSError):
            os.rmdir(algorithm.logdir)  # RLlib makes one under ~/ray_results for every build, and leaves it empty
