"""The prompts of an exported language model, and how it plays through any server.

Training never taught the model the text that the trie forces at the start of each line, such as a unit's facts. So it
is asked for one order at a time. A prompt is the turn's text, then SEPARATOR, then what training showed of the answer
before this order. The export's chat template moves that last part into the assistant's message, where training had it.
"""

import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ValidationError

from ...conf.plugins import plugins_in, require_allowed
from ...conf.policies import LmConfig
from ...envs.board import Array
from ...envs.engine.batch import Engine
from ...envs.errors import InputError
from ...envs.notation import order_text, orders_text
from ...envs.positions import state_board
from ...envs.submission import read_turn
from ...envs.text import units
from ...envs.text.prompt import FREE_INSTRUCTIONS, INSTRUCTIONS
from ...envs.turns import Turns, quota_after, within_quota
from .encoder import prompt_text

SEPARATOR = "\nYour answer so far:\n"
SETTINGS_FILE = "detente.json"

Messages: TypeAlias = list[dict[str, str]]


class Prompt(NamedTuple):
    """A request for one order."""

    system: str
    user: str
    replies: dict[str, int]  # each legal reply, and the order that it gives
    seed: int

    @property
    def messages(self) -> Messages:
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user}]


Ask: TypeAlias = Callable[[Sequence[Prompt]], Sequence[str]]


class ExportSettings(BaseModel):
    """What an export's folder says about its prompts, and what the export measured."""

    format_version: Literal[1] = 1
    policy: LmConfig
    map: str
    fog: bool = False
    temperature: float  # of the policy that the model imitates at its own temperature 1
    lora_rank: int | None  # the highest in its adapter, unless it is merged
    units: int  # that it was fitted on
    held_out: int  # the units on which the next two were measured
    legal: float
    agreement: float
    example: Messages


class ExportedModel:
    """Makes the prompts of the model in a folder that `detente export` wrote, and reads its replies."""

    def __init__(self, folder: str | Path) -> None:
        try:
            self.settings = ExportSettings.model_validate_json((Path(folder).expanduser() / SETTINGS_FILE).read_bytes())
        except (OSError, ValidationError):
            raise InputError(
                f"{folder} has no readable {SETTINGS_FILE}. Give a folder from `detente export`."
            ) from None
        require_allowed(plugins_in(self.settings.policy), str(folder))

    def play(self, turns: Turns, ask: Ask) -> tuple[Array, Array]:
        """As the function `play`. The model is shown no press, because the export was fitted on none."""
        if turns.map.name != self.settings.map:
            raise InputError(f"This export knows only the orders of the {self.settings.map} map, not {turns.map.name}.")
        return play(self.settings.policy, replace(turns, briefings=()), ask)

    def orders(self, game: Any, power: str, reply: Callable[[Messages], str]) -> list[str]:
        """A power's orders in a `diplomacy.Game`. `reply` gives the model's answer to a chat."""
        engine = Engine(game.map_name, fog=self.settings.fog)
        seat = np.arange(len(engine.map.powers)) == engine.map.power_index(power)
        _, turns = engine.turns(boards := state_board(engine.map, game.get_state()), seat[None])
        orders, _ = self.play(turns, lambda prompts: [reply(prompt.messages) for prompt in prompts])
        return orders_text(engine.map, boards["phase"][0], orders)


def play(config: LmConfig, turns: Turns, ask: Ask) -> tuple[Array, Array]:
    """Return each row's order, and whether its reply was illegal.

    `config` is an `Encoder`'s, and `ask` answers the next prompt of each turn.
    """
    orders, invalid = np.zeros(len(turns.province), np.int32), np.zeros(len(turns.province), bool)
    writers = [_write_turn(config, turns, turn, orders, invalid) for turn in range(len(turns))]
    replies: Sequence[str | None] = [None] * len(writers)
    while True:
        prompts = [writer.send(reply) for writer, reply in zip(writers, replies, strict=True)]
        if not (writers := [writer for writer, prompt in zip(writers, prompts, strict=True) if prompt]):
            return orders, invalid
        replies = ask([prompt for prompt in prompts if prompt])


def _write_turn(
    config: LmConfig, turns: Turns, turn: int, orders: Array, invalid: Array
) -> Generator[Prompt | None, str | None, None]:
    """Yield a prompt for each row that has a choice, and then None. The results go into `orders` and `invalid`."""
    rows, quota, phase = turns.rows(turn), turns.quota[turn], turns.views["phase"][turns.view_index[turn]]
    has_notes = config.prompt in units.FORMATS
    instructions = units.INSTRUCTIONS if has_notes else INSTRUCTIONS if config.constrained else FREE_INSTRUCTIONS
    system = f"{instructions} {config.system_prompts.get(turns.map.powers[turns.power[turn]], '')}".strip()
    text = prompt_text(config.prompt, turns, turn) + SEPARATOR + ("" if config.constrained else "<orders>\n")
    for row, default in zip(rows, read_turn(turns, turn, ())[0].tolist(), strict=True):
        lines = {
            order: units.aimed_text(turns.map, phase, order) if has_notes else order_text(turns.map, order)
            for order in turns.options_of(row).tolist()
            if within_quota(order, phase, quota, rows.stop - row)
        }
        order, earlier = default if default in lines else next(iter(lines)), orders[rows.start : row].tolist()
        if len(lines) > 1:
            unit = os.path.commonprefix(list(lines.values())).rpartition(" ")[0]  # noqa: RUF071
            replies = {line.removeprefix(unit): option for option, line in lines.items()}
            if has_notes:
                so_far = units.answer_so_far(config.prompt, turns, turn, earlier)
            else:
                so_far = "".join(f"{order_text(turns.map, one)}\n" for one in earlier)
            reply = yield Prompt(system, text + so_far + unit, replies, int(turns.seed[turn]))
            legal = {line.strip(): option for line, option in replies.items()}.get((reply or "").strip())
            order, invalid[row] = (order, True) if legal is None else (legal, False)
        orders[row], quota = order, quota_after(order, quota)
    yield None
