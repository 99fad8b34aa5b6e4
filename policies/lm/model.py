"""One frozen base model with a PEFT LoRA, whose tensors are swapped for those of any member."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar

from ...conf.policies import LmConfig
from ...envs.board import Array
from ...envs.errors import InputError
from ..base import Weights, best_device
from ..matmul import full_precision, mixed_precision
from .adapters import Adapter, Mixture, adapts_experts, add_lora, blocks_of, frozen_blocks, owners, streamline
from .cache import FrozenStates, GraphedPasses, new_cache
from .encoder import Encoder
from .files import VALUE_BIAS, VALUE_WEIGHT
from .hub import dtype_name, first_line, loading, tokens_that_fit
from .packing import ROOT, TREE_ATTENTION, TokenTree, block_mask, sent, whole_mask


class LanguageModel:
    """The base model under one adapter or mixture at a time, for one thread. It never applies dropout."""

    def __init__(self, config: LmConfig) -> None:
        self.config = config
        self.device = best_device()
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans afresh for each shape, and no two trees have the same
        self.encoder = Encoder(config)
        self.dtype = getattr(torch, dtype_name(config, self.device))
        with loading(config.model):
            base = self._load_base()
            self._layers = add_lora(base, config)
        self.mixes_adapters = not adapts_experts(self._layers)
        self._body, self.head = base.base_model, base.get_output_embeddings()
        self._mask = block_mask if base.config._attn_implementation == TREE_ATTENTION else whole_mask
        self.width: int = self.head.weight.shape[1]
        self._lora_linears: dict[str, Any] = {
            f"{name}.{half}.weight": getattr(layer, half)["default"]
            for name, layer in self._layers.items()
            for half in ("lora_A", "lora_B")
        }
        self._placeholders = {name: linear.weight for name, linear in self._lora_linears.items()}
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self._placeholders.items()}
        self.shapes |= {VALUE_WEIGHT: (1, self.width), VALUE_BIAS: (1,)}
        self._gate: Tensor | None = None  # [tokens, ranks of a mixture]
        for layer in self._layers.values():
            layer.lora_A["default"].forward = functools.partial(self._down, layer.lora_A["default"])
            layer.cast_input_dtype_enabled = False  # or each would keep a float32 copy of its input
        frozen = frozen_blocks(base, config)
        if self.device.type == "cpu" and self.dtype == torch.float32:
            for layer in (*self._layers.values(), *(module for block in frozen for module in block.modules())):
                streamline(layer)
        self._frozen = FrozenStates(frozen)
        self._in_use: Adapter | None = self._placeholders
        self.use(None)
        with full_precision(self.head.weight):
            self._check_exactness(base)
        self.graphs = GraphedPasses(self.use, self.forward, self.dtype) if config.cuda_graphs else None
        if config.gradient_checkpointing:
            if not (blocks := blocks_of(base)):
                raise InputError(f"{config.model!r} has no layers to checkpoint. Drop policy.gradient_checkpointing.")
            for block in blocks:
                block.forward = self._checkpointed(block.forward)

    @functools.cached_property
    def pack_tokens(self) -> int:
        """Free memory is measured at the first pass, when a replica on the same GPU has taken its share."""
        return self.config.pack_tokens or tokens_that_fit(self.config, self.encoder.architecture, self.device)

    def _down(self, linear: nn.Linear, states: Tensor) -> Tensor:
        ranks = functional.linear(states, linear.weight)
        return ranks if self._gate is None else ranks * self._gate

    def _checkpointed(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        """Transformers checkpoints only in training mode, and would recompute with whichever adapter came last."""

        def with_adapter(adapter: Adapter | None, *arguments: Any, **keywords: Any) -> Any:
            self.use(adapter)
            return forward(*arguments, **keywords)

        def run(*arguments: Any, **keywords: Any) -> Any:
            if not torch.is_grad_enabled():
                return forward(*arguments, **keywords)
            bound = functools.partial(with_adapter, self._in_use, **keywords)
            return checkpoint(bound, *arguments, use_reentrant=False, preserve_rng_state=False)

        return run

    def _load_base(self) -> Any:
        disable_progress_bar()
        is_capped = getattr(self.encoder.architecture, "attn_logit_softcapping", None)  # which SDPA would ignore
        base, report = AutoModelForCausalLM.from_pretrained(
            self.encoder.folder,
            dtype=self.dtype,
            attn_implementation="eager" if is_capped else None,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if report["missing_keys"]:  # each process would fill them with its own random numbers
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        if base.config._attn_implementation == "sdpa" and base.is_backend_compatible():
            base.set_attn_implementation(TREE_ATTENTION)
        return base.to(self.device)

    def adapter(self, weights: Weights, *, trainable: bool = False) -> Adapter:
        """A copy of the weights on the model's device. Any thread may call this."""
        shapes = {name: tuple(array.shape) for name, array in weights.items()}
        if shapes != self.shapes:
            name = min(name for name in shapes | self.shapes if shapes.get(name) != self.shapes.get(name))
            raise InputError(
                f"These weights do not fit {self.config.model!r} at LoRA rank {self.config.lora_rank}: {name} has "
                f"shape {shapes.get(name)}, not {self.shapes.get(name)}. Use the model and LoRA of their run."
            )

        def parameter(name: str) -> nn.Parameter:
            # A sampler's LoRA is rounded once, as `hidden` would round it in every pass.
            dtype = self.dtype if name in self._lora_linears and not trainable else torch.float32
            return nn.Parameter(torch.tensor(weights[name], dtype=dtype, device=self.device), trainable)

        return {name: parameter(name) for name in self.shapes}

    def use(self, adapter: Adapter | None) -> None:
        """Switch to an adapter, or with None to the base model."""
        if adapter is self._in_use:
            return
        self._in_use = adapter
        # PEFT's switches clear `requires_grad`, which would silently lose the gradients of a pass still to be
        # back-propagated. So the placeholder tensors are put back before a switch.
        for name, linear in self._lora_linears.items():
            linear.weight = self._placeholders[name]
        for layer in self._layers.values():
            if layer.disable_adapters != (adapter is None):
                layer.enable_adapters(adapter is not None)
        if adapter is not None:
            for name, linear in self._lora_linears.items():
                linear.weight = adapter[name]

    def hidden(self, tree: TokenTree, cache: Any = None, start: int = 0) -> Tensor:
        """[nodes from `start`, width] final hidden states. The cache holds the earlier nodes, and gains these."""
        tokens, positions = self.indices(tree.tokens[start:]), self.indices(tree.positions[start:])
        owner = self.indices(owners(self._in_use, tree.roots[start:])) if isinstance(self._in_use, Mixture) else None
        with self._frozen.reused(tree.sequences[start:], needs_keys=cache is not None):
            return self.forward(tokens, positions, self._mask(tree, start, self.dtype, self.device), cache, owner)

    def forward(self, tokens: Tensor, positions: Tensor, mask: Tensor, cache: Any, owner: Tensor | None) -> Tensor:
        """One pass, which reads nothing back from the device. With a mixture, `owner` has each token's adapter."""
        self._gate = None
        if self._in_use and owner is not None:
            ranks = torch.arange(len(self._in_use[VALUE_BIAS]) * self.config.lora_rank, device=self.device)
            self._gate = owner[:, None] == ranks // self.config.lora_rank
        with mixed_precision(self.device, enabled=self.dtype == torch.bfloat16):
            output = self._body(
                input_ids=tokens[None],
                position_ids=positions[None],
                attention_mask=mask,
                past_key_values=cache,
                use_cache=cache is not None,
            )
        return output.last_hidden_state[0]

    def logits(self, hidden: Tensor, allowed: Sequence[Sequence[int]]) -> Tensor:
        """[options] float32 logits of only the tokens allowed after each of [choices, width] hidden states."""
        tokens = self.indices([token for tokens in allowed for token in tokens])
        states = hidden.float().index_select(0, self.choice_of_option(allowed))
        logits = (states * self.head.weight[tokens].float()).sum(dim=1)
        if self.head.bias is not None:
            logits = logits + self.head.bias[tokens]
        return self.rescale(logits)

    def all_logits(self, hidden: Tensor) -> Tensor:
        """[choices, vocabulary] in float32."""
        with full_precision(hidden):
            return self.rescale(functional.linear(hidden.float(), *self._float32_head))

    @functools.cached_property
    def _float32_head(self) -> list[Tensor]:
        """The output layer's weight and any bias. A bfloat16 model makes this copy when it first writes freely."""
        return [tensor.float() for tensor in (self.head.weight, self.head.bias) if tensor is not None]

    def rescale(self, logits: Tensor) -> Tensor:
        """Apply the scale or cap that some architectures put after the output layer."""
        architecture = self.encoder.architecture
        logits = logits * (getattr(architecture, "logit_scale", None) or 1)
        logits = logits / (getattr(architecture, "logits_scaling", None) or 1)
        cap = getattr(architecture, "final_logit_softcapping", None)
        return cap * torch.tanh(logits / cap) if cap else logits

    def value(self, hidden: Tensor, adapter: Adapter, roots: Sequence[int] = ()) -> Tensor:
        """[turns] from the hidden states that end their prompts, scaled so that one step size suits any model."""
        features = functional.normalize(hidden.float(), dim=1)
        with full_precision(features):
            values = functional.linear(features, adapter[VALUE_WEIGHT], adapter[VALUE_BIAS])
        if isinstance(adapter, Mixture):
            values = values.gather(1, self.indices(owners(adapter, roots))[:, None])
        return values[:, 0]

    def indices(self, values: Sequence[int] | Array) -> Tensor:
        return sent(np.array(values, np.int64), self.device)

    def choice_of_option(self, allowed: Sequence[Sequence[int]]) -> Tensor:
        return self.indices(np.repeat(np.arange(len(allowed)), np.array([len(one) for one in allowed], np.int64)))

    @torch.no_grad()
    def _check_exactness(self, base: Any) -> None:
        """Refuses a model that a tree of tokens and `logits` do not reproduce, such as a recurrent one."""
        stem, decoy, branch = map(self.encoder.line_tokens, ("A PAR H", "F BRE S A PAR - PIC", "F BRE - MAO"))
        allowed = tuple(sorted({*stem, *decoy, *branch}))
        try:
            if "local" in getattr(self.encoder.architecture, "attention_layers", ()):
                raise ValueError("its attention window ignores positions")
            expected = base(input_ids=self.indices(stem + branch)[None]).logits[0, -1, list(allowed)].float()
            tree, cache = TokenTree(), new_cache()
            tree.extend(ROOT, stem + decoy)
            start = len(self.hidden(tree, cache))
            tree.extend(ROOT, stem + branch)
            for hidden in (self.hidden(tree, cache, start), self.hidden(tree)):
                gap = (self.logits(hidden[-1:], [allowed]) - expected).abs().mean()
                rounding = 4 * torch.finfo(self.dtype).eps * expected.abs().max()
                if not gap <= 1e-3 * expected.std() + rounding:
                    raise ValueError(f"its logits change by {gap:.2g} when sequences share a pass")
        except (ValueError, TypeError, RuntimeError, AttributeError, IndexError, KeyError) as error:
            raise InputError(
                f"Cannot score {self.config.model!r} exactly: {first_line(error)}. Choose a decoder that uses "
                "attention alone and takes position ids, such as Llama, Qwen, Gemma or GPT-2."
            ) from error
