"""The process that owns a node of a local cluster: it starts it, and ends all of it when its parent goes.

`cluster.local` runs it, in the environment that keeps Ray on loopback. It uses Ray's `Node` because `ray start` also
opens a Ray Client server and sends a usage report, and `ray.init` gives every cluster the same job-agent port.
"""

import contextlib
import ctypes
import json
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import psutil

PR_SET_CHILD_SUBREAPER = 36
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port", "runtime_env_agent_port")
AGENT_SECONDS = 300


def free_ports() -> Iterator[int]:
    """Free ports below the system's ephemeral range, so that no connection takes one before Ray does."""
    for port in random.sample(range(20000, 32000), 12000):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        yield port


def wait_for_listener(port: int, has_failed: Callable[[], bool]) -> None:
    deadline = time.monotonic() + AGENT_SECONDS
    while time.monotonic() < deadline:
        if has_failed():
            raise RuntimeError("One of Ray's processes ended while it was starting.")
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=10):
            return
        time.sleep(0.1)
    raise TimeoutError(f"Ray's agent did not start in {AGENT_SECONDS} s.")


def start_node(folder: Path, real_home: str, resources: dict[str, float], head: str | None) -> dict[str, str]:
    """A head node, or else a worker of the head at that address."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray._private.utils import write_ray_address
    from ray._raylet import DASHBOARD_AGENT_LISTEN_PORT_NAME, persist_port

    class LocalNode(Node):
        def start_raylet(self, *args: Any, **kwargs: Any) -> None:
            # Workers and jobs descend from the raylet, and need the user's model cache and AWS profile.
            os.environ["HOME"] = real_home
            # Ray does not tell the raylet this port, and so the raylet would wait for the agent to note it here.
            port = ports["dashboard_agent_listen_port"]
            persist_port(self.get_session_dir_path(), self.node_id, DASHBOARD_AGENT_LISTEN_PORT_NAME, port)
            super().start_raylet(*args, **kwargs)
            # A job needs both agents. Ray's own wait for the raylet, which follows, is a fixed 30 s.
            for name in ("dashboard_agent_listen_port", "runtime_env_agent_port"):
                wait_for_listener(ports[name], lambda: bool(self.dead_processes()))

    # A raylet that leaves its agents to choose their ports dies if they take over 15 s, as on a busy machine.
    ports = dict(zip(AGENT_PORTS, free_ports(), strict=False))
    settings = RayParams(
        **ports,
        node_ip_address="127.0.0.1",
        dashboard_host="127.0.0.1",
        include_dashboard=not head,
        gcs_address=head,
        resources=resources,
        dashboard_port=None,  # the first free one from 8265
        no_monitor=True,  # one machine has nothing to autoscale
        temp_dir=str(folder),
    )
    node = LocalNode(settings, head=not head, shutdown_at_exit=False, spawn_reaper=False, ray_init_cluster=not head)
    # Without this file, a submitted job joins whichever cluster on the machine it finds first.
    write_ray_address(node.gcs_address, str(folder))
    return {"address": node.gcs_address, "dashboard_url": f"http://{node.webui_url}", "node_id": node.node_id}


def end_cluster(folder: Path) -> NoReturn:
    """Kill this process's descendants, and nothing else."""
    for _ in range(10):  # a process may start another while it is being listed
        descendants = psutil.Process().children(recursive=True)
        if not descendants:
            break
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=2)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def watch_parent(parent: int, folder: Path) -> NoReturn:
    """End the cluster when standard input closes or the parent dies. A fork of it may keep the pipe open."""
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 0.5)[0]:
        pass
    end_cluster(folder)


def start_backup_cleaner(folder: Path) -> None:
    """Start a shell that ends the node if this process was killed, but only once the parent has gone too.

    Ray's own reaper would end the node at once, and the driver with it, before the driver could save.
    """
    script = 'read _; while kill -0 "$1"; do sleep 1; done; kill -KILL -"$1"; sleep 1; rm -rf "$2"'
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.Popen(["/bin/sh", "-c", script, "detente-cleaner", str(os.getpid()), folder], process_group=0, **quiet)


def main(folder: Path, real_home: str, parent: int, settings: dict[str, Any]) -> None:
    if sys.platform == "linux":
        # Orphans, such as a job or an inference engine whose worker has died, stay our descendants.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    start_backup_cleaner(folder)
    watcher = threading.Thread(target=watch_parent, args=(parent, folder))
    watcher.start()
    with answer:
        try:
            json.dump(start_node(folder, real_home, **settings), answer)
        except Exception as error:
            # Before the answer closes, which is when the parent reads the log's last line.
            print(type(error).__name__, *str(error).split(), file=sys.stderr, flush=True)
    signal.signal(signal.SIGTERM, lambda *_: None)  # a shutdown signals the driver too, which must save first
    watcher.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), json.loads(sys.argv[4]))
