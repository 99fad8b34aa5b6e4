"""A copy of a slot's games that the driver can hold without reading it."""

import pickle
from collections.abc import Iterator, Mapping

import numpy as np

from ..rollout.games import GameBatch


class SealedGames(Mapping[str, GameBatch]):
    """By member. Ray leaves the bytes in its object store, and they are unpickled only when a member is looked up."""

    def __init__(self, games: Mapping[str, GameBatch]) -> None:
        self._bytes = {member: np.frombuffer(pickle.dumps(batch), np.uint8) for member, batch in games.items()}

    def __getitem__(self, member: str) -> GameBatch:
        batch: GameBatch = pickle.loads(self._bytes[member].data)
        return batch

    def __iter__(self) -> Iterator[str]:
        return iter(self._bytes)

    def __len__(self) -> int:
        return len(self._bytes)
