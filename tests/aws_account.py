"""An AWS account on moto, in this process, with Détente's stack and images in it."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import boto3
import pytest
from cfnlint.decode import cfn_yaml
from moto import mock_aws

from detente.cluster.aws import stack


@contextmanager
def mock_account(home):
    with pytest.MonkeyPatch.context() as patch:
        variables = {"HOME": str(home), "AWS_DEFAULT_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "test"}
        for name, value in (variables | {"AWS_SECRET_ACCESS_KEY": "test"}).items():
            patch.setenv(name, value)
        for name in ("AWS_PROFILE", "AWS_ENDPOINT_URL"):
            patch.delenv(name, raising=False)
        with mock_aws():
            yield


def deploy_stack():
    """Deploy it in the default region, and return its outputs."""
    image = boto3.client("ec2").describe_images()["Images"][0]["ImageId"]
    boto3.client("ssm").put_parameter(Name="/image", Value=image, Type="String")
    # moto lacks AWS's public parameter for the image.
    public = cfn_yaml.load(str(stack.TEMPLATE))["Parameters"]["Image"]["Default"]
    template = Path.home() / "stack.yaml"
    template.write_text(stack.TEMPLATE.read_text().replace(public, "/image"))
    with mock.patch.object(stack, "TEMPLATE", template):
        stack.deploy("detente", {"SshCidr": "203.0.113.7", "VpcId": None})
    return stack.outputs("detente")


def push_images(version):
    for tag in ("cpu", "gpu"):
        manifest = {"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json"}
        manifest["layers"] = [{"digest": f"sha256:{tag}{version}", "size": 1}]
        boto3.client("ecr").put_image(repositoryName="detente", imageManifest=json.dumps(manifest), imageTag=tag)


def image_version(tag):
    (image,) = boto3.client("ecr").batch_get_image(repositoryName="detente", imageIds=[{"imageTag": tag}])["images"]
    return int(json.loads(image["imageManifest"])["layers"][0]["digest"][-1])


@contextmanager
def in_region(region):
    with mock.patch.dict(os.environ, AWS_DEFAULT_REGION=region):
        yield
