"""Settings of the language model and of its replicas."""

from typing import Literal

from pydantic import Field

from conf.base import Section


class LmConfig(Section):
    name: Literal["lm"] = "lm"
    model: str = Field("HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    """A Hugging Face causal model, by name or folder."""
    lora_rank: int = Field(16, ge=1, le=256)
    """Rank of the LoRA on every linear layer."""
    lora_alpha: float = Field(32, gt=0)
    """The LoRA's output is scaled by alpha / rank."""
    temperature: float = Field(1.0, gt=0, le=10)
    """Sampler and learner both divide the logits by this."""


class ServingConfig(Section):
    name: Literal["torch", "vllm"] = "torch"
    """The back end of each replica."""
    replicas: int = Field(1, ge=1)
    """Number of replicas."""
