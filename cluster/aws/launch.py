"""What Ray's launcher is given: the cluster's config, and the commands that run on the head's host."""

import json
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from string import Template
from typing import Any

import yaml

from ...envs.errors import InputError

TEMPLATE = Path(__file__).with_name("cluster.yaml")
MONITORING = Path(__file__).parents[1] / "monitoring"
PROMETHEUS, GRAFANA = "prom/prometheus:v3.5.0", "grafana/grafana:12.1.0"
_AGENT_PACKAGE = "https://amazoncloudwatch-agent.s3.amazonaws.com/ubuntu/amd64/latest/amazon-cloudwatch-agent.deb"
_AGENT = "/opt/aws/amazon-cloudwatch-agent/bin/amazon-cloudwatch-agent-ctl"
_LOGS = {"driver": "job-driver-*.log", "autoscaler": "monitor.log", "raylet": "raylet.out"}


def cluster_config(
    outputs: Mapping[str, str], *, cloudwatch: bool = False, template: Path = TEMPLATE
) -> dict[str, Any]:
    text = Template(template.read_text()).safe_substitute(outputs, Monitoring=json.dumps(str(MONITORING)))
    # Through JSON, so that node types share no part: Ray fills each one in where it stands.
    config: dict[str, Any] = json.loads(json.dumps(yaml.safe_load(text)))
    if cloudwatch:
        config["initialization_commands"] += _cloudwatch_commands(outputs["LogGroup"])
    return config


def keep_offered(config: dict[str, Any], offered: Collection[str]) -> None:
    """Drop the node types whose instance type the region lacks, since Ray refuses a config that names one."""
    kinds = config["available_node_types"]
    for name in [name for name, kind in kinds.items() if kind["node_config"]["InstanceType"] not in offered]:
        lacking = kinds.pop(name)
        if not any(kind["resources"].keys() == lacking["resources"].keys() for kind in kinds.values()):
            raise InputError(
                f"This region has no {lacking['node_config']['InstanceType']}, nor any other type for {name}. "
                "Choose another region, or other types in the cluster's config."
            )


def add_fallbacks(config: dict[str, Any]) -> None:
    """Let each node type fall back on the instance types of those that differ from it in nothing else."""
    from ray.autoscaler._private.util import fillout_defaults

    from .provider import ALTERNATIVES, FallbackNodeProvider

    def apart_from_type(kind: dict[str, Any]) -> dict[str, Any]:
        return kind | {"max_workers": None, "node_config": kind["node_config"] | {"InstanceType": None}}

    kinds = config["available_node_types"]
    alternatives = {
        name: [
            other["node_config"]["InstanceType"]
            for other in kinds.values()
            if other is not kind and apart_from_type(other) == apart_from_type(kind)
        ]
        for name, kind in kinds.items()
    }
    config |= fillout_defaults(config)  # Ray has them only for its own providers
    module = FallbackNodeProvider.__module__
    config["provider"] |= {"type": "external", "module": f"{module}.FallbackNodeProvider", ALTERNATIVES: alternatives}
    # Check now that the image has the provider, or the autoscaler would fail later with nobody watching.
    config["head_setup_commands"].append(
        f"python -c 'import {module}' || {{ echo 'The image is older than this code. Run: make images'; exit 1; }}"
    )


def pin_images(config: dict[str, Any], repository: str) -> dict[str, str]:
    """Name the repository's images by tags that move only when a cluster starts. Returns the new name of each.

    A worker that starts days later must run the head's image. A digest would not do, because untagged images expire.
    """
    pinned = {}
    for docker in (config["docker"], *(kind.get("docker", {}) for kind in config["available_node_types"].values())):
        for key in docker.keys() & {"image", "head_image", "worker_image"}:
            if (image := docker[key]).startswith(f"{repository}:"):
                docker[key] = pinned[image] = f"{image}-in-use"
    return pinned


def idle_command(name: str, minutes: float) -> str:
    """Starts the process that ends the cluster when it has been idle for that long."""
    return f"docker exec --detach ray python -m detente.cli.head end-when-idle {shlex.quote(name)} {minutes}"


def monitoring_command() -> str:
    """Starts Prometheus and Grafana beside the head's container, whose `/monitoring` they share."""
    lines = (MONITORING / "grafana" / "grafana.env").read_text().splitlines()
    variables = " ".join(f"--env {line}" for line in lines if line and not line.startswith("#"))
    run = "docker run --detach --network host --volumes-from ray:ro"
    return (
        "docker rm --force prometheus grafana; "
        f"{run} --name prometheus --volume prometheus:/prometheus {PROMETHEUS} "
        "--config.file=/monitoring/prometheus.yml --storage.tsdb.path=/prometheus "
        "--web.listen-address=127.0.0.1:9090 && "
        f"{run} --name grafana {variables} {GRAFANA}"
    )


def _cloudwatch_commands(group: str) -> list[str]:
    files = [
        {
            "file_path": f"/tmp/ray/session_2*/logs/{file}",
            "log_group_name": group,
            "log_stream_name": f"{{instance_id}}-{name}",
        }
        for name, file in _LOGS.items()
    ]
    settings = json.dumps({"logs": {"logs_collected": {"files": {"collect_list": files}}}})
    return [
        f"test -x {_AGENT} || (curl -fsSLo /tmp/agent.deb {_AGENT_PACKAGE} && sudo dpkg --install /tmp/agent.deb)",
        f"echo {shlex.quote(settings)} >/tmp/agent.json",
        f"sudo {_AGENT} -a fetch-config -m ec2 -s -c file:/tmp/agent.json",
    ]
