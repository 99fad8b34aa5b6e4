"""A run's actors and replicas. The driver holds all that they could lose, and replaces any that is lost."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import ray

from ..actors.errors import FaultError
from ..actors.faults import LOST, Faults, Watchdog
from ..actors.league import LeagueActor
from ..actors.learner import LearnerActor
from ..actors.nodes import Nodes, actor_options, check_cluster
from ..actors.rollout import RolloutActor
from ..actors.samplers import WeightsSource
from ..actors.supervision import Learners, Rollouts, SupervisedLeague, WeightPublisher
from ..conf.policies import LmConfig
from ..conf.schema import Config
from ..league.state import Snapshot
from ..learner.run.start import torch_threads
from ..learner.run.state import RunState
from ..learner.update import LearnerState
from ..policies.base import Weights
from ..serving.tracing import Trace
from .monitoring.monitor import Monitor


@dataclass(frozen=True)
class WorkerGroup:
    publisher: WeightPublisher
    learners: Learners
    rollouts: Rollouts
    league: SupervisedLeague
    nodes: Nodes
    faults: Faults

    def publish(self) -> None:
        """Put the learners' latest weights in the model store."""
        version, weights, _ = self.learners.state
        self.publisher.publish({Snapshot(member=member, update=version).name: one for member, one in weights.items()})


@contextmanager
def start_workers(
    config: Config, state: RunState, first_weights: Weights | None, monitor: Monitor
) -> Iterator[WorkerGroup]:
    check_cluster(config)
    faults, threads = Faults(config.cluster.max_faults, monitor.fault), torch_threads(config)
    trace = Trace(config.monitor.traces_url, monitor.run_id) if config.monitor.traces_url else None
    origin = LearnerState(state.update, state.members, state.optimiser) if state.members else first_weights

    def starter(actor: type, role: str, group: str, *arguments: object) -> Callable[..., Any]:
        remote = ray.remote(**actor_options(config, group))(actor).remote
        return lambda *more: watchdog.watch(role, remote(*arguments, *more))

    with ExitStack() as stack:

        def kept(part: Any) -> Any:
            return stack.enter_context(closing(part))

        # A language model's calls vary too much for a deadline.
        watchdog = kept(Watchdog(config.cluster.stall_seconds, not config.policy.is_served, monitor.stall))
        nodes = kept(Nodes(config.cluster, state.dollars, monitor.nodes))
        source = WeightsSource(config.policy, None, secrets.token_hex(4))
        publisher = kept(WeightPublisher(source, actor_options(config, "head"), faults))
        watchdog.watch("model store", publisher.source.store)
        # Before the replicas, so that an autoscaler starts both kinds of node at once.
        start_learner = starter(LearnerActor, "learner", "learner", config)
        learners = kept(Learners(config.cluster.learners, start_learner, threads, origin, faults, config.replay.buffer))
        source = publisher.source
        if config.policy.is_served:
            from ..serving.replicas import (
                ReplicaStartError,
                most_turns_at_once,
                running_replicas,
                start_replicas,
                stop_replicas,
            )

            assert isinstance(config.policy, LmConfig)
            name, options = f"detente-{source.launch}", actor_options(config, "replica")
            stall_seconds, turns = config.cluster.stall_seconds, most_turns_at_once(config)
            try:
                handle = start_replicas(
                    config.policy, config.serving, source.store, name, threads, options, stall_seconds, turns
                )
            except ReplicaStartError as error:
                raise FaultError(str(error)) from None
            stack.callback(stop_replicas, name)
            monitor.has_replica = lambda: running_replicas(name) > 0
            source = replace(source, replicas=handle)
        start_rollout = starter(RolloutActor, "rollout actor", "rollout", config, source, trace)
        rollouts = kept(Rollouts(config.rollout.actors, start_rollout, faults))
        league = kept(SupervisedLeague(starter(LeagueActor, "league", "head", config, source), publisher, faults))
        try:
            yield WorkerGroup(publisher, learners, rollouts, league, nodes, faults)
        except LOST:
            faults.check()  # if the model store was lost too often, that is the cause to report
            raise
