"""Runs that a test follows and interferes with, update by update."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import ray

from detente.cluster.driver import train
from detente.cluster.local import local_cluster
from detente.cluster.monitoring.monitor import Monitor
from detente.learner.run.log import LOG
from detente.store.run import RunFolder

UNREPEATABLE = ("seconds", "megabytes", "_per_second", "dollars", "restarts")
ACTORS = {
    "rollout actor": "RolloutActor",
    "league": "LeagueActor",
    "model store": "ModelStore",
    "learner": "LearnerActor",
}


def node(variables=None, **groups):
    resources = {f"detente_{group}": count for group, count in groups.items()}
    return local_cluster(resources, ray.get_runtime_context().gcs_address, variables)


def actors(name):
    found = ray._private.state.actors(actor_state_name="ALIVE").values()
    return [actor for actor in found if name in actor["ActorClassName"]]


def untimed(run):
    return [
        {key: value for key, value in row.items() if not key.endswith(UNREPEATABLE)} for row in RunFolder(run).metrics()
    ]


def events(run, kind):
    lines = RunFolder(run).read_bytes(f"logs/{LOG}").splitlines()
    return [entry for entry in map(json.loads, lines) if entry["event"] == kind]


def train_with(config, script):
    """`script` takes the run's monitor, and is a generator that goes on to its next `yield` after each update."""
    report, steps = Monitor.update, []

    def step(monitor, *arguments):
        report(monitor, *arguments)
        steps[:] = steps or [script(monitor)]
        next(steps[0], None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Monitor, "update", step)
        run = train(config)
    assert steps[0].gi_frame is None, "The run ended before its script."
    return run


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def stand_in(answer):
    """A server on loopback. `answer` takes a request's method, path, headers and body, and gives a status and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = answer(self.command, self.path, self.headers, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_PUT = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def metadata_service(has_notice):
    """EC2's, in its second version, which refuses a request without a session's token."""

    def answer(method, path, headers, _):
        if (method, path) == ("PUT", "/latest/api/token") and "X-aws-ec2-metadata-token-ttl-seconds" in headers:
            return 200, b"session"
        if headers["X-aws-ec2-metadata-token"] != "session":
            return 401, b""
        if path == "/latest/meta-data/spot/instance-action" and has_notice():
            return 200, b'{"action": "terminate", "time": "2030-01-01T00:00:00Z"}'
        return 404, b""

    return stand_in(answer)
