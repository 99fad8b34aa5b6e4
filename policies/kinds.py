"""Builds a policy, its sampler and its files from a config. It is the one place that tells the two policies apart.

The language model is imported only when it is needed, because Transformers takes seconds to import.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from safetensors.numpy import load, save

from ..conf.policies import COLDEST_LM, LmConfig, NetConfig
from .base import Policy, Sampler, Weights, set_weights
from .lm import files as lm_files
from .net.policy import Net, NetPolicy, net_sampler

PolicyConfig: TypeAlias = NetConfig | LmConfig

_NET_FILE = "model.safetensors"


def make_policy(config: PolicyConfig, precision: str = "auto") -> Policy:
    if config.name == "net":
        return NetPolicy(config, precision)
    from .lm.policy import LmPolicy

    return LmPolicy(config.model_copy(update={"dtype": precision}) if config.dtype == "auto" else config)


def add_frozen(policy: Policy, name: str, config: PolicyConfig, weights: Weights | None) -> None:
    """Let a policy score with an agent's weights too. A net may be of any size, and an adapter is of the policy's."""
    if isinstance(policy, NetPolicy) and config.name == "net":
        policy.add_member(name, 0, config)
    else:
        policy.add_member(name, 0)
    if weights:
        set_weights(policy, name, weights)


def with_model_at_hand(config: PolicyConfig, manifest: Mapping[str, Any] | None = None) -> PolicyConfig:
    """Download a language model before any actor starts, and name it so that every machine loads the same weights.

    A folder's name is made absolute. A model on the hub gets its commit, or the one that the run's `manifest` has.
    """
    if config.name == "net":
        return config
    from .lm.hub import model_folder

    if Path(config.model).expanduser().is_dir():
        return config.model_copy(update={"model": str(model_folder(config))})
    if manifest:
        config = config.model_copy(update={"revision": config.revision or manifest["config"]["policy"].get("revision")})
    commit = model_folder(config).name
    return config if manifest or config.revision else config.model_copy(update={"revision": commit})


def at_temperature(config: LmConfig, temperature: float) -> LmConfig:
    return config.model_copy(update={"temperature": max(temperature, COLDEST_LM)})


def make_sampler(config: PolicyConfig, weights: Weights | None, temperature: float) -> Sampler:
    """A sampler in this process. Only a language model can play without weights."""
    if config.name == "net":
        assert weights is not None
        return net_sampler(config, weights, temperature)
    from .lm.sampler import local_sampler

    return local_sampler(at_temperature(config, temperature), weights)


def board_net(config: PolicyConfig, weights: Weights | None) -> Net | None:
    """The net that has these weights, or None for a language model."""
    return net_sampler(config, weights, config.temperature).net if config.name == "net" and weights else None


def to_files(config: PolicyConfig, weights: Weights) -> dict[str, bytes]:
    return {_NET_FILE: save(weights)} if config.name == "net" else lm_files.to_files(config, weights)


def from_files(config: PolicyConfig, files: Mapping[str, bytes]) -> Weights:
    return load(files[_NET_FILE]) if config.name == "net" else lm_files.from_files(files)
