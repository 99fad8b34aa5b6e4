"""The board net as a learner's policy and as a sampler. Both go through `decide`, so they cannot disagree."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ...conf.schema import NetConfig
from ...envs.board import Array
from ...envs.observations import observe
from ...envs.turns import Turns
from ..base import Decisions, Sampler, Scores, Weights, best_device
from .model import BoardNet
from .options import describe, walk


def decide(net: BoardNet, turns: Turns, orders: Array, temperature: float) -> Scores:
    """Score one order per row. Rows that hold NO_ORDER are sampled first, in place."""
    if len(orders) != len(turns.province):  # the kernels do not check bounds
        raise ValueError(f"These turns take {len(turns.province)} orders, not {len(orders)}.")
    device = net.places.device

    def tensor(array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    board, seat, summary = map(tensor, observe(turns))
    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
        encoded = net.encode(turns.map, board, seat, summary, torch.tensor(turns.view_index, device=device))
        terms = net.order_terms(encoded, tensor(describe(turns.map.tables, turns.arrays)))
        value = net.value(encoded, seat, summary)
    relations, allowed, option_choice, chosen, choice_row = walk(
        turns.map.tables, turns.arrays, orders, terms.detach().cpu().numpy(), float(temperature)
    )
    if (chosen < 0).any():
        raise ValueError("An order is not among the options of its row.")
    logits = torch.linalg.vecdot(terms, tensor(relations)).index_select(0, tensor(allowed)) / (temperature or 1)
    return Scores.from_logits(logits, tensor(option_choice), tensor(chosen), choice_row, value)


class NetPolicy:
    def __init__(self, config: NetConfig) -> None:
        self.config = config
        self.device = best_device()
        self._nets: dict[str | None, BoardNet] = {}

    def add_member(self, member: str, seed: int) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._nets[member] = BoardNet(self.config).to(self.device)

    def parameters(self, member: str) -> dict[str, nn.Parameter]:
        return dict(self._nets[member].named_parameters())

    def packs(self, turns: Turns) -> list[Array]:
        return [np.arange(len(turns))]

    def score(self, member: str | None, turns: Turns, orders: Array, written: Sequence[Array] = ()) -> Scores:
        return decide(self._nets[member], turns, orders.copy(), self.config.temperature)


class NetSampler(Sampler):
    """Plays on the CPU. At temperature 0 it gives the likeliest orders."""

    def __init__(self, config: NetConfig, weights: Weights, temperature: float) -> None:
        with torch.random.fork_rng(devices=[]):
            self.net = BoardNet(config)
        self.net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        self.temperature = temperature

    @torch.no_grad()
    def sample(self, turns: Turns) -> Decisions:
        orders = np.zeros(len(turns.province), np.int32)
        scores = decide(self.net, turns, orders, self.temperature)
        return Decisions(orders, scores.choice_row, scores.log_prob.numpy(), scores.value.numpy())
