"""A `Folder` on S3. While a subfolder X is being written or deleted, an empty object `X.draft` hides it."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from ..errors import StoreError
from ..folder import DRAFT, REPLACED, S3Path, relative
from .lease import Lease
from .objects import Objects

FLUSH_SECONDS = 15.0
PARTS = ".parts"  # holds NAME/SERIES/NUMBER
SERIES = "detente-series"
MOST_PARTS = 100  # a reader fetches each

logger = logging.getLogger(__name__)


class Bucket:
    def __init__(self, path: S3Path) -> None:
        self.path = path
        self._objects = Objects(path)
        self._appends = Appends(self._objects)
        self._lease: Lease | None = None
        self._locked = False
        self._objects.before_writes(lambda: self._lease.check() if self._lease else None)

    def names(self, folder: str = "") -> list[str]:
        # Some servers go on listing a subfolder after its last file has gone, so only files count, except at the top.
        names = {name.partition("/")[0] for name in self._objects.names(folder, deep=bool(folder))}
        return sorted(name for name in names if name + DRAFT not in names and name != PARTS)

    def read(self, name: str) -> bytes | None:
        return self._appends.read(name)

    def make_folder(self, name: str) -> None:
        """Do nothing, because on S3 a folder begins with its first file."""

    def write(self, name: str, data: bytes) -> None:
        self._appends.write(name, data)

    def append(self, name: str, data: bytes) -> None:
        if not self._locked:
            raise StoreError(f"Cannot append to {self.path / name}, because the run is not open.")
        self._appends.add(str(relative(name)), data)

    def flush(self, name: str) -> None:
        self._appends.flush(name)

    def remove(self, name: str) -> None:
        self._objects.delete(name)

    def write_folder(self, name: str, files: Mapping[str, bytes]) -> None:
        by_name = {f"{name}/{relative(file)}": data for file, data in files.items()}
        if self._has(name):
            self._copy_folder(name, name + REPLACED)
        with self._emptied_and_hidden(name):
            for file, data in by_name.items():
                self._objects.put(file, data)
        if self._has(name + REPLACED):
            self.remove_folder(name + REPLACED)

    def remove_folder(self, name: str) -> None:
        with self._emptied_and_hidden(name):
            pass

    def recover(self, folder: str) -> None:
        for name in self._objects.names(folder):
            if name.endswith(DRAFT):
                self.remove_folder(f"{folder}/{name.removesuffix(DRAFT)}")
        for name in self._objects.names(folder):
            if name.endswith(REPLACED):
                if not self._has(original := f"{folder}/{name.removesuffix(REPLACED)}"):
                    self._copy_folder(original + REPLACED, original)
                self.remove_folder(original + REPLACED)

    @contextmanager
    def lock(self) -> Iterator[None]:
        lease = Lease(self.path)
        lease.acquire()
        self._lease, self._appends, self._locked = lease, Appends(self._objects), True
        try:
            with _repeated(lease.renew, lease.beat_seconds), _repeated(self._appends.flush_all, FLUSH_SECONDS):
                try:
                    yield
                except BaseException:
                    self._locked = False
                    with suppress(StoreError):  # it would hide the cause
                        self._appends.close()
                    raise
                self._locked = False
                self._appends.close()
        finally:
            self._appends = Appends(self._objects)  # what could not be sent must not follow the next writer's rows
            if lease.release():  # a lost lease stays, and goes on refusing writes
                self._lease = None

    def _has(self, folder: str) -> bool:
        parent, _, name = folder.rpartition("/")
        return name in self.names(parent)

    def _copy_folder(self, source: str, target: str) -> None:
        with self._emptied_and_hidden(target):
            for file in self._objects.names(source, deep=True):
                self._objects.copy(f"{source}/{file}", f"{target}/{file}")

    @contextmanager
    def _emptied_and_hidden(self, folder: str) -> Iterator[None]:
        """If the block fails, the folder stays hidden."""
        self._objects.put(folder + DRAFT, b"")
        self._objects.clear(folder)
        yield
        self._objects.delete(folder + DRAFT)


@contextmanager
def _repeated(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Repeat a task in a thread. A failure is only logged: if it lasts, the run's next write meets it too."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except StoreError as error:
                logger.warning("%s", error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Appends:
    """Files that grow. Such a file is an object and then a series of parts, which the object's metadata names.

    Writing the object anew disowns its parts in the same step, so no crash or merge can double or drop a line.
    """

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
