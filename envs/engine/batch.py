"""The engine's interface: it plays a batch of boards, one phase at a time."""

from collections.abc import Sequence

import numpy as np

from ..board import LAST_YEAR, NOBODY, Array, Record
from ..compiled import kernel
from ..errors import InputError
from ..maps import GameMap, load_map
from ..teams import team_bits
from ..turns import Player, Turns
from .checks import as_indices, as_orders, check_boards, check_order_array, check_rows, check_writable
from .legal import list_options
from .phases import play_phase
from .rows import list_rows, list_turns, place_orders, turn_seeds


@kernel
def hide(tables: Record, views: Array, power: Array) -> None:
    """Erase from each board, in place, all that its power cannot see."""
    for turn in range(len(views)):
        view, me = views[turn], power[turn]
        for province in range(tables.provinces):
            view.hidden[province] = True
        for province in range(tables.provinces):
            if view.owner[province] == me or view.centre[province] == me or view.dislodged_owner[province] == me:
                view.hidden[province] = False
                for step in range(tables.border_count[province]):
                    view.hidden[tables.borders[province, step]] = False
        for province in range(tables.provinces):
            if view.hidden[province]:
                view.owner[province] = view.centre[province] = view.dislodged_owner[province] = NOBODY
                view.piece[province] = view.dislodged_piece[province] = 0
            if view.dislodged_owner[province] != me:  # another's retreats tell of provinces out of sight
                view.retreats[province] = 0
            if view.last_owner[province] != me:  # and so do another's orders
                view.last_owner[province], view.last_order[province] = NOBODY, 0
        view.conduct[:] = 0


class Engine:
    """The rules of one map. It holds no game: boards are plain arrays, so `boards[[3, 3]]` forks game 3.

    A game ends with a solo victory, or when centres have changed hands in the fall of `max_year`.
    """

    def __init__(
        self,
        map_name: str = "standard",
        *,
        fog: bool = False,
        max_year: int = LAST_YEAR,
        press_rounds: int = 0,
        teams: Sequence[Sequence[str]] = (),
    ) -> None:
        self.map: GameMap = load_map(map_name)
        self.fog = fog
        self.max_year = max_year
        self.press_rounds = press_rounds  # for `envs.press.phase`, which holds them; the engine knows only orders
        self.teams = team_bits(self.map, teams)
        if teams and press_rounds:
            raise InputError("Allies cannot talk, so a game with a team takes no rounds of press.")

    def reset(self, seeds: Sequence[int] | Array) -> Array:
        """A new game for each seed, which also draws its team."""
        boards = np.repeat(self.map.opening, len(seeds))
        boards["seed"] = seeds
        if self.teams:
            boards["team"] = np.array(self.teams)[boards["seed"] % len(self.teams)]
        return boards

    def turns(self, boards: Array, seats: Array | None = None) -> tuple[Array, Turns]:
        """The turns of the powers that have an order to give, among [games, powers] `seats`, and the game of each."""
        check_boards(self.map, boards)
        shape = (len(boards), len(self.map.powers))
        if seats is not None and np.shape(seats) != shape:
            raise InputError(f"turns takes boards from reset and seats of shape {shape}.")
        seats = np.ones(shape, bool) if seats is None else np.ascontiguousarray(seats, bool)
        game, power, *rows = list_turns(self.map.tables, boards, seats)
        return game, self._turns(*self._views(boards, game, power), power, *rows)

    def views(self, boards: Array, game: Array, power: Array) -> tuple[Array, Array]:
        """The distinct boards that these seats see, as copies, and the one that each sees. `game` is sorted."""
        return self._views(boards, *self._seats(boards, game, power))

    def turns_of_views(self, views: Array, view: Array, power: Array) -> Turns:
        """One turn for each `view` and `power`, even where it has no order to give."""
        view, power = self._seats(views, view, power)
        return self._turns(views.copy(), view, power, *list_rows(self.map.tables, views, view, power))

    def step(self, boards: Array, orders: Array) -> Array:
        """Play one phase in place from [games, provinces] orders. Returns their result flags in the same shape."""
        check_boards(self.map, boards)
        check_writable(boards, "boards")
        check_order_array(self.map, orders, len(boards))
        results = np.zeros(orders.shape, np.int16)
        self._adjudicate(boards, as_orders(orders), results)
        return results

    def blank_orders(self, games: int) -> Array:
        return np.zeros((games, self.map.provinces), np.int32)

    def ask(self, player: Player, boards: Array, orders: Array, seats: Array | None = None) -> None:
        """Write a player's orders for these seats into `orders`."""
        game, turns = self.turns(boards, seats)
        check_order_array(self.map, orders, len(boards))
        self.place(player, game, turns, orders)

    def place(self, player: Player, game: Array, turns: Turns, orders: Array) -> None:
        """Write a player's orders for what `turns` returned into `orders`."""
        check_order_array(self.map, orders)
        check_writable(orders, "orders")
        game = as_indices(game, len(orders), "of the games in `orders`")
        check_rows(self.map, turns, len(game))
        if len(turns):
            chosen = as_orders(player.choose(turns))
            if chosen.shape != turns.province.shape:
                raise InputError(f"A player must choose {len(turns.province)} orders, not {chosen.shape}.")
            place_orders(chosen, game, turns.first_row, turns.province, orders)

    def _seats(self, boards: Array, board: Array, power: Array) -> tuple[Array, Array]:
        """The checked index of a board, and of a power, for each turn."""
        check_boards(self.map, boards)
        board = as_indices(board, len(boards), "of the boards")
        power = as_indices(power, len(self.map.powers), f"power of the {self.map.name} map")
        if len(board) != len(power):
            raise InputError(f"Each turn needs a board and a power, and there are {len(board)} and {len(power)}.")
        return board, power

    def _views(self, boards: Array, game: Array, power: Array) -> tuple[Array, Array]:
        if self.fog:
            views = boards.take(game)
            hide(self.map.tables, views, power)
            return views, np.arange(len(game))
        is_new = np.ones(len(game), bool)
        is_new[1:] = game[1:] != game[:-1]
        return boards.take(game[is_new]), np.cumsum(is_new) - 1

    def _turns(self, views: Array, view: Array, power: Array, quota: Array, first_row: Array, province: Array) -> Turns:
        seed = turn_seeds(views, view, power)
        views["seed"] = 0  # with the game's seed, a player could foresee every bot's orders
        options = self._list_options(views, view, first_row, province)
        return Turns(self.map, views, view, power, seed, quota, first_row, province, *options)

    def _list_options(self, views: Array, view: Array, first_row: Array, province: Array) -> tuple[Array, Array]:
        return list_options(self.map.tables, views, view, first_row, province)

    def _adjudicate(self, boards: Array, orders: Array, results: Array) -> None:
        play_phase(self.map.tables, boards, orders, self.max_year, results)
