"""The board net as a learner's policy and as a sampler. Both go through `decide_from`, so they cannot disagree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import torch
from torch import nn

from ...conf.policies import NetConfig
from ...envs.board import Array
from ...envs.turns import Turns
from ..base import Decisions, Outputs, Policy, Sampler, Scores, Talker, Weights, best_device, normalised
from ..matmul import full_precision, mixed_precision
from .model import BoardNet
from .options import walk
from .shared import SharedNet
from .talking import TalkingNet, say, with_speech

Net: TypeAlias = BoardNet | SharedNet


def make_net(config: NetConfig) -> Net:
    if config.architecture == "seat":
        return BoardNet(config)
    return TalkingNet(config) if config.talks else SharedNet(config)


def run_net(net: Net, turns: Turns) -> Outputs:
    with mixed_precision(net.places.device, enabled=net.places.is_cuda):
        outputs: Outputs = net(turns)
    return outputs


def decide(net: Net, turns: Turns, orders: Array, temperature: float) -> Scores:
    """Score one order per row. Rows that hold NO_ORDER are sampled first, in place."""
    return decide_from(run_net(net, turns), turns, orders, temperature)


def decide_from(outputs: Outputs, turns: Turns, orders: Array, temperature: float) -> Scores:
    if len(orders) != len(turns.province):  # the kernels do not check bounds
        raise ValueError(f"These turns take {len(turns.province)} orders, not {len(orders)}.")
    terms = outputs.terms

    def tensor(array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(terms.device)

    applies, allowed, option_choice, chosen, choice_row = walk(
        turns.map.tables, turns.arrays, orders, terms.detach().cpu().numpy(), float(temperature)
    )
    if (chosen < 0).any():
        raise ValueError("An order is not among the options of its row.")
    with full_precision(terms):
        logits = torch.linalg.vecdot(terms, tensor(applies)).index_select(0, tensor(allowed)) / (temperature or 1)
    scores = Scores.from_logits(logits, tensor(option_choice), tensor(chosen), choice_row, outputs.value)
    return replace(scores, outputs=outputs)


def allowed_options(turns: Turns, orders: Array) -> tuple[Array, Array]:
    """The options that the choices of these orders allow, as indices into `turns.options`, and the choice of each."""
    terms = np.zeros((len(turns.options), 1), np.float32)
    _, allowed, option_choice, _, _ = walk(turns.map.tables, turns.arrays, orders.copy(), terms, 1.0)
    return allowed, option_choice


def own_forecast(outputs: Outputs, turns: Turns) -> torch.Tensor:
    """[turns] the final score that each turn's power can expect, or NaN from a net without that head."""
    if outputs.score_logits is None:
        return torch.full_like(outputs.value, torch.nan)
    return outputs.score_logits.softmax(dim=1)[np.arange(len(turns)), turns.power.copy()]


class NetPolicy(Policy):
    def __init__(self, config: NetConfig, precision: str = "auto") -> None:
        self.config = config
        self.device = best_device()
        self._is_mixed = precision == "bfloat16" or (precision == "auto" and self.device.type == "cuda")
        self._nets: dict[str, Net] = {}

    def add_member(self, member: str, seed: int, config: NetConfig | None = None) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._nets[member] = make_net(config or self.config).to(self.device)

    def parameters(self, member: str) -> dict[str, nn.Parameter]:
        return dict(self._nets[member].named_parameters())

    def packs(self, turns: Turns, tokens: Array | int = 0) -> list[Array]:
        return [np.arange(len(turns))]

    def score(self, member: str, turns: Turns, orders: Array, written: Sequence[Array] = ()) -> Scores:
        net, temperature = self._nets[member], self.config.temperature
        if not (isinstance(net, TalkingNet) and any(briefing.earlier for briefing in turns.briefings)):
            return decide_from(self.outputs(member, turns), turns, orders.copy(), temperature)
        with mixed_precision(self.device, self._is_mixed):
            encoded = net.encode(turns)
            outputs = net.informed(turns, encoded)
            choices = net.choices(turns, encoded, [briefing.earlier for briefing in turns.briefings])
        return with_speech(
            decide_from(outputs, turns, orders.copy(), temperature), choices, turns, written, temperature
        )

    def option_probs(self, turns: Turns, orders: Array, order_probs: Array) -> Array:
        allowed, option_choice = allowed_options(turns, orders)
        return normalised(order_probs[allowed], option_choice)

    def sampler(self, weights: Weights, temperature: float) -> Sampler:
        return net_sampler(self.config, weights, temperature)

    def outputs(self, member: str, turns: Turns) -> Outputs:
        with mixed_precision(self.device, self._is_mixed):
            outputs: Outputs = self._nets[member](turns)
        return outputs


class NetSampler(Sampler):
    """Plays on the CPU, unless its `net` is moved. At temperature 0 it gives the likeliest orders."""

    def __init__(self, config: NetConfig, weights: Weights, temperature: float) -> None:
        with torch.random.fork_rng(devices=[]):
            self.net = make_net(config)
        self.net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        self.temperature = temperature

    @torch.no_grad()
    def sample(self, turns: Turns) -> Decisions:
        orders = np.zeros(len(turns.province), np.int32)
        outputs = run_net(self.net, turns)
        scores, forecast = decide_from(outputs, turns, orders, self.temperature), own_forecast(outputs, turns)
        log_prob, value = scores.log_prob.cpu().numpy(), scores.value.cpu().numpy()
        return Decisions(orders, scores.choice_row, log_prob, value, forecast=forecast.cpu().numpy())


class NetTalker(NetSampler, Talker):
    """Plays a net that talks. With press it records every choice in `written`, since orders do not show messages."""

    net: TalkingNet

    @torch.no_grad()
    def sample(self, turns: Turns) -> Decisions:
        if not turns.briefings:
            return super().sample(turns)
        if turns.briefings[0].is_talking and len(turns.province):
            encoded = self.net.encode(turns)
            choices = self.net.choices(turns, encoded, [[briefing] for briefing in turns.briefings])
            return say(choices, turns, self.net.informed(turns, encoded).value.cpu().numpy(), self.temperature)
        ordered = super().sample(turns)
        return replace(ordered, tokens=np.zeros(len(turns), np.int64), written=ordered.orders[ordered.choice_row])


def net_sampler(config: NetConfig, weights: Weights, temperature: float) -> NetSampler:
    return (NetTalker if config.talks else NetSampler)(config, weights, temperature)
