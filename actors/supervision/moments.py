"""The optimiser's state after an update. It stays on the learner's node until the driver has a use for it."""

import functools
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import ray
from ray.exceptions import RayError

from ...envs.board import Array

_FETCH_SECONDS = 10  # a frozen node must not block a checkpoint


class Moments(Mapping[str, Array]):
    """Reading it fetches it. If its node is gone, it reads as the `older` state, which the driver has."""

    def __init__(self, reference: Any, older: Mapping[str, Array]) -> None:
        self._reference, self._older = reference, older

    @functools.cached_property
    def fetched(self) -> dict[str, Array] | None:
        try:
            return dict(ray.get(self._reference, timeout=_FETCH_SECONDS))
        except RayError:
            return None

    @functools.cached_property
    def _arrays(self) -> Mapping[str, Array]:
        if self.fetched is not None:
            return self.fetched
        logging.getLogger(__name__).warning("The learner's node is gone, so this checkpoint has older moments.")
        return self._older

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)
