"""Ray's own launcher and autoscaler, on moto. Scripts stand in for ssh and rsync, so no node is ever contacted."""

import json
import shlex
import time

import boto3
import botocore.client
import pytest
import typer
from botocore.exceptions import ClientError
from ray._raylet import AuthenticationTokenLoader
from ray.autoscaler._private import commands as ray_commands
from ray.autoscaler._private import providers, updater
from ray.autoscaler._private.aws import config as aws_config
from ray.autoscaler._private.aws import node_provider, utils
from ray.autoscaler.v2.autoscaler import Autoscaler
from ray.autoscaler.v2.instance_manager.config import FileConfigReader
from ray.autoscaler.v2.utils import ResourceRequestUtil
from ray.core.generated.autoscaler_pb2 import ClusterResourceState, NodeState, NodeStatus
from ray.scripts.scripts import cli as ray_cli
from typer.testing import CliRunner

from detente.cli import aws as commands
from detente.cluster.aws import head, instances
from detente.envs.errors import InputError
from tests.aws_account import deploy_stack, image_version, in_region, mock_account, push_images

pytestmark = pytest.mark.cluster
SSH = """#!/bin/sh
printf '%s\\n' "$*" >>"$HOME/remote.log"
test -e "$HOME/unreachable" && case "$*" in *stop-runs*) exit 255 ;; esac
case "$*" in
*"command -v"*) echo /usr/bin/docker ;;
*.Config.Env*) echo [] ;;
*printenv*) echo /root ;;
*meminfo*) echo "MemAvailable: 1000000 kB" ;;
*"ls -l"*) echo "-rw------- 1 root root" ;;
esac
"""


@pytest.fixture
def account(tmp_path, monkeypatch):
    """Yields a function that gives what was run on the nodes since it was last called."""
    (tmp_path / "bin").mkdir()
    for name in ("ssh", "rsync"):
        (tmp_path / "bin" / name).write_text(SSH)
        (tmp_path / "bin" / name).chmod(0o755)

    def run_ray(program, *arguments, **_):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(tmp_path / "bin"))  # and so the real ssh cannot be found
            patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
            patch.setenv("RAY_AUTH_TOKEN", "test")
            providers._clear_provider_cache()
            AuthenticationTokenLoader.instance().reset_cache()
            try:
                ray_cli.main(list(arguments), standalone_mode=False)
            except Exception as error:
                raise typer.Exit(1) from error

    def remote():
        text = (tmp_path / "remote.log").read_text()
        (tmp_path / "remote.log").write_text("")
        return text

    monkeypatch.setattr(commands, "_run", run_ray)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # Ray caches configs there
    monkeypatch.setattr(node_provider, "TAG_BATCH_DELAY", 0)
    monkeypatch.setattr(updater, "AUTOSCALER_NODE_START_WAIT_S", 4)
    monkeypatch.setattr(aws_config, "key_pair", lambda number, region, name: (region, str(tmp_path / f"{region}.pem")))
    for cache in (utils.resource_cache, utils.client_cache, aws_config._get_subnets_or_die):
        cache.cache_clear()
    with mock_account(tmp_path):
        deploy_stack()
        yield remote
    providers._clear_provider_cache()
    AuthenticationTokenLoader.instance().reset_cache()  # or later tests would offer their clusters this token


def make(*arguments):
    assert not commands.app(arguments, standalone_mode=False)


def living(region="us-east-1"):
    return [one.id for one in instances.find("detente", region)]


def test_a_second_start_changes_nothing_unless_it_replaces_the_whole_cluster(account, capfd):
    with pytest.raises(InputError, match="Run `make images` first"):
        make("cluster-up")
    with pytest.raises(InputError, match="is not up"):
        make("submit")
    push_images(1)
    make("cluster-up", "--idle-minutes=30")
    first, ran = living(), account()
    assert ran.index("docker login") < ran.index("docker pull") < ran.index("docker run") < ran.index("ray start")
    assert "detente:cpu-in-use" in ran
    assert "end-when-idle detente 30" in ran
    make("submit", "--", "run.notes=$(date) 'x'")
    make("dashboard")
    ran = account()
    assert ("ray job submit" in ran, "9090:localhost:9090" in ran, "$(date)" in ran) == (True, True, False)

    push_images(2)
    make("cluster-up", "--cloudwatch")
    assert "nothing was changed" in capfd.readouterr().out
    assert (living(), account(), image_version("cpu-in-use"), image_version("gpu-in-use")) == (first, "", 1, 1)

    make("cluster-up", "--replace")
    ran = account()
    assert ran.index("stop-runs") < ran.index("docker login") < ran.index("docker pull")
    assert (len(living()), image_version("cpu-in-use"), image_version("gpu-in-use")) == (1, 2, 2)
    assert living() != first
    boto3.client("ec2").create_tags(Resources=living(), Tags=[{"Key": "ray-node-status", "Value": "update-failed"}])
    with pytest.raises(InputError, match="--replace"):
        make("cluster-up")


