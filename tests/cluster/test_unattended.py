"""A run that nobody watches loses its terminal, its node process or its driver, or spends its dollars."""

import os
import pty
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil
import pytest
from ray.job_submission import JobStatus, JobSubmissionClient

from detente.actors.errors import FaultError
from detente.cluster import local
from detente.cluster.aws import head
from detente.cluster.driver import train
from detente.cluster.restarts import JOB
from detente.store.run import RunFolder
from tests.small_runs import SMALL_NET, small_config
from tests.watched_runs import events, train_with

pytestmark = pytest.mark.cluster
ENDLESS = ["rollout.games=2", "league.eval_every=0", "run.max_updates=1000000", "run.threads=1"]
# Each start takes the next of its arguments as the signal that it sends itself.
DRIVER = """
import os, pathlib, signal, sys
from detente.cluster import restarts

def program():
    with open(sys.argv[1], "a") as starts:
        print(restarts.run_of_lost_driver(), file=starts)
    restarts.announce("the-run", max_restarts=2, stall_seconds=3)
    fate = sys.argv[1 + len(pathlib.Path(sys.argv[1]).read_text().split())]
    sys.exit(int(fate)) if fate.isdigit() else os.kill(os.getpid(), signal.Signals[fate])

restarts.restart_if_lost(program)
"""
SLOW_TO_SAVE = """
import pathlib, signal, sys, time

def save(*_):
    time.sleep(1)
    pathlib.Path(sys.argv[1]).write_text("saved")
    sys.exit()

signal.signal(signal.SIGTERM, save)
pathlib.Path(sys.argv[1]).write_text("running")
time.sleep(600)
"""


@pytest.mark.parametrize(
    ("fates", "status"), [(["SIGKILL", "SIGSTOP", "0"], 0), (["SIGKILL"] * 3, 1), (["SIGKILL", "2"], 2)]
)
def test_a_jobs_driver_starts_again_when_it_is_lost_but_not_for_ever_nor_after_an_error(tmp_path, fates, status):
    command = [sys.executable, "-c", DRIVER, tmp_path / "starts", *fates]
    done = subprocess.run(command, env=os.environ | {JOB: "{}"}, capture_output=True, text=True, timeout=300)
    assert (tmp_path / "starts").read_text().split() == ["None"] + ["the-run"] * (len(fates) - 1)
    assert done.returncode == status
    assert ("cluster.max_driver_restarts" in done.stderr and "run.dir=the-run" in done.stderr) == (status == 1)


def test_a_run_outlives_its_node_process_saves_when_its_terminal_closes_and_leaves_nothing(tmp_path):
    run, (terminal, screen) = RunFolder(tmp_path), pty.openpty()

    def take_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.login_tty(screen)

    def wait_for(updates):
        while driver.poll() is None and len(run.metrics()) < updates:
            if select.select([terminal], [], [], 0.1)[0]:
                os.read(terminal, 1 << 16)

    command = [sys.executable, "-m", "detente.cli.main", "train", *SMALL_NET, *ENDLESS, f"run.dir={tmp_path}"]
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as temporary,
        subprocess.Popen(command, env=environment | {"TMPDIR": temporary}, preexec_fn=take_terminal) as driver,
    ):
        try:
            wait_for(2)
            family = psutil.Process(driver.pid).children(recursive=True)
            next(one for one in family if "detente.cluster.node_process" in one.cmdline()).kill()
            wait_for(len(run.metrics()) + 5)
            assert driver.poll() is None
            os.close(screen)
            os.close(terminal)
            assert driver.wait(300) == 130
        finally:
            driver.kill()
        assert run.latest_checkpoint().update == run.metrics()[-1]["update"]
        deadline = time.monotonic() + 60
        while os.listdir(temporary) and time.monotonic() < deadline:
            time.sleep(0.2)
        assert os.listdir(temporary) == []
    for process in family:
        with suppress(psutil.NoSuchProcess):
            assert process.status() == psutil.STATUS_ZOMBIE


def test_a_run_stops_with_a_checkpoint_when_its_dollars_are_spent_even_before_it_trains(ray_cluster, tmp_path, capsys):
    def script(monitor):
        yield
        monitor.nodes([], 60)  # as the survey of nodes reports a bill

    settings = [*ENDLESS, f"run.dir={tmp_path}", "cluster.prices.head=1"]
    run = RunFolder(train_with(small_config(*settings, "run.max_dollars=50"), script))
    assert run.checkpoint_updates() == [2] == [len(run.metrics())]
    assert "To go on, raise run.max_dollars" in capsys.readouterr().out

    train(small_config(*settings, "cluster.prices.head=360000", "run.max_dollars=100"))  # $100 a second
    assert [event["reason"] for event in events(tmp_path, "stop")] == ["its dollars are spent"] * 2
    assert run.latest_checkpoint().update == len(run.metrics())


def test_the_head_sees_a_driver_and_gives_each_job_time_to_save(ray_cluster, tmp_path):
    (tmp_path / "job.py").write_text(SLOW_TO_SAVE)
    client, note = JobSubmissionClient(ray_cluster.dashboard_url), tmp_path / "note"
    job = client.submit_job(entrypoint=f"python {tmp_path / 'job.py'} {note}")
    while not note.exists() and not client.get_job_status(job).is_terminal():
        time.sleep(0.2)
    assert head.has_a_driver(ray_cluster.address)
    head.stop_runs(ray_cluster.dashboard_url)
    assert (note.read_text(), client.get_job_status(job)) == ("saved", JobStatus.STOPPED)


def test_a_start_that_times_out_is_tried_again_and_then_explained(monkeypatch):
    folders = []

    def start_slow_node(folder, *_):
        folders.append(folder)
        (folder / "node.log").write_text("RuntimeError Timed out waiting for file gcs_server_port\n")
        return subprocess.Popen(
            ["sh", "-c", 'exec >&-; read _; rm -r "$0"', folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    monkeypatch.setattr(local, "_start_node_process", start_slow_node)
    with pytest.raises(FaultError, match=r"3 tries.*cluster=none.*gcs_server_port"), local.local_cluster():
        pass
    assert len(set(folders)) == 3
