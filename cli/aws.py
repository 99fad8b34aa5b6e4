"""`python -m detente.cli.aws`, which the Makefile's AWS targets call."""

import base64
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import boto3
import typer

from ..cluster.aws import instances, job, launch, stack
from ..envs.errors import InputError
from .main import mistakes_explained
from .train import Overrides

app = typer.Typer(help="Train on EC2 spot nodes.", add_completion=False, pretty_exceptions_enable=False)
_RAY = str(Path(sys.executable).with_name("ray"))
_TUNNELS = {"Ray": 8265, "Grafana": 3000, "Prometheus": 9090}
_STOP_SECONDS = 240  # for the head to stop its runs. Ray would try an unreachable one for 15 minutes


@app.callback()
def choose(context: typer.Context, name: Annotated[str, typer.Option("--stack")] = "detente") -> None:
    context.obj = name


@app.command("stack")
def deploy_stack(
    context: typer.Context,
    ssh_from: Annotated[str | None, typer.Option(help="The address or range that may reach SSH.")] = None,
    vpc: Annotated[str | None, typer.Option(show_default="the default VPC")] = None,
    github: Annotated[
        str | None, typer.Option(help="OWNER/NAME or OWNER@ID/NAME@ID of a repository that may push images.")
    ] = None,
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
    idle_minutes: Annotated[
        int | None, typer.Option(min=10, max=10**6, help="End the cluster when it has run nothing for this long.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="If the cluster is up, stop its runs and start a new one.")
    ] = False,
) -> None:
    """Start the head, with Prometheus and Grafana. Workers start when a run needs them."""
    name, region = context.obj, stack.default_region()
    if elsewhere := [other for other in _known_regions(name) if other != region and instances.find(name, other)]:
        raise InputError(
            f"The cluster {name} is up in {elsewhere[0]}. End it with `make cluster-down`, or give this one another "
            "name with STACK=NAME."
        )
    if (found := instances.find(name, region)) and not replace:
        if not any(one.is_head and one.is_set_up for one in found):
            raise InputError(
                f"The cluster {name} has instances in {region}, but no head that finished starting. Add --replace to "
                "ARGS to end them and start again."
            )
        print(
            f"The cluster {name} is already up in {region}, and nothing was changed. For new images or settings add "
            "--replace to ARGS, which stops any run with a checkpoint."
        )
        return
    # Ray's launcher is only ever given a new head. On an old one it would keep the container and skip the ECR login.
    settings, images = _settings(name, region, cloudwatch=cloudwatch, template=config)
    _end(name, region)
    for image, pinned in images.items():
        stack.pin_image(image, pinned, region)
    _save(name, region, settings)
    _ray(name, region, "up", "--yes", "--no-config-cache", "--disable-usage-stats")
    if idle_minutes:
        _ray(name, region, "exec", "--run-env=host", launch.idle_command(name, idle_minutes))
    _ray(name, region, "exec", "--run-env=host", launch.monitoring_command())


@app.command()
def submit(context: typer.Context, overrides: Overrides = None) -> None:
    """Train with this checkout's code. Ctrl-C stops the printing, and not the run."""
    name, region, remote = context.obj, _region_of(context.obj), f"/root/jobs/{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as folder:
        run = job.stage(Path(folder), stack.outputs(name, region)["Bucket"], overrides or [])
        print(f"To resume this run, submit it again with run.dir={run}", flush=True)
        _ray(name, region, "exec", f"mkdir -p {remote}")
        _ray(name, region, "rsync-up", f"{folder}/", f"{remote}/")
    _ray(name, region, "exec", f"ray job submit --working-dir {remote} -- python -m detente.cli.job")


@app.command()
def dashboard(context: typer.Context) -> None:
    """Tunnel to Ray's dashboard, Grafana and Prometheus until Ctrl-C."""
    region, tunnels = _region_of(context.obj), [f"--port-forward={port}" for port in _TUNNELS.values()]
    print("\n".join(f"{name}: http://127.0.0.1:{port}" for name, port in _TUNNELS.items()), flush=True)
    _ray(context.obj, region, "exec", *tunnels, "sleep infinity")


@app.command()
def cluster_down(context: typer.Context) -> None:
    """Stop any run with a checkpoint, end every node, and check that none is left. The stack and its runs stay."""
    name, regions = context.obj, _known_regions(context.obj)
    for region in regions:
        _end(name, region)
    if left := instances.regions_with(name, regions[0]):
        raise InputError(
            f"A cluster named {name} still has instances in {', '.join(left)}, where this machine has no record of "
            f"starting it. If it is yours: AWS_DEFAULT_REGION={left[0]} make cluster-down STACK={name}"
        )
    print(f"No instance of {name} is left.")


def _end(name: str, region: str) -> None:
    if _has_head(name, region):
        try:
            _ray(name, region, "exec", "python -m detente.cli.head stop-runs", timeout=_STOP_SECONDS)
        except (typer.Exit, InputError, subprocess.TimeoutExpired):
            print("The head could not stop its runs. Any run will resume from its last checkpoint.", flush=True)
    if count := instances.terminate(name, region):
        print(f"Instances ended in {region}: {count}", flush=True)


def _has_head(name: str, region: str) -> bool:
    return any(one.is_head for one in instances.find(name, region))


def _region_of(name: str) -> str:
    for region in _known_regions(name):
        if _has_head(name, region):
            return region
    raise InputError(f"The cluster {name} is not up. Run `make cluster-up` first.")


def _known_regions(name: str) -> list[str]:
    """The default region, and then each in which this machine has started the cluster."""
    folder = _config_file(name, "").parent
    files = [*folder.glob("*.yaml"), *folder.parent.glob(f"{name}.yaml")]  # earlier versions kept one for each name
    regions = [json.loads(file.read_text())["provider"]["region"] for file in files]
    return list(dict.fromkeys([stack.default_region(), *regions]))


def _config_file(name: str, region: str) -> Path:
    return Path.home() / ".detente" / "clusters" / name / f"{region}.yaml"


def _settings(
    name: str, region: str, *, cloudwatch: bool = False, template: Path = launch.TEMPLATE
) -> tuple[dict[str, Any], dict[str, str]]:
    """The launcher's config, and the pinned name of each image in it."""
    outputs = stack.outputs(name, region)
    config = launch.cluster_config(outputs, cloudwatch=cloudwatch, template=template)
    launch.keep_offered(config, stack.instance_types(region))
    launch.add_fallbacks(config)
    return config, launch.pin_images(config, outputs["Repository"])


def _save(name: str, region: str, settings: dict[str, Any]) -> None:
    _config_file(name, region).parent.mkdir(parents=True, exist_ok=True)
    _config_file(name, region).write_text(json.dumps(settings, indent=1))


def _ray(name: str, region: str, command: str, *arguments: str, timeout: float | None = None) -> None:
    if not (file := _config_file(name, region)).exists():  # another machine started the cluster
        _save(name, region, _settings(name, region)[0])
    _run(_RAY, command, str(file), *arguments, timeout=timeout)


def _run(*command: str, given: bytes | None = None, timeout: float | None = None) -> None:
    try:
        status = subprocess.run(command, input=given, timeout=timeout).returncode
    except FileNotFoundError:
        raise InputError(f"{command[0]} is not installed.") from None
    if status:
        raise typer.Exit(status)


if __name__ == "__main__":
    with mistakes_explained():
        app()
