"""Keeps a Serve replica of a local cluster off the machine's outward interfaces."""

from typing import Any

import ray
from ray._common.tls_utils import add_port_to_grpc_server
from ray.serve._private import replica

_LOOPBACK = "127.0.0.1"


def listen_on_loopback_if_local() -> None:
    """Call it in a deployment's constructor. Just after that, Serve opens a port on `[::]`, and no setting moves it."""

    def add_port(server: Any, address: str) -> int:
        return add_port_to_grpc_server(server, address.replace("[::]", _LOOPBACK))

    if ray.util.get_node_ip_address() == _LOOPBACK:
        replica.add_port_to_grpc_server = add_port
