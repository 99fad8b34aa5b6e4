"""What PyTorch and vLLM need of a GPU: a new enough driver, and room for vLLM's cache."""

import shutil
import subprocess

import torch

from ..envs.errors import InputError

_OLDEST_DRIVERS = {"12": 525, "13": 580}  # by CUDA's major version
_VLLM_CUDA = "13"  # which its wheel links
_WORKING_BYTES = 3 << 29  # for its activations, CUDA graphs and adapters
_LEAST_CACHE_BYTES = 1 << 28


def driver_version() -> str | None:
    """The version of NVIDIA's driver, or None on a machine without one."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=False)
    if answer.returncode or not answer.stdout.strip():
        raise InputError(f"nvidia-smi failed: {answer.stdout.strip()} Install NVIDIA's driver again, and reboot.")
    return answer.stdout.split()[0]


def check_driver(version: str | None, uses_vllm: bool = False) -> None:
    """Refuses a driver that is too old. PyTorch itself would only warn, and then use the CPU."""
    program, cuda = ("vLLM", _VLLM_CUDA) if uses_vllm else (f"PyTorch {torch.__version__}", torch.version.cuda or "")
    oldest = _OLDEST_DRIVERS.get(cuda.partition(".")[0], 0)
    if version and int(version.partition(".")[0]) < oldest:
        raise InputError(
            f"The GPU's driver is too old: {program} needs NVIDIA driver {oldest} or later, and this machine has "
            f"{version}. Upgrade the driver. Or install a build of PyTorch for an older CUDA"
            + (", and use serving=torch." if uses_vllm else ".")
        )


def cache_bytes(share: float, gpu_bytes: int, weight_bytes: int) -> int:
    """The size of vLLM's KV cache on a shared GPU. Its own estimate would count the learner's memory as its own."""
    if (left := int(share * gpu_bytes) - weight_bytes - _WORKING_BYTES) < _LEAST_CACHE_BYTES:
        needed = (weight_bytes + _WORKING_BYTES + _LEAST_CACHE_BYTES) / gpu_bytes
        remedy = f"Raise it above {needed:.2f}, or choose" if needed < 1 else "Choose"
        raise InputError(f"serving.gpu_memory={share} leaves vLLM no room for its cache. {remedy} a larger GPU.")
    return left
