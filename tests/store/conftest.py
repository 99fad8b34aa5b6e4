import logging
import uuid

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.s3_server import aws_environment, s3_server


@pytest.fixture(scope="session")
def moto_environment():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield aws_environment(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    server.stop()


@pytest.fixture(scope="session")
def seaweed():
    with s3_server() as server:
        yield server


@pytest.fixture(params=["moto", pytest.param("seaweed", marks=pytest.mark.cluster)])
def s3(request, monkeypatch):
    """The address of an empty folder, on moto and on a real server."""
    real = request.param == "seaweed" and request.getfixturevalue("seaweed")
    for name, value in (real.environment if real else request.getfixturevalue("moto_environment")).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    if not real:
        boto3.Session().client("s3").create_bucket(Bucket="detente")
    return f"s3://detente/{uuid.uuid4().hex}/ma course+é"
