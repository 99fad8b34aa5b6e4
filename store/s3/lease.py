"""One writer for a prefix. The holder keeps rewriting one object, and every write is conditional on the one before.

A newcomer takes over once it has watched that object stay the same for a whole term, so no two clocks need agree.
"""

import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import suppress

from .. import documents
from ..errors import StoreError
from ..folder import LOCK, S3Path
from .objects import Object, Objects

TERM_SECONDS = 30.0
BEATS_PER_TERM = 6

logger = logging.getLogger(__name__)


class Lease:
    def __init__(self, path: S3Path) -> None:
        self.beat_seconds = TERM_SECONDS / BEATS_PER_TERM
        self._objects = Objects(path, timeout=5)
        self._holder = f"process {os.getpid()} on {socket.gethostname()}, lease {uuid.uuid4().hex[:12]}"
        self._etag: str | None = None
        self._renewed = (0.0, 0.0)  # by both clocks: one stops while a laptop sleeps, and the other can be set back
        self._mutex = threading.Lock()

    def acquire(self) -> None:
        path, found = self._objects.path, self._objects.get(LOCK)
        if found and (holder := _holder(found)):
            logger.warning("%s is held by %s. Waiting up to %g s to see if it is alive.", path, holder, TERM_SECONDS)
            deadline, first = time.monotonic() + TERM_SECONDS, found
            while found == first and time.monotonic() < deadline:
                time.sleep(self.beat_seconds / 5)
                found = self._objects.get(LOCK)
            if found and found != first and (holder := _holder(found)):
                raise StoreError(f"Another run is writing to {path} ({holder}). Stop it, or choose another run.dir.")
        self._etag = found.etag if found else None
        if not self._write(self._holder):
            raise StoreError(f"Another run is writing to {path}. Stop it, or choose another run.dir.")
        if self._objects.swap(LOCK, documents.encode({"holder": None}), f'"{"0" * 32}"'):
            raise StoreError(f"The server of {path} ignores conditional writes, which keep two runs apart. Upgrade it.")

    def renew(self) -> None:
        with self._mutex:
            if not (self._etag and self._write(self._holder)):
                raise StoreError(f"Another run has taken over {self._objects.path}, so this one has stopped writing.")

    def check(self) -> None:
        """Return only if nobody can take over for another half term."""
        while not self._etag or self._age() > TERM_SECONDS / 2:
            self.renew()

    def release(self) -> bool:
        """Give the lease up, and return whether that worked. If it did not, the lease expires by itself."""
        with self._mutex, suppress(StoreError):
            return bool(self._etag) and self._write(None)
        return False

    def _age(self) -> float:
        return max(time.monotonic() - self._renewed[0], time.time() - self._renewed[1])

    def _write(self, holder: str | None) -> bool:
        while True:
            started = time.monotonic(), time.time()
            data = documents.encode({"holder": holder, "beat": uuid.uuid4().hex})  # new content makes a new ETag
            if etag := self._objects.swap(LOCK, data, self._etag):
                self._etag, self._renewed = etag, started
                return True
            found = self._objects.get(LOCK)
            if not found or _holder(found) != self._holder:
                self._etag = None
                return False
            self._etag = found.etag  # a write of ours arrived, and its answer did not


def _holder(lock: Object) -> str | None:
    try:
        return json.loads(lock.data)["holder"]
    except (ValueError, LookupError, TypeError):
        return "an unknown writer"
