import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import diplomacy
import psutil
import pytest
from botocore.exceptions import ConnectionClosedError, EndpointConnectionError, ResponseStreamingError
from botocore.httpsession import URLLib3Session
from botocore.response import StreamingBody

from detente.conf.schema import Config
from detente.envs.errors import InputError
from detente.policies.agents import PRETRAINED, load_agent
from detente.store.checkpoint import Checkpoint
from detente.store.errors import DamageError, StoreError
from detente.store.run import RunFolder
from detente.store.s3 import bucket, lease, objects
from tests.s3_server import free_ports


@pytest.fixture
def network(monkeypatch):
    """Requests for which `drops` is true never arrive. Those for which `deafens` is true arrive, unanswered."""
    network, send = SimpleNamespace(drops=None, deafens=None, sent=[]), URLLib3Session.send

    def faulty(session, request):
        if network.drops and network.drops(request):
            raise EndpointConnectionError(endpoint_url=request.url)
        network.sent.append(request)
        answer = send(session, request)
        if network.deafens and network.deafens(request):
            raise ConnectionClosedError(endpoint_url=request.url)
        return answer

    monkeypatch.setattr(URLLib3Session, "send", faulty)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    return network


def opened(address):
    return RunFolder(address).open(Config())


def keys(address):
    return objects.Objects(RunFolder(address).path).names("", deep=True)


def updates(address):
    return [row["update"] for row in RunFolder(address).metrics()]


def is_write(request):
    return request.method in ("PUT", "POST", "DELETE") and not request.url.endswith(".lock")


def after_writes(count):
    writes = itertools.count()
    return lambda request: is_write(request) and next(writes) >= count


def once(condition):
    matches = itertools.count()
    return lambda request: condition(request) and next(matches) == 0


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_run_is_kept_resumed_and_rewound(s3, monkeypatch):
    monkeypatch.setattr(objects, "PAGE", 2)
    with opened(s3 + "/") as run:
        for update in range(1, 6):
            run.append_metrics({"update": update})
            run.write_bytes(f"games/{update:08d}-a.json.gz", b"game")
            path = run.write_checkpoint(update, {"step": update}, {"members/a/w": bytes([update])})
        run.set_champion({"update": 1, "member": "a"})
        run.prune_checkpoints(2, {2})
    assert str(path / "members") == f"{s3}/checkpoints/00000005/members"
    with pytest.raises(StoreError, match=r"run\.seed was"), run.open(Config(run={"seed": 1})):
        pass
    with opened(s3) as run:
        assert run.checkpoint_updates() == [1, 2, 4, 5]
        assert (run.latest_checkpoint().state, Checkpoint(path).files("members/a")) == ({"step": 5}, {"w": b"\5"})
        run.append_metrics({"update": 6})
        run.rewind(3)
        run.append_metrics({"update": 4})
        assert run.names("games") == [f"{update:08d}-a.json.gz" for update in (1, 2, 3)]
        assert run.read_bytes("games/00000004-a.json.gz") is None
    assert updates(s3) == [1, 2, 3, 4]
    assert not [key for key in keys(s3) if ".parts" in key or ".draft" in key]
    with pytest.raises(StoreError, match="holds other files"), opened(run.path.parent):
        pass


def test_a_large_file_goes_up_in_parts_and_can_be_replaced(s3):
    data = os.urandom(objects.TRANSFER.multipart_threshold + 1)
    with opened(s3) as run:
        run.write_checkpoint(1, {}, {"w": data, "old": b""})
        run.write_checkpoint(1, {}, {"w": data[::-1]})
        assert run.latest_checkpoint().files() == {"w": data[::-1]}
    assert [key.rpartition("/")[2] for key in keys(s3) if "checkpoints" in key] == ["checkpoint.json", "w"]


def test_rows_are_stored_before_their_checkpoint_and_earlier_rows_are_seldom_sent_again(s3, network, monkeypatch):
    monkeypatch.setattr(bucket, "MOST_PARTS", 4)
    with opened(s3) as run:
        for update in range(1, 7):
            run.append_metrics({"update": update})
            network.drops = lambda request: "checkpoints" in request.url
            with pytest.raises(StoreError):
                run.write_checkpoint(update, {}, {})
            assert updates(s3) == list(range(1, update + 1))
        assert sum(is_write(request) and request.url.endswith("metrics.jsonl") for request in network.sent) == 2


