"""A real S3-compatible server on loopback: SeaweedFS, which `scripts/setup-servers.sh` installs."""

import json
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

SERVICES = ("master", "volume", "filer", "s3")


@dataclass(frozen=True)
class S3Server:
    environment: dict[str, str]
    bucket: str
    pid: int


def aws_environment(endpoint, secret="test"):
    """Variables that send boto3 to `endpoint` alone, whatever profile the developer has."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def s3_server():
    """Yields a server with one empty bucket. Put its `environment` into that of each process that uses it."""
    weed = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[1] / ".venv-servers" / "bin")
    assert weed, "SeaweedFS is missing: run scripts/setup-servers.sh."
    names = [f"{service}.{port}" for service in SERVICES for port in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    environment = aws_environment(f"http://127.0.0.1:{ports['s3.port']}", secrets.token_hex(16))
    with tempfile.TemporaryDirectory(prefix="s3-") as name, open(f"{name}/log", "w") as log:
        folder = Path(name)
        keys = {"accessKey": environment["AWS_ACCESS_KEY_ID"], "secretKey": environment["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 64,
            "volume.minFreeSpace": "64MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.ip.bind": "127.0.0.1",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [weed, f"-logdir={folder}", "server", *(f"-{key}={value}" for key, value in options.items())]
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
            try:
                server = S3Server(environment, "detente", process.pid)
                _make_bucket(server, process, folder / "log")
                yield server
            finally:
                process.kill()


def _make_bucket(server, process, log):
    client = boto3.client(
        "s3",
        endpoint_url=server.environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=server.environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=server.environment["AWS_SECRET_ACCESS_KEY"],
        region_name="us-east-1",
        config=Config(retries={"total_max_attempts": 1}),
    )
    deadline = time.monotonic() + 90
    while process.poll() is None and time.monotonic() < deadline:
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=server.bucket)
            for _ in range(3):  # a new server takes one write, and holds the next for some 15 s while it adds volumes
                client.put_object(Bucket=server.bucket, Key="probe", Body=b"probe")
                time.sleep(0.5)
            client.delete_object(Bucket=server.bucket, Key="probe")
            return
        except (BotoCoreError, ClientError):
            time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-4000:]}")
