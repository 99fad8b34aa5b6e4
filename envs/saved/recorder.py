"""Writes a game in the `diplomacy` package's JSON format, so that its own loader opens it."""

import copy
import gzip
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..board import NOBODY, WINTER, Array, Record, is_retreats
from ..maps import GameMap
from ..notation import RESULT_FLAGS, orders_text, piece_text
from ..orders import ILLEGAL
from ..positions import board_state, order_givers
from ..press.messages import Message
from .games import FORMAT_KEY, FORMAT_VERSION


class _Played(NamedTuple):
    orders: Array
    results: Array
    messages: tuple[Message, ...]
    probabilities: Array | None


class Recorder:
    """One game's history. Start it from a board, and `add` each phase after `Engine.step`."""

    def __init__(self, game_map: GameMap, board: Record, game_id: str = "detente") -> None:
        self._map, self._id = game_map, game_id
        self._boards = [np.array([board])[0]]
        self._played: list[_Played] = []

    def add(
        self,
        orders: Array,
        results: Array,
        board: Record,
        messages: Sequence[Message] = (),
        probabilities: Array | None = None,
    ) -> None:
        """Record a phase from this game's orders, their results and the board they led to, unless the game is over.

        `probabilities` is like `orders`: how likely its player was to give each, or NaN.
        """
        if not self._boards[-1]["done"]:
            self._played.append(_Played(orders.copy(), results.copy(), tuple(messages), copy.copy(probabilities)))
            self._boards.append(np.array([board])[0])

    def saved_game(self) -> dict[str, Any]:
        """Return what `diplomacy.utils.export.from_saved_game_format` takes. Illegal orders are left out."""
        phases = [self._position(board) for board in self._boards]
        sent = 0
        for phase, board, played in zip(phases, self._boards, self._played, strict=False):
            orders, results, messages, probabilities = played
            phase["messages"], sent = write_messages(messages, phase["name"], sent), sent + len(messages)
            if probabilities is not None:
                phase["probabilities"] = self._probabilities(board, orders, probabilities)
            phase["orders"], phase["results"] = self._orders(board, orders, results), self._results(board, results)
            if board["phase"] == WINTER:
                phase["results"] = {order[:-2]: [""] for own in phase["orders"].values() for order in own}
        winner = self._boards[-1]["winner"]
        return {
            FORMAT_KEY: FORMAT_VERSION,
            "id": self._id,
            "map": self._map.name,
            "rules": ["POWER_CHOICE"] if sent else ["NO_PRESS", "POWER_CHOICE"],
            "winner": None if winner == NOBODY else self._map.powers[winner],
            "phases": phases,
        }

    def save(self, path: str | Path) -> None:
        """Write the game as one line, replacing the file. A name that ends in `.gz` is gzipped."""
        path, data = Path(path), f"{json.dumps(self.saved_game())}\n".encode()
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
        partial.replace(path)

    def _position(self, board: Record) -> dict[str, Any]:
        state, places = board_state(self._map, board), self._map.locations
        powers = list(enumerate(self._map.powers))
        colour = np.where(board["owner"] == NOBODY, board["centre"], board["owner"])
        for key, owners in (("homes", self._map.tables["home"]), ("influence", colour)):
            state[key] = {name: [places[place] for place in np.flatnonzero(owners == power)] for power, name in powers}
        return {"name": state["name"], "state": state, "orders": {}, "results": {}, "messages": []}

    def _orders(self, board: Record, orders: Array, results: Array) -> dict[str, list[str]]:
        givers = np.where(results & ILLEGAL, NOBODY, order_givers(board)[: self._map.provinces])
        powers = enumerate(self._map.powers)
        return {name: orders_text(self._map, board["phase"], orders[givers == power]) for power, name in powers}

    def _probabilities(self, board: Record, orders: Array, probabilities: Array) -> dict[str, dict[str, float]]:
        by_power: dict[str, dict[str, float]] = {}
        for place in np.flatnonzero(~np.isnan(probabilities)):
            for text in orders_text(self._map, board["phase"], [orders[place]]):
                power = self._map.powers[order_givers(board)[place]]
                by_power.setdefault(power, {})[text] = float(f"{probabilities[place]:.4g}")
        return by_power

    def _results(self, board: Record, results: Array) -> dict[str, list[str]]:
        pieces = board["dislodged_piece" if is_retreats(board["phase"]) else "piece"]
        return {
            piece_text(self._map, pieces[place]): [word for word, flag in RESULT_FLAGS.items() if results[place] & flag]
            for place in np.flatnonzero(order_givers(board) != NOBODY)
        }


def write_messages(messages: Sequence[Message], phase: str, sent_before: int) -> list[dict[str, Any]]:
    """Return a phase's messages as JSON. The package keys them by `time_sent`, so each gets its number in the game."""
    return [
        {"sender": one.sender, "recipient": one.recipient, "time_sent": number, "phase": phase, "message": one.text}
        | {"round": one.round, "truth_status": one.truth}
        | ({} if one.confirmed is None else {"confirmed": list(one.confirmed)})
        for number, one in enumerate(messages, sent_before + 1)
    ]
