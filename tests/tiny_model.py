"""A tiny random language model with a real tokenizer, built without a download."""

from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from detente.envs.maps import load_map
from detente.envs.text.prompt import INSTRUCTIONS
from detente.policies.base import get_weights

CHAT_TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def build_tiny_model(folder, architecture="llama", chat_template=CHAT_TEMPLATE, **settings) -> str:
    """Writes the model and returns its folder, for `policy.model`. `settings` go to the architecture's config."""
    tokenizer = tiny_tokenizer(chat_template)
    sizes = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "initializer_range": 0.2,  # large enough that every token of the context moves the logits
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes | settings))
        if getattr(model.get_output_embeddings(), "bias", None) is not None:
            torch.nn.init.normal_(model.get_output_embeddings().bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(Path(folder))


def tiny_tokenizer(chat_template=CHAT_TEMPLATE):
    """Byte-level BPE with too few merges for every province, so that names share their first tokens."""
    game_map = load_map("standard")
    words = [*game_map.locations, *(power.title() for power in game_map.powers), INSTRUCTIONS, "A F owns " * 20]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([" " + " ".join(words)], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|start|>", eos_token="<|end|>", chat_template=chat_template
    )


def random_weights(policy, seed):
    """Weights for an `LmPolicy` in which no tensor is zero, so that they play unlike the base model."""
    policy.add_member("scratch", seed)
    random = np.random.default_rng([seed, 1])
    return {
        name: array if array.any() else random.normal(0, 0.05, array.shape).astype(np.float32)
        for name, array in get_weights(policy, "scratch").items()
    }
