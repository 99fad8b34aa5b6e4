"""A base model's files, the settings that the learner and every back end must share, and the memory that it takes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForCausalLM

from ...conf.policies import LmConfig
from ...envs.errors import InputError

_SHARE_OF_FREE = 0.6
_FEWEST_TOKENS, _MOST_CPU_TOKENS, _MOST_GPU_TOKENS = 512, 4096, 16384
_RECOMPUTED_LAYERS = 3  # with checkpointing: about one layer's activations, and their gradients
_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_UNWANTED = ["*/*", "consolidated*"]  # the same weights in other formats


def model_folder(config: LmConfig) -> Path:
    """Downloads a named model only if the cache lacks it, so a later run needs no network."""
    folder = Path(config.model).expanduser()
    if not folder.is_dir():
        folder = _snapshot(config)
    if missing := _missing_files(folder):
        raise InputError(
            f"The model {config.model!r} has no {missing[0]}. Give a Hugging Face causal model with its tokenizer and "
            "safetensors weights, as `save_pretrained` writes them."
        )
    return folder.resolve()


def _snapshot(config: LmConfig) -> Path:
    request: dict[str, Any] = {"revision": config.revision, "allow_patterns": _WANTED, "ignore_patterns": _UNWANTED}
    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(config.model, local_files_only=True, **request))
        if not _missing_files(cached):
            return cached
    try:
        return Path(snapshot_download(config.model, **request))
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's
        raise InputError(
            f"Cannot find the model {config.model!r}: it is not a folder, and it could not be downloaded from Hugging "
            f"Face ({first_line(error)}). Check the name, the revision and the network; a gated model needs HF_TOKEN."
        ) from error


def _missing_files(folder: Path) -> list[str]:
    weights, index = ["model.safetensors"], folder / "model.safetensors.index.json"
    if index.is_file():
        with loading(str(folder)):
            weights = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    missing = [name for name in ("config.json", *weights) if not (folder / name).is_file()]
    has_tokenizer = any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model", "vocab.json"))
    return missing if has_tokenizer else [*missing, "tokenizer.json"]


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Reports a damaged or unsupported model as the user's mistake."""
    try:
        yield
    except (InputError, ImportError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot load {model!r} as a causal language model: {first_line(error)}") from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def token_limit(config: LmConfig, architecture: Any) -> int:
    """The longest sequence in which every token attends to all before it, at positions whose meaning is fixed."""
    names = ["max_position_embeddings", "attention_chunk_size"]
    if "sliding_attention" in (getattr(architecture, "layer_types", None) or ["sliding_attention"]):
        names.append("sliding_window")
    limits = [getattr(architecture, name, None) for name in names]
    rope = getattr(architecture, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        limits.append(rope.get("original_max_position_embeddings"))
    return min([config.max_tokens, *(limit for limit in limits if limit and limit > 0)])


def dtype_name(config: LmConfig, device: torch.device) -> str:
    if config.dtype != "auto":
        return config.dtype
    return "bfloat16" if device.type == "cuda" else "float32"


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
    layers = min(layers, config.lora_layers or layers)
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
