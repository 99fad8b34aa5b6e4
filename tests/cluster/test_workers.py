"""The parts of a worker group that need no cluster."""

import pickle
from types import SimpleNamespace

import httpx
import pytest

from detente.actors import nodes
from detente.actors.errors import FaultError
from detente.actors.faults import Faults
from detente.actors.nodes import interruption_notice
from detente.actors.rollout import RolloutActor
from detente.actors.supervision import Rollouts
from detente.cluster.monitoring.monitor import Monitor, serve
from detente.conf.load import load_config
from detente.envs.errors import InputError
from detente.learner.run.log import Progress
from detente.learner.run.state import RunState
from detente.learner.update import Learner
from detente.rollout.fragments import Plan
from detente.rollout.games import GameBatch
from detente.store.run import RunFolder
from tests.small_runs import sampler_of, small_config
from tests.watched_runs import metadata_service, stand_in


def test_a_spot_notice_is_read_with_a_session_token_and_anything_else_is_no_notice():
    with metadata_service(lambda: True) as url:
        assert interruption_notice(url) == "2030-01-01T00:00:00Z"
    assert interruption_notice(url) is None
    for service in (
        metadata_service(lambda: False),
        stand_in(lambda *_: (200, b"[1]")),
        stand_in(lambda *_: (200, b"\xff")),
    ):
        with service as url:
            assert interruption_notice(url) is None


def test_only_the_aws_preset_watches_for_notices():
    assert [bool(load_config(one).cluster.spot_notice_url) for one in ([], ["cluster=aws"])] == [False, True]


@pytest.mark.parametrize(("gpus", "replicas", "share"), [(0, 1, 0), (1, 1, 0.5), (1, 2, 0.33), (2, 2, 0.5), (4, 2, 1)])
def test_the_learner_and_the_replicas_share_the_gpus(monkeypatch, gpus, replicas, share):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"GPU": gpus})
    assert nodes.gpu_share(load_config(["policy=lm", f"serving.replicas={replicas}"])) == share


def test_a_run_that_could_never_be_placed_is_refused(monkeypatch):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"GPU": 1})
    with pytest.raises(InputError, match="make cluster-up"):
        nodes.check_cluster(load_config(["cluster.groups=true"]))
    with pytest.raises(InputError, match="a whole GPU"):
        nodes.check_cluster(load_config(["cluster.learners=2"]))
    with pytest.raises(InputError, match="at most 100"):
        nodes.check_cluster(load_config(["rollout.gpu=true", "rollout.actors=100"]))
    monkeypatch.setattr("ray.cluster_resources", dict)
    with pytest.raises(InputError, match="has no GPU"):
        nodes.check_cluster(load_config(["rollout.gpu=true"]))


def test_a_run_that_lacks_an_actor_is_not_ready_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("detente.cluster.monitoring.monitor._QUIET_SECONDS", 0)
    config = load_config([])
    monitor = Monitor(config, RunFolder(tmp_path), RunState(), Progress(), print)
    with serve(config.monitor, monitor) as url, httpx.Client(base_url=url, trust_env=False) as client:

        def ready():
            monitor.nodes([], 0)
            reply = client.get("/health/ready")
            return reply.status_code, reply.json().get("waiting_for"), capsys.readouterr().out.partition(" to ")[0]

        assert ready() == (503, "its actors", "Still waiting for its actors")
        monitor.pipeline(rollout_actors=1, has_learner=True, playing=0, queued=0)
        assert ready() == (200, None, "")
        monitor.has_replica = lambda: False
        assert ready() == (503, "a replica", "Still waiting for a replica")
        assert [client.get(path).status_code for path in ("/health/live", "/nodes/none", "/")] == [200, 404, 404]


def test_faults_count_for_each_actor_and_an_update_forgives_them():
    faults = Faults(1, lambda *_: None)
    for number in range(5):
        faults.note("rollout actor", RuntimeError("gone"), number)
    faults.forgive()
    faults.note("rollout actor", RuntimeError("gone"))
    with pytest.raises(FaultError, match=r"lost 2 times.*The last cause: out of memory"):
        faults.note("rollout actor", RuntimeError("out of memory"))


def test_a_slot_goes_to_the_actor_that_has_its_games(monkeypatch):
    monkeypatch.setattr("ray.get", lambda _: "node")
    rollouts = Rollouts(3, lambda: SimpleNamespace(warm_up=SimpleNamespace(remote=object)), Faults(1, print))
    for reference in list(rollouts.starting):
        rollouts.admit(reference)
    games = [{}, {}, {}]
    for (worker, has_them), own in zip(rollouts.take(games), games, strict=True):
        assert not has_them
        rollouts.release(worker, own)
    taken = rollouts.take([{}, games[0]])
    assert [(worker.number, has_them) for worker, has_them in taken] == [(1, False), (0, True)]
    rollouts.idle.append(taken[1][0])  # its call failed
    assert [has_them for _, has_them in rollouts.take([games[0], games[2]])] == [False, True]


def test_an_actor_plays_on_from_its_own_games_as_another_would_from_the_pickled_copy(monkeypatch):
    learner = Learner(small_config())
    monkeypatch.setattr("detente.actors.samplers.Samplers.__call__", lambda *_: sampler_of(learner))
    monkeypatch.setattr("detente.actors.rollout.tune_process", lambda threads: None)
    first, second = (RolloutActor(learner.config, None, None) for _ in range(2))
    plan = Plan(0, 0, learner.config.env, {"member-0": {"random": 1}}, {"member-0": "latest"}), {}
    opening, played = first.play_on(plan, 0, {})
    with monkeypatch.context() as patch:
        patch.delattr(GameBatch, "empty")
        own, copied = (
            first.play_on(plan, 0, None)[0],
            second.play_on(plan, 0, pickle.loads(pickle.dumps(played.games)))[0],
        )
    orders = [one.samples["member-0"].orders.tolist() for one in (opening, own, copied)]
    assert orders[0] != orders[1] == orders[2]


@pytest.mark.parametrize(
    ("gpus", "learners", "shares"), [(1, 1, (0.11, 0.11)), (2, 1, (1, 0.12)), (4, 2, (1, 0.25)), (16, 1, (1, 1))]
)
def test_rollout_actors_share_the_gpus_that_the_learners_leave(monkeypatch, gpus, learners, shares):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"GPU": gpus})
    config = load_config(["rollout.gpu=true", "rollout.actors=8", f"cluster.learners={learners}"])
    nodes.check_cluster(config)
    assert tuple(nodes.actor_options(config, role)["num_gpus"] for role in ("learner", "rollout")) == shares
