"""Samples as text: a user's reward for a language model's answer, and the groups that a run's report shows."""

import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..conf.plugins import PluginError, blamed_on, load_plugin
from ..envs.board import Array
from ..envs.notation import order_text, orders_text
from ..envs.positions import board_state, phase_name
from ..policies.base import Policy
from ..rollout.samples import MicroBatch, Samples, micro_batch_of
from ..store.documents import Document
from .data_parallel import DataParallel
from .losses import Targets

_MOST_ANSWERS = 16  # of a group, that a run keeps


class Turn(NamedTuple):
    """What `reward.text` is given beside the prompt and the answer."""

    power: str
    state: dict[str, Any]  # the `name`, `units`, `retreats` and `centers` that the power saw
    orders: list[str]  # as they were played, so with the default for any unit that the answer left without one


def with_text_reward(name: str, policy: Policy, samples: Samples, parallel: DataParallel) -> Samples:
    """A copy with a user's reward added to each turn, and to its orders' credits. One learner asks about each turn."""
    index, reward = parallel.share(np.flatnonzero(samples.turn["rows"] > 0)), np.zeros(len(samples))
    asked = [(index, _text_rewards(name, policy, micro_batch_of(samples, index)))] if len(index) else []
    for among, rewards in itertools.chain(*parallel.gather(asked)):
        reward[among] = rewards
    turn, row = samples.turn.copy(), samples.row.copy()
    turn["reward"] += reward
    row["credit"] += np.repeat(reward, turn["rows"])
    return replace(samples, turn=turn, row=row)


def _text_rewards(name: str, policy: Policy, micro: MicroBatch) -> list[float]:
    """A turn with press has an answer for each round and one for its orders, and earns their sum."""
    turns, orders, rewards = micro.turns, micro.samples.orders, []
    for at, texts in enumerate(policy.texts(turns, orders, micro.samples.answers)):
        view = turns.views[turns.view_index[at]]
        given = orders_text(turns.map, view["phase"], orders[turns.rows(at)])
        turn = Turn(turns.map.powers[turns.power[at]], board_state(turns.map, view), given)
        with blamed_on(name):
            rewards.append(math.fsum(load_plugin(name)(prompt, answer, turn) for prompt, answer in texts))
        if not abs(rewards[-1]) < 1e9:
            raise PluginError(f"{name} must give a finite reward below a billion, but gave {rewards[-1]}.")
    return rewards


def keeps_a_group(update: int) -> bool:
    """Whether the update with this number in its stage does. The first 16 do, and then eight in each doubling."""
    return update % (1 << max(update.bit_length() - 4, 0)) == 0


def sample_group(policy: Policy, member: str, targets: Targets, rng: np.random.Generator) -> Document:
    """A random group's answers, ready for JSON. Groups without any advantage are drawn only if there is no other."""
    group: Array = targets.samples.turn["sequence"]
    with_signal = np.repeat(group, targets.samples.turn["rows"])[targets.advantage != 0]
    index = np.flatnonzero(group == rng.choice(with_signal if len(with_signal) else group))
    drawn = targets.take(index[:_MOST_ANSWERS])
    samples, turns = drawn.samples, drawn.samples.turns()
    orders = [(order_text(turns.map, one), own) for one, own in zip(samples.orders, drawn.advantage, strict=True)]
    answers = [
        {"reward": samples.turn["reward"][at], "texts": texts, "orders": [orders[row] for row in turns.rows(at)]}
        for at, texts in enumerate(policy.texts(turns, samples.orders, samples.answers))
    ]
    phase = phase_name(turns.map, turns.views[0])
    return {"member": member, "power": turns.map.powers[turns.power[0]], "phase": phase, "answers": answers}
