"""The learner's memory and speed under the GPU presets: `python -m experiments.gpu_presets FOLDER [TOKENIZER]`.

It needs a GPU, but no Ray and no large download: it writes models with the presets' shapes and random weights into
FOLDER, with the tokenizer of the default model or of another. The torch sampler plays, in the same process.
PyTorch is held to the memory that vLLM would leave on the preset's GPU.
"""

import gc
import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2Config

from detente.benchmarks.grpo import clock
from detente.conf.load import load_config
from detente.conf.policies import LmConfig
from detente.learner.update import Learner
from detente.policies.base import best_device
from detente.policies.lm.packing import ROOT, TokenTree
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.sampler import LocalSampler
from detente.rollout.fragments import Plan, play_fragment
from detente.rollout.games import GameBatch

_KEYS = ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
SHAPES = {  # of Qwen2.5, which has 28 layers in both sizes
    "lm_gpu": dict(zip(_KEYS, (151936, 1536, 8960, 12, 2), strict=True), tie_word_embeddings=True),
    "lm_gpu_7b": dict(zip(_KEYS, (152064, 3584, 18944, 28, 4), strict=True), tie_word_embeddings=False),
}
CARD_GIB = {"lm_gpu": 22, "lm_gpu_7b": 44}  # what a program can use of an A10G or L4, and of an L40S
CONTEXT_GIB = 1  # set aside for CUDA's own use in each of the two processes
UPDATES = 2  # the last is timed


def write_model(folder: Path, shape: dict[str, Any], tokenizer: str) -> None:
    with best_device():
        model = AutoModelForCausalLM.from_config(Qwen2Config(**{"num_hidden_layers": 28} | shape), dtype=torch.bfloat16)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)


def measure(preset: str, folder: Path) -> dict[str, float]:
    config = load_config([f"experiment={preset}", f"policy.model={folder}", "distil.updates=0"])
    allowed = CARD_GIB[preset] * (1 - config.serving.gpu_memory) - 2 * CONTEXT_GIB
    torch.cuda.set_per_process_memory_fraction(allowed * 2**30 / torch.cuda.get_device_properties().total_memory)
    learner, tables = Learner(config), dict[str, GameBatch]()
    assert isinstance(learner.policy, LmPolicy)
    model, members = learner.policy.model, config.members
    weights = torch.cuda.memory_allocated()
    for version in range(UPDATES):
        opponent_probs, started = {member: {"dumbbot": 1.0} for member in members}, clock()
        plan = Plan(0, version, config.env, opponent_probs, {member: member for member in members})
        fragment, tables, _ = play_fragment(
            config, plan, tables, lambda member: LocalSampler(model, model.adapter(learner.weights[member]))
        )
        sampling_seconds = clock() - started
        row = learner.update(fragment.samples, progress=0)

    # Real packs stay below the budget, so the bound comes from a pass that fills it.
    tree = TokenTree()
    tree.extend(ROOT, range(model.pack_tokens))
    model.use(learner.policy.parameters(members[0]))
    model.hidden(tree).float().sum().backward()
    return {
        "weights_gib": weights / 2**30,
        "peak_gib": torch.cuda.max_memory_allocated() / 2**30,
        "allowed_gib": allowed,
        "sampling_seconds": sampling_seconds,
        **{name: row[name] for name in ("turns", "learner_seconds", "mep_seconds", "ratio_error")},
    }


def _forget() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1.0)
    torch.cuda.reset_peak_memory_stats()


def main(folder: str, tokenizer: str = LmConfig().model) -> None:
    for preset, shape in SHAPES.items():
        if not (path := Path(folder, preset).resolve()).exists():
            write_model(path, shape, tokenizer)
        _forget()
        print(
            json.dumps({"preset": preset, "device": torch.cuda.get_device_name(), **measure(preset, path)}), flush=True
        )
        _forget()


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not torch.cuda.is_available():
        sys.exit(__doc__)
    main(*sys.argv[1:])
