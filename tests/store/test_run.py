import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from detente.conf.schema import Config
from detente.store.checkpoint import Checkpoint
from detente.store.errors import StoreError
from detente.store.run import RunFolder


@pytest.fixture
def run(tmp_path):
    with RunFolder(tmp_path / "ma course, é").open(Config()) as folder:
        yield folder


def reopen(path, **sections):
    with RunFolder(path).open(Config.model_validate(sections)) as folder:
        return folder


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_the_manifest_is_written_once_and_budgets_may_change(tmp_path):
    first = reopen(tmp_path, run={"seed": 3, "notes": "é"}).manifest()
    assert (first["seed"], first["notes"], first["config"]["run"]["seed"]) == (3, "é", 3)
    assert {"commit", "versions"} <= first.keys()
    assert reopen(tmp_path, run={"seed": 3, "max_updates": 9}, serving={"name": "vllm"}).manifest() == first
    assert {"checkpoints", "evals", "games", "logs"} <= set(os.listdir(tmp_path))


@pytest.mark.parametrize(
    "key_value",
    [("policy.name", "lm"), ("algo.name", "grpo"), ("population.size", 7), ("run.seed", 1), ("env.map", "pure")],
)
def test_a_corrupting_change_is_refused_by_name(tmp_path, key_value):
    key, value = key_value
    reopen(tmp_path)
    section, name = key.split(".")
    with pytest.raises(StoreError, match=f"{key} was"):
        reopen(tmp_path, **{section: {name: value}})


def test_keys_added_to_the_schema_do_not_block_a_resume(tmp_path):
    env = {"curriculum": [{"until_update": 3}]}
    reopen(tmp_path, env=env)
    edit(tmp_path / "manifest.json", lambda manifest: manifest["config"]["env"].pop("fog"))
    edit(tmp_path / "manifest.json", lambda manifest: manifest["config"]["env"]["curriculum"][0].pop("fog"))
    assert reopen(tmp_path, env=env).manifest()["config"]["env"]["fog"] is False
    with pytest.raises(StoreError, match=r"env\.fog was false"):
        reopen(tmp_path, env=env | {"fog": True})


def test_places_that_cannot_hold_a_run_are_refused_untouched(run, tmp_path):
    with pytest.raises(StoreError, match="Another run"):
        reopen(run.path)
    with pytest.raises(StoreError, match="holds other files"):
        reopen(tmp_path)
    assert os.listdir(tmp_path) == [run.path.name]
    with pytest.raises(StoreError, match="Not a directory"):
        reopen(run.path / "manifest.json")
    for address in ("gs://bucket/run", "s3:/bucket/run", "s3://", "s3://a b/run"):
        with pytest.raises(StoreError, match="s3://BUCKET/PREFIX"):
            RunFolder(address)


def test_metrics_are_strict_json_and_survive_a_torn_line(tmp_path):
    run = reopen(tmp_path)
    run.append_metrics({"update": 1, "reward": float("nan"), "kl": np.array([np.inf, 0.5], np.float32)})
    run.append_metrics({"update": np.int64(2)})
    path = tmp_path / "metrics.jsonl"
    assert path.read_text() == '{"update": 1, "reward": null, "kl": [null, 0.5]}\n{"update": 2}\n'
    path.write_text(path.read_text() + '{"upd')
    assert len(run.metrics()) == 2
    reopen(tmp_path).append_metrics({"update": 3})
    assert [row["update"] for row in run.metrics()] == [1, 2, 3]
    run.rewind(1)
    assert [row["update"] for row in run.metrics()] == [1]
    path.write_text("oops\n" + path.read_text())
    with pytest.raises(StoreError, match="Line 1"):
        run.metrics()


def test_a_checkpoint_comes_back_as_written_and_can_be_replaced(run):
    assert run.latest_checkpoint() is None
    run.write_checkpoint(9, {}, {"old": b"x"})
    run.write_checkpoint(10, {}, {"old": b"x"})
    path = run.write_checkpoint(10, {"rng": 2**100}, {"members/1/w": b"1", "members/10/w": b"10"})
    checkpoint = run.latest_checkpoint()
    assert (checkpoint.path, checkpoint.update, checkpoint.state) == (path, 10, {"rng": 2**100})
    assert checkpoint.files("members/1") == checkpoint.files("members/1/") == {"w": b"1"}
    assert not (path / "old").exists()
    with pytest.raises(StoreError, match="inside the folder"):
        run.write_checkpoint(11, {}, {"../w": b""})


@pytest.mark.parametrize("renames_done", [0, 1])
def test_a_crash_while_replacing_a_checkpoint_loses_nothing(tmp_path, monkeypatch, renames_done):
    run = reopen(tmp_path)
    run.write_checkpoint(1, {}, {"w": b"old"})
    renames = [type(tmp_path).rename] * renames_done
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "rename", lambda *paths: renames.pop()(*paths))
        with pytest.raises(IndexError):
            run.write_checkpoint(1, {}, {"w": b"new"})
    assert reopen(tmp_path).latest_checkpoint().files() == {"w": b"old"}
    assert os.listdir(tmp_path / "checkpoints") == ["00000001"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: (path / "w").write_bytes(b"?"),
        lambda path: (path / "w").unlink(),
        lambda path: (path / "checkpoint.json").write_text("{"),
        lambda path: edit(path / "checkpoint.json", lambda index: index["state"].update(step=7)),
    ],
)
def test_a_damaged_checkpoint_falls_back_with_a_warning(run, caplog, damage):
    first, second = (run.write_checkpoint(update, {"step": update}, {"w": b"w"}) for update in (1, 2))
    damage(second)
    with pytest.raises(StoreError, match="damaged"):
        Checkpoint(second).files()
    run.prune_checkpoints(1, set())
    assert run.latest_checkpoint().update == 1
    assert "Falling back to update 1" in caplog.text
    shutil.rmtree(first)
    with pytest.raises(StoreError, match="no intact checkpoint"):
        run.latest_checkpoint()


