"""A run from start to finish: its folder, its cluster, its actors, and Ctrl-C."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import ray

from actors.team import Team, start_team
from cluster.final_report import final_report
from cluster.local import connect
from cluster.progress import Progress
from cluster.saving import RunState, unpack
from cluster.training import Training
from conf.schema import Config
from envs.bots import BOTS
from envs.errors import InputError
from policies.agents import load_weights
from policies.base import Weights
from serving.client import plain_input_errors
from serving.replicas import require_backend
from store.run import RunFolder

_ARCHITECTURE = ("name", "width", "board_layers", "seat_layers", "order_width", "model", "lora_rank", "lora_alpha")


def train(config: Config) -> Path:
    """Train, or resume, and return the run's folder. After Ctrl-C it checkpoints and raises KeyboardInterrupt."""
    config = _with_model_at_hand(config)
    run = RunFolder(_run_dir(config))
    first_weights = None if run.checkpoint_updates() else _first_weights(config)
    with run.open(config), Progress() as progress:
        checkpoint = run.latest_checkpoint()
        state = unpack(config, checkpoint) if checkpoint else RunState()
        run.truncate_metrics(state.update)
        progress.say(f"Run folder: {run.path}")
        with connect() as dashboard, plain_input_errors(), start_team(config, state.league) as team:
            progress.say(f"Ray dashboard: {dashboard}")
            _prepare(config, team, state, first_weights)
            if checkpoint:
                progress.say(f"Resumed at update {state.update}")
            training = Training(config, run, team, state, progress)
            with _deferred_interrupt() as interrupted:
                reason = training.run(interrupted)
            if reason is None:
                progress.say(f"Interrupted, and saved. To resume, start again with run.dir={run.path}")
                raise KeyboardInterrupt
            progress.say(f"Training has stopped, because {reason}.")
            training.close()
            final_report(config, run, team, progress)
    return run.path


def _run_dir(config: Config) -> str:
    is_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    if config.run.dir is None:
        parent = Path.home() / "detente-runs" if is_job else Path("runs")
        return str(parent / f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}")
    if is_job and "://" not in config.run.dir and not Path(config.run.dir).expanduser().is_absolute():
        raise InputError(
            f"run.dir={config.run.dir} is relative, and a submitted job runs in a temporary copy that Ray deletes. "
            "Give an absolute path."
        )
    return config.run.dir


def _with_model_at_hand(config: Config) -> Config:
    """Download a language model once, before Ray starts, and name a folder so that every actor finds it."""
    if config.policy.name == "net":
        return config
    from policies.lm.hub import model_folder

    require_backend(config.serving)
    folder = model_folder(config.policy)
    if not Path(config.policy.model).expanduser().is_dir():
        return config
    return config.model_copy(update={"policy": config.policy.model_copy(update={"model": str(folder)})})


def _first_weights(config: Config) -> Weights | None:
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


def _prepare(config: Config, team: Team, state: RunState, first_weights: Weights | None) -> None:
    """Bring the actors to `state`."""
    warming = [rollout.warm_up.remote() for rollout in team.rollouts]
    ray.get(team.learner.start.remote(config, first_weights))
    if state.update:
        ray.get(team.learner.restore.remote(state.update, state.members, state.optimiser))
    snapshots = {team.source.weights_id(name): weights for name, weights in state.snapshots.items()}
    ray.get([team.learner.publish.remote(), team.source.store.publish.remote(snapshots), *warming])


@contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM only sets a flag, so that the update under way ends whole. The second is not held."""
    event = threading.Event()

    def note(*_: object) -> None:
        if event.is_set():
            raise KeyboardInterrupt
        event.set()
        os.write(2, b"\nStopping after this update. Press Ctrl-C again to stop without a checkpoint.\n")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield event.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
