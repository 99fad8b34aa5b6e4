"""`python -m detente.cli.local_cluster`, which `make cluster-local` runs."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from ..cluster.local import local_cluster
from .main import run_alone


def main() -> None:
    """Keep a local Ray cluster up for `ray job submit`, until Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), local_cluster() as cluster:
        print(
            f"Ray is up, on loopback only. Ctrl-C ends it. Its logs are in {cluster.logs}\n"
            f"The dashboard at {cluster.dashboard_url} asks for the token that `ray get-auth-token` prints.\n"
            "In another terminal:\n\n"
            f"  export RAY_ADDRESS={cluster.address} RAY_API_SERVER_ADDRESS={cluster.dashboard_url}\n"
            f"  {Path(sys.executable).with_name('ray')} job submit --working-dir . -- python -m cluster.train\n",
            flush=True,
        )
        os.waitpid(cluster.node_pid, 0)


if __name__ == "__main__":
    run_alone(main)
