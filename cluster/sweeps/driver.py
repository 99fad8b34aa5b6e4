"""Running a sweep: plan it, join one cluster, and train each run that is not finished, as many at once as fit."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import psutil
import torch

from ...conf.cluster import GROUPS
from ...conf.load import Settings
from ...conf.schema import Config
from ...conf.trees import Tree, assign, differences
from ...learner.run.interrupts import Interrupts
from ...store.history import complete, latest_settings
from ...store.status import recorded_status
from ...store.sweep import Plan, SweepFolder
from ..local import connect
from . import halving
from .planning import Request, plan_for
from .processes import Job, run_jobs

_BYTES_PER_PROCESS = 2**29
_IDLE_PROCESSES = 3  # the driver, the model store and the league


def runs_that_fit(configs: Sequence[Config], resources: Mapping[str, float]) -> int:
    """How many of the largest run fit at once. It is at least 1, since an autoscaler may add nodes."""
    shares = (
        resources.get(name, 0) // need for one in configs for name, need in _needs(one, resources).items() if need
    )
    return max(1, int(min(shares, default=1)))


def this_machine() -> dict[str, float]:
    """This machine's resources under Ray's names. It counts one GPU, since runs without Ray all take the first."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return {"CPU": cores, "memory": psutil.virtual_memory().available, "GPU": int(torch.cuda.is_available())}


