"""Runs on several Ray nodes that lose actors and nodes. With `-n0 -s` they print their recovery times."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import ray
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from detente.actors.errors import FaultError
from detente.actors.supervision import Learners
from detente.cluster.driver import train
from detente.cluster.local import join, local_cluster
from detente.policies.agents import load_weights
from detente.store.checkpoint import Checkpoint
from detente.store.run import RunFolder
from tests.s3_server import s3_server
from tests.small_runs import small_config
from tests.tiny_model import build_tiny_model
from tests.watched_runs import ACTORS, actors, events, kill, metadata_service, node, stand_in, train_with, untimed

pytestmark = pytest.mark.cluster
NET = ["cluster.groups=true", "rollout.actors=2", "run.max_staleness=0", "run.threads=1", "run.final_games=7"]
WITHOUT_RAY = ["cluster=none", "cluster.groups=false"]
LEAGUE = [
    "league.anchors=[random]",
    "league.eval_every=10",
    "league.gate_games=50",
    "league.eval_games=7",
    "league.opponents.snapshots=1",
]


@pytest.fixture(scope="module")
def head():
    with local_cluster({"detente_head": 1}) as cluster, join(cluster.address):
        yield cluster


def nodes_of(name):
    return {actor["Address"]["NodeID"] for actor in actors(name)}


def kill_actor(name):
    kill([psutil.Process(actors(name)[0]["Pid"])])


def kill_node(one):
    kill(psutil.Process(one.node_pid).children(recursive=True))


def timed(what, updates=2):
    """Two updates, since one may have been too far on to notice."""
    started = time.monotonic()
    for _ in range(updates):
        yield
    print(f"Recovery: {what}: {time.monotonic() - started:.1f} s")


def until(condition):
    while not condition():
        time.sleep(3)
        yield


def test_a_run_on_s3_that_loses_everything_in_turn_equals_one_left_alone(head, tmp_path, monkeypatch):
    notice = threading.Event()
    with ExitStack() as stack:
        server = stack.enter_context(s3_server())
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        quiet, warning = (stack.enter_context(metadata_service(has)) for has in (lambda: False, notice.is_set))
        first = stack.enter_context(node(rollout=1, learner=1))

        def script(monitor):
            second = stack.enter_context(node({"AWS_EC2_METADATA_SERVICE_ENDPOINT": warning}, rollout=2))
            yield from until(lambda: nodes_of("RolloutActor") == {first.node_id, second.node_id})
            yield from until(lambda: actors("LeagueActor"))
            assert nodes_of("LeagueActor") == nodes_of("ModelStore") == {head.node_id}
            yield from timed("nothing")
            for role, name in ACTORS.items():
                before = monitor.restarts
                threading.Timer(0.02, kill_actor, [name]).start()
                yield from timed(role)
                yield from until(lambda before=before: monitor.restarts > before and len(actors("RolloutActor")) == 2)
            third = stack.enter_context(node({"AWS_EC2_METADATA_SERVICE_ENDPOINT": warning}, learner=1))
            kill_node(first)
            yield from timed("the learner's node")
            yield from until(lambda: nodes_of("LearnerActor") == {third.node_id})

            yield from until(
                lambda: [one["Address"]["NodeID"] for one in actors("RolloutActor")] == [second.node_id] * 2
            )
            last, before = stack.enter_context(node(rollout=2, learner=1)), monitor.restarts
            notice.set()
            started = time.monotonic()
            yield from until(lambda: nodes_of("RolloutActor") == nodes_of("LearnerActor") == {last.node_id})
            print(f"Recovery: from a spot notice to an empty node: {time.monotonic() - started:.1f} s")
            assert monitor.restarts == before

        settings = [*NET, *LEAGUE, "run.max_updates=50", "run.checkpoint_every=7", "cluster.prices.head=3600"]
        run = train_with(
            small_config(*settings, f"cluster.spot_notice_url={quiet}", f"run.dir=s3://{server.bucket}/run"), script
        )
        alone = train(small_config(*settings, *WITHOUT_RAY, f"run.dir={tmp_path}"))

        assert untimed(run) == untimed(alone)
        assert RunFolder(run).latest_checkpoint().files() == RunFolder(alone).latest_checkpoint().files()
        assert RunFolder(run).champion() == RunFolder(alone).champion()
        assert {event["role"] for event in events(run, "fault")} - {"replay"} == set(ACTORS)
        notices, saved = events(run, "spot_notice"), {event["version"] for event in events(run, "checkpoint")}
        assert len({event["node"] for event in notices}) == 2
        assert {event["version"] for event in notices} <= saved
        last = RunFolder(run).metrics()[-1]
        assert last["dollars"] > 0 < last["restarts"]
        assert RunFolder(run).read_bytes("report.html")


def test_a_language_model_run_goes_on_as_replicas_come_and_go_and_is_traced(head, tmp_path):
    spans = []

    def collect(method, path, headers, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        return 200, b""

    def lose_a_node_while_its_replica_starts():
        with node(replica=1) as doomed:
            while not any(  # Ray gives an actor its address when its constructor is about to run
                actor["Address"]["NodeID"] == doomed.node_id and "Replica" in actor["ActorClassName"]
                for actor in ray._private.state.actors().values()
            ):
                time.sleep(0.1)
            kill_node(doomed)
        return stack.enter_context(node(replica=1))

    model = build_tiny_model(tmp_path / "model")
    with (
        stand_in(collect) as collector,
        node(rollout=1, learner=1),
        ExitStack() as stack,
        ThreadPoolExecutor(1) as pool,
    ):
        successor = pool.submit(lose_a_node_while_its_replica_starts)

        def script(monitor):
            assert monitor.lacks == ""
            first = successor.result()
            psutil.Process(actors("Replica")[0]["Pid"]).suspend()
            yield from timed("the only replica, frozen")
            kill_actor("Replica")
            yield from timed("the only replica")
            second = stack.enter_context(node(replica=1))
            yield from until(lambda: nodes_of("Replica") == {first.node_id, second.node_id})
            kill_actor("ModelStore")
            yield
            kill_node(first)
            yield from timed("a replica's node")
            yield from until(lambda: nodes_of("Replica") == {second.node_id})

        settings = ["policy=lm", "algo=grpo", f"policy.model={model}", "serving.replicas=2", "rollout.games=1"]
        budget = [
            "cluster.groups=true",
            "run.max_updates=30",
            "run.threads=1",
            "run.final_games=0",
            "algo.group_size=2",
            "cluster.stall_seconds=10",
        ]
        run = train_with(
            small_config(*settings, *budget, f"monitor.traces_url={collector}", f"run.dir={tmp_path / 'run'}"), script
        )
    rows = RunFolder(run).metrics()
    assert [row["update"] for row in rows] == list(range(1, 31))
    assert all(row["ratio_error"] < 1e-3 for row in rows)
    names = {span.span_id: span.name for span in spans}
    assert {(names.get(span.parent_span_id), span.name) for span in spans} >= {
        ("rollout", "replica"),
        ("rollout", "learner"),
    }


def test_two_learners_give_one_learners_updates_and_survive_the_loss_of_either(head, tmp_path):
    def script(monitor):
        kill_actor("LearnerActor")
        yield from timed("one of two learners")

    settings = [*NET, "run.max_updates=4", "population.size=2", "run.final_games=0"]
    with node(rollout=2, learner=2):
        one = train(small_config(*settings, *WITHOUT_RAY, f"run.dir={tmp_path / 'one'}"))
        two = train_with(small_config(*settings, "cluster.learners=2", f"run.dir={tmp_path / 'two'}"), script)
    (_, ours), (_, theirs) = load_weights(str(one)), load_weights(str(two))
    # The first bias is added to every order's logit. Its gradient is only rounding, which Adam magnifies.
    for weights in (ours, theirs):
        weights["order_head.bias"] = weights["order_head.bias"][1:]
    for name in ours:
        np.testing.assert_allclose(theirs[name], ours[name], atol=2e-5, err_msg=name)
    for key in ("policy_loss", "value_loss", "grad_norm", "entropy", "reward"):
        assert [row[key] for row in untimed(two)] == pytest.approx([row[key] for row in untimed(one)], abs=1e-5)


def test_a_fault_that_repeats_ends_the_run_with_its_cause_and_a_checkpoint(head, tmp_path):
    over = threading.Event()

    def keep_killing():
        while not over.wait(0.05):
            kill(psutil.Process(actor["Pid"]) for actor in actors("LearnerActor") if psutil.pid_exists(actor["Pid"]))

    def script(monitor):
        threading.Thread(target=keep_killing).start()
        yield

    config = small_config(*NET, "rollout.actors=1", "cluster.max_faults=1", "run.max_updates=99", f"run.dir={tmp_path}")
    try:
        with (
            node(rollout=1, learner=1),
            pytest.raises(FaultError, match=r"learner was lost 2 times.*The last cause: \w"),
        ):
            train_with(config, script)
    finally:
        over.set()
    assert RunFolder(tmp_path).latest_checkpoint().update == RunFolder(tmp_path).metrics()[-1]["update"]


def test_a_checkpoint_is_whole_and_a_batch_is_played_again_when_the_nodes_that_hold_them_are_lost(
    head, tmp_path, monkeypatch
):
    # A state or a fragment of over 100 kB stays in the object store of the node that made it.
    settings = [*NET, "rollout.actors=1", "policy.width=48", "run.max_updates=12", "run.final_games=0"]
    settings += ["run.checkpoint_every=10", "run.keep_checkpoints=2", "rollout.games=21", "replay.buffer=1"]
    begin = Learners.begin
    with node(rollout=1) as first, node(learner=1) as doomed, ExitStack() as stack:

        def begin_without_the_batch(learners, *arguments):
            monkeypatch.setattr(Learners, "begin", begin)
            kill_node(first)
            stack.enter_context(node(rollout=1))
            begin(learners, *arguments)

        def script(monitor):
            monkeypatch.setattr(Learners, "begin", begin_without_the_batch)
            while monitor.version < 10:
                yield
            kill_node(doomed)
            stack.enter_context(node(learner=1))

        run = train_with(small_config(*settings, f"run.dir={tmp_path / 'struck'}"), script)
    assert {event["role"] for event in events(run, "fault")} == {"replay", "rollout actor", "learner"}
    alone = train(small_config(*settings, *WITHOUT_RAY, f"run.dir={tmp_path / 'alone'}"))
    assert untimed(run) == untimed(alone)
    assert RunFolder(run).latest_checkpoint().files() == RunFolder(alone).latest_checkpoint().files()
    struck, whole = (Checkpoint(one / "checkpoints/00000010").files() for one in (run, alone))
    assert struck == whole
