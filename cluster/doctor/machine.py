"""Checks of the GPU, the memory, the run's folder and Ray's nodes."""

import secrets
from pathlib import Path

import psutil
import ray
import torch

from ...actors.nodes import check_cluster, on_node
from ...conf.policies import LmConfig
from ...conf.schema import Config
from ...envs.errors import InputError
from ...learner.run.start import check_memory, least_bytes, run_dir
from ...policies.base import best_device
from ...serving.gpu import cache_bytes, check_driver, driver_version
from ...store.folder import S3Path
from ...store.locations import folder_at
from ..local import connect

_NODE_SECONDS = 30


def gpu(config: Config) -> str:
    driver = driver_version()
    if driver is None:
        return f"none, so PyTorch {torch.__version__} trains on the CPU"
    check_driver(driver, uses_vllm=config.serving.name == "vllm")
    if not torch.cuda.is_available():
        raise InputError(
            f"PyTorch {torch.__version__} cannot use the GPU under driver {driver}. Install a build of PyTorch for "
            "CUDA, and check CUDA_VISIBLE_DEVICES."
        )
    return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, driver {driver}, CUDA {torch.version.cuda}"


def memory(config: Config) -> str:
    policy, device = config.policy, best_device()
    if not policy.is_served:
        check_memory(config)
        return f"the net needs at least {least_bytes(config) / 1e9:.2f} of {psutil.virtual_memory().total / 1e9:.1f} GB"
    from ...policies.lm.encoder import Encoder
    from ...policies.lm.hub import free_bytes, head_bytes, token_bytes, tokens_that_fit, weight_bytes

    assert isinstance(policy, LmConfig)
    encoder, free = Encoder(policy), free_bytes(device)
    weights = weight_bytes(policy, encoder.folder, device)
    learner = replica = weights + head_bytes(policy, encoder.architecture, device)
    replicas = config.serving.replicas if config.cluster.ray else 0
    if device.type == "cuda" and torch.cuda.device_count() >= replicas + config.cluster.learners:
        replicas = 0  # they have GPUs of their own
    elif device.type == "cuda" and config.serving.name == "vllm":
        total = torch.cuda.get_device_properties(device).total_memory
        replica = weights + cache_bytes(config.serving.gpu_memory, total, weights)
    tokens = policy.pack_tokens or tokens_that_fit(policy, encoder.architecture, device)
    needed = learner + replicas * replica + tokens * token_bytes(policy, encoder.architecture, device)
    found = f"about {needed / 1e9:.1f} GB of the {free / 1e9:.1f} GB that are free on the {device.type.upper()}"
    if needed > free:
        raise InputError(f"The run needs {found}. Lower policy.pack_tokens, or set policy.gradient_checkpointing=true.")
    return f"the run needs {found}"


def storage(config: Config) -> str:
    """Write, read and delete a file where the run would go. It leaves nothing behind, not even a folder."""
    path = folder_at(run_dir(config)).path
    place = path if isinstance(path, S3Path) else next(one for one in (path, *Path(path).parents) if one.exists())
    folder, name = folder_at(place), f"doctor-{secrets.token_hex(4)}"
    folder.write(name, name.encode())
    try:
        if folder.read(name) != name.encode() or name not in folder.names():
            raise InputError(f"{place} does not give back what was written to it. Choose another run.dir.")
    finally:
        folder.remove(name)
    return f"{place} can be written, listed, read and deleted from"


def nodes(config: Config) -> str:
    """Each node that is up imports Détente and reports its driver."""
    if not config.cluster.ray:
        return "not used"
    with connect():
        check_cluster(config)
        alive, drivers = [node for node in ray.nodes() if node["Alive"]], set()
        asked = [ray.remote(**on_node(node["NodeID"]))(driver_version).remote() for node in alive]
        ray.wait(asked, num_returns=len(asked), timeout=_NODE_SECONDS)
        for node, answer in zip(alive, asked, strict=True):
            try:
                drivers.add(driver := ray.get(answer, timeout=0))
                check_driver(driver, uses_vllm=config.serving.name == "vllm")
            except (InputError, ray.exceptions.RayError) as error:
                cause = str(getattr(error, "cause", error)).strip().rpartition("\n")[2]
                raise InputError(
                    f"The node at {node['NodeManagerAddress']} is unfit: {cause} Give every node the same image."
                ) from error
        have = ray.cluster_resources()
    found = f"nodes: {len(alive)}, CPUs: {have.get('CPU', 0):g}, GPUs: {have.get('GPU', 0):g}"
    return ", driver ".join([found, *sorted(filter(None, drivers))])
