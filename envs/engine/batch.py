"""The engine's interface: it plays a batch of boards, one phase at a time."""

from collections.abc import Sequence

import numpy as np

from ..board import BOARD, LAST_YEAR, Array
from ..errors import InputError
from ..maps import GameMap, load_map
from ..turns import Player, Turns
from .fog import hide
from .legal import list_options
from .phases import play_phase
from .rows import list_rows, list_turns, place_orders, turn_seeds


class Engine:
    """The rules of one map. It holds no game: boards are plain arrays, so `boards[[3, 3]]` forks game 3.

    A game ends with a solo victory, or when centres have changed hands in the fall of `max_year`.
    """

    def __init__(
        self, map_name: str = "standard", *, fog: bool = False, max_year: int = LAST_YEAR, press_rounds: int = 0
    ) -> None:
        self.map: GameMap = load_map(map_name)
        self.fog = fog
        self.max_year = max_year
        self.press_rounds = press_rounds  # for `envs.press.phase`, which holds them; the engine knows only orders

    def reset(self, seeds: Sequence[int] | Array) -> Array:
        """A new game for each seed."""
        boards = np.repeat(self.map.opening, len(seeds))
        boards["seed"] = seeds
        return boards

    def turns(self, boards: Array, seats: Array | None = None) -> tuple[Array, Turns]:
        """The turns of the powers that have an order to give, among [games, powers] `seats`, and the game of each."""
        shape = (len(boards), len(self.map.powers))
        if boards.dtype != BOARD or (seats is not None and seats.shape != shape):
            raise InputError(f"turns takes boards from reset and seats of shape {shape}.")
        seats = np.ones(shape, bool) if seats is None else np.ascontiguousarray(seats, bool)
        game, power, *rows = list_turns(self.map.tables, boards, seats)
        return game, self._turns(*self.views(boards, game, power), power, *rows)

    def views(self, boards: Array, game: Array, power: Array) -> tuple[Array, Array]:
        """The distinct boards that these seats see, as copies, and the one that each sees. `game` is sorted."""
        if self.fog:
            views = boards.take(game)
            hide(self.map.tables, views, power)
            return views, np.arange(len(game))
        is_new = np.ones(len(game), bool)
        is_new[1:] = game[1:] != game[:-1]
        return boards.take(game[is_new]), np.cumsum(is_new) - 1

    def turns_of_views(self, views: Array, view: Array, power: Array) -> Turns:
        """One turn for each `view` and `power`, even where it has no order to give."""
        view, power = np.ascontiguousarray(view, np.int64), np.ascontiguousarray(power, np.int64)
        outside = (view < 0) | (view >= len(views)), (power < 0) | (power >= len(self.map.powers))
        if views.dtype != BOARD or view.shape != power.shape or np.any(outside):
            raise InputError(f"Each turn needs one of the {len(views)} views and a power of the {self.map.name} map.")
        return self._turns(views.copy(), view, power, *list_rows(self.map.tables, views, view, power))

    def step(self, boards: Array, orders: Array) -> Array:
        """Play one phase in place from [games, provinces] orders. Returns their result flags in the same shape."""
        self._check(boards, orders)
        results = np.zeros(orders.shape, np.int16)
        self._adjudicate(boards, np.ascontiguousarray(orders, np.int32), results)
        return results

    def blank_orders(self, games: int) -> Array:
        return np.zeros((games, self.map.provinces), np.int32)

    def ask(self, player: Player, boards: Array, orders: Array, seats: Array | None = None) -> None:
        """Write a player's orders for these seats into `orders`."""
        self._check(boards, orders)
        self.place(player, *self.turns(boards, seats), orders)

    def place(self, player: Player, game: Array, turns: Turns, orders: Array) -> None:
        """Write a player's orders for what `turns` returned into `orders`."""
        if len(turns):
            chosen = np.ascontiguousarray(player.choose(turns), np.int32)
            if chosen.shape != turns.province.shape:
                raise InputError(f"A player must choose {len(turns.province)} orders, not {chosen.shape}.")
            place_orders(chosen, game, turns.first_row, turns.province, orders)

    def _check(self, boards: Array, orders: Array) -> None:
        """Kernels do not check bounds, so a wrong shape would corrupt memory."""
        shape = (len(boards), self.map.provinces)
        if boards.dtype != BOARD or orders.shape != shape:
            raise InputError(f"The engine takes boards from reset and orders of shape {shape}, not {orders.shape}.")

    def _turns(self, views: Array, view: Array, power: Array, quota: Array, first_row: Array, province: Array) -> Turns:
        seed = turn_seeds(views, view, power)
        views["seed"] = 0  # with the game's seed, a player could foresee every bot's orders
        options = self._list_options(views, view, first_row, province)
        return Turns(self.map, views, view, power, seed, quota, first_row, province, *options)

    def _list_options(self, views: Array, view: Array, first_row: Array, province: Array) -> tuple[Array, Array]:
        return list_options(self.map.tables, views, view, first_row, province)

    def _adjudicate(self, boards: Array, orders: Array, results: Array) -> None:
        play_phase(self.map.tables, boards, orders, self.max_year, results)
