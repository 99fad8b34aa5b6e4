"""What a language model learns from each turn: `python -m experiments.prompts [--turns N] [SETTINGS...]`.

Under each of the settings, such as `policy.prompt=local,policy.lora_layers=12`, SmolLM2-135M distils `pretrained_v2` on
the same turns in the same order, on one thread. A turn is scored before it is trained on, so the loss is held out. The
figure is the KL divergence from the teacher in nats an order, in each quarter of the turns.
"""

import argparse
import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from detente.conf.load import load_config
from detente.learner.update import Learner
from detente.policies.process import tune_process
from detente.rollout.fragments import Plan, play_fragment
from detente.rollout.games import GameBatch
from detente.rollout.samples import Samples

FORMATS = [f"policy.prompt={prompt}" for prompt in ("board", "own", "units", "local")]
_SETTINGS = ["experiment=lm_games", "distil.own_games=0", "distil.updates=1000000", "distil.teacher=pretrained_v2"]
_SETTINGS += ["run.max_updates=1000000", "run.probe_turns=1", "population.size=1", "policy.lora_layers=null"]
_MEMBER = "member-0"


def measure(turns: int, overrides: Sequence[str]) -> dict[str, Any]:
    config = load_config([*_SETTINGS, *overrides])
    learner, games, parts = Learner(config), dict[str, GameBatch](), list[Samples]()
    plan = Plan(0, 0, config.env, {_MEMBER: {"dumbbot_dipnet": 1}}, {_MEMBER: _MEMBER})
    while sum(map(len, parts)) < turns:
        fragment, games, _ = play_fragment(
            config, plan, games, lambda member: learner.policy.sampler(learner.weights[member], 1)
        )
        parts.append(fragment.samples[_MEMBER])
    samples, started = Samples.join(parts), time.process_time()
    rows = [learner.update({_MEMBER: samples.take(index)}, 0) for index in np.array_split(np.arange(turns), 4)]
    orders = sum(row["decisions"] for row in rows)
    return {
        "nats_per_order": [row["teacher_kl"] for row in rows],
        "orders_per_second": orders / (time.process_time() - started),
        "tokens_per_order": learner.policy.trained_tokens / orders,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=FORMATS, help="each is overrides, joined by commas")
    parser.add_argument("--turns", type=int, default=200)
    arguments = parser.parse_args()
    tune_process(1)
    for settings in arguments.settings:
        print(json.dumps({settings: measure(arguments.turns, settings.split(","))}), flush=True)
