"""The driver's HTTP routes."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from ...conf.cluster import MonitorConfig
from ...envs.errors import InputError
from .monitor import Monitor
from .nodes import node_metrics, targets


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
