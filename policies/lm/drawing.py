"""One choice for each turn of a pass, by the Gumbel-max trick.

The host waits for the device once. It reads the few logits of a choice in the trie, and only the outcome of a free one.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...envs.board import Array
from .model import LanguageModel


def draw(
    model: LanguageModel,
    states: Tensor,
    allowed: Sequence[Sequence[int]],
    generators: Sequence[np.random.Generator],
    temperature: float,
) -> list[tuple[int, float]]:
    """Each state's option and its log-probability. A free choice allows a range, which is the whole vocabulary."""
    free = [at for at, tokens in enumerate(allowed) if isinstance(tokens, range)]
    bound = [at for at, tokens in enumerate(allowed) if not isinstance(tokens, range)]
    parts = [model.logits(states[model.indices(bound)], [allowed[at] for at in bound])] if bound else []
    if free:
        logits = model.all_logits(states[model.indices(free)]) / temperature
        parts.append(_on_device(logits, [generators[at] for at in free]).flatten())
    sizes = [len(allowed[at]) for at in bound] + [2] * len(free)
    read = torch.cat(parts).cpu().numpy().astype(np.float64)
    if not np.isfinite(read).all():
        raise FloatingPointError("The model gave a logit that is not finite, so its weights have diverged.")
    own = dict(zip(bound + free, np.split(read, np.cumsum(sizes)[:-1]), strict=True))
    drawn = {at: _on_host(own[at] / temperature, generators[at]) for at in bound}
    drawn |= {at: (int(own[at][0]), float(own[at][1])) for at in free}
    return [drawn[at] for at in range(len(allowed))]


def _on_device(logits: Tensor, generators: Sequence[np.random.Generator]) -> Tensor:
    """[choices, 2] tokens and log-probabilities."""
    noise, source = torch.empty_like(logits), torch.Generator(logits.device)
    for row, generator in zip(noise, generators, strict=True):
        row.exponential_(generator=source.manual_seed(int(generator.integers(1 << 63))))
    log_probs = logits.log_softmax(dim=1)
    tokens = (log_probs - noise.log()).argmax(dim=1, keepdim=True)
    return torch.cat([tokens.float(), log_probs.gather(1, tokens)], dim=1)


def _on_host(logits: Array, generator: np.random.Generator) -> tuple[int, float]:
    option = int(np.argmax(logits + generator.gumbel(size=len(logits))))
    shifted = logits - logits.max()
    return option, float(shifted[option] - math.log(np.exp(shifted).sum()))
