"""The stack and the launcher's config, against moto and the checkers. None of it reaches AWS."""

import copy
import json
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from string import Template

import boto3
import botocore.client
import pytest
from cfnlint.api import lint
from cfnlint.decode import cfn_yaml
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.utils import ResourceRequestUtil

from detente.actors import nodes
from detente.cluster.aws import job, launch, stack
from detente.cluster.aws.provider import ALTERNATIVES
from detente.cluster.driver import train
from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.envs.errors import InputError
from tests.aws_account import deploy_stack, mock_account
from tests.tiny_model import build_tiny_model

ROOT = Path(__file__).parents[2]
TEMPLATE = cfn_yaml.load(str(stack.TEMPLATE))


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    with mock_account(tmp_path_factory.mktemp("home")):
        with pytest.raises(InputError, match="Run `make stack` first"):
            stack.outputs("detente")
        with pytest.raises(InputError, match="--ssh-from"):
            stack.deploy("detente", {"SshCidr": None})
        yield deploy_stack()


@pytest.fixture(scope="module")
def config(outputs):
    config = prepare_config(launch.cluster_config(outputs, cloudwatch=True))
    return AWSNodeProvider.fillout_available_node_types_resources(config)


def allowed(role):
    policies = [
        *TEMPLATE["Resources"][role]["Properties"].get("Policies", []),
        TEMPLATE["Resources"]["NodePolicy"]["Properties"],
    ]
    actions = [statement["Action"] for policy in policies for statement in policy["PolicyDocument"]["Statement"]]
    return {one for action in actions for one in ([action] if isinstance(action, str) else action)}


def test_cfn_lint_passes_and_workers_can_change_nothing_but_their_logs():
    assert lint((ROOT / "cluster" / "aws" / "stack.yaml").read_text()) == []
    assert not any("*" in action for action in allowed("HeadRole"))
    verbs = ("Get", "BatchGet", "BatchCheck", "List")
    assert {action.split(":")[0] for action in allowed("WorkerRole") if not action.split(":")[1].startswith(verbs)} == {
        "logs"
    }


def evaluated(node, repository):
    """What CloudFormation makes of the functions that the trust policy uses."""
    if isinstance(node, list):
        return [evaluated(one, repository) for one in node]
    match node:
        case {"Ref": "GitHubRepository"}:
            return repository
        case {"Fn::Split": [separator, text]}:
            return evaluated(text, repository).split(separator)
        case {"Fn::Join": [separator, parts]}:
            return separator.join(evaluated(parts, repository))
        case {"Fn::Sub": [text, names]}:
            return Template(text).substitute({name: evaluated(one, repository) for name, one in names.items()})
        case {"Fn::Sub": text}:
            return Template(text).substitute(GitHubRepository=repository)


@pytest.mark.parametrize(
    ("given", "trusted"),
    [("lab/detente", ["lab/detente", "lab@1/detente@2", "lab@3/detente@4"]), ("lab@1/detente@2", ["lab@1/detente@2"])],
)
def test_only_the_main_branch_of_the_given_repository_may_push(given, trusted):
    (statement,) = TEMPLATE["Resources"]["PushRole"]["Properties"]["AssumeRolePolicyDocument"]["Statement"]
    patterns = evaluated(statement["Condition"]["StringLike"]["token.actions.githubusercontent.com:sub"], given)
    names = [("lab", "detente"), ("lab2", "detente"), ("my-lab", "detente"), ("lab", "detente2"), ("lab", "my-detente")]
    subjects = [
        f"repo:{form.format(*name)}:{event}"
        for name in names
        for form in ("{}/{}", "{}@1/{}@2", "{}@3/{}@4")
        for event in ("ref:refs/heads/main", "ref:refs/heads/main2", "ref:refs/heads/x/detente@2/main", "pull_request")
    ]
    matched = [subject for subject in subjects if any(fnmatchcase(subject, pattern) for pattern in patterns)]
    assert matched == [f"repo:{repository}:ref:refs/heads/main" for repository in trusted]
    allowed = TEMPLATE["Parameters"]["GitHubRepository"]["AllowedPattern"]
    assert [one for one in (given, "", "lab/*", "la?/detente", "lab") if re.fullmatch(allowed, one)] == [given, ""]


@pytest.mark.cluster
def test_only_ssh_is_open_and_only_to_the_given_address(outputs):
    (group,) = boto3.client("ec2").describe_security_groups(GroupIds=[outputs["SecurityGroup"]])["SecurityGroups"]
    outside = [
        (rule.get("FromPort"), rule.get("ToPort"), one["CidrIp"])
        for rule in group["IpPermissions"]
        for one in rule["IpRanges"]
    ]
    assert outside == [(22, 22, "203.0.113.7/32")]


@pytest.mark.cluster
def test_the_config_passes_rays_schema(config):
    validate_config(config)
    assert "${" not in json.dumps(config)
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []
    with pytest.raises(Exception, match="spot_types"):
        validate_config(config | {"spot_types": []})


