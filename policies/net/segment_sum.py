"""Sums over segments of gathered rows, which give the board nets' messages, pools and features of orders."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...envs.board import Array
from ...envs.compiled import kernel
from ..matmul import takes_cpu_path


class Segments(NamedTuple):
    rows: Array  # int32: of the table, segment after segment
    first: Array  # int32 [segments + 1]


def segment_sum(table: Tensor, segments: Segments) -> Tensor:
    """[segments, width]. An empty segment's sum is 0."""
    sums: Tensor = _OnCpu.apply(table, segments) if takes_cpu_path(table) else _sums(table, segments)
    return sums


def _sums(table: Tensor, segments: Segments) -> Tensor:
    rows, first = (torch.from_numpy(array).to(table.device) for array in segments)
    return functional.embedding_bag(rows, table, first, mode="sum", include_last_offset=True)


@kernel
def _transpose(segments: Segments, rows: int) -> Segments:
    """For each row of the table, the segments that it is in."""
    first, holders = np.zeros(rows + 2, np.int32), np.empty_like(segments.rows)
    for row in segments.rows:
        first[row + 2] += 1
    for row in range(rows):
        first[row + 2] += first[row + 1]
    for segment in range(len(segments.first) - 1):
        for slot in range(segments.first[segment], segments.first[segment + 1]):
            holders[first[segments.rows[slot] + 1]] = segment
            first[segments.rows[slot] + 1] += 1
    return Segments(holders, first[:-1])


class _OnCpu(torch.autograd.Function):
    """The gradient is a sum over segments too. PyTorch's own backward pass is many times slower on a CPU."""

    @staticmethod
    def forward(context: Any, table: Tensor, segments: Segments) -> Tensor:
        context.segments, context.rows = segments, len(table)
        return _sums(table.detach(), segments)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sums(gradient.contiguous(), _transpose(context.segments, context.rows)), None
