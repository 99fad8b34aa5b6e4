"""The board net's `seat` architecture: a graph net over provinces, most of which runs once for each power."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...conf.plugins import PluginError, blamed_on, load_plugin
from ...conf.policies import NetConfig
from ...envs.board import MAX_LOCATIONS
from ...envs.maps import GameMap
from ...envs.observations import BOARD_FEATURES, OWN_COLUMNS, SEAT_FEATURES, SUMMARY_FEATURES, YEARS_PLAYED, observe
from ...envs.turns import Turns
from ..base import Outputs
from ..matmul import add_product, full_precision, product, takes_cpu_path
from .options import ORDER_TYPES, describe, roles_in_use
from .relations import FIRST_TERMS, SEAT_TERMS
from .segment_sum import segment_sum

_BOARDS_A_THREAD = 16
BOARDS = ("standard", "pure", "ancmed", "modern")  # the two-player maps are played on the standard board
USUAL_SIZE = 8  # of a power, in units or centres
VALUE_SCALE = 0.25  # a centre is worth about 0.05, and a larger scale lets Adam's steps drown that in noise


class Mixing(torch.autograd.Function):
    """`x + bias + sum(borders @ x.relu() @ matrix)` over each province itself and its two kinds of border.

    `x` is [boards, provinces, width], and `mix` is [3, width, width]. This is `GraphLayer` for a CPU in float32. A
    province borders few others, so it gathers from them and multiplies by no adjacency matrix. Boards go a few at a
    time, so that what they gather stays in the processor's cache and the products have few shapes.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, mix: Tensor, bias: Tensor, adjacency: Tensor) -> Tensor:
        context.save_for_backward(x, mix)
        context.adjacency = adjacency
        weight, out = mix.flatten(0, 1).T.contiguous(), torch.empty_like(x)
        for rows, result in _in_parts(x, out):
            add_product(torch.add(rows, bias, out=result), _gather(rows.relu(), adjacency, False), weight)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, mix = context.saved_tensors
        weight = mix.transpose(0, 1).flatten(1)
        of_x, of_weight = torch.empty_like(x), torch.zeros_like(weight)
        for rows, given, result in _in_parts(x, gradient.contiguous(), of_x):
            spread = _gather(given, context.adjacency, True)
            add_product(of_weight, rows.relu().T, spread.T)
            torch.add(given, torch.ops.aten.threshold_backward(product(spread, weight), rows, 0), out=result)
        return of_x, of_weight.unflatten(1, (3, -1)).transpose(0, 1).contiguous(), gradient.sum(dim=(0, 1)), None


