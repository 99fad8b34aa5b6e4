"""A run that cannot fit in memory is refused at its start, and one that runs out later says what to lower."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from ...conf.schema import Config, NetConfig
from ...envs.errors import InputError
from ...envs.maps import load_map
from ...policies.net.model import BoardNet

_FLOAT_BYTES = 4
_KEPT_COPIES = 3  # of each weight for a checkpoint: itself and Adam's two moments
_TRAINED_COPIES = 4  # those, and its gradient
_LAYER_TENSORS = 3  # of the size of its output, that a graph layer keeps for the backward pass
_REMEDY = "Lower policy.width, the layers, algo.micro_batch, rollout.games or population.size."


def least_bytes(config: Config) -> int:
    """A lower bound on the main memory that training a net takes."""
    policy = config.policy
    assert isinstance(policy, NetConfig)
    weights = _count_weights(policy) * len(config.members)
    if torch.cuda.is_available():
        return _FLOAT_BYTES * weights * _KEPT_COPIES
    turns = min(config.algo.micro_batch, config.algo.minibatch, config.rollout.games * config.rollout.actors)
    activations = turns * load_map(config.env.map).provinces * policy.width * policy.seat_layers * _LAYER_TENSORS
    return _FLOAT_BYTES * (weights * (_KEPT_COPIES + _TRAINED_COPIES) + activations)


def _count_weights(policy: NetConfig) -> int:
    """It builds at most one layer of each kind, since the whole net may not fit. A user's encoder is left out."""

    def count(board_layers: int, seat_layers: int) -> int:
        small = policy.model_copy(update={"encoder": None, "board_layers": board_layers, "seat_layers": seat_layers})
        with torch.random.fork_rng(devices=[]):
            return sum(one.numel() for one in BoardNet(small).parameters())

    bare = count(0, 0)
    board_layers = 0 if policy.encoder else policy.board_layers
    return bare + board_layers * (count(1, 0) - bare) + policy.seat_layers * (count(0, 1) - bare)


def check_memory(config: Config) -> None:
    if not isinstance(config.policy, NetConfig) or config.cluster.groups:  # with groups, other nodes do the work
        return
    if (needed := least_bytes(config)) > (total := psutil.virtual_memory().total):
        raise InputError(
            f"Training this net needs at least {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{total / 1e9:,.1f} GB. {_REMEDY}"
        )


@contextmanager
def lack_of_memory_explained(config: Config) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # PyTorch has a class for this error on a GPU, and only a message on a CPU.
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        remedy = "Lower policy.pack_tokens or algo.micro_batch." if config.policy.is_served else _REMEDY
        raise InputError(f"The run ran out of memory. {remedy}") from error
