"""`python -m detente.cli.aws`, which the Makefile's AWS targets call."""

import base64
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import boto3
import typer

from ..cluster.aws import job, launch, stack
from ..envs.errors import InputError
from .main import mistakes_explained
from .train import Overrides

app = typer.Typer(help="Train on EC2 spot nodes.", add_completion=False, pretty_exceptions_enable=False)
_RAY = str(Path(sys.executable).with_name("ray"))
_TUNNELS = {"Ray": 8265, "Grafana": 3000, "Prometheus": 9090}


@app.callback()
def choose(context: typer.Context, name: Annotated[str, typer.Option("--stack")] = "detente") -> None:
    context.obj = name


@app.command("stack")
def deploy_stack(
    context: typer.Context,
    ssh_from: Annotated[str | None, typer.Option(help="The address or range that may reach SSH.")] = None,
    vpc: Annotated[str | None, typer.Option(show_default="the default VPC")] = None,
    github: Annotated[str | None, typer.Option(help="OWNER/NAME of a repository that may push images.")] = None,
) -> None:
    """Create or update the bucket, the registry, the roles and the security group."""
    stack.deploy(context.obj, {"SshCidr": ssh_from, "VpcId": vpc, "GitHubRepository": github})
    print("\n".join(f"{key}: {value}" for key, value in stack.outputs(context.obj).items()))


@app.command()
def images(context: typer.Context) -> None:
    """Build the CPU and GPU images, and push them to the stack's registry."""
    outputs = stack.outputs(context.obj)
    token = boto3.client("ecr").get_authorization_token()["authorizationData"][0]["authorizationToken"]
    password = base64.b64decode(token).partition(b":")[2]
    _run("docker", "login", "--username=AWS", "--password-stdin", outputs["Registry"], given=password)
    for kind in ("cpu", "gpu"):
        tag = f"{outputs['Repository']}:{kind}"
        _run("docker", "build", "--platform=linux/amd64", f"--file=docker/{kind}.Dockerfile", f"--tag={tag}", ".")
        _run("docker", "push", tag)


@app.command()
def cluster_up(
    context: typer.Context,
    cloudwatch: Annotated[bool, typer.Option("--cloudwatch", help="Send the nodes' logs there.")] = False,
    config: Annotated[Path, typer.Option(exists=True, dir_okay=False, help="Your copy of it.")] = launch.TEMPLATE,
) -> None:
    """Start the head, with Prometheus and Grafana. Workers start when a run needs them."""
    _write_config(context.obj, cloudwatch=cloudwatch, template=config)
    _ray(context, "up", "--yes", "--no-config-cache", "--disable-usage-stats")
    _ray(context, "exec", "--run-env=host", launch.monitoring_command())


@app.command()
def submit(context: typer.Context, overrides: Overrides = None) -> None:
    """Train with this checkout's code. Ctrl-C stops the printing, and not the run."""
    remote = f"/root/jobs/{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as folder:
        run = job.stage(Path(folder), stack.outputs(context.obj)["Bucket"], overrides or [])
        print(f"To resume this run, submit it again with run.dir={run}", flush=True)
        _ray(context, "exec", f"mkdir -p {remote}")
        _ray(context, "rsync-up", f"{folder}/", f"{remote}/")
    _ray(context, "exec", f"ray job submit --working-dir {remote} -- python -m detente.cli.job")


@app.command()
def dashboard(context: typer.Context) -> None:
    """Tunnel to Ray's dashboard, Grafana and Prometheus until Ctrl-C."""
    print("\n".join(f"{name}: http://127.0.0.1:{port}" for name, port in _TUNNELS.items()), flush=True)
    _ray(context, "exec", *(f"--port-forward={port}" for port in _TUNNELS.values()), "sleep infinity")


@app.command()
def cluster_down(context: typer.Context) -> None:
    """End every node. The stack stays, and the runs in its bucket."""
    _ray(context, "down", "--yes")


def _config_file(name: str) -> Path:
    return Path.home() / ".detente" / "clusters" / f"{name}.yaml"


def _write_config(name: str, *, cloudwatch: bool = False, template: Path = launch.TEMPLATE) -> None:
    config = launch.cluster_config(stack.outputs(name), cloudwatch=cloudwatch, template=template)
    launch.keep_offered(config, stack.instance_types())
    _config_file(name).parent.mkdir(parents=True, exist_ok=True)
    _config_file(name).write_text(json.dumps(config, indent=1))


def _ray(context: typer.Context, command: str, *arguments: str) -> None:
    if not (file := _config_file(context.obj)).exists():  # another machine started the cluster
        _write_config(context.obj)
    _run(_RAY, command, str(file), *arguments)


def _run(*command: str, given: bytes | None = None) -> None:
    try:
        status = subprocess.run(command, input=given).returncode
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not installed.") from None
    if status:
        raise typer.Exit(status)


if __name__ == "__main__":
    with mistakes_explained():
        app()
