"""Settings of the two policies, and of the language model's replicas."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from .base import Section
from .plugins import PluginName


class PolicySection(Section):
    """What the rest of a run may need to know about a kind of policy, so that nothing else asks for its name."""

    is_served: ClassVar[bool]  # whether it is too large to sample in each actor, and so runs on replicas
    sampler_has_values: ClassVar[bool]

    @property
    def writes_freely(self) -> bool:
        """Whether its choices are tokens of free text, which cannot be matched to orders."""
        return False

    @property
    def has_lookahead(self) -> bool:
        """Whether it has the heads that forecast the final score and value the board after a phase."""
        return False

    @property
    def messages_shown(self) -> int:
        """How many of an agent's messages in a round it can imitate in a warm start."""
        return 0

    @property
    def learns_press(self) -> bool:
        """Whether it chooses messages in a game with press."""
        return True


class NetConfig(PolicySection):
    is_served, sampler_has_values = False, True

    name: Literal["net"] = "net"
    architecture: Literal["seat", "shared"] = "shared"
    """`shared` runs most layers once for each board, sees the last phase's orders and forecasts the final score. `seat`
    is the weaker net of `pretrained_v1`, which runs them once for each power."""
    width: int = Field(48, ge=4, le=2048)
    """Features per province."""
    board_layers: int = Field(3, ge=0, le=32)
    """Graph layers that run once per view of a board."""
    seat_layers: int = Field(1, ge=0, le=32)
    """Layers that run once per power on top of them."""
    order_width: int = Field(24, ge=4, le=1024)
    """Hidden features per legal order."""
    temperature: float = Field(1.0, gt=0, le=10)
    """Sampler and learner both divide the logits by this."""
    encoder: PluginName | None = None
    """`py:MODULE:NAME`, a module that replaces the board layers."""
    sees_rivals: bool = True
    """Whether a `shared` net sees each power's style so far, and whom it attacks. `run.init_from` may name a net that
    does not."""
    coherent: bool = True
    """Whether a `shared` net leaves out the orders that its own other orders make pointless, such as a support for a
    move that it does not give."""
    talks: bool = False
    """Whether it has heads for structured press. `run.init_from` may name a net without them."""
    sees_ally: bool = False
    """Whether it has features for its ally in `env.teams`. `run.init_from` may name a net without them."""

    @property
    def has_lookahead(self) -> bool:
        return self.architecture == "shared"

    @property
    def messages_shown(self) -> int:
        return 24 * self.talks  # all that a round allows

    @property
    def learns_press(self) -> bool:
        return self.talks

    @model_validator(mode="after")
    def _halves_evenly(self) -> Self:
        if self.architecture == "shared" and self.width % 2:
            raise ValueError("policy.architecture=shared needs an even policy.width")
        for key in ("talks", "sees_ally"):
            if getattr(self, key) and self.architecture != "shared":
                raise ValueError(f"policy.{key} needs policy.architecture=shared")
        return self


COLDEST_LM = 1e-4  # the language model's samplers divide by the temperature


class LmConfig(PolicySection):
    is_served, sampler_has_values = True, False

    name: Literal["lm"] = "lm"
    model: str = Field("HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    """A Hugging Face causal model, by name or folder."""
    revision: str | None = Field(None, min_length=1)
    """A commit, tag or branch of a named model. Default: the commit of its main branch when the run starts."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """Precision of the base model. `auto` is bfloat16 on a GPU and float32 on a CPU."""
    lora_rank: int = Field(16, ge=1, le=256)
    """Rank of the LoRA on each linear layer."""
    lora_layers: int | None = Field(None, ge=1)
    """How many of the model's last blocks have a LoRA. The blocks below them take no backward pass, and a process
    computes them once for sampler, learner, reference and all members. Default: all."""
    lora_alpha: float = Field(32, gt=0)
    """The LoRA's output is scaled by alpha / rank."""
    temperature: float = Field(1.0, ge=0.01, le=2)
    """Sampler and learner both divide the logits by this. The bounds are vLLM's."""
    constrained: bool = True
    """Without the trie of legal orders, the model writes freely and its `<orders>` are parsed."""
    prompt: str = Field(
        default_factory=lambda fields: "units" if fields.get("constrained") else "board",
        pattern=r"^(board|own|units|local|py:[\w.]+:\w+)$",
    )
    """`units` states each unit's neighbours and threats where its order is written. `local` shows a unit only those
    facts and the earlier orders near it, so that a GRPO group computes them once. `board` lists the whole position, and
    is the default without the trie. `own` leaves the other powers out of that list. `py:MODULE:NAME` is your own
    function from a turn to its text."""
    system_prompts: dict[str, str] = Field(default_factory=dict)
    """By power, text that follows the instructions in its system prompt."""
    answer_tokens: int = Field(128, ge=1, le=16384)
    """The longest unconstrained answer."""
    reasoning_tokens: int | None = Field(None, ge=0, le=16384)
    """The most tokens of private reasoning before each answer. With 0, which `policy=lm` sets, a `<think>` block that
    the chat template opens is closed at once. With null the template is left as it is."""
    press: Literal["structured", "free"] = "structured"
    """`structured` decodes messages through a trie of plain sentences. `free` lets the model write anything."""
    messages: int = Field(1, ge=1, le=8)
    """The most structured messages in a round."""
    message_tokens: int = Field(96, ge=1, le=16384)
    """The longest free answer to a round."""
    press_tokens: int = Field(384, ge=0, le=32768)
    """The most tokens of a phase's messages that a prompt holds."""
    diary_tokens: int = Field(96, ge=0, le=32768)
    """The diary is condensed to this many tokens."""
    max_tokens: int = Field(2048, ge=16, le=32768)
    """The most tokens that a prompt and its orders may take. The model's own context may lower it."""
    pack_tokens: int | None = Field(2048, ge=1, le=16384)
    """The most tokens in a pass, unless one turn has more. It bounds memory, and changes results only by rounding.
    With null, a pass takes about 60% of the memory that is free."""
    gradient_checkpointing: bool = False
    """Keep only each layer's input for the backward pass, at the price of one more forward pass."""
    cuda_graphs: bool = False
    """Whether the torch sampler replays its passes as CUDA graphs, over a static cache. Untried on a real GPU."""

    @property
    def writes_freely(self) -> bool:
        return not self.constrained or bool(self.reasoning_tokens)

    @property
    def messages_shown(self) -> int:
        return self.messages

    def __hash__(self) -> int:
        """Pydantic's own would fail on the dictionary."""
        return hash(self.model_dump_json(exclude={"system_prompts"}))

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        if self.prompt in ("units", "local") and not self.constrained:
            raise ValueError(f"policy.prompt={self.prompt} puts facts in its answer, and needs policy.constrained=true")
        return self


class ServingConfig(Section):
    name: Literal["torch", "vllm"] = "torch"
    """The back end of each replica."""
    replicas: int = Field(1, ge=1)
    """Number of replicas."""
    max_batch: int = Field(16, ge=1, le=1024)
    """Calls that a torch replica may merge. With 1, timing cannot change how a log-probability is rounded."""
    max_adapters: int = Field(8, ge=1, le=64)
    """Adapters that a replica can mix in one step. Requests for others wait."""
    gpu_memory: float = Field(0.3, gt=0, lt=1)
    """The share of a GPU's memory that vLLM takes when the learner uses the same GPU."""
