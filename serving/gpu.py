"""What vLLM needs of a GPU: a new enough driver, and room for its cache."""

import shutil
import subprocess

from ..envs.errors import InputError

OLDEST_DRIVER = 580  # for CUDA 13, which vLLM's wheel links
_WORKING_BYTES = 3 << 29  # for its activations, CUDA graphs and adapters
_LEAST_CACHE_BYTES = 1 << 28


def driver_version() -> str | None:
    """NVIDIA's, or None on a machine without it."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=False)
    if answer.returncode or not answer.stdout.strip():
        raise InputError(f"nvidia-smi failed: {answer.stdout.strip()} Install NVIDIA's driver again, and reboot.")
    return answer.stdout.split()[0]


def check_driver(version: str | None) -> None:
    if version and int(version.partition(".")[0]) < OLDEST_DRIVER:
        raise InputError(
            f"vLLM needs NVIDIA driver {OLDEST_DRIVER} or later, and this machine has {version}. Upgrade the driver, "
            "or use serving=torch."
        )


def cache_bytes(share: float, gpu_bytes: int, weight_bytes: int) -> int:
    """For the cache on a shared GPU. Left to itself, vLLM counts what the learner takes meanwhile as its own."""
    if (left := int(share * gpu_bytes) - weight_bytes - _WORKING_BYTES) < _LEAST_CACHE_BYTES:
        needed = (weight_bytes + _WORKING_BYTES + _LEAST_CACHE_BYTES) / gpu_bytes
        remedy = f"Raise it above {needed:.2f}, or choose" if needed < 1 else "Choose"
        raise InputError(f"serving.gpu_memory={share} leaves vLLM no room for its cache. {remedy} a larger GPU.")
    return left