@pytest.mark.parametrize("write", range(5))
def test_a_write_whose_answer_is_lost_doubles_no_row(s3, network, monkeypatch, write):
    monkeypatch.setattr(bucket, "MOST_PARTS", 1)
    with opened(s3) as run:
        network.deafens = once(after_writes(write))
        failures = 0
        for update in (1, 2, 3):
            run.append_metrics({"update": update})
            try:
                run.metrics()
            except StoreError:
                failures += 1
    assert (failures, updates(s3)) == (1, [1, 2, 3])


def test_a_reader_is_not_misled_by_a_merge(s3, network, monkeypatch):
    monkeypatch.setattr(bucket, "MOST_PARTS", 1)
    with opened(s3) as run:
        run.append_metrics({"update": 1})
        run.metrics()
        run.append_metrics({"update": 2})
        listing = once(lambda request: "list-type" in request.url)
        network.drops = lambda request: listing(request) and not run.metrics()
        assert updates(s3) == [1, 2]


def test_logs_from_many_threads_arrive_unasked_and_at_the_end(s3, monkeypatch):
    monkeypatch.setattr(bucket, "FLUSH_SECONDS", 0.02)
    lines = [b"%d\n" % number for number in range(2000)]
    with opened(s3) as run:
        run.append_log("a.jsonl", b"first\n")
        wait_until(lambda: RunFolder(s3).read_bytes("logs/a.jsonl") == b"first\n")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda line: run.append_log("a.jsonl", line), lines))
    assert run.names("logs") == ["a.jsonl"]
    assert sorted(RunFolder(s3).read_bytes("logs/a.jsonl").splitlines(True)[1:]) == sorted(lines)
    with pytest.raises(StoreError, match="not open"):
        run.append_log("a.jsonl", b"late\n")


@pytest.mark.parametrize("rewritten", [False, True])
@pytest.mark.cluster
def test_a_checkpoint_cut_short_at_any_request_loses_nothing(s3, network, caplog, rewritten):
    update, seen = 1 if rewritten else 2, []
    for writes in itertools.count():
        with opened(address := f"{s3}/{writes}") as run:
            run.write_checkpoint(1, {}, {"w": b"old"})
            network.drops = after_writes(writes)
            try:
                run.write_checkpoint(update, {}, {"w": b"new"})
                break
            except StoreError:
                assert rewritten or run.checkpoint_updates() == [1]
            finally:
                network.drops = None
        with opened(address) as run:
            seen.append(run.latest_checkpoint().files()["w"])
            assert {key.split("/")[1] for key in keys(address) if "checkpoints" in key} == {"00000001"}
    assert set(seen) == ({b"old", b"new"} if rewritten else {b"old"})
    assert "Falling back" not in caplog.text


@pytest.mark.parametrize("file", ["w", "checkpoint.json"])
def test_damage_falls_back_and_an_outage_does_not(s3, network, caplog, file):
    with opened(s3) as run:
        for update in (1, 2):
            run.write_checkpoint(update, {}, {"w": b"w"})
        network.drops = lambda request: request.url.endswith(f"00000002/{file}")
        for action in (run.latest_checkpoint, lambda: run.prune_checkpoints(1)):
            with pytest.raises(StoreError, match=f"Cannot read .*00000002/{file}: Could not connect"):
                action()
        network.drops = None
        objects.Objects(run.path).delete(f"checkpoints/00000002/{file}")
        run.prune_checkpoints(1)
        assert run.latest_checkpoint().update == 1
    assert "Falling back to update 1" in caplog.text


def test_an_unreachable_store_or_a_missing_bucket_is_not_an_empty_folder(s3, monkeypatch):
    missing = RunFolder("s3://no-such-bucket/run")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_ports(1)[0]}")
    for run, cause in ((missing, "NoSuchBucket"), (RunFolder(s3), "Could not connect")):
        for action in (run.manifest, run.metrics, run.checkpoint_updates, run.latest_checkpoint):
            with pytest.raises(StoreError, match=cause) as caught:
                action()
            assert not isinstance(caught.value, DamageError)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "no address")
    with pytest.raises(StoreError, match="AWS settings are wrong"):
        RunFolder(s3)


