"""A cluster's EC2 instances, which Ray's launcher tags with the cluster's name."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ...envs.errors import InputError
from .stack import explained

_BILLED = ["pending", "running", "stopping", "stopped"]  # a stopped instance's disk still costs
_ROUNDS = 5  # of ending instances, since the autoscaler may start more until its head has gone

logger = logging.getLogger(__name__)


class Instance(NamedTuple):
    id: str
    is_head: bool
    is_set_up: bool  # whether Ray's launcher finished with it


def find(name: str, region: str) -> list[Instance]:
    with explained():
        return _find(boto3.client("ec2", region), name)


def regions_with(name: str, home: str) -> list[str]:
    """The account's regions in which the cluster has an instance. One that does not answer gets a warning."""

    def has_any(client: Any) -> bool:
        try:
            return bool(_find(client, name))
        except (BotoCoreError, ClientError) as error:
            logger.warning("Could not look for instances in %s: %s", client.meta.region_name, error)
            return False

    with explained():
        regions = [one["RegionName"] for one in boto3.client("ec2", home).describe_regions()["Regions"]]
    hasty = Config(connect_timeout=5, retries={"total_max_attempts": 2})
    clients = [boto3.client("ec2", region, config=hasty) for region in regions]  # a session is not thread-safe
    with ThreadPoolExecutor(16) as pool:
        return [region for region, found in zip(regions, pool.map(has_any, clients), strict=True) if found]


def terminate(name: str, region: str) -> int:
    """End every instance, and wait until EC2 says that none is left. Returns how many there were."""
    ended: set[str] = set()
    with explained():
        client = boto3.client("ec2", region)
        for _ in range(_ROUNDS):
            if not (ids := [one.id for one in _find(client, name)]):
                return len(ended)
            client.terminate_instances(InstanceIds=ids)
            client.get_waiter("instance_terminated").wait(
                InstanceIds=ids, WaiterConfig={"Delay": 5, "MaxAttempts": 180}
            )
            ended.update(ids)
    raise InputError(f"New instances of {name} keep starting in {region}. End them in the EC2 console.")


def _find(client: Any, name: str) -> list[Instance]:
    filters = [{"Name": "tag:ray-cluster-name", "Values": [name]}, {"Name": "instance-state-name", "Values": _BILLED}]
    found, pages = [], client.get_paginator("describe_instances").paginate(Filters=filters)
    for one in pages.search("Reservations[].Instances[]"):
        tags = {tag["Key"]: tag["Value"] for tag in one["Tags"]}
        is_set_up = tags.get("ray-node-status") == "up-to-date" and one["State"]["Name"] == "running"
        found.append(Instance(one["InstanceId"], tags.get("ray-node-type") == "head", is_set_up))
    return found
