"""A member's weights as the files of a PEFT adapter folder, with the value head beside them."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ...conf.policies import LmConfig
from ...envs.errors import InputError
from ..base import Weights

# The other keys of `Weights` are PEFT's own.
VALUE_WEIGHT, VALUE_BIAS = "value_head.weight", "value_head.bias"

_CONFIG_FILE, _ADAPTER_FILE, _VALUE_FILE = "adapter_config.json", "adapter_model.safetensors", "value_head.safetensors"


def to_files(config: LmConfig, weights: Weights) -> dict[str, bytes]:
    """File contents by name. `PeftModel.from_pretrained` loads a folder of them as it is."""
    lora = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    value_head = {name: lora.pop(name) for name in (VALUE_WEIGHT, VALUE_BIAS)}
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": config.model,
        "revision": config.revision,
        "r": config.lora_rank,
        "lora_alpha": config.lora_alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        **_targets(config, {name.split(".")[-3] for name in lora}),  # as in `...q_proj.lora_A.weight`
        "inference_mode": True,
    }
    if config.lora_layers:
        numbers = (next(part for part in name.split(".") if part.isdigit()) for name in lora)  # as in `layers.7.`
        settings["layers_to_transform"] = sorted(set(map(int, numbers)))
    return {
        _CONFIG_FILE: json.dumps(settings, indent=2).encode(),
        _ADAPTER_FILE: save(lora, {"format": "pt"}),
        _VALUE_FILE: save(value_head, {"format": "pt"}),
    }


def _targets(config: LmConfig, modules: set[str]) -> dict[str, Any]:
    """Fused experts are two parameters of one module, whose LoRAs PEFT names `experts.base_layer` and `experts`."""
    if "base_layer" not in modules:
        return {"target_modules": sorted(modules)}
    return {
        "target_modules": sorted(modules - {"experts", "base_layer"}),
        "target_parameters": ["experts.gate_up_proj", "experts.down_proj"],
        # The first holds two matrices, so it has twice the rank, at the same scale.
        "rank_pattern": {"experts.gate_up_proj": 2 * config.lora_rank},
        "alpha_pattern": {"experts.gate_up_proj": 2 * config.lora_alpha},
    }


def from_files(files: Mapping[str, bytes]) -> Weights:
    weights: Weights = {}
    for name in (_ADAPTER_FILE, _VALUE_FILE):
        if name not in files:
            raise InputError(f"The adapter has no {name}. Give a whole checkpoint of a run with policy=lm.")
        try:
            weights |= load(files[name])
        except SafetensorError as error:
            raise InputError(f"The adapter's {name} is damaged ({error}). Use another checkpoint.") from error
    return weights
