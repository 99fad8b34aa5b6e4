"""Opening a run: its settings are checked, its folder is locked, and its last checkpoint is read."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import torch

from ...conf.origin import Origin
from ...conf.plugins import load_plugin, plugins_in
from ...conf.schema import Config
from ...envs.errors import InputError
from ...envs.maps import load_map
from ...envs.teams import team_bits
from ...policies.agents import check_agent
from ...policies.kinds import with_model_at_hand
from ...reports.exports import Exports
from ...reports.exports.wandb import require_wandb
from ...reports.runs.page import REPORT, write_report
from ...rollout.demonstrations import demonstrations
from ...rollout.forks import Critic
from ...rollout.samples import Samples
from ...store.documents import Document
from ...store.history import recorded
from ...store.recovery import checkpoint_to_resume, mend_champion
from ...store.run import RunFolder
from .first_weights import inherited_weights, with_inherited_architecture
from .interrupts import Interrupts
from .log import RunLog
from .memory import check_memory, lack_of_memory_explained
from .progress import Progress
from .state import RunState, unpack
from .training import Training

_GROUP_THREADS = 2  # beside a GPU


@contextmanager
def open_run(
    config: Config,
    log_class: type[RunLog] = RunLog,
    origin: Origin | None = None,
    on_update: Callable[[Document], None] | None = None,
) -> Iterator[Training]:
    """Start a run or resume it. If the block ends without an error, the run's report is written."""
    run = RunFolder(run_dir(config))
    for name in plugins_in(config):
        load_plugin(name)
    config = with_inherited_architecture(config)
    config = config.model_copy(update={"policy": with_model_at_hand(config.policy)})
    _check_agents(config)
    _check_budget(config)
    check_memory(config)
    require_wandb(config)
    is_new = not run.checkpoint_updates()
    first_weights, shown = (inherited_weights(config), _demonstrations(config)) if is_new else (None, None)
    interrupts = Interrupts()
    with interrupts.caught(), run.open(config), Progress(interrupts.ask) as progress:
        state = _resume(config, run)
        if state.warm_start:
            shown = _demonstrations(config)
        with (
            recorded(run, config, origin, state.update, progress.say),
            Exports(config, run) as exports,
            lack_of_memory_explained(config),
        ):

            def export(row: Document) -> None:
                exports.add(row)
                if on_update:
                    on_update(row)

            progress.say(f"Run folder: {run.path}")
            log = log_class(config, run, state, progress, export)
            yield Training(config, run, state, log, first_weights, shown, interrupts)
            exports.add_pages(write_report(run))
            progress.say(f"Report: {run.path / REPORT}")


def torch_threads(config: Config) -> int:
    """The threads of each learner and each replica. More threads than cores make PyTorch many times slower."""
    if config.run.threads or config.cluster.groups:  # with groups, their nodes are not this one
        return config.run.threads or _GROUP_THREADS
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not config.policy.is_served:
        return max((cores - config.rollout.actors) // config.cluster.learners, 1)
    replicas, learners = config.serving.replicas, config.cluster.learners
    overlaps = config.run.max_staleness and config.cluster.ray
    return max(cores // (replicas + learners if overlaps else max(replicas, learners)), 1)


def _demonstrations(config: Config) -> Samples | None:
    shown = demonstrations(config)
    gc.collect()
    torch.cuda.empty_cache()  # a language model that was imitated must leave the GPU to the learner
    return shown


def _resume(config: Config, run: RunFolder) -> RunState:
    checkpoint = checkpoint_to_resume(run)
    state = unpack(config, checkpoint) if checkpoint else RunState()
    mend_champion(run, state.league.champion.model_dump())
    # The updates that are about to be repeated were paid for all the same.
    state.dollars = max([state.dollars, *(row.get("dollars") or 0 for row in run.metrics()[-1:])])
    run.rewind(state.update)
    return state


def _check_budget(config: Config) -> None:
    if config.run.max_dollars and not (config.cluster.ray and any(config.cluster.prices.model_dump().values())):
        raise InputError(
            "run.max_dollars would never be reached, because this run's nodes cost nothing. Use cluster=aws, or train "
            "on Ray with a price for each hour, such as cluster.prices.head=1.5."
        )


def run_dir(config: Config) -> str:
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


def _check_agents(config: Config) -> None:
    """Refuse a wrong agent now, and not when an actor first loads it."""
    agents = {f"league.seats.{power} must be an agent": agent for power, agent in config.league.seats.items()}
    agents |= {f"league.agents.{name} must be an agent": agent for name, agent in config.league.agents.items()}
    for power in (*config.league.seats, *getattr(config.policy, "system_prompts", ())):
        load_map(config.env.map).power_index(power)
    named = {
        **{key: agent for stage in config.stages for key, agent in stage.algo.agents().items()},
        "rollout.opener": config.rollout.opener,
        "league.rivals": config.league.rivals if team_bits(load_map(config.env.map), config.env.teams) else None,
    }
    agents |= {f"{key} must be an agent": agent for key, agent in named.items() if agent}
    for demand, agent in agents.items():
        try:
            check_agent(agent)
        except InputError as error:
            raise InputError(f"{demand}. {error}") from None
    if critic := getattr(config.algo, "value", None):
        Critic(critic, config.reward)
