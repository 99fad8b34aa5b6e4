"""Files that grow. Such a file is an object and then a series of parts, which the object's metadata names.

Writing the object anew disowns its parts in the same step, so no crash or merge can double or drop a line.
"""

import threading
import uuid

from .objects import Objects

PARTS = ".parts"  # holds NAME/SERIES/NUMBER
SERIES = "detente-series"
MOST_PARTS = 100  # a reader fetches each


class Appends:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._waiting: dict[str, bytearray] = {}
        self._next_part: dict[str, tuple[str, int]] = {}
        self._buffering = threading.Lock()  # never held during a request, so that logging does not wait for S3
        self._sending = threading.RLock()

    def add(self, name: str, data: bytes) -> None:
        with self._buffering:
            self._waiting.setdefault(name, bytearray()).extend(data)

    def read(self, name: str) -> bytes | None:
        self.flush(name)
        return self._stored(name)

    def write(self, name: str, data: bytes) -> None:
        if name not in self._waiting:
            return self._objects.put(name, data)
        with self._sending:
            self.flush(name)
            self._next_part.pop(name, None)
            self._objects.put(name, data)

    def flush(self, name: str) -> None:
        if not self._waiting.get(name):
            return
        with self._sending:
            with self._buffering:
                data = bytes(self._waiting[name])
            if not data:
                return
            if name not in self._next_part or self._next_part[name][1] == MOST_PARTS:
                self._merge(name, series=uuid.uuid4().hex)
            series, number = self._next_part[name]
            # After a failure the same part is written again, so it does not matter whether the first one arrived.
            self._objects.put(f"{PARTS}/{name}/{series}/{number:08d}", data)
            self._next_part[name] = series, number + 1
            with self._buffering:
                del self._waiting[name][: len(data)]

    def flush_all(self) -> None:
        for name in list(self._waiting):
            self.flush(name)

    def close(self) -> None:
        """Leave each file as one plain object."""
        with self._sending:
            self.flush_all()
            for name in {part.rsplit("/", 2)[0] for part in self._objects.names(PARTS, deep=True)}:
                self._merge(name, series=None)

    def _merge(self, name: str, series: str | None) -> None:
        self._next_part.pop(name, None)
        self._objects.put(name, self._stored(name) or b"", {SERIES: series} if series else None)
        self._objects.clear(f"{PARTS}/{name}")
        if series:
            self._next_part[name] = series, 0

    def _stored(self, name: str) -> bytes | None:
        start = self._objects.get(name)
        while start and SERIES in start.metadata:
            folder = f"{PARTS}/{name}/{start.metadata[SERIES]}"
            parts = [self._objects.get(f"{folder}/{part}") for part in self._objects.names(folder)]
            before, start = start, self._objects.get(name)
            if start and start == before:  # else the writer merged the parts meanwhile
                return start.data + b"".join(part.data for part in parts if part)
        return start.data if start else None