@pytest.mark.cluster
def test_every_node_type_launches_and_the_heads_role_allows_what_ray_asks(config, outputs, monkeypatch):
    config = AWSNodeProvider.bootstrap_config(copy.deepcopy(config))
    asked, call = set(), botocore.client.BaseClient._make_api_call
    with monkeypatch.context() as patch:
        spy = lambda client, name, request: asked.add(f"ec2:{name}") or call(client, name, request)  # noqa: E731
        patch.setattr(botocore.client.BaseClient, "_make_api_call", spy)
        provider = AWSNodeProvider(config["provider"], config["cluster_name"])
        for name, kind in config["available_node_types"].items():
            provider.create_node(kind["node_config"], {"ray-user-node-type": name}, 1)
        ids = provider.non_terminated_nodes({})
        instances = {provider.node_tags(one)["ray-user-node-type"]: provider._get_node(one).meta.data for one in ids}
        provider.set_node_tags(ids[0], {"ray-node-status": "up-to-date"})
        provider.terminate_nodes(ids)
    assert {"ec2:RunInstances", "ec2:TerminateInstances"} <= asked <= allowed("HeadRole")
    assert instances.keys() == config["available_node_types"].keys()
    for name, instance in instances.items():
        assert (instance.get("InstanceLifecycle") == "spot") == (name != "head")
        assert instance["IamInstanceProfile"]["Arn"] == outputs["HeadProfile" if name == "head" else "WorkerProfile"]
        assert [group["GroupId"] for group in instance["SecurityGroups"]] == [outputs["SecurityGroup"]]
    assert provider.non_terminated_nodes({}) == []


@pytest.mark.cluster
def test_rays_autoscaler_gives_each_actor_a_node_of_its_group(config):
    run, demands = load_config(["cluster=aws", "policy=lm"]), []
    for role, count in {"rollout": 20, "replica": 2, "learner": 1}.items():
        options = nodes.actor_options(run, role)
        demands += [
            ResourceRequestUtil.make(options["resources"] | ({"GPU": 1} if options["num_gpus"] else {}))
        ] * count
    kinds = AutoscalingConfig(config, skip_content_hash=True).get_node_type_configs()
    request = SchedulingRequest(
        False, kinds, config["max_workers"], resource_requests=ResourceRequestUtil.group_by_count(demands)
    )
    launches = [
        one.instance_type.split("-")[0]
        for one in ResourceDemandScheduler().schedule(request).to_launch
        for _ in range(one.count)
    ]
    assert sorted(launches) == ["learner", "replica", "replica", "rollout", "rollout", "rollout"]


@pytest.mark.cluster
def test_cloudwatch_gets_its_settings_through_the_shell(config):
    assert json.loads(shlex.split(config["initialization_commands"][-2])[1])["logs"]


@pytest.mark.cluster
def test_only_types_that_are_otherwise_alike_stand_in_for_each_other(outputs):
    config = launch.cluster_config(outputs)
    del config["available_node_types"]["rollout-c7i"]["node_config"]["InstanceMarketOptions"]
    launch.add_fallbacks(config)
    alternatives = config["provider"][ALTERNATIVES]
    assert [alternatives[name] for name in ("head", "rollout-c6a", "rollout-c7i", "learner-g6")] == [
        [],
        ["c6i.2xlarge"],
        [],
        ["g5.2xlarge"],
    ]


@pytest.mark.cluster
def test_types_that_the_region_lacks_are_left_out(outputs):
    config = launch.cluster_config(outputs)
    launch.keep_offered(config, {"m6i.xlarge", "c6i.2xlarge", "g5.2xlarge"})
    assert list(config["available_node_types"]) == ["head", "rollout-c6i", "replica-g5", "learner-g5"]
    with pytest.raises(InputError, match=r"no g5\.2xlarge"):
        launch.keep_offered(config, {"m6i.xlarge", "c6i.2xlarge"})


def test_the_head_needs_no_vllm(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1")
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    settings = [
        "experiment=lm_gpu",
        f"policy.model={build_tiny_model(tmp_path / 'model')}",
        f"run.dir={tmp_path / 'run'}",
    ]
    with pytest.raises(InputError, match="needs vLLM"):
        train(load_config(settings))
    with pytest.raises(InputError, match="is a dashboard"):  # so it got as far as Ray
        train(load_config([*settings, "cluster.groups=true"]))


@pytest.mark.cluster
def test_a_job_carries_the_code_and_its_overrides_as_they_were_typed(tmp_path):
    notes = "run.notes=$(date) `x` \"y\" 'z'"
    run = job.stage(tmp_path, "bucket", ["experiment=strong", notes])
    config = load_config(json.loads((tmp_path / job.OVERRIDES).read_text()))
    assert (config.run.dir, config.run.notes, config.cluster.groups) == (run, notes.partition("=")[2], True)
    assert (tmp_path / "envs" / "rewards.py").read_bytes() == (ROOT / "envs" / "rewards.py").read_bytes()
    (tmp_path / job.OVERRIDES).write_text('["run.sed=1"]')
    result = subprocess.run([sys.executable, "-m", "detente.cli.job"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "run.seed" in result.stderr) == (2, True)
    with pytest.raises(InputError, match="would be lost"):
        job.stage(tmp_path, "bucket", ["run.dir=/runs/mine"])
    with pytest.raises(ConfigError, match=r"run\.seed"):
        job.stage(tmp_path, "bucket", ["run.sed=1"])


@pytest.mark.cluster
def test_actionlint_and_compose_accept_their_files():
    subprocess.run(["actionlint", *(ROOT / ".github" / "workflows").iterdir()], check=True)
    services = json.loads(
        subprocess.check_output(
            ["docker-compose", "--file", ROOT / "docker" / "compose.yaml", "config", "--format=json"]
        )
    )["services"]
    assert (services["prometheus"]["image"], services["grafana"]["image"]) == (launch.PROMETHEUS, launch.GRAFANA)
    assert all(Path(mount["source"]).is_dir() for mount in services["grafana"]["volumes"])
