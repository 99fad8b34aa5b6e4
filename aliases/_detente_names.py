"""Where the modules, functions and classes of Détente 0.1 are now. New names are relative to `detente`."""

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
    "league.analysis": "reports.analysis",
    "league.exports": "reports.exports",
    "league.judge": "reports.judge",
    "league.pages": "reports.pages",
    "league.report": "reports.runs",
    "serving.play": "play",
}
# What `python -m` runs, where that is not the module above.
PROGRAMS = {"cluster.aws": "cli.aws", "cluster.aws.job": "cli.job", "cluster.local": "cli.local_cluster"}
# By today's module: its old names, and what they now are. A name with a dot is a member of a class.
NAMES: dict[str, dict[str, str]] = {
    "benchmarks.grpo": {name: f"benchmarks.grpo_work:{name}" for name in ("YEAR",)},
}


def new_module(old: str) -> str:
    if old in MODULES:
        return f"detente.{MODULES[old]}"
    package, _, name = old.rpartition(".")
    return f"{new_module(package) if package else 'detente'}.{name}"


def new_program(old: str) -> str:
    return f"detente.{PROGRAMS[old]}" if old in PROGRAMS else new_module(old)


def add_old_names(module: ModuleType) -> None:
    """The names are looked up on first use, because one may now be in a module that imports this one."""
    names = NAMES.get(module.__name__.removeprefix("detente."), {})

    def look_up(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return resolve_name(f"detente.{names[name]}") if ":" in names[name] else getattr(module, names[name])

    for old, new in names.items():
        owner, _, member = old.rpartition(".")
        if owner:
            setattr(getattr(module, owner), member, property(attrgetter(new)))
    if names:
        vars(module)["__getattr__"] = look_up