def test_a_cluster_ends_in_the_region_where_it_began_even_if_its_head_is_unreachable(account, tmp_path):
    push_images(1)
    make("cluster-up")
    (tmp_path / "unreachable").touch()
    with in_region("eu-west-1"):
        with pytest.raises(InputError, match="is up in us-east-1"):
            make("cluster-up")
        ec2 = boto3.client("ec2", "eu-west-2")
        tags = [{"ResourceType": "instance", "Tags": [{"Key": "ray-cluster-name", "Value": "detente"}]}]
        image = ec2.describe_images()["Images"][0]["ImageId"]
        ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1, TagSpecifications=tags)
        with pytest.raises(InputError, match="AWS_DEFAULT_REGION=eu-west-2 make cluster-down"):  # a colleague's?
            make("cluster-down")
        assert (living(), len(living("eu-west-2"))) == ([], 1)
        as_released = tmp_path / ".detente" / "clusters" / "detente.yaml"
        as_released.write_text(json.dumps({"provider": {"region": "eu-west-2"}}))
        make("cluster-down")
    assert living("eu-west-2") == []


@pytest.mark.parametrize("stock", [0, 1])
def test_the_autoscaler_gets_another_type_when_one_is_sold_out(account, tmp_path, monkeypatch, stock):
    push_images(1)
    make("cluster-up")
    config = json.loads(commands._config_file("detente", "us-east-1").read_text())
    config = ray_commands._bootstrap_config(config, no_config_cache=True)
    config["provider"]["disable_node_updaters"] = True
    (tmp_path / "head.yaml").write_text(json.dumps(config))
    call, left = botocore.client.BaseClient._make_api_call, {"c6a": stock, "c6i": 0, "c7i": 9, "g5": 0, "g6": 9}

    def with_little_capacity(client, name, request):
        if name == "RunInstances":
            family = request["InstanceType"].partition(".")[0]
            if not (count := min(left[family], request["MaxCount"])):
                raise ClientError({"Error": {"Code": "InsufficientInstanceCapacity", "Message": "None left"}}, name)
            left[family] -= count
            request = request | {"MinCount": count, "MaxCount": count}
        return call(client, name, request)

    demands = [{"detente_rollout": 1}] * 24 + [{"detente_learner": 1, "GPU": 1}]
    head_node = NodeState(
        node_id=b"head",
        instance_id=living()[0],
        status=NodeStatus.RUNNING,
        ray_node_type_name="head",
        total_resources={"node:__internal_head__": 1},
    )
    state = ClusterResourceState(
        node_states=[head_node],
        pending_resource_requests=ResourceRequestUtil.group_by_count(map(ResourceRequestUtil.make, demands)),
    )
    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", with_little_capacity)
    monkeypatch.setattr("ray.autoscaler.v2.autoscaler.get_cluster_resource_state", lambda _: state)
    autoscaler = Autoscaler("test", FileConfigReader(str(tmp_path / "head.yaml")), gcs_client=None)
    deadline = time.monotonic() + 120
    while len(living()) < 5 and time.monotonic() < deadline:
        assert autoscaler.update_autoscaling_state()
        time.sleep(0.2)
    for _ in range(3):  # it must take them for what it asked for, and start no more
        autoscaler.update_autoscaling_state()
    assert (left["c6a"], 9 - left["c7i"], 9 - left["g6"], len(living())) == (0, 3 - stock, 1, 5)


def test_an_idle_head_ends_its_cluster_and_a_busy_one_does_not(account, monkeypatch):
    from detente.cli.head import app

    push_images(1)
    make("cluster-up", "--idle-minutes=30")
    (command,) = (line for line in account().splitlines() if "end-when-idle" in line)
    arguments = shlex.split(command.partition("detente.cli.head")[2].partition(")")[0])
    clock = [0.0]

    class Clock:
        monotonic = staticmethod(lambda: clock[0])
        sleep = staticmethod(lambda seconds: clock.append(clock.pop() + seconds))

    monkeypatch.setattr(head, "time", Clock)
    monkeypatch.setattr(head, "has_a_driver", lambda: clock[0] <= 3600 or 4800 <= clock[0] <= 6000)
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert (clock, living()) == ([6000 + 1800], [])
