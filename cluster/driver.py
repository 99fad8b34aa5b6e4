"""A run from start to finish: its folder, its cluster, its actors, and Ctrl-C."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import ray
import torch

from ..conf.api import is_api_model
from ..conf.schema import Config
from ..envs.bots import BOTS
from ..envs.errors import InputError
from ..envs.maps import load_map
from ..learner.run.final_report import final_report
from ..learner.run.first_weights import inherited_weights, warm_start
from ..learner.run.progress import Progress
from ..learner.run.state import RunState, unpack
from ..learner.run.training import Training
from ..policies.agents import load_player, load_weights
from ..reports.exports import Exports
from ..reports.exports.wandb import require_wandb
from ..reports.runs.page import REPORT, write_report
from ..rollout.demonstrations import demonstrations
from ..serving.client import plain_input_errors
from ..serving.replicas import require_backend
from ..store.folder import S3Path
from ..store.run import RunFolder
from .local import connect
from .monitoring.monitor import Monitor
from .monitoring.server import serve
from .workers import start_workers


def train(config: Config) -> Path | S3Path:
    """Train, or resume, and return the run's path. After Ctrl-C it checkpoints and raises KeyboardInterrupt."""
    config = _with_model_at_hand(config)
    run = RunFolder(_run_dir(config))
    _check_agents(config)
    require_wandb(config)
    is_new = not run.checkpoint_updates()
    first_weights, shown = (inherited_weights(config), demonstrations(config)) if is_new else (None, None)
    gc.collect()
    torch.cuda.empty_cache()  # a language model that was imitated must leave the GPU to the actors
    with run.open(config), Progress() as progress, ExitStack() as stack:
        checkpoint = run.latest_checkpoint()
        state = unpack(config, checkpoint) if checkpoint else RunState()
        run.rewind(state.update)
        exports = stack.enter_context(Exports(config, run))
        monitor = Monitor(config, run, state, progress, exports.add)
        progress.say(f"Run folder: {run.path}")
        url = stack.enter_context(serve(config.monitor, monitor))
        progress.say(f"Metrics: {url}/metrics")
        with (
            connect() as dashboard,
            plain_input_errors(),
            start_workers(config, state, first_weights, monitor) as workers,
        ):
            progress.say(f"Ray dashboard: {dashboard}")
            workers.learners.prepare(lambda: warm_start(run, workers, shown, monitor) if shown else None)
            monitor.log("resume" if checkpoint else "start")
            if checkpoint:
                progress.say(f"Resumed at update {state.update}")
            training = Training(config, run, workers, state, monitor)
            if shown:
                training.checkpoint()
            ray.wait(list(workers.rollouts.starting))  # the first compiles the kernels, before the clock starts
            with _deferred_interrupt() as interrupted:
                reason = training.run(interrupted)
            monitor.log("stop", reason=reason or "interrupted")
            if reason is None:
                progress.say(f"Interrupted, and saved. To resume, start again with run.dir={run.path}")
                raise KeyboardInterrupt
            progress.say(f"Training has stopped, because {reason}.")
            training.close()
            final_report(config, run, workers, progress)
        exports.add_pages(write_report(run))
        progress.say(f"Report: {run.path / REPORT}")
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
    from ..policies.lm.hub import model_folder

    if not config.cluster.groups:  # there, only the replicas' nodes have vLLM
        require_backend(config.serving)
    folder = model_folder(config.policy)
    if not Path(config.policy.model).expanduser().is_dir():
        return config
    return config.model_copy(update={"policy": config.policy.model_copy(update={"model": str(folder)})})


def _check_agents(config: Config) -> None:
    """Those that only the actors will load."""
    agents = {f"league.seats.{power} must be an agent": agent for power, agent in config.league.seats.items()}
    for power in config.league.seats:
        load_map(config.env.map).power_index(power)
    if config.algo.name == "grpo" and config.algo.continuation != "policy":
        agents["algo.continuation must be `policy` or an agent"] = config.algo.continuation
    for demand, agent in agents.items():
        try:
            load_player(agent) if agent in BOTS or is_api_model(agent) else load_weights(agent)
        except InputError as error:
            raise InputError(f"{demand}. {error}") from None


@contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM only sets a flag, so that the last update can be saved. The second is not held."""
    event = threading.Event()

    def note(*_: object) -> None:
        if event.is_set():
            raise KeyboardInterrupt
        event.set()
        os.write(2, b"\nSaving the last update. Press Ctrl-C again to stop without it.\n")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield event.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
