"""The one way that Ray is started: on loopback alone, behind a token, and leaving nothing behind.

`make cluster-local` keeps such a cluster up for `ray job submit`.
"""

import json
import logging
import os
import re
import secrets
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ..actors.errors import FaultError
from ..envs.errors import InputError

LOOPBACK_ONLY = {
    # Otherwise Ray swaps 127.0.0.1 for the machine's outward address, which it finds with a socket to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:0/",
    "RAY_AUTH_MODE": "token",
}
# What a worker runs may listen too: vLLM and torch.distributed choose an outward interface unless told.
WORKER_DEFAULTS = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_SERVE_LOG_TO_STDERR": "0",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",  # Serve's controller would print one about Ray's own code
}
# Ray's defaults, of a minute or less, are too short on a busy machine.
PATIENCE = {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
    "RAY_gcs_server_port_wait_time_s": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}
# With Ray's defaults, its logs and its record of finished tasks grow for days.
BOUNDS = {
    "RAY_event_stats_print_interval_ms": "3600000",  # with -1 the GCS prints without a pause
    "RAY_ROTATION_MAX_BYTES": "20000000",
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "RAY_task_events_max_num_task_in_gcs": "1000",
}
START_ATTEMPTS = 3
LONGEST_TEMP_DIR = 20  # Ray's socket files lie some 80 characters below it, and a socket's path may have 103


@dataclass(frozen=True)
class LocalCluster:
    address: str
    dashboard_url: str
    node_id: str
    logs: Path
    node_pid: int  # every process of the node descends from this one


@contextmanager
def connect() -> Iterator[str]:
    """Join the cluster in `RAY_ADDRESS`, or else a private one, unless already joined. Yields the dashboard's URL."""
    import ray

    if ray.is_initialized():
        yield f"http://{ray._private.worker._global_node.webui_url}"
        return
    with ExitStack() as stack:
        address = os.environ.get("RAY_ADDRESS") or stack.enter_context(local_cluster()).address
        yield stack.enter_context(join(address))


@contextmanager
def join(address: str) -> Iterator[str]:
    """Make this process a driver of the cluster at `address`."""
    import ray
    from ray._private import ray_constants

    outward = ray_constants.ENABLE_RAY_CLUSTER
    if address != "auto" and _reachable_host(address) in ("127.0.0.1", "localhost", "::1"):
        ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read its variable when it was imported
    try:
        try:
            context = ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
        yield f"http://{context.dashboard_url}"
    finally:
        ray.shutdown()
        ray_constants.ENABLE_RAY_CLUSTER = outward


@contextmanager
def local_cluster(
    resources: Mapping[str, float] | None = None, head: str | None = None, variables: Mapping[str, str] | None = None
) -> Iterator[LocalCluster]:
    """Start a cluster that ends with the block, or with this process however it dies.

    Given a local `head`'s address, it starts one more node of that cluster. `variables` are for the node's processes.
    """
    settings = json.dumps({"resources": dict(resources or {}), "head": head})
    token = _token()
    for _ in range(START_ATTEMPTS):
        short = len(tempfile.gettempdir()) <= LONGEST_TEMP_DIR
        folder = Path(tempfile.mkdtemp(prefix="ray-", dir=None if short else "/tmp"))
        process = _start_node_process(folder, settings, {**_environment(folder, token), **(variables or {})})
        with process:  # leaving it closes the process's input, and waits while it ends the cluster
            assert process.stdout
            if answer := process.stdout.read():
                yield LocalCluster(**json.loads(answer), logs=folder / "session_latest" / "logs", node_pid=process.pid)
                return
            cause = (folder / "node.log").read_text().strip().rpartition("\n")[2]
        if not re.search("timed? ?out", cause, re.IGNORECASE):  # some of Ray's time-outs cannot be raised
            raise FaultError(f"Ray did not start: {cause}")
    raise FaultError(
        f"Ray did not start in {START_ATTEMPTS} tries, perhaps because this machine is busy. Try again, or train "
        f"without Ray by adding cluster=none. The last cause: {cause}"
    )


def _start_node_process(folder: Path, settings: str, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    # Where this file is missing from its home, the dashboard asks three cloud metadata services where it is running.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    arguments = [str(folder), str(Path.home()), str(os.getpid()), settings]
    with (folder / "node.log").open("w") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "detente.cluster.node_process", *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,  # a terminal's Ctrl-C reaches only the driver, which still needs its actors
        )


def _reachable_host(address: str) -> str | None:
    """The address's host, if something listens there. Ray itself would retry a wrong address for minutes."""
    remedy = "Set RAY_ADDRESS to the head's HOST:PORT, or unset it to start a local cluster."
    if address.startswith(("http://", "https://")):
        raise InputError(f"RAY_ADDRESS={address} is a dashboard, which only `ray job submit` can use. {remedy}")
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("it needs a host and a port")
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). {remedy}") from error
    return parts.hostname


def _token() -> str:
    """The user's Ray token, made where Ray's own commands look for it if there is none yet."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token
    if os.environ.get("RAY_AUTH_MODE", "token").lower() != "token":
        raise InputError("A local cluster always asks for Ray's token. Unset RAY_AUTH_MODE.")
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    try:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, buffering=1) as draft, suppress(FileExistsError):
                print(secrets.token_hex(32), file=draft)
                os.link(draft.name, path)  # of two runs that start together, the first one's token stays
        token = path.read_text().strip()
    except OSError:  # a read-only home
        token = ""
    if not token:
        token = os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    return token


def _environment(folder: Path, token: str) -> dict[str, str]:
    environment = {**WORKER_DEFAULTS, **PATIENCE, **BOUNDS, **os.environ, **LOOPBACK_ONLY}
    # Its processes are killed, and so cannot delete their own temporary files.
    environment |= {"HOME": str(folder), "TMPDIR": str(folder), "RAY_AUTH_TOKEN": token}
    environment.pop("RAY_ADDRESS", None)
    environment["PYTHONUSERBASE"] = site.getuserbase()  # `pip install --user` is found through the home

    def prepend(name: str, value: str, separator: str = os.pathsep) -> None:
        environment[name] = separator.join(filter(None, [value, environment.get(name)]))

    prepend("PATH", str(Path(sys.executable).parent))  # a job's `python` is this one
    environment.setdefault("no_proxy", environment.get("NO_PROXY", ""))
    prepend("no_proxy", "127.0.0.1,localhost", ",")
    # Workers must run this copy, installed or not. Its own folder on the path would hide a user's `conf`.
    (folder / "path").mkdir()
    (folder / "path" / "detente").symlink_to(Path(__file__).resolve().parents[1])
    prepend("PYTHONPATH", str(folder / "path"))
    return environment
