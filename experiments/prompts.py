"""Which prompt teaches most in a second: `python -m experiments.prompts [SECONDS]` prints the result as JSON.

With each format, SmolLM2-135M distils `pretrained` on the same turns for the same time on one thread. It is then scored
on that teacher's orders in other games.
"""

import json
import sys
import time

import numpy as np
import torch

from detente.conf.load import load_config
from detente.learner.update import Learner
from detente.policies.process import tune_process
from detente.rollout.demonstrations import demonstrations
from detente.rollout.fragments import Plan, play_fragment
from detente.rollout.games import GameBatch
from detente.rollout.samples import Samples, micro_batches

FORMATS = ("board", "own", "units")
SECONDS, HELD_OUT_TURNS = 120, 35
_SETTINGS = ["experiment=lm_games", "distil.own_games=0", "distil.updates=1000000", "run.seed=3"]
_MEMBER = "member-0"


@torch.no_grad()
def surprise(learner: Learner, samples: Samples) -> float:
    """The negative log-likelihood of the samples' orders, in nats for each."""
    parts = micro_batches(learner.policy, samples, np.arange(len(samples)), len(samples))
    return -sum(micro.score(learner.policy, _MEMBER).log_prob.sum().item() for micro in parts) / len(samples.row)


def measure(prompt: str, seconds: float, held_out: Samples, *overrides: str) -> dict[str, float]:
    config = load_config([*_SETTINGS, f"policy.prompt={prompt}", *overrides])
    learner, games, spent, orders = Learner(config), dict[str, GameBatch](), 0.0, 0
    while spent < seconds:
        plan = Plan(0, learner.version, config.env, {_MEMBER: {"dumbbot_dipnet": 1}}, {_MEMBER: _MEMBER})
        fragment, games, _ = play_fragment(
            config, plan, games, lambda member: learner.policy.sampler(learner.weights[member], 1)
        )
        samples = fragment.samples[_MEMBER]
        for index in np.array_split(np.arange(len(samples)), max(len(samples) // config.distil.minibatch, 1)):
            if spent < seconds:
                started = time.process_time()
                orders += learner.update({_MEMBER: samples.take(index)}, 0)["decisions"]
                spent += time.process_time() - started
    return {"nats_per_order": surprise(learner, held_out), "orders_per_second": orders / spent, "seconds": spent}


def run(seconds: float, *overrides: str) -> dict[str, dict[str, float]]:
    shown = ["warm_start.agent=pretrained", f"warm_start.turns={HELD_OUT_TURNS}"]
    held_out = demonstrations(load_config([*_SETTINGS, *shown, *overrides]))
    assert held_out
    return {prompt: measure(prompt, seconds, held_out, *overrides) for prompt in FORMATS}


if __name__ == "__main__":
    tune_process(1)
    print(json.dumps(run(float(sys.argv[1]) if sys.argv[1:] else SECONDS), indent=2))