def threads_for(config: Config, cores: float, at_once: int) -> int:
    """The threads of each learner and replica, when `at_once` runs share the cores."""
    if not config.cluster.ray:
        return max(1, int(cores // at_once))
    return max(1, int(cores // at_once - config.rollout.actors) // (config.cluster.learners + _replicas(config)))


def _needs(config: Config, resources: Mapping[str, float]) -> dict[str, float]:
    actors, learners, replicas = config.rollout.actors, config.cluster.learners, _replicas(config)
    if not config.cluster.ray:
        gpus = min(resources.get("GPU", 0), 1)
        return {"CPU": config.run.threads or 1, "memory": 2 * _BYTES_PER_PROCESS, "GPU": gpus}
    if config.cluster.groups:
        return {GROUPS["rollout"]: actors, GROUPS["learner"]: learners, GROUPS["replica"]: replicas}
    models = (learners + replicas) * (config.run.threads or 1)
    # A synchronous run plays and learns in turn.
    needs = {"CPU": actors + models if config.run.max_staleness else max(actors, models)}
    needs["memory"] = (_IDLE_PROCESSES + actors + learners + replicas) * _BYTES_PER_PROCESS
    return {**needs, "GPU": learners + replicas if resources.get("GPU") else 0}


def _replicas(config: Config) -> int:
    return config.serving.replicas if config.policy.is_served else 0


class Room(NamedTuple):
    at_once: int
    cores: float
    variables: dict[str, str]  # with which a run's process joins the cluster


def run_sweep(folder: SweepFolder, request: Request) -> Plan:
    """Start or resume a sweep. After Ctrl-C each run under way checkpoints, and this raises KeyboardInterrupt."""
    if folder.plan() is None:
        plan_for(folder, request)  # a mistake leaves no folder behind
    with folder.open():
        plan = plan_for(folder, request)
        folder.save(plan)
        sweep = _Sweep(folder, plan, request.command)
        pending = sweep.pending()
        print(f"Sweep folder: {folder.path}. Runs: {len(plan.runs)}, of which {len(pending)} to train.", flush=True)
        configs = [sweep.settings(name).config() for name in pending]
        interrupts = Interrupts()
        with _room(configs, request.at_once) as room, interrupts.caught(), interrupts.held():
            for rung in (*(halving.RUNGS if plan.early_stop else ()), None):
                sweep.train(rung, room, lambda: interrupts.is_asked)
                if interrupts.is_asked:
                    print(f"Interrupted. To resume the sweep, start again with run.dir={folder.path}", flush=True)
                    raise KeyboardInterrupt
                if rung:
                    sweep.stop_losers(rung)
    return plan


@contextmanager
def _room(configs: Sequence[Config], at_once: int | None) -> Iterator[Room]:
    if not any(config.cluster.ray for config in configs):
        resources = this_machine()
        yield Room(min(at_once or runs_that_fit(configs, resources), len(configs)), resources["CPU"], {})
        return
    import ray

    with connect() as dashboard:
        resources = ray.cluster_resources()
        at_once = min(at_once or runs_that_fit(configs, resources), len(configs))
        print(f"Ray dashboard: {dashboard}. Runs at once: {at_once}.", flush=True)
        yield Room(at_once, resources.get("CPU", 1), {"RAY_ADDRESS": ray.get_runtime_context().gcs_address})


class _Sweep:
    def __init__(self, folder: SweepFolder, plan: Plan, command: list[str]) -> None:
        self._folder, self._plan, self._command = folder, plan, command

    def settings(self, name: str) -> Settings:
        return self._plan.runs[name].latest(self._folder.run(name))

    def pending(self) -> list[str]:
        """The runs left to train, seed by seed, so that a machine that slows down over time favours no setting."""
        runs, seeds = self._plan.runs, self._plan.axes.get("run.seed", [])
        names = [name for name, run in runs.items() if not (run.error or run.stopped or self._is_done(name))]
        return sorted(names, key=lambda name: seeds.index(runs[name].values["run.seed"]) if seeds else 0)

    def train(self, rung: float | None, room: Room, interrupted: Callable[[], bool]) -> None:
        """Train each pending run up to a share of its budget, or with None to its end."""
        jobs = {}
        for name in self.pending():
            settings = self.settings(name)
            if not (rung and halving.has_reached(self._folder.run(name), settings.config(), rung)):
                tree = assign(copy.deepcopy(settings.tree), self._additions(name, settings.config(), room))
                origin = settings.origin.model_copy(update={"command": self._command})
                jobs[name] = Job(settings=tree, origin=origin, pause_at=rung)
        for number, (name, ending, error) in enumerate(run_jobs(jobs, room.at_once, room.variables, interrupted), 1):
            if ending == "interrupted" and not (rung or interrupted()):
                ending, error = "failed", "Its process was told to stop."
            word = "paused" if ending == "interrupted" else ending
            print(f"{number} of {len(jobs)}: {name} has {word}.", flush=True)
            if ending == "failed":
                self._plan.runs[name].error = error or "Its process ended with no message."
                self._folder.save(self._plan)

    def stop_losers(self, rung: float) -> None:
        metric, scores = str(self._plan.early_stop), dict[str, list[float | None]]()
        for name, run in self._plan.runs.items():
            if not (run.stopped or run.error):
                score = halving.score_at(self._folder.run(name), self.settings(name).config(), metric, rung)
                scores.setdefault(run.setting, []).append(score)
        losers = halving.losers(scores)
        print(f"At {rung:.0%} of the budget, {len(losers)} of {len(scores)} settings stop.", flush=True)
        for setting, mean in losers.items():
            reason = f"its mean {metric} of {mean:.3g} was in the worse half at {rung:.0%} of the budget"
            print(f"  {setting}: {reason}", flush=True)
            for run in self._plan.runs.values():
                run.stopped = reason if run.setting == setting else run.stopped
        self._folder.save(self._plan)

    def _is_done(self, name: str) -> bool:
        run = self._folder.run(name)
        if not (manifest := run.manifest()) or recorded_status(run).state != "finished":
            return False
        used, wanted = complete(latest_settings(manifest, run).tree), complete(self.settings(name).tree)
        return set(differences(used, wanted)) <= {"run.dir"}

    def _additions(self, name: str, config: Config, room: Room) -> Tree:
        """The settings that a run needs because it is not alone."""
        added: Tree = {"run.dir": str(self._folder.run(name).path)}
        if room.at_once > 1:
            added["monitor.port"] = 0  # they cannot all listen on one
            if not (config.run.threads or config.cluster.groups):
                added["run.threads"] = threads_for(config, room.cores, room.at_once)
        if config.export.wandb_project and not config.export.wandb_group:
            added["export.wandb_group"] = f"{self._folder.path.name} {self._plan.runs[name].setting}".strip()[-128:]
        return added
