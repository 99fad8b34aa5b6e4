"""The board net as a masked RLModule, for an environment made with `features=False`."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from ...conf.policies import NetConfig
from ...envs.adapters.spaces import decode, slot_of_row
from ...envs.board import Array
from ...envs.errors import InputError
from ...envs.maps import load_map
from ...envs.orders import NO_ORDER
from ...envs.turns import Turns
from ...policies.base import Scores
from ...policies.net.options import walk
from ...policies.net.policy import decide, make_net

MASKED = -1e9  # minus infinity would make the entropy NaN
VALUE_BATCH = 256  # RLlib asks for a whole batch's values at once, and pieces that fit the cache are faster


class BoardNetModule(TorchRLModule, ValueFunctionAPI):
    """The board net as an RLlib module. `model_config` has `map`, and under `net` the fields of `NetConfig`.

    A unit's logits depend on its power's earlier orders, so the module draws the actions itself. Given those actions
    the slots are independent, which is what RLlib's multi-categorical distribution needs.
    """

    def setup(self) -> None:
        if "position" not in self.observation_space.spaces:
            raise InputError("BoardNetModule reads the raw position. Make the environment with features=False.")
        settings = NetConfig(**self.model_config.get("net", {}))
        self.net, self.temperature = make_net(settings), settings.temperature
        self.map = load_map(self.model_config["map"])
        self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=self.action_space.nvec.tolist())

    def _forward_inference(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        return self._act(batch, temperature=0)

    def _forward_exploration(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        return self._act(batch, self.temperature)

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        turns = self._turns(batch[Columns.OBS])
        picks = batch[Columns.ACTIONS].cpu().numpy()[turns.turn_of_row, slot_of_row(turns)]
        # To value the end of a cut episode, RLlib adds a step that repeats an action from another position.
        real = batch[Columns.LOSS_MASK].cpu().numpy()[turns.turn_of_row] if Columns.LOSS_MASK in batch else True
        orders = np.where(real, turns.options[turns.first_option[:-1] + picks * real], NO_ORDER).astype(np.int32)
        scores = decide(self.net, turns, orders, self.temperature)
        return {Columns.ACTION_DIST_INPUTS: self._logits(turns, orders, scores), Columns.EMBEDDINGS: scores.value}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        if embeddings is not None:  # `_forward_train` has worked the values out already
            return embeddings
        values = []
        for start in range(0, len(batch[Columns.OBS]["power"]), VALUE_BATCH):
            shown = {key: value[start : start + VALUE_BATCH] for key, value in batch[Columns.OBS].items()}
            turns = self._turns({**shown, "orders": shown["orders"][:, :1, :1] * 0})  # a value needs no options
            with torch.no_grad():
                values.append(decide(self.net, turns, np.zeros(0, np.int32), self.temperature).value)
        return torch.cat(values)

    def _act(self, batch: dict[str, Any], temperature: float) -> dict[str, Tensor]:
        turns = self._turns(batch[Columns.OBS])
        orders = np.zeros(len(turns.province), np.int32)
        scores = decide(self.net, turns, orders, temperature)
        actions = np.zeros((len(turns), len(self.action_space.nvec)), np.int64)
        actions[turns.turn_of_row, slot_of_row(turns)] = _picks(turns, orders)
        turn_of_choice = torch.as_tensor(turns.turn_of_row[scores.choice_row], device=scores.value.device)
        return {
            Columns.ACTIONS: torch.from_numpy(actions),
            Columns.ACTION_LOGP: torch.zeros_like(scores.value).index_add(0, turn_of_choice, scores.log_prob),
            Columns.ACTION_DIST_INPUTS: self._logits(turns, orders, scores),
        }

    def _turns(self, observations: dict[str, Tensor]) -> Turns:
        arrays = {key: value.cpu().numpy() for key, value in observations.items()}
        seeds = torch.randint(2**62, (len(arrays["power"]),)).numpy().astype(np.uint64)
        return decode(self.map, arrays, seeds)

    def _logits(self, turns: Turns, orders: Array, scores: Scores) -> Tensor:
        """[turns, slots * options]. A slot that offered no choice has all its probability on the one option."""
        slots, options = self.observation_space["orders"].shape
        row_start = (turns.turn_of_row * slots + slot_of_row(turns)) * options
        logits = np.full(len(turns) * slots * options, MASKED, np.float32)
        logits[::options] = 0
        logits[row_start] = MASKED
        logits[row_start + _picks(turns, orders)] = 0
        _, allowed, option_choice, *_ = walk(turns.map.tables, turns.arrays, orders, np.zeros((0, 0), np.float32), 1.0)
        row = scores.choice_row[option_choice]
        places = torch.as_tensor(row_start[row] + allowed - turns.first_option[row], device=scores.value.device)
        return (
            torch.from_numpy(logits)
            .to(places.device)
            .index_copy_(0, places, scores.option_log_prob)
            .view(len(turns), -1)
        )


def _picks(turns: Turns, orders: Array) -> Array:
    """[rows]: the number of each row's order among its options."""
    picks: Array = np.flatnonzero(turns.options == orders.repeat(np.diff(turns.first_option))) - turns.first_option[:-1]
    return picks
