"""The `diplomacy` package behind the engine's interface. Tests check the compiled engine against it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import diplomacy
import numpy as np

from .board import NOBODY, SPRING_MOVES, WINTER, Array, Record, copy_memory, is_movement, make_piece
from .compiled import kernel
from .engine.batch import Engine
from .engine.conduct import remember_orders
from .notation import RESULT_FLAGS, orders_text, parse_order
from .orders import HOLD, ILLEGAL, NO_ORDER, VOID, WAIVE, kind_of, make_order
from .positions import board_state, order_givers, state_board


class ReferenceEngine(Engine):
    """Loads each board into one `diplomacy.Game`, and asks that for legal orders and results.

    Orders reach the package as text, so it forgives a missing or wrong coast that the compiled engine calls illegal.
    """

    game_class: Any = diplomacy.Game

    def __init__(self, map_name: str = "standard", **rules: Any) -> None:
        super().__init__(map_name, **rules)
        self.game = self.game_class(map_name=map_name)

    def __getstate__(self) -> dict[str, Any]:
        """A `diplomacy.Game` cannot be pickled, and this one is loaded afresh for each use."""
        return {name: value for name, value in vars(self).items() if name != "game"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, game=self.game_class(map_name=state["map"].name))

    def load(self, state: Mapping[str, Any]) -> None:
        """Set the game to a `board_state`. `Game.set_state` would do, but it costs more than playing the phase."""
        game = self.game
        game.set_current_phase(state["name"])
        game.status, game.outcome, game.popped, game.error = "active", [], [], []
        game.dislodged = {unit: "" for retreats in state["retreats"].values() for unit in retreats}
        for history in (game.state_history, game.order_history, game.result_history, game.message_history):
            history.clear()
        for name, power in game.powers.items():
            power.units = [unit for unit in state["units"][name] if not unit.startswith("*")]
            power.retreats, power.centers = dict(state["retreats"][name]), list(state["centers"][name])
            power.influence, power.orders, power.adjust = [], {}, []
        game.clear_cache()

    def play_loaded(self, board: Record, texts: Mapping[str, Iterable[str]], orders: Array) -> tuple[Array, Array]:
        """Play the loaded board from order texts. Returns the next board, as an array of one, and the result flags.

        Each of the [provinces] `orders` that the package did not accept is flagged as illegal.
        """
        phase = board["phase"]
        for power, lines in texts.items():
            self.game.set_orders(power, list(lines))
        played = self.game.process()
        results = np.zeros(self.map.provinces, np.int16)
        flags = {
            unit: sum({RESULT_FLAGS.get(str(word), 0) for word in words}) for unit, words in played.results.items()
        }
        if phase != WINTER:
            # After a retreat phase, "void" says only that some text was refused.
            acting = flags if is_movement(phase) else [u for us in played.state["retreats"].values() for u in us]
            for unit in acting:
                results[self.map.index[unit[2:5]]] = flags[unit] if is_movement(phase) else flags[unit] & ~VOID
        kind = kind_of(orders)
        refused = (kind != NO_ORDER) & ((phase != WINTER) | ((kind != HOLD) & (kind != WAIVE)))
        for text in (text for lines in played.orders.values() for text in lines):
            if phase != WINTER or not flags[text[:-2]] & VOID:
                refused[self.map.index[text[2:5]]] = False
        results[refused] |= ILLEGAL
        after = self._read(board)
        moved = np.array([board])
        if is_movement(phase):
            moved["last_owner"] = board["owner"]
            _remember(self.map.tables, moved[0], orders, results)
        copy_memory(moved, after)
        return after, results

    def _read(self, before: Record) -> Array:
        game = self.game
        after = state_board(self.map, game.get_state())
        after["seed"], after["team"] = before["seed"], before["team"]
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
                self.load(board_state(self.map, views[index]))
                loaded, possible = index, self.game.get_all_possible_orders()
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
            givers = order_givers(board)[: self.map.provinces]
            texts = {
                power: orders_text(self.map, board["phase"], orders[index, givers == number])
                for number, power in enumerate(self.map.powers)
            }
            self.load(board_state(self.map, board))
            heard = np.where(givers == NOBODY, NO_ORDER, orders[index]) if board["phase"] != WINTER else orders[index]
            boards[index : index + 1], results[index] = self.play_loaded(board, texts, heard)


def make_engine(
    kind: str, map_name: str, *, fog: bool, max_year: int, press_rounds: int = 0, teams: Sequence[Sequence[str]] = ()
) -> Engine:
    """Build the compiled engine or the reference one, as `env.engine` names them."""
    engine = {"compiled": Engine, "reference": ReferenceEngine}[kind]
    return engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds, teams=teams)


@kernel
def _remember(tables: Record, board: Record, orders: Array, results: Array) -> None:
    remember_orders(tables, board, orders, results)
