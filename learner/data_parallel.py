"""Data-parallel learners. Each holds the whole batch and all the weights, and scores a share of the turns.

Losses are sums over counts that all of them know, so adding up their gradients gives a lone learner's.
"""

import socket
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import distributed

from ..envs.board import Array
from ..policies.base import Policy
from ..policies.process import expected_wait

_PATIENCE = timedelta(hours=1)  # how long to wait for the slowest learner, or for its node to start


@dataclass(frozen=True)
class DataParallel:
    rank: int = 0
    size: int = 1

    def share(self, index: Array) -> Array:
        """This learner's part of the turns. Neighbours stay together, to share an encoding or a prompt."""
        return np.array_split(index, self.size)[self.rank]

    def gather(self, value: Any) -> list[Any]:
        """Every learner's value, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            with expected_wait():
                distributed.all_gather_object(values, value)
        return values

    def add_metrics(self, metrics: Mapping[str, float]) -> dict[str, float]:
        totals = Counter[str]()
        for part in self.gather(dict(metrics)):
            totals.update(part)
        return dict(totals)

    def add_gradients(self, policy: Policy, member: str) -> None:
        """Sum the learners' gradients. A parameter that none used keeps no gradient, so that Adam leaves it alone."""
        if self.size == 1:
            return
        everything = list(policy.parameters(member).values())
        is_used = np.any(self.gather([one.grad is not None for one in everything]), axis=0)
        if used := [one for one, counts in zip(everything, is_used, strict=True) if counts]:
            flat = torch.cat([(torch.zeros_like(one) if one.grad is None else one.grad).flatten() for one in used])
            with expected_wait():
                distributed.all_reduce(flat)
            for one, gradient in zip(used, flat.split([one.numel() for one in used]), strict=True):
                one.grad = gradient.view_as(one)


ALONE = DataParallel()


def open_rendezvous(host: str) -> tuple[Any, tuple[str, int]]:
    """The store through which learners find each other, and its address. Left to itself it would listen everywhere."""
    listener = socket.create_server((host, 0))
    port = listener.getsockname()[1]
    settings: dict[str, Any] = {"is_master": True, "wait_for_workers": False, "master_listen_fd": listener.detach()}
    return distributed.TCPStore(host, port, timeout=_PATIENCE, **settings), (host, port)


def rendezvous(address: tuple[str, int], rank: int, size: int) -> DataParallel:
    """Join the other data-parallel learners, and return once all have joined."""
    store = distributed.TCPStore(*address, timeout=_PATIENCE)
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_PATIENCE)
    return DataParallel(rank, size)
