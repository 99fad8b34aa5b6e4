"""Turns as arrays of a fixed shape. An action picks one option for each *slot*: a unit or build site, by province."""

import copy
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from ..board import BOARD, NOBODY, Array, is_fleet, location_of
from ..errors import InputError
from ..maps import GameMap
from ..observations import BOARD_FEATURES, SEAT_FEATURES, SUMMARY_FEATURES, observe
from ..orders import NO_ORDER, kind_of, piece_of
from ..turns import Turns

Observations: TypeAlias = dict[str, Array]
_OTHER_PLANES = 5  # of a flat observation: own units, own centres, fleets, dislodged units and fog


class OrderSpace(spaces.MultiDiscrete):
    """An action space that also takes its mask as one array, as an observation or `action_masks` gives it."""

    def sample(self, mask: Any = None, probability: Any = None) -> Array:
        if isinstance(mask, np.ndarray):
            mask = tuple(mask.astype(np.int8).reshape(len(self.nvec), -1))
        return super().sample(mask, probability)


class BatchOrderSpace(spaces.Box):
    """The box that Gymnasium makes of a batch of `MultiDiscrete`, except that it takes each game's mask."""

    def sample(self, mask: Any = None, probability: Any = None) -> Array:
        if mask is None or probability is not None:
            return super().sample(mask, probability)
        allowed, options = np.asarray(mask) != 0, int(self.high.max()) + 1
        if allowed.shape not in ((*self.shape, options), (self.shape[0], self.shape[1] * options)):
            raise InputError(f"A mask has the shape {(*self.shape, options)}, and not {allowed.shape}.")
        rank = allowed.reshape(*self.shape, options).cumsum(axis=2)
        drawn = self.np_random.integers(np.maximum(rank[:, :, -1:], 1))
        actions: Array = (rank > drawn).argmax(axis=2)
        return actions


@batch_space.register(OrderSpace)
def _batch_orders(space: OrderSpace, n: int = 1) -> BatchOrderSpace:
    most = np.tile(space.nvec - 1, (n, 1))
    return BatchOrderSpace(np.zeros_like(most), most, dtype=np.int64, seed=copy.deepcopy(space.np_random))


def of_seat(batch: Observations | Array, seat: int) -> Any:
    """One seat's part of a batch of observations or infos. A count becomes a plain integer."""
    if isinstance(batch, dict):
        return {key: of_seat(values, seat) for key, values in batch.items()}
    return batch[seat].item() if batch.ndim == 1 else batch[seat]


