"""Opening a run: its settings, agents and memory are checked, its folder is locked, and its first weights are found."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import psutil
import torch

from ...conf.defaults import INHERITED
from ...conf.load import Settings
from ...conf.origin import Origin
from ...conf.plugins import load_plugin, plugins_in, require_allowed
from ...conf.policies import NetConfig
from ...conf.schema import Config
from ...envs.bots import BOTS
from ...envs.errors import InputError
from ...envs.maps import load_map
from ...envs.teams import team_bits
from ...policies.agents import check_agent, load_weights
from ...policies.base import Weights
from ...policies.kinds import with_model_at_hand
from ...policies.net.policy import make_net
from ...reports.exports import Exports
from ...reports.exports.wandb import require_wandb
from ...reports.runs.page import REPORT, write_report
from ...rollout.demonstrations import demonstrations
from ...rollout.forks import Critic
from ...rollout.recorded import with_passes_as_budget
from ...rollout.samples import Samples
from ...store.documents import Document
from ...store.history import recorded
from ...store.resuming import checkpoint_to_resume, mend_champion
from ...store.run import RunFolder
from .interrupts import Interrupts
from .log import Progress, RunLog
from .state import RunState, unpack
from .training import Training

_FLOAT_BYTES = 4
_KEPT_COPIES = 3  # of each weight for a checkpoint: itself and Adam's two moments
_TRAINED_COPIES = 4  # those, and its gradient
_LAYER_TENSORS = 3  # of the size of its output, that a graph layer keeps for the backward pass
_REMEDY = "Lower policy.width, the layers, algo.micro_batch, rollout.games or population.size."
# A run may set these keys of `policy` differently from the agent in `run.init_from`, and still take its weights.
_CHANGEABLE = ("prompt", "system_prompts", "sees_rivals", "talks", "sees_ally")
_GROUP_THREADS = 2  # for a process on a node of `cluster.groups`, whose GPU does most of the work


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
    config = config.model_copy(update={"policy": with_model_at_hand(config.policy, run.manifest())})
    _check_agents(config)
    _check_reference(config)
    _check_budget(config)
    check_memory(config)
    require_wandb(config)
    config = with_passes_as_budget(config)
    is_new = not run.checkpoint_updates()
    _check_critic(config, is_new)
    first_weights = inherited_weights(config) if is_new else None
    to_imitate = _demonstrations(config) if is_new else None
    interrupts = Interrupts()
    with interrupts.caught(), run.open(config), Progress(interrupts.ask) as progress:
        state = _resume(config, run)
        if state.warm_start:  # it was interrupted
            to_imitate = _demonstrations(config)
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
            yield Training(config, run, state, log, first_weights, to_imitate, interrupts)
            exports.add_pages(write_report(run))
            progress.say(f"Report: {run.path / REPORT}")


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


def _resume(config: Config, run: RunFolder) -> RunState:
    checkpoint = checkpoint_to_resume(run)
    state = unpack(config, checkpoint) if checkpoint else RunState()
    mend_champion(run, state.league.champion.model_dump())
    # The updates that are about to be repeated were paid for all the same.
    state.dollars = max([state.dollars, *(row.get("dollars") or 0 for row in run.metrics()[-1:])])
    run.rewind(state.update)
    return state


def _demonstrations(config: Config) -> Samples | None:
    samples = demonstrations(config)
    gc.collect()
    torch.cuda.empty_cache()  # a language model that was imitated must leave the GPU to the learner
    return samples


def with_inherited_architecture(config: Config) -> Config:
    """Take the architecture of `run.init_from`, wherever the run's own settings leave it unsaid."""
    agent = config.run.init_from
    if agent is None or agent in BOTS:
        return config
    if config.run.dir and (manifest := RunFolder(config.run.dir).manifest()):  # the agent may have changed or gone
        theirs = manifest["config"]["policy"]
    else:
        policy, weights = load_weights(agent)
        theirs = policy.model_dump(include=None if weights else {"name", "model"})
    if theirs["name"] != config.policy.name:
        return config
    taken = {key: theirs[key] for key in INHERITED if key in theirs and key not in config.policy.model_fields_set}
    require_allowed(plugins_in(taken), agent)
    tree = config.model_dump(mode="json")
    return Settings(tree | {"policy": tree["policy"] | taken}, Origin()).config()


def inherited_weights(config: Config) -> Weights | None:
    """The weights of `run.init_from`, which must fit the run's architecture."""
    return _fitting_weights(config, "run.init_from", agent) if (agent := config.run.init_from) else None


def _fitting_weights(config: Config, key: str, agent: str, *, of_any_size: bool = False) -> Weights | None:
    if agent in BOTS:
        raise InputError(f"{key}={agent} is a bot, which has no weights. Give a run, a checkpoint or pretrained.")
    policy, weights = load_weights(agent)
    theirs, ours = policy.model_dump(), config.policy.model_dump()
    keys = ["name", *(one for one in INHERITED if one not in _CHANGEABLE)] if weights else ["name", "model"]
    if needed := [one for one in (["name"] if of_any_size else keys) if theirs.get(one) != ours.get(one)]:
        settings = " ".join(f"policy.{one}={'null' if theirs.get(one) is None else theirs[one]}" for one in needed)
        remedy = f"policy={policy.name}" if "name" in needed else settings
        raise InputError(f"{key}={agent} has another architecture. Add {remedy}")
    return weights


def _check_reference(config: Config) -> None:
    if agent := getattr(config.algo, "reference", None):
        is_net = not config.policy.is_served
        _fitting_weights(config, "algo.reference", agent, of_any_size=is_net)
        if is_net and config.env.press_rounds and config.policy.learns_press != load_weights(agent)[0].learns_press:
            raise InputError(f"With press, algo.reference={agent} must talk if the policy does, and not otherwise.")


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


def _check_critic(config: Config, is_new: bool) -> None:
    """Refuse an `algo.value` that cannot value this run's positions. A run that has begun with one may go on."""
    if (agent := getattr(config.algo, "value", None)) and not Critic(agent, config.reward).is_trained and is_new:
        raise InputError(
            f"algo.value={agent} was trained by imitation or GRPO, which learns no values. Name a net that PPO trained."
        )


def _check_budget(config: Config) -> None:
    if config.run.max_dollars and not (config.cluster.ray and any(config.cluster.prices.model_dump().values())):
        raise InputError(
            "run.max_dollars would never be reached, because this run's nodes cost nothing. Use cluster=aws, or train "
            "on Ray with a price for each hour, such as cluster.prices.head=1.5."
        )


def check_memory(config: Config) -> None:
    if not isinstance(config.policy, NetConfig) or config.cluster.groups:  # with groups, other nodes do the work
        return
    if (needed := least_bytes(config)) > (total := psutil.virtual_memory().total):
        raise InputError(
            f"Training this net needs at least {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {_REMEDY}"
        )


def least_bytes(config: Config) -> int:
    """A lower bound on the main memory that training a net takes."""
    policy = config.policy
    assert isinstance(policy, NetConfig)
    weights = _count_weights(policy) * len(config.members)
    if torch.cuda.is_available():
        return _FLOAT_BYTES * weights * _KEPT_COPIES
    turns = min(config.algo.micro_batch, config.algo.minibatch, config.rollout.games * config.rollout.actors)
    activations = turns * load_map(config.env.map).provinces * policy.width * policy.seat_layers * _LAYER_TENSORS
    return _FLOAT_BYTES * (weights * (_KEPT_COPIES + _TRAINED_COPIES) + activations)


def _count_weights(policy: NetConfig) -> int:
    """Count from nets of at most one layer, since the whole net may not fit. A user's encoder is left out."""

    def count(board_layers: int, seat_layers: int) -> int:
        small = policy.model_copy(update={"encoder": None, "board_layers": board_layers, "seat_layers": seat_layers})
        with torch.random.fork_rng(devices=[]):
            return sum(one.numel() for one in make_net(small).parameters())

    bare = count(0, 0)
    board_layers = 0 if policy.encoder else policy.board_layers
    return bare + board_layers * (count(1, 0) - bare) + policy.seat_layers * (count(0, 1) - bare)


@contextmanager
def lack_of_memory_explained(config: Config) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # PyTorch has a class for this error on a GPU, and only a message on a CPU.
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        remedy = "Lower policy.pack_tokens or algo.micro_batch." if config.policy.is_served else _REMEDY
        raise InputError(f"The run ran out of memory. {remedy}") from error
