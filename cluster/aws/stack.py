"""Creates and reads the CloudFormation stack, which holds the cluster's bucket, image registry, roles and firewall."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError, WaiterError

from ...envs.errors import InputError

TEMPLATE = Path(__file__).with_name("stack.yaml")


def deploy(name: str, parameters: dict[str, str | None]) -> None:
    """Create or update the stack. A parameter that is None keeps its value."""
    given = {key: value for key, value in parameters.items() if value is not None}
    if "SshCidr" in given:
        given["SshCidr"] = _network(given["SshCidr"])
    with explained():
        client, is_new = boto3.client("cloudformation"), _describe(name) is None
        if is_new and "SshCidr" not in given:
            raise InputError('Say who may reach SSH, as in: make stack ARGS="--ssh-from YOUR_PUBLIC_ADDRESS"')
        if is_new and "VpcId" not in given:
            given["VpcId"] = _default_vpc()
        values = [{"ParameterKey": key, "ParameterValue": value} for key, value in given.items()]
        kept = [{"ParameterKey": key, "UsePreviousValue": True} for key in parameters.keys() - given.keys()]
        request = {
            "TemplateBody": TEMPLATE.read_text(),
            "Parameters": values if is_new else values + kept,
            "Capabilities": ["CAPABILITY_IAM"],
        }
        try:
            (client.create_stack if is_new else client.update_stack)(StackName=name, **request)
            client.get_waiter(f"stack_{'create' if is_new else 'update'}_complete").wait(StackName=name)
        except WaiterError:
            events = client.describe_stack_events(StackName=name)["StackEvents"]
            causes = [event.get("ResourceStatusReason", "") for event in events if "FAILED" in event["ResourceStatus"]]
            raise InputError(f"CloudFormation could not make the stack {name}. {' '.join(causes[:5])}") from None
        except ClientError as error:
            if "No updates" not in str(error):
                raise


def default_region() -> str:
    with explained():
        return str(boto3.client("ec2").meta.region_name)


def outputs(name: str, region: str | None = None) -> dict[str, str]:
    """The stack's outputs, with its `Stack`, its `Region` and the `Registry` of its repository."""
    region = region or default_region()
    with explained():
        stack = _describe(name, region)
    if not stack or not stack.get("Outputs"):
        raise InputError(f"There is no finished stack {name} in {region}. Run `make stack` first.")
    found = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    return found | {"Stack": name, "Region": region, "Registry": found["Repository"].partition("/")[0]}


def pin_image(image: str, pinned: str, region: str) -> None:
    """Give an image of the stack's registry a second tag, which `make images` leaves alone."""
    repository, _, tag = image.partition("/")[2].rpartition(":")
    with explained():
        client = boto3.client("ecr", region)
        found = client.batch_get_image(repositoryName=repository, imageIds=[{"imageTag": tag}])["images"]
        if not found:
            raise InputError(f"There is no image {image}. Run `make images` first.")
        with suppress(client.exceptions.ImageAlreadyExistsException):
            client.put_image(
                repositoryName=repository, imageManifest=found[0]["imageManifest"], imageTag=pinned.rpartition(":")[2]
            )


def instance_types(region: str | None = None) -> set[str]:
    """The instance types that the region offers."""
    with explained():
        pages = boto3.client("ec2", region).get_paginator("describe_instance_type_offerings").paginate()
        return {offer["InstanceType"] for page in pages for offer in page["InstanceTypeOfferings"]}


def _describe(name: str, region: str | None = None) -> dict | None:
    try:
        return boto3.client("cloudformation", region).describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if "does not exist" in str(error):
            return None
        raise


def _default_vpc() -> str:
    for vpc in boto3.client("ec2").describe_vpcs()["Vpcs"]:
        if vpc["IsDefault"]:
            return str(vpc["VpcId"])
    raise InputError("This region has no default VPC. Give one with --vpc.")


def _network(text: str) -> str:
    try:
        return str(ipaddress.IPv4Network(text.strip(), strict=False))
    except ValueError:
        raise InputError(f"--ssh-from takes an IPv4 address or a range such as 203.0.113.0/24, not {text!r}.") from None


@contextmanager
def explained() -> Iterator[None]:
    """Show an error from AWS without a traceback."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise InputError(f"AWS: {str(error).rstrip('.')}. Check your credentials and AWS_DEFAULT_REGION.") from None
