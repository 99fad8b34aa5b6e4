"""The `diplomacy` package behind the engine's interface. It is the referee that the compiled engine is held to."""

from collections.abc import Iterable, Mapping
from typing import Any

import diplomacy
import numpy as np

from envs.board import LAST_YEAR, NOBODY, SPRING_MOVES, WINTER, Array, Record, is_retreats, location_of, make_piece
from envs.engine.batch import Engine
from envs.notation import orders_text, parse_order, piece_text
from envs.orders import (
    BOUNCED,
    CUT,
    DISBANDED,
    DISLODGED,
    DISRUPTED,
    HOLD,
    ILLEGAL,
    IN_DOUBT,
    NO_CONVOY,
    NO_ORDER,
    VOID,
    WAIVE,
    kind_of,
    make_order,
    piece_of,
)
from envs.positions import board_state, state_board

RESULT_FLAGS = {
    "no convoy": NO_CONVOY,
    "bounce": BOUNCED,
    "void": VOID,
    "cut": CUT,
    "disrupted": DISRUPTED,
    "maybe": IN_DOUBT,
    "dislodged": DISLODGED,
    "disband": DISBANDED,
}


class ReferenceEngine(Engine):
    """Loads each board into one `diplomacy.Game`, and asks that for legal orders and results."""

    def __init__(self, map_name: str = "standard", *, fog: bool = False, max_year: int = LAST_YEAR) -> None:
        super().__init__(map_name, fog=fog, max_year=max_year)
        self._game = diplomacy.Game(map_name=map_name)

    def load(self, board: Record) -> Any:
        """The package's game, set to this board."""
        game, state = self._game, board_state(self.map, board)
        # `Game.set_state` would do, but its checks and hashing cost more than playing the phase.
        game.set_current_phase(state["name"])
        game.status, game.outcome, game.popped, game.error = "active", [], [], []
        game.dislodged = {unit: "" for retreats in state["retreats"].values() for unit in retreats}
        for history in (game.state_history, game.order_history, game.result_history, game.message_history):
            history.clear()
        for name, power in game.powers.items():
            power.units = [unit for unit in state["units"][name] if not unit.startswith("*")]
            power.retreats, power.centers, power.influence = state["retreats"][name], state["centers"][name], []
        game.clear_cache()
        return game

    def play_texts(self, board: Record, texts: Mapping[str, Iterable[str]]) -> tuple[Array, Array]:
        """Play one phase from order texts. Returns the next board, as an array of one, and the result flags."""
        game = self.load(board)
        for power, lines in texts.items():
            game.set_orders(power, list(lines))
        outcomes = game.process().results
        results = np.zeros(self.map.provinces, np.int16)
        prefix = "dislodged_" if is_retreats(board["phase"]) else ""
        if board["phase"] != WINTER:
            for province in np.flatnonzero(board[f"{prefix}owner"] != NOBODY):
                words = {str(word) for word in outcomes[piece_text(self.map, board[f"{prefix}piece"][province])]}
                results[province] = sum(RESULT_FLAGS[word] for word in words - {"", "void" if prefix else ""})
        return self._read(game, board), results

    def _read(self, game: Any, before: Record) -> Array:
        after = state_board(self.map, game.get_state())
        after["seed"] = before["seed"]
        year_ended = before["phase"] != WINTER and after["phase"][0] in (WINTER, SPRING_MOVES)
        if game.is_game_done or (year_ended and before["year"] >= self.max_year):
            after["done"], after["year"], after["phase"] = True, before["year"], WINTER
            victors = game.outcome[1:]
            if len(victors) == 1 and len(game.get_centers(victors[0])) >= game.win:
                after["winner"] = self.map.power_index(victors[0])
        return after

    def _list_options(self, views: Array, view: Array, first_row: Array, province: Array) -> tuple[Array, Array]:
        rows: list[list[int]] = []
        loaded, possible = NOBODY, {}
        for turn, index in enumerate(view):
            if index != loaded:
                loaded, possible = index, self.load(views[index]).get_all_possible_orders()
            for place in province[first_row[turn] : first_row[turn + 1]].tolist():
                rows.append(self._row(views[index], place, possible[self.map.locations[place]]))
        first_option = np.cumsum([0, *map(len, rows)])
        return first_option, np.array([order for row in rows for order in row], np.int32)

    def _row(self, board: Record, province: int, texts: list[str]) -> list[int]:
        waive = make_order(WAIVE, make_piece(province, 0))
        row = [waive if text == "WAIVE" else parse_order(self.map, board, text) for text in sorted(texts)]
        if board["phase"] == WINTER and board["owner"][province] != NOBODY:
            row.append(make_order(HOLD, int(board["piece"][province])))
        return row

    def _adjudicate(self, boards: Array, orders: Array, results: Array) -> None:
        for index in np.flatnonzero(~boards["done"]):
            board = boards[index]
            givers = board["dislodged_owner"] if is_retreats(board["phase"]) else board["owner"]
            givers = np.where(givers == NOBODY, board["centre"], givers)[: self.map.provinces]
            texts = {
                power: orders_text(self.map, board["phase"], orders[index, givers == number])
                for number, power in enumerate(self.map.powers)
            }
            boards[index : index + 1], results[index] = self.play_texts(board, texts)


def make_engine(kind: str, map_name: str, *, fog: bool, max_year: int) -> Engine:
    """`kind` is `compiled` or `reference`."""
    return {"compiled": Engine, "reference": ReferenceEngine}[kind](map_name, fog=fog, max_year=max_year)
