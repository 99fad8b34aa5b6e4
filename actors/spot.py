"""The actor that watches one EC2 node for its spot interruption notice, through IMDSv2."""

import json
import os
import time
import urllib.request
from contextlib import suppress
from http.client import HTTPException

POLL_SECONDS = 5
_TIMEOUT_S = 2


def interruption_notice(url: str) -> str | None:
    """When the node will be taken, or None. The service answers 404 until there is a notice."""
    direct, url = urllib.request.build_opener(urllib.request.ProxyHandler({})), url.rstrip("/")

    def ask(method: str, path: str, headers: dict[str, str]) -> str:
        request = urllib.request.Request(f"{url}/latest/{path}", headers=headers, method=method)
        with direct.open(request, timeout=_TIMEOUT_S) as reply:
            return str(reply.read(4096).decode())

    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        token = ask("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
        return str(
            json.loads(ask("GET", "meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": token}))["time"]
        )
    return None


class SpotWatcher:
    def wait_for_notice(self, url: str) -> str:
        """A node may name another address in the variable that AWS's own tools read."""
        while not (notice := interruption_notice(os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or url)):
            time.sleep(POLL_SECONDS)
        return notice