def test_a_newer_format_is_refused_and_not_skipped(run):
    run.write_checkpoint(1, {}, {})
    edit(run.write_checkpoint(2, {}, {}) / "checkpoint.json", lambda index: index.update(format_version=2))
    with pytest.raises(StoreError, match="Upgrade"):
        run.latest_checkpoint()


def test_pruning_keeps_the_newest_the_protected_and_the_champion(run):
    for update in range(1, 7):
        run.write_checkpoint(update, {}, {})
    assert run.champion() is None
    run.set_champion({"update": 1, "member": "0"})
    run.prune_checkpoints(2, {3})
    assert run.checkpoint_updates() == [1, 3, 5, 6]
    assert run.champion() == {"update": 1, "member": "0"}
    assert json.loads((run.path / "champion.json").read_text())["format_version"] == 1


def test_rewinding_drops_later_games_and_keeps_the_logs(run):
    for name in ("00000001-a-0.json.gz", "00000002-a-0.json.gz", "notes.txt"):
        run.write_bytes(f"games/{name}", b"")
        run.append_log("driver.jsonl", b"line\n")
    run.rewind(1)
    assert run.names("games") == ["00000001-a-0.json.gz", "notes.txt"]
    assert run.read_bytes("logs/driver.jsonl") == b"line\n" * 3


def test_rows_reach_the_disk_before_their_checkpoint(run, monkeypatch):
    synced = {}
    run.append_metrics({"update": 1})
    monkeypatch.setattr(os, "fsync", lambda file: synced.setdefault(os.fstat(file).st_ino, run.checkpoint_updates()))
    run.write_checkpoint(1, {}, {})
    assert synced[(run.path / "metrics.jsonl").stat().st_ino] == []


OVERFLOW = """
import os, resource, sys
import pytest
from detente.conf.schema import Config
from detente.store.errors import StoreError
from detente.store.run import RunFolder

path, cause = sys.argv[1:]
if cause == "File too large":
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**18, 2**18))
large = "x" * 2**19
with RunFolder(path).open(Config()) as run:
    run.append_metrics({"update": 1})
    run.write_checkpoint(1, {}, {"w": b"good"})
    run.write_json("evals/a.json", {"good": True})
    for write in (
        lambda: run.write_checkpoint(1, {}, {"w": large.encode()}),
        lambda: run.write_checkpoint(2, {}, {"w": large.encode()}),
        lambda: run.write_json("evals/a.json", {"good": large}),
        lambda: run.append_metrics({"update": large}),
    ):
        with pytest.raises(StoreError, match=f"Cannot write .*{cause}"):
            write()
    run.append_metrics({"update": 2})
    assert run.metrics() == [{"update": 1}, {"update": 2}]
    assert (run.latest_checkpoint().files(), run.read_json("evals/a.json")) == ({"w": b"good"}, {"good": True})
    assert (run.names("checkpoints"), run.names("evals")) == (["00000001"], ["a.json"])
assert "boto3" not in sys.modules
"""


@pytest.mark.parametrize("cause", ["No space left on device. Make room", "File too large"])
def test_a_full_disk_is_a_clear_error_and_damages_nothing(tmp_path, cause):
    small_disk = []
    if cause != "File too large":  # a file system of 256 kB that only the child process sees
        small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@"', tmp_path]
        if not shutil.which("unshare") or subprocess.run([*small_disk, "true"], capture_output=True).returncode:
            pytest.skip("this system gives a user no mount namespace")
    result = subprocess.run([*small_disk, sys.executable, "-c", OVERFLOW, tmp_path, cause], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_what_a_rewind_takes_out_is_kept_each_time(run):
    for attempt in (1, 2):
        run.append_metrics({"update": 5, "attempt": attempt})
        run.write_bytes("games/00000005-a-0.json.gz", bytes([attempt]))
        run.rewind(4)
    run.rewind(4)
    assert (run.metrics(), run.names("rewound")) == ([], ["0001-to-00000004", "0002-to-00000004"])
    for attempt, name in enumerate(run.names("rewound"), 1):
        assert RunFolder(run.path / "rewound" / name).metrics() == [{"update": 5, "attempt": attempt}]
        assert run.read_bytes(f"rewound/{name}/games/00000005-a-0.json.gz") == bytes([attempt])


def test_a_live_run_follows_its_folder_when_that_is_renamed(tmp_path):
    with RunFolder(tmp_path / "a" / "old").open(Config()) as run:
        run.append_metrics({"update": 1})
        (tmp_path / "a" / "old").rename(tmp_path / "a" / "new")
        run.append_metrics({"update": 2})
        (tmp_path / "a").rename(tmp_path / "b")
        run.write_checkpoint(2, {}, {"w": b"2"})
        assert run.latest_checkpoint().files() == {"w": b"2"}
    assert (run.path, os.listdir(tmp_path), os.listdir(tmp_path / "b")) == (tmp_path / "b" / "new", ["b"], ["new"])
    assert reopen(tmp_path / "b" / "new").metrics() == [{"update": 1}, {"update": 2}]


def test_a_live_run_whose_folder_is_deleted_says_so_and_leaves_no_half_of_a_run(run):
    shutil.rmtree(run.path)
    with pytest.raises(StoreError, match="was deleted"):
        run.append_metrics({"update": 1})
    assert not run.path.exists()
