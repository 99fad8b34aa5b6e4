"""A graph layer of the `seat` architecture, made faster for a CPU in float32.

A province borders few others, so it gathers from them and multiplies by no adjacency matrix. Boards go a few at a
time, so that what they gather stays in the processor's cache and the products have few shapes.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..matmul import add_product, product

_BOARDS_A_THREAD = 16


class Mixing(torch.autograd.Function):
    """`x + bias + sum(borders @ x.relu() @ matrix)` over each province itself and its two kinds of border.

    `x` is [boards, provinces, width], and `mix` is [3, width, width].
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
    columns, first, weights = _bags(adjacency, len(rows) // adjacency.shape[1], is_backward)
    return functional.embedding_bag(columns, rows, first, mode="sum", per_sample_weights=weights).view(len(rows), -1)


@functools.lru_cache(256)
def _bags(adjacency: Tensor, boards: int, is_backward: bool) -> tuple[Tensor, Tensor, Tensor]:
    provinces = adjacency.shape[1]
    matrix = torch.stack([torch.eye(provinces), *(adjacency.mT if is_backward else adjacency)], dim=1).flatten(0, 1)
    bag, column = matrix.nonzero().T.contiguous()
    first, board = torch.searchsorted(bag, torch.arange(len(matrix))), torch.arange(boards)[:, None]
    columns, first = (column + provinces * board).flatten().int(), (first + len(bag) * board).flatten().int()
    return columns, first, matrix[bag, column].repeat(boards)
