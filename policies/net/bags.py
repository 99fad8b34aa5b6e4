"""Sums of gathered rows. The board nets' messages, pools and features of orders are all such sums."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...envs.board import Array
from ...envs.compiled import kernel
from ..matmul import takes_cpu_path


class Bags(NamedTuple):
    rows: Array  # int32: of the table, bag after bag
    first: Array  # int32 [bags + 1]


def bag_sums(table: Tensor, bags: Bags) -> Tensor:
    """[bags, width]. An empty bag's sum is 0."""
    sums: Tensor = _OnCpu.apply(table, bags) if takes_cpu_path(table) else _sums(table, bags)
    return sums


def _sums(table: Tensor, bags: Bags) -> Tensor:
    rows, first = (torch.from_numpy(array).to(table.device) for array in bags)
    return functional.embedding_bag(rows, table, first, mode="sum", include_last_offset=True)


@kernel
def _transpose(bags: Bags, rows: int) -> Bags:
    """For each row of the table, the bags that it is in."""
    first, holders = np.zeros(rows + 2, np.int32), np.empty_like(bags.rows)
    for row in bags.rows:
        first[row + 2] += 1
    for row in range(rows):
        first[row + 2] += first[row + 1]
    for bag in range(len(bags.first) - 1):
        for slot in range(bags.first[bag], bags.first[bag + 1]):
            holders[first[bags.rows[slot] + 1]] = bag
            first[bags.rows[slot] + 1] += 1
    return Bags(holders, first[:-1])


class _OnCpu(torch.autograd.Function):
    """The gradient is a sum over bags too. PyTorch's own backward pass is many times slower on a CPU."""

    @staticmethod
    def forward(context: Any, table: Tensor, bags: Bags) -> Tensor:
        context.bags, context.rows = bags, len(table)
        return _sums(table.detach(), bags)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sums(gradient.contiguous(), _transpose(context.bags, context.rows)), None
