"""The driver's HTTP routes: `/metrics`, `/targets`, `/health/live` and `/health/ready`."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from conf.cluster import MonitorConfig
from envs.errors import InputError

Route = Callable[[], tuple[int, Any]]  # a status and a JSON document


@contextmanager
def serve(config: MonitorConfig, registry: CollectorRegistry, routes: Mapping[str, Route]) -> Iterator[str]:
    """Yields its URL."""

    class Handler(MetricsHandler):
        def do_GET(self) -> None:
            if (path := self.path.partition("?")[0]) == "/metrics":
                return super().do_GET()
            status, document = routes[path]() if path in routes else (404, {"routes": ["/metrics", *routes]})
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    Handler.registry = registry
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
