import ipaddress
import os
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from detente.actors.errors import FaultError
from detente.cluster.local import connect, local_cluster
from detente.envs.errors import InputError

ROOT = Path(__file__).parents[2]
JOB = """
import os, subprocess, detente.cluster.local
with detente.cluster.local.connect() as url:
    print("joined", url, "from", os.environ["HOME"])
subprocess.Popen(["sleep", "600"], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
"""


def sockets(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            yield from process.net_connections("inet")


def is_loopback(host):
    return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback


@pytest.mark.cluster
def test_workers_have_the_real_home_and_only_the_dashboard_the_private_one(ray_cluster):
    import ray

    def look():
        from detente import conf

        return os.environ["HOME"], str(Path(conf.__file__).resolve())

    with connect() as dashboard_url:
        assert dashboard_url == ray_cluster.dashboard_url
    assert ray.get(ray.remote(num_cpus=0)(look).remote()) == (str(Path.home()), str(ROOT / "conf" / "__init__.py"))
    children = psutil.Process(ray_cluster.node_pid).children()
    (dashboard,) = (child for child in children if any(word.endswith("dashboard.py") for word in child.cmdline()))
    assert (Path(dashboard.environ()["HOME"]) / "ray_bootstrap_config.yaml").read_text() == "{}"


@pytest.mark.cluster
def test_every_listener_and_connection_is_on_loopback(ray_cluster):
    found = list(sockets([psutil.Process(), *psutil.Process(ray_cluster.node_pid).children(recursive=True)]))
    assert sum(each.status == "LISTEN" for each in found) >= 8
    assert [each for each in found if not all(is_loopback(end.ip) for end in (each.laddr, each.raddr) if end)] == []


@pytest.mark.cluster
def test_the_job_api_needs_the_token(ray_cluster):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{ray_cluster.dashboard_url}/api/jobs/")


@pytest.mark.cluster
def test_a_second_cluster_runs_a_job_and_ends_with_its_killed_owner(ray_cluster, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    with subprocess.Popen(
        [sys.executable, "-m", "detente.cli.local_cluster"], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ) as owner:
        try:
            exports = next(line for line in owner.stdout if "export" in line)
            variables = dict(word.split("=") for word in exports.split()[1:])
            submit = [
                Path(sys.executable).with_name("ray"),
                "job",
                "submit",
                "--working-dir",
                ".",
                "--",
                "python",
                "job.py",
            ]
            log = subprocess.check_output(submit, cwd=tmp_path, env=os.environ | variables, text=True, timeout=240)
            processes = psutil.Process(owner.pid).children(recursive=True)
            folder = Path(processes[0].cmdline()[4])
            assert "sleep" in [process.name() for process in processes if process.is_running()]
            assert os.getsid(processes[0].pid) != os.getsid(owner.pid)  # out of reach of the terminal's Ctrl-C
        finally:
            owner.send_signal(signal.SIGKILL)
    assert variables["RAY_API_SERVER_ADDRESS"] != ray_cluster.dashboard_url
    assert f"joined {variables['RAY_API_SERVER_ADDRESS']} from {Path.home()}" in log
    _, alive = psutil.wait_procs(processes, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert not folder.exists()
    assert psutil.Process(ray_cluster.node_pid).children()


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{}", "No Ray cluster answers"), ("http://127.0.0.1:{}", "is a dashboard"), ("127.0.0.1", "a port")],
)
def test_a_wrong_address_is_refused_at_once(monkeypatch, address, message):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address.format(deaf.getsockname()[1]))
        with pytest.raises(InputError, match=message), connect():
            pass


def test_a_failed_start_says_why(monkeypatch):
    monkeypatch.setenv("RAY_GCS_SERVER_PORT", "not-a-port")
    with pytest.raises(FaultError, match=r"Ray did not start.*not-a-port"), local_cluster():
        pass
