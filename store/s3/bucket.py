"""A `Folder` on S3. While a subfolder X is being written or deleted, an empty object `X.draft` hides it."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from ..errors import StoreError
from ..folder import DRAFT, REPLACED, S3Path, relative
from .appends import PARTS, Appends
from .lease import Lease
from .objects import Objects

FLUSH_SECONDS = 15.0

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
