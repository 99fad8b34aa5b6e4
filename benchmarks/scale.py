"""The throughput of the learner, replay, the driver and the model store, which shows what limits a growing cluster.

Each is timed alone, on a local Ray, with real fragments of `experiment=strong`.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import ray

from ..actors.model_store import ModelStore
from ..actors.replay import ReplayActor
from ..actors.rollout import SealedGames
from ..cluster.local import join, local_cluster
from ..conf.load import load_config
from ..learner.update import Learner
from ..policies.kinds import make_sampler
from ..policies.process import tune_process
from ..rollout.fragments import Fragment, Plan, play_fragment

NODES = (10, 100, 1000)
ACTORS_PER_NODE = 8  # as in cluster/aws/cluster.yaml
_BATCH = 8  # fragments
_ADAPTER_BYTES = 74_000_000  # rank 16 on a 1.5B model, in float32


class _Conveyor:
    """The peer. It joins no samples and checks none, so it shows what Ray alone costs."""

    def __init__(self, games: SealedGames) -> None:
        self._games = games
        self._fragments: list[Fragment] = []

    def add(self, fragment: Fragment) -> None:
        self._fragments.append(fragment)

    def hand_over(self, version: int) -> tuple[list[Fragment], int]:
        taken, self._fragments = self._fragments, []
        return taken, len(taken)

    def play(self, plan: Plan | None) -> SealedGames | None:
        return self._games if plan else None


def run(seconds: float) -> dict[str, Any]:
    config, member = load_config(["experiment=strong", f"rollout.actors={_BATCH}"]), "member-0"
    tune_process(threads=1)
    learner = Learner(config)
    weights = learner.weights[member]
    sampler = make_sampler(config.policy, weights, 1.0)
    plan = Plan(0, 0, config.env.at(1 << 30), {member: {"dumbbot": 1.0}}, {member: member})
    _, games, _ = play_fragment(config, plan, {}, lambda _: sampler)

    def play() -> Fragment:
        return play_fragment(config, plan, games, lambda _: sampler)[0]

    fragment = play()
    turns = len(fragment.samples[member])
    played, learnt = _rate(play, seconds), _rate(lambda: learner.update(fragment.samples, 0), seconds)
    with local_cluster() as cluster, join(cluster.address):
        new = ray.remote(num_cpus=0)
        replay, store = new(ReplayActor).remote(config), new(ModelStore).remote()
        conveyor = new(_Conveyor).remote(SealedGames(games))
        ray.get(store.publish.remote({"net": weights, "adapter": {"": np.ones(_ADAPTER_BYTES // 4, np.float32)}}))
        ours, peer = (_BATCH * _rate(_through(actor, ray.put(fragment)), seconds) for actor in (replay, conveyor))
        fetches = _BATCH * _rate(lambda: ray.get([store.fetch.remote("net") for _ in range(_BATCH)]), seconds)
        adapters = _rate(lambda: ray.get(store.fetch.remote("adapter")), seconds)
        # For each fragment the driver sends a plan, gets hold of the sealed games, and waits for replay's receipt.
        errands = _rate(lambda: [ray.get(conveyor.play.remote(errand)) for errand in (plan, None)], seconds)
    # In the steady state each actor fetches one version for each fragment, and one learner takes them all.
    carried = {"learner_core": learnt, "driver": errands, "replay": ours, "model_store": fetches}
    return {
        "ours": ours * turns,
        "peer": peer * turns,
        "ratio": ours / peer,
        "unit": "turns/s through replay",
        "turns_per_fragment": turns,
        "fragments_per_second": {"rollout_actor": played, **carried},
        "adapter_megabytes_per_second": adapters * _ADAPTER_BYTES / 1e6,
        "load": {str(nodes): load(nodes, played, carried) for nodes in NODES},
    }


def load(nodes: int, per_actor: float, carried: Mapping[str, float]) -> dict[str, float]:
    """What the nodes would offer each part, as a multiple of what it can carry."""
    return {part: nodes * ACTORS_PER_NODE * per_actor / most for part, most in carried.items()}


def _through(actor: Any, fragment: Any) -> Callable[[], None]:
    def one_batch() -> None:
        for _ in range(_BATCH):
            actor.add.remote(fragment)
        ray.get(actor.hand_over.options(num_returns=2).remote(0)[1])

    return one_batch


def _rate(work: Callable[[], object], seconds: float) -> float:
    """Calls per second, after one to warm up."""
    work()
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        work()
        calls += 1
    return calls / elapsed
