"""RLlib's PPO teaches the board net to open as France against a random Austria."""

from collections.abc import Iterator

import torch

from detente.cluster.local import connect
from detente.conf.load import load_config
from detente.learner.rllib import ppo_config, running

from . import SEAT_NET_PPO


def train(iterations: int, max_year: int = 1902) -> Iterator[float]:
    """The mean return of the games that ended in each iteration."""
    game = ["env.map=standard_france_austria", f"env.max_year={max_year}"]
    config = load_config([*SEAT_NET_PPO, *game, "algo.minibatch=64", "algo.epochs=2"])
    with connect(), running(ppo_config(config, batch=256, opponents={"AUSTRIA": "random"})) as algorithm:
        for _ in range(iterations):
            yield algorithm.train()["env_runners"]["episode_return_mean"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    for iteration, mean_return in enumerate(train(20), 1):
        print(f"iteration {iteration}: mean return {mean_return:.3f}", flush=True)
