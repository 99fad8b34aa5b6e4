"""The memory that a base model takes, and how many tokens a learner can back-propagate in what is free."""

from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ...conf.language_model import LmConfig
from .hub import dtype_name, loading

_SHARE_OF_FREE = 0.6
_FEWEST_TOKENS, _MOST_CPU_TOKENS, _MOST_GPU_TOKENS = 512, 4096, 16384
_RECOMPUTED_LAYERS = 3  # with checkpointing: about one layer's activations, and their gradients


def _number_bytes(config: LmConfig, device: torch.device) -> int:
    size: int = getattr(torch, dtype_name(config, device)).itemsize
    return size


def empty_model(config: LmConfig, folder: Path) -> Any:
    """The model's layers without their weights, which takes no memory."""
    with loading(config.model), torch.device("meta"):
        return AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder, trust_remote_code=False))


def weight_bytes(config: LmConfig, folder: Path, device: torch.device) -> int:
    return sum(one.numel() for one in empty_model(config, folder).parameters()) * _number_bytes(config, device)


def head_bytes(config: LmConfig, architecture: Any, device: torch.device) -> int:
    """For the float32 copy of its output layer that a bfloat16 model makes to write free text."""
    is_copied = (config.writes_freely or config.press == "free") and dtype_name(config, device) == "bfloat16"
    size: int = torch.float32.itemsize * architecture.vocab_size * architecture.hidden_size
    return size if is_copied else 0


def token_bytes(config: LmConfig, architecture: Any, device: torch.device) -> int:
    """About what each token of a pack keeps for the backward pass."""
    width, layers = architecture.hidden_size, architecture.num_hidden_layers
    layer = 10 * width + 4 * (getattr(architecture, "intermediate_size", None) or 4 * width)
    numbers: int = layers * width + _RECOMPUTED_LAYERS * layer if config.gradient_checkpointing else layers * layer
    return numbers * _number_bytes(config, device)


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def tokens_that_fit(config: LmConfig, architecture: Any, device: torch.device) -> int:
    tokens = int(_SHARE_OF_FREE * free_bytes(device) / token_bytes(config, architecture, device))
    return max(_FEWEST_TOKENS, min(tokens, _MOST_GPU_TOKENS if device.type == "cuda" else _MOST_CPU_TOKENS))
