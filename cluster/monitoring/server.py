"""The driver's HTTP server: its metrics, its health, and Ray's metrics of each node.

Nodes give theirs only for Ray's token, so the driver fetches them, and Prometheus needs no secret.
"""

import json
import threading
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import MetricsHandler
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

from ...conf.cluster import MonitorConfig, group_of
from ...envs.errors import InputError
from .monitor import Monitor

_KEPT = (b"ray_node_", b"ray_object_store_")
_TIMEOUT_S = 5


def targets(alive: Sequence[Mapping[str, Any]], driver: str) -> list[dict[str, Any]]:
    """List the living nodes, as `ray.nodes` gives them, for Prometheus's HTTP service discovery."""
    return [
        {
            "targets": [driver],
            "labels": {
                "__metrics_path__": f"/nodes/{node['NodeID']}",
                "node": node["NodeID"][:8],
                "group": group_of(node["Resources"]),
            },
        }
        for node in alive
    ]


def node_metrics(alive: Sequence[Mapping[str, Any]], node_id: str) -> tuple[int, bytes]:
    """A status, and the metrics in Prometheus's text format."""
    node = next((node for node in alive if node["NodeID"] == node_id), None)
    if node is None:
        return 404, b""
    url = f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics"
    request = urllib.request.Request(url, headers=get_auth_headers_if_auth_enabled({}))
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=_TIMEOUT_S) as reply:
            return 200, b"".join(line for line in reply if line.startswith(_KEPT))
    except (OSError, HTTPException):
        return 502, b""


@contextmanager
def serve(config: MonitorConfig, monitor: Monitor) -> Iterator[str]:
    """Serve the run's metrics and health routes during the block, and yield the server's URL."""

    class Handler(MetricsHandler):
        registry = monitor.metrics.registry

        def do_GET(self) -> None:
            match self.path.partition("?")[0].split("/")[1:]:
                case ["metrics"]:
                    super().do_GET()
                case ["nodes", node]:
                    self._send(*node_metrics(monitor.alive, node), "text/plain; version=0.0.4")
                case ["targets"]:
                    self._send_json(200, targets(monitor.alive, self.headers.get("Host", "")))
                case ["health", "ready"] if monitor.lacks:
                    self._send_json(503, {"waiting_for": monitor.lacks})
                case ["health", "live" | "ready"]:
                    self._send_json(200, {"update": monitor.version})
                case _:
                    self._send_json(404, {"routes": ["/metrics", "/targets", "/health/live", "/health/ready"]})

        def _send_json(self, status: int, document: object) -> None:
            self._send(status, json.dumps(document).encode(), "application/json")

        def _send(self, status: int, body: bytes, kind: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    try:
        server = ThreadingHTTPServer((config.host, config.port), Handler)
    except OSError as error:
        raise InputError(
            f"Cannot serve metrics at {config.host}:{config.port}: {error.strerror}. Change monitor.port or host."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{config.host}:{server.server_port}"
        finally:
            server.shutdown()
