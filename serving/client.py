"""Sampling through the replicas, from ordinary synchronous code."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ray.exceptions import RayActorError, RayTaskError
from ray.serve.handle import DeploymentHandle

from ..conf.policies import LmConfig
from ..envs.errors import InputError
from ..envs.turns import Turns
from ..policies.base import Decisions, Talker
from ..policies.process import expected_wait, waiting
from .tracing import CALLS, Call, current_trace

_RETRIES = 2


class Reply(NamedTuple):
    weights_id: str  # of the adapter that the engine used
    decisions: Decisions


class ServedSampler(Talker):
    """Plays with weights that are in the model store, at the config's temperature. It is cheap to make."""

    def __init__(self, handle: DeploymentHandle, config: LmConfig, weights_id: str) -> None:
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        self._handle = handle
        self._temperature = config.temperature
        self.weights_id = weights_id

    def sample(self, turns: Turns) -> Decisions:
        # A call dies with its replica. Seeds fix the answer, so asking another replica is harmless.
        with waiting(), expected_wait():
            for _ in range(_RETRIES):
                with suppress(RayActorError):
                    return self._ask(turns)
            return self._ask(turns)

    def _ask(self, turns: Turns) -> Decisions:
        started, reply = time.perf_counter(), None
        try:
            with plain_input_errors():
                reply = self._handle.sample.remote(
                    self.weights_id, turns, self._temperature, current_trace.get()
                ).result()
        finally:
            CALLS.append(Call(time.perf_counter() - started, was_lost=reply is None))
        if reply.weights_id != self.weights_id:
            raise RuntimeError(f"A replica used the weights {reply.weights_id!r} in place of {self.weights_id!r}.")
        decisions: Decisions = reply.decisions
        return decisions


@contextmanager
def plain_input_errors() -> Iterator[None]:
    """Ray puts the remote traceback in an error's message, and a user's mistake is shown without one."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise
