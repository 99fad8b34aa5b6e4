"""Where the modules, functions and classes of Détente 0.1 are now. New names are relative to `detente`."""

import functools
from collections.abc import Callable
from operator import attrgetter
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# A package takes its modules with it, unless they are listed too.
MODULES = {
    "actors.process": "policies.process",
    "cluster.aws.__main__": "cli.aws",
    "cluster.cli": "cli.main",
    "cluster.commands": "cli",
    "cluster.errors": "actors.errors",
    "cluster.final_report": "learner.run.final_report",
    "cluster.first_weights": "learner.run.first_weights",
    "cluster.progress": "learner.run.progress",
    "cluster.saving": "learner.run.state",
    "cluster.team": "cluster.workers",
    "cluster.team.faults": "actors.supervision.faults",
    "cluster.team.learners": "actors.supervision.learners",
    "cluster.team.nodes": "actors.supervision.nodes",
    "cluster.team.placement": "actors.supervision.placement",
    "cluster.team.rollouts": "actors.supervision.rollouts",
    "cluster.team.stock": "actors.supervision.publisher",
    "cluster.team.supervised": "actors.supervision.supervised",
    "cluster.training": "learner.run.training",
    "envs.chance": "envs.rng",
    "league.analysis": "reports.analysis",
    "league.exports": "reports.exports",
    "league.judge": "reports.judge",
    "league.pages": "reports.pages",
    "league.portrait": "league.behaviour",
    "league.report": "reports.runs",
    "learner.advantages": "learner.ppo",
    "learner.peers": "learner.data_parallel",
    "learner.pieces": "learner.micro_batches",
    "policies.text": "envs.text",
    "rollout.groups": "learner.grpo",
    "rollout.table": "rollout.game_batch",
    "rollout.trajectories": "learner.ppo",
    "serving.play": "play",
    "serving.shelf": "serving.adapter_cache",
}
# What `python -m` runs, where that is not the module above.
PROGRAMS = {"cluster.aws": "cli.aws", "cluster.aws.job": "cli.job", "cluster.local": "cli.local_cluster"}
# By today's module: its old names, and what they now are. A name with a dot is a member of a class.
NAMES: dict[str, dict[str, str]] = {
    "actors.rollout": {"Played.tables": "games"},
    "actors.supervision.placement": {"threads": "learner.run.start:torch_threads"},
    "actors.supervision.publisher": {"Stock": "WeightPublisher"},
    "benchmarks.grpo": {"YEAR": "benchmarks.grpo_work:YEAR"},
    "cli.playing": {name: f"conf.evaluation:{name}" for name in ("DEFAULT_GAMES", "DEFAULT_MAX_YEAR")},
    "cluster.local": {"main": "cli.local_cluster:main"},
    "cluster.monitoring.monitor": {"LOG": "learner.run.log:LOG"},
    "cluster.pipeline": {"Results": "rollout.game_batch:Results"},
    "cluster.workers": {
        **{old.rpartition(".")[2]: f"{new}:" for old, new in MODULES.items() if old.startswith("cluster.team.")},
        "Team": "WorkerGroup",
        "WorkerGroup.stock": "publisher",
        "start_team": "start_workers",
    },
    "envs.rewards": {
        "prospects": "envs.scores:prospects",
        "standing": "potential",
        "standing_by_level": "potential_by_level",
        "standing_with_press": "potential_with_press",
    },
    "envs.rng": {"derive": "fold_in"},
    "league.behaviour": {"PORTRAIT": "BEHAVIOUR", "portrait": "behaviour_stats", "portrayed": "trained_members"},
    "league.state": {"League.odds": "opponent_probs"},
    "learner.data_parallel": {"Peers": "DataParallel", "join_meeting": "rendezvous", "open_meeting": "open_rendezvous"},
    "learner.losses": {"grpo_loss": "learner.grpo:grpo_loss", "ppo_loss": "learner.ppo:ppo_loss"},
    "learner.micro_batches": {"Piece": "MicroBatch", "in_pieces": "micro_batches", "piece_of": "micro_batch_of"},
    "learner.ppo": {"relative": "learner.grpo:group_normalize"},
    "learner.step": {"descend": "optimizer_step"},
    "learner.targets": {"NO_ADVANTAGE": "learner.grpo:NO_ADVANTAGE", "make_targets": "learner.algorithms:make_targets"},
    "policies.net.options": {
        "FIRST_LOGITS": "policies.net.relations:FIRST_TERMS",
        "RELATIONS": "policies.net.relations:SEAT_RELATIONS",
    },
    "rollout.fragments": {"Plan.odds": "opponent_probs", "play_fragment": "learner.algorithms:play_fragment"},
    "rollout.game_batch": {"GameBatch.deal": "auto_reset", "Table": "GameBatch"},
    "rollout.replay": {name: f"rollout.prioritised:{name}" for name in ("prioritise", "td_errors")},
    "serving.adapter_cache": {"Shelf": "AdapterCache"},
}
_PEERS, _ODDS = {"peers": "parallel"}, {"odds": "opponent_probs"}
# By today's module and function: the old names of its arguments, and their new ones.
ARGUMENTS: dict[str, dict[str, dict[str, str]]] = {
    "actors.rollout": {"RolloutActor.play": {"tables": "games"}},
    "learner.algorithms": {"make_targets": _PEERS},
    "learner.grpo": {"play_groups": {"table": "batch", **_ODDS}},
    "learner.imitation": {"imitate": _PEERS},
    "learner.ppo": {"play_trajectories": {"table": "batch", **_ODDS}},
    "learner.step": {"backward": _PEERS},
    "learner.update": {"Learner.__init__": _PEERS},
    "rollout.fragments": {"Plan.__init__": _ODDS},
    "rollout.game_batch": {"GameBatch.auto_reset": _ODDS},
}


def new_module(old: str) -> str:
    if old in MODULES:
        return f"detente.{MODULES[old]}"
    package, _, name = old.rpartition(".")
    return f"{new_module(package) if package else 'detente'}.{name}"


def new_program(old: str) -> str:
    return f"detente.{PROGRAMS[old]}" if old in PROGRAMS else new_module(old)


def _with_old_arguments(function: Callable[..., Any], renamed: dict[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **by_name: Any) -> Any:
        return function(*arguments, **{renamed.get(name, name): value for name, value in by_name.items()})

    vars(call)["old_arguments"] = renamed
    return call


def add_old_names(module: ModuleType) -> None:
    """The names are looked up on first use, because one may now be in a module that imports this one."""
    key = module.__name__.removeprefix("detente.")
    names = NAMES.get(key, {})

    def look_up(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return resolve_name(f"detente.{names[name]}") if ":" in names[name] else getattr(module, names[name])

    def place(path: str) -> tuple[Any, str]:
        owner, _, member = path.rpartition(".")
        return getattr(module, owner) if owner else module, member

    for path, renamed in ARGUMENTS.get(key, {}).items():
        setattr(*place(path), _with_old_arguments(getattr(*place(path)), renamed))
    for old, new in names.items():
        if "." in old:  # a field has no attribute on its class, so it needs a property
            owner, member = place(old)
            setattr(owner, member, vars(owner).get(new) or property(attrgetter(new)))
    if key == "cluster.workers":  # it was a package, and Python imports nothing below a module without a path
        module.__path__ = []
    if names:
        vars(module)["__getattr__"] = look_up
