"""Ray's metrics of each node's CPU, GPU, memory, network and disk.

Nodes give them only for Ray's token, so the driver fetches them, and Prometheus needs no secret.
"""

import urllib.request
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from typing import Any

from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

from ...conf.cluster import group_of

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
