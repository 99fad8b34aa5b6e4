"""What a new run starts from: another agent's weights, a warm start, or both."""

import time

from ...cluster.monitoring.monitor import Monitor
from ...cluster.workers import WorkerGroup
from ...conf.schema import Config
from ...envs.bots import BOTS
from ...envs.errors import InputError
from ...policies.agents import load_weights
from ...policies.base import Weights
from ...rollout.samples import Samples
from ...store.run import RunFolder
from .progress import SECONDS_BETWEEN_LINES

_ARCHITECTURE = ("name", "width", "board_layers", "seat_layers", "order_width", "model", "lora_rank", "lora_alpha")


def inherited_weights(config: Config) -> Weights | None:
    agent = config.run.init_from
    if agent is None:
        return None
    if agent in BOTS:
        raise InputError(
            f"run.init_from={agent} is a bot, which has no weights. Give a run, a checkpoint or pretrained."
        )
    policy, weights = load_weights(agent)
    theirs, ours = policy.model_dump(), config.policy.model_dump()
    keys = _ARCHITECTURE if weights else ("name", "model")
    if needed := [key for key in keys if theirs.get(key) != ours.get(key)]:
        remedy = (
            f"policy={policy.name}" if "name" in needed else " ".join(f"policy.{key}={theirs[key]}" for key in needed)
        )
        raise InputError(f"run.init_from={agent} has another architecture. Add {remedy}")
    return weights


def warm_start(run: RunFolder, workers: WorkerGroup, demonstrations: Samples, monitor: Monitor) -> None:
    monitor.wait_for("")
    monitor.say(f"Warm start on {len(demonstrations):,} turns")
    workers.learners.call("begin_warm_start", demonstrations)
    started = said = time.monotonic()
    losses = []
    while step := workers.learners.call("warm_start_step"):
        losses.append(step["loss"])
        if step["done"] == 1 or time.monotonic() - said >= SECONDS_BETWEEN_LINES:
            monitor.say(f"  {step['done']:.0%}  loss {step['loss']:.3f} per order")
            said = time.monotonic()
    report = {"turns": len(demonstrations), "seconds": time.monotonic() - started, "losses": losses}
    run.write_json("evals/warm-start.json", report)