def _in_parts(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    size = _BOARDS_A_THREAD * torch.get_num_threads() * tensors[0].shape[1]
    return zip(*(one.flatten(0, 1).split(size) for one in tensors), strict=True)


def _gather(rows: Tensor, adjacency: Tensor, is_backward: bool) -> Tensor:
    """[rows, 3 * width]: each row, and the weighted sums of its neighbours by land and by sea."""
    columns, first, weights = _segments(adjacency, len(rows) // adjacency.shape[1], is_backward)
    return functional.embedding_bag(columns, rows, first, mode="sum", per_sample_weights=weights).view(len(rows), -1)


@functools.lru_cache(256)
def _segments(adjacency: Tensor, boards: int, is_backward: bool) -> tuple[Tensor, Tensor, Tensor]:
    provinces = adjacency.shape[1]
    matrix = torch.stack([torch.eye(provinces), *(adjacency.mT if is_backward else adjacency)], dim=1).flatten(0, 1)
    segment, column = matrix.nonzero().T.contiguous()
    first, board = torch.searchsorted(segment, torch.arange(len(matrix))), torch.arange(boards)[:, None]
    columns, first = (column + provinces * board).flatten().int(), (first + len(segment) * board).flatten().int()
    return columns, first, matrix[segment, column].repeat(boards)


@functools.cache
def adjacency_of(game_map: GameMap, device: torch.device) -> Tensor:
    """[2, provinces, provinces]: the borders that armies and fleets cross, scaled so that sums stay near 1."""
    tables, count = game_map.tables, game_map.provinces
    borders = np.zeros((2, count, count), np.float32)
    for piece in np.flatnonzero(tables["can_stand"]):
        borders[piece % 2, tables["province"][piece // 2], tables["can_reach"][piece, :count] != 0] = 1
    return torch.tensor(borders / np.sqrt(np.maximum(borders.sum(axis=2, keepdims=True), 1) * 2), device=device)


class GraphLayer(nn.Module):
    """Adds to each province a mix of itself, its neighbours by land and its neighbours by sea."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Parameter(torch.randn(3, width, width) * (0.5 / width**0.5))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """`x` is [provinces, batch, width]. It is fastest as a view of a tensor that has the batch first."""
        x = x.transpose(0, 1).contiguous()
        if takes_cpu_path(x) and x.dtype == torch.float32:
            out: Tensor = Mixing.apply(x, self.mix, self.bias, adjacency)
        else:
            active = x.relu()
            out = x + self.bias + torch.cat([active, *(adjacency[:, None] @ active)], dim=2) @ self.mix.flatten(0, 1)
        return out.transpose(0, 1)


class UsersEncoder(nn.Module):
    """A user's module, made from the width, in place of the board layers. It takes boards first, as most modules do."""

    def __init__(self, name: str, width: int) -> None:
        super().__init__()
        self._name = name
        with blamed_on(name, "could not be made from a width"):
            self.module = load_plugin(name)(width)
        module = self.module
        if not isinstance(module, nn.Module) or module.state_dict().keys() - dict(module.named_parameters()):
            raise PluginError(
                f"{name} must be a torch.nn.Module without stored buffers, since only parameters are saved."
            )

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        given = x.transpose(0, 1)
        with blamed_on(self._name):
            out: Tensor = self.module(given, adjacency)
        if getattr(out, "shape", None) != given.shape:
            raise PluginError(
                f"{self._name} must return a tensor of the shape that it was given, {tuple(given.shape)}."
            )
        return out.transpose(0, 1)


class BoardNet(nn.Module):
    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        width = config.width
        self.places = nn.Parameter(torch.zeros(len(BOARDS), MAX_LOCATIONS, 1, width))
        self.read_board = nn.Linear(BOARD_FEATURES, width)
        self.board_layers = nn.ModuleList(
            [UsersEncoder(config.encoder, width)]
            if config.encoder
            else (GraphLayer(width) for _ in range(config.board_layers))
        )
        self.read_seat = nn.Linear(SEAT_FEATURES, width, bias=False)
        self.read_summary = nn.Linear(YEARS_PLAYED, width, bias=False)
        self.seat_layers = nn.ModuleList(GraphLayer(width) for _ in range(config.seat_layers))
        self.roles = nn.Linear(width, 3 * config.order_width, bias=False)
        self.order_types = nn.Parameter(0.1 * torch.randn(ORDER_TYPES, config.order_width))
        self.order_head = nn.Linear(config.order_width, SEAT_TERMS)
        self.value_head = nn.Sequential(
            nn.Linear((1 + len(OWN_COLUMNS)) * width + SUMMARY_FEATURES, 2 * width), nn.ReLU(), nn.Linear(2 * width, 1)
        )
        for reader in (self.read_board, self.read_seat):
            nn.init.normal_(reader.weight, std=0.3)
        nn.init.normal_(self.order_head.weight, std=0.01)
        self.order_head.bias.data = torch.tensor([FIRST_TERMS.get(term, 0.0) for term in range(SEAT_TERMS)])

    def forward(self, turns: Turns) -> Outputs:
        device = self.places.device
        board, seat, summary = (torch.from_numpy(array).to(device) for array in observe(turns))
        encoded = self.encode(turns.map, board, seat, summary, torch.tensor(turns.view_index, device=device))
        terms = self.order_terms(encoded, torch.from_numpy(describe(turns.map.tables, turns.arrays)))
        return Outputs(terms, self.value(encoded, seat, summary))

    def encode(self, game_map: GameMap, board: Tensor, seat: Tensor, summary: Tensor, view_index: Tensor) -> Tensor:
        """[provinces, turns, width] from an `Observation`. Each view of a board goes through the board layers once."""
        adjacency = adjacency_of(game_map, board.device)
        places = self.places[BOARDS.index(game_map.name.split("_")[0]), : game_map.provinces, 0]
        x = (self.read_board(board) + places).transpose(0, 1)
        for layer in self.board_layers:
            x = layer(x, adjacency)
        # Only the value sees the year, so that the policy plays the same in games longer than those it trained on.
        own = self.read_seat(seat) + self.read_summary(summary[:, None, :YEARS_PLAYED])
        x = (own + x.transpose(0, 1).index_select(0, view_index)).transpose(0, 1)
        for layer in self.seat_layers:
            x = layer(x, adjacency)
        return x.relu()

    def value(self, encoded: Tensor, seat: Tensor, summary: Tensor) -> Tensor:
        """[turns]. The power's own provinces are pooled apart, since a small power is lost in the mean of all."""
        own = seat[:, :, OWN_COLUMNS] / USUAL_SIZE
        pools = torch.cat([own, torch.full_like(own[:, :, :1], 1 / len(encoded))], dim=2)
        with full_precision(encoded):
            pooled = pools.transpose(1, 2) @ encoded.transpose(0, 1).float()
            value: Tensor = self.value_head(torch.cat([pooled.flatten(1), summary], dim=1))
        return VALUE_SCALE * value.squeeze(1)

    def order_terms(self, encoded: Tensor, parts: Tensor) -> Tensor:
        """[options, SEAT_TERMS]: each option's logit, and what each relation to earlier orders would add to it.

        `parts` is [options, 4], from `options.describe`. Because earlier orders enter only through these terms, one
        pass serves a whole turn, in sampling as in training.
        """
        places, segments = roles_in_use(parts.cpu().numpy(), *encoded.shape[:2])
        used = encoded.transpose(0, 1).flatten(0, 1).index_select(0, torch.from_numpy(places).to(encoded.device))
        table = torch.cat([self.order_types, self.roles(used).view(-1, self.order_types.shape[1])])
        hidden = segment_sum(table, segments)
        with full_precision(hidden):
            terms: Tensor = self.order_head(hidden.relu())
        return terms
