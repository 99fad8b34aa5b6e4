"""The parts of a team that need no cluster."""

import pytest

from actors.spot import interruption_notice
from cluster.errors import FaultError
from cluster.team import placement
from cluster.team.faults import Faults
from conf.load import load_config
from envs.errors import InputError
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


def test_faults_count_for_each_actor_and_an_update_forgives_them():
    faults = Faults(1, lambda *_: None)
    for number in range(5):
        faults.note("rollout actor", RuntimeError("gone"), number)
    faults.forgive()
    faults.note("rollout actor", RuntimeError("gone"))
    with pytest.raises(FaultError, match=r"lost 2 times.*The last cause: out of memory"):
        faults.note("rollout actor", RuntimeError("out of memory"))
