import os
from pathlib import Path

import pytest

# Set before torch is imported, here or in any process that a test starts.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", AWS_EC2_METADATA_DISABLED="true", WANDB_MODE="offline")
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
_PATHS = [os.environ.get("PYTHONPATH"), str(Path(__file__).with_name("startup"))]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))
# Tests never join a developer's own cluster.
os.environ.pop("RAY_ADDRESS", None)
os.environ.pop("RAY_API_SERVER_ADDRESS", None)


def pytest_configure(config):
    if config.option.markexpr != "gpu":  # the other tests hold results to float32 on a CPU
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="module")
def ray_cluster():
    """A local cluster for one file, with this process as a driver. `connect()` joins it, in subprocesses too."""
    from detente.cluster.local import join, local_cluster

    with local_cluster() as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ADDRESS", cluster.address)
        patch.setenv("RAY_API_SERVER_ADDRESS", cluster.dashboard_url)
        with join(cluster.address):
            yield cluster