class Layout:
    """The shapes of observations and actions on a map, and the encoding of turns in them."""

    def __init__(self, game_map: GameMap, max_options: int, features: bool, flat: bool) -> None:
        self.map, self.features, self.flat = game_map, features, flat
        # A power with as many centres as this has won, so none has more units or build sites.
        self.shape = (int(game_map.tables["centres_to_win"]), max_options)

    def action_space(self) -> OrderSpace:
        return OrderSpace(np.full(self.shape[0], self.shape[1]))

    def observation_space(self) -> spaces.Dict | spaces.Box:
        slots, provinces = self.shape[0], self.map.provinces
        if self.flat:
            planes = 2 * len(self.map.powers) + _OTHER_PLANES + slots
            return spaces.Box(-1, 1, (SUMMARY_FEATURES + 1 + len(self.map.powers) + planes * provinces,))
        parts: dict[str, spaces.Space[Any]] = {
            "action_mask": spaces.Box(0, 1, self.shape, np.int8),
            "orders": spaces.Box(0, 2**30, self.shape, np.int32),
            "quota": spaces.Box(-slots, slots, (1,), np.int32),
            "power": spaces.Box(0, len(self.map.powers) - 1, (1,), np.int32),
        }
        if self.features:
            parts["board"] = spaces.Box(-1, 1, (provinces, BOARD_FEATURES))
            parts["seat"] = spaces.Box(-1, 1, (provinces, SEAT_FEATURES))
            parts["summary"] = spaces.Box(-1, 1, (SUMMARY_FEATURES,))
        else:
            parts["position"] = spaces.Box(0, 255, (BOARD.itemsize,), np.uint8)
        return spaces.Dict(parts)

    def encode(self, turns: Turns) -> tuple[Observations, Array]:
        """The observations, each with a leading [turns], and how many legal orders each turn had no room for."""
        counts = np.diff(turns.first_option)
        row = np.repeat(np.arange(len(counts)), counts)
        # One order for both engines: the hold, then moves, supports and convoys, so a cut costs the last of them.
        options = turns.options[np.lexsort((turns.options, kind_of(turns.options), row))]
        keep = np.arange(len(row)) - turns.first_option[row] < self.shape[1]
        listed = np.minimum(counts, self.shape[1])
        filled = np.zeros((len(turns), self.shape[0]), np.int64)
        filled[turns.turn_of_row, slot_of_row(turns)] = listed
        mask = np.arange(self.shape[1]) < filled[:, :, None]
        orders = np.zeros(mask.shape, np.int32)
        orders[mask] = options[keep]
        mask[:, :, 0] = True  # an empty slot has one option, which does nothing
        observations: Observations = {
            "action_mask": mask.astype(np.int8),
            "orders": orders,
            "quota": turns.quota[:, None].astype(np.int32),
            "power": turns.power[:, None].astype(np.int32),
        }
        if self.features:
            board, seat, summary = observe(turns)
            observations |= {"board": board[turns.view_index], "seat": seat, "summary": summary}
        else:
            observations["position"] = _position_bytes(turns.views)[turns.view_index]
        return observations, np.bincount(turns.turn_of_row, counts - listed, len(turns)).astype(np.int64)

    def flatten(self, turns: Turns, observations: Observations) -> Array:
        """Return each observation as one vector in [-1, 1], for a net that takes no dictionary.

        The vector is mostly zeros. The board net's features are dense, and in one vector they soon saturate a first
        layer.
        """
        views, me, powers = turns.views[turns.view_index], turns.power[:, None], np.arange(len(self.map.powers))
        fields = ("owner", "centre", "piece", "dislodged_owner", "hidden")
        owner, centre, piece, dislodged, hidden = (views[field][:, : self.map.provinces] for field in fields)
        slots = np.zeros((len(turns), self.shape[0], self.map.provinces), bool)
        slots[turns.turn_of_row, slot_of_row(turns), turns.province] = True
        parts = (
            *(observations["summary"], observations["quota"] / self.shape[0], me == powers),
            *(owner[:, None] == powers[:, None], centre[:, None] == powers[:, None]),
            *(owner == me, centre == me, (owner != NOBODY) & is_fleet(piece), dislodged != NOBODY, hidden),
            slots,
        )
        return np.concatenate([part.reshape(len(turns), -1) for part in parts], axis=1, dtype=np.float32)


def decode(game_map: GameMap, observations: Observations, seeds: Array) -> Turns:
    """The turns that a batch of observations made with `features=False` shows."""
    orders = observations["orders"]
    offered = orders != NO_ORDER
    used = offered[:, :, 0]
    return Turns(
        map=game_map,
        views=np.array(observations["position"], np.uint8).view(BOARD)[:, 0],
        view_index=np.arange(len(orders)),
        power=observations["power"][:, 0].astype(np.int64),
        seed=seeds,
        quota=observations["quota"][:, 0].astype(np.int64),
        first_row=np.append(0, np.cumsum(used.sum(axis=1))),
        province=province_of(game_map, orders[:, :, 0][used]),
        first_option=np.append(0, np.cumsum(offered.sum(axis=2)[used])),
        options=orders[offered].astype(np.int32),
    )


def slot_of_row(turns: Turns) -> Array:
    slots: Array = np.arange(len(turns.province)) - turns.first_row[turns.turn_of_row]
    return slots


def province_of(game_map: GameMap, orders: Array) -> Array:
    provinces: Array = game_map.tables["province"][location_of(piece_of(orders))].astype(np.int64)
    return provinces


def _position_bytes(views: Array) -> Array:
    """Return boards as bytes, with their padding zeroed and without the seed, which would foretell opponents' play."""
    public = np.zeros(len(views), BOARD)
    for field in set(BOARD.names or ()) - {"seed"}:
        public[field] = views[field]
    return public.view(np.uint8).reshape(len(views), BOARD.itemsize)