def test_failed_requests_and_broken_downloads_are_tried_again(s3, network, monkeypatch):
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    requests, read = itertools.count(), StreamingBody.read
    network.drops = lambda _: next(requests) % 3 < 2
    network.deafens = once(lambda request: request.method == "PUT" and request.url.endswith(".lock"))
    with opened(s3) as run:
        run.write_bytes("w", b"whole")
    breaks = [ResponseStreamingError(error="reset")]

    def broken(body, amt=None):
        if breaks:
            raise breaks.pop()
        return read(body, amt)

    monkeypatch.setattr(StreamingBody, "read", broken)
    assert (run.read_bytes("w"), breaks) == (b"whole", [])


def test_a_second_run_is_refused_while_the_first_lives(s3, monkeypatch):
    monkeypatch.setattr(lease, "BEATS_PER_TERM", 200)
    with opened(s3) as run:
        with pytest.raises(StoreError, match=f"Another run is writing .*process {os.getpid()}"), opened(s3):
            pass
        assert run.write_checkpoint(1, {}, {}) == run.latest_checkpoint().path


def test_a_server_that_ignores_conditions_is_refused(s3, monkeypatch):
    monkeypatch.setattr(objects.Objects, "swap", lambda self, name, data, etag: self.put(name, data) or "etag")
    with pytest.raises(StoreError, match="ignores conditional writes"), opened(s3):
        pass


WRITER = """
import sys
from detente.conf.schema import Config
from detente.store.run import RunFolder
from detente.store.s3 import lease

lease.TERM_SECONDS = 1
with RunFolder(sys.argv[1]).open(Config()) as run:
    run.append_metrics({"update": 1})
    run.write_checkpoint(1, {}, {"w": b"first"})
    print("ready", flush=True)
    input()
    run.append_metrics({"update": 99})
    run.write_checkpoint(1, {}, {"w": b"late"})
"""


@pytest.mark.cluster
def test_a_silent_writer_is_taken_over_and_writes_nothing_when_it_wakes(s3, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 1)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", WRITER, s3], text=True, **pipes) as writer:
        try:
            assert writer.stdout.readline() == "ready\n"
            writer.send_signal(signal.SIGSTOP)  # to everyone else, as good as killed
            time.sleep(0.2)  # for a heartbeat that was on its way
            with opened(s3) as run:
                writer.send_signal(signal.SIGCONT)
                assert "Another run has taken over" in writer.communicate("\n")[1].splitlines()[-1]
                run.append_metrics({"update": 2})
        finally:
            writer.kill()
    assert (updates(s3), run.latest_checkpoint().files()) == ([1, 2], {"w": b"first"})


def test_a_writer_goes_on_after_an_outage_in_which_nobody_took_over(s3, network, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 1)
    with opened(s3) as run:
        network.drops = lambda request: request.url.endswith(".lock")
        time.sleep(1)
        with pytest.raises(StoreError, match=r"Cannot write .*\.lock"):
            run.write_bytes("w", b"unsafe")
        assert run.read_bytes("w") is None
        network.drops = None
        run.write_bytes("w", b"safe")
    assert run.read_bytes("w") == b"safe"


def test_a_run_a_checkpoint_and_a_member_are_agents(s3):
    shipped, game = Checkpoint(PRETRAINED), diplomacy.Game()
    with opened(s3) as run:
        path = run.write_checkpoint(1, shipped.state, shipped.files())
    expected = load_agent("pretrained").orders(game, "FRANCE")
    for agent in (s3, path, f"{path}/members/member-0/"):
        assert load_agent(agent).orders(game, "FRANCE") == expected
    for agent in (f"{s3}-other", path / "members" / "member-9"):
        with pytest.raises(InputError, match="neither a run nor a checkpoint"):
            load_agent(agent)


@pytest.mark.cluster
def test_the_real_server_listens_on_loopback_alone(seaweed):
    assert {connection.laddr.ip for connection in psutil.Process(seaweed.pid).net_connections()} <= {
        "127.0.0.1",
        "::ffff:127.0.0.1",
    }
