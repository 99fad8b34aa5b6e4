"""The parts of a worker group that need no cluster."""

import httpx
import pytest

from detente.actors.errors import FaultError
from detente.actors.spot import interruption_notice
from detente.actors.supervision import placement
from detente.actors.supervision.faults import Faults
from detente.cluster.monitoring.monitor import Monitor
from detente.cluster.monitoring.server import serve
from detente.conf.load import load_config
from detente.envs.errors import InputError
from detente.learner.run.progress import Progress
from detente.learner.run.state import RunState
from detente.store.run import RunFolder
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
    assert placement.gpu_share(load_config(["policy=lm", f"serving.replicas={replicas}"])) == share


def test_a_run_that_could_never_be_placed_is_refused(monkeypatch):
    monkeypatch.setattr("ray.cluster_resources", lambda: {"GPU": 1})
    with pytest.raises(InputError, match="make cluster-up"):
        placement.check_cluster(load_config(["cluster.groups=true"]))
    with pytest.raises(InputError, match="a whole GPU"):
        placement.check_cluster(load_config(["cluster.learners=2"]))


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
