"""A `Folder` on a local disk. A write is whole or absent, whenever the process or the machine stops."""

import errno
import fcntl
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import StoreError
from .folder import DRAFT, LOCK, REPLACED, relative

_appending = threading.Lock()  # so that undoing one thread's failed append cannot cut another's


class Disk:
    def __init__(self, text: str) -> None:
        if not text or "\0" in text:
            raise StoreError(f"{text!r} is not the path of a folder.")
        self._path = Path(os.path.abspath(os.path.expanduser(text)))
        self._held: int | None = None  # the folder's descriptor while it is locked
        self._held_as = self._path  # with links resolved

    @property
    def path(self) -> Path:
        """A locked folder is followed when it is renamed or moved, so that a live run stays in one piece."""
        if self._held is not None and (now := _path_of(self._held)) != self._held_as and now.is_dir():
            self._path = self._held_as = now
        return self._path

    def names(self, folder: str = "") -> list[str]:
        with self._explained("list", folder):
            path = self._at(folder)
            return sorted(child.name for child in path.iterdir()) if path.exists() else []

    def read(self, name: str) -> bytes | None:
        with self._explained("read", name):
            try:
                return self._at(name).read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def make_folder(self, name: str) -> None:
        with self._explained("create", name):
            self._at(name).mkdir(parents=True, exist_ok=True)

    def write(self, name: str, data: bytes) -> None:
        with self._explained("write", name):
            draft = self._at(name + DRAFT)
            try:
                _write_through(draft, data)
            except OSError:
                with suppress(OSError):
                    draft.unlink()  # give a full disk its room back
                raise
            draft.replace(self._at(name))
            _sync(draft.parent)

    def append(self, name: str, data: bytes) -> None:
        path = self._at(name)
        with self._explained("write", name), _appending:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab", buffering=0) as file:
                size = file.tell()
                try:
                    while data:
                        data = data[file.write(data) :]
                except OSError:
                    file.truncate(size)  # or the next line would be joined to the torn one
                    raise

    def flush(self, name: str) -> None:
        with self._explained("write", name), suppress(FileNotFoundError):
            _sync(self._at(name))
            _sync(self._at(name).parent)

    def remove(self, name: str) -> None:
        with self._explained("remove", name):
            self._at(name).unlink(missing_ok=True)

    def write_folder(self, name: str, files: Mapping[str, bytes]) -> None:
        target, draft, replaced = self._at(name), self._at(name + DRAFT), self._at(name + REPLACED)
        with self._explained("write", name):
            shutil.rmtree(draft, ignore_errors=True)
            try:
                for file, data in files.items():
                    _write_through(draft / relative(file), data)
                for folder, _, _ in os.walk(draft):
                    _sync(Path(folder))
            except OSError:
                shutil.rmtree(draft, ignore_errors=True)
                raise
            if target.exists():
                shutil.rmtree(replaced, ignore_errors=True)
                target.rename(replaced)
            draft.rename(target)
            _sync(target.parent)
            shutil.rmtree(replaced, ignore_errors=True)

    def remove_folder(self, name: str) -> None:
        with self._explained("remove", name):
            shutil.rmtree(self._at(name + DRAFT), ignore_errors=True)
            shutil.rmtree(self._at(name).rename(self._at(name + DRAFT)))

    def recover(self, folder: str) -> None:
        for name in self.names(folder):
            path = self._at(f"{folder}/{name}")
            with self._explained("tidy", folder):
                if path.suffix == REPLACED and not path.with_suffix("").exists():
                    path.rename(path.with_suffix(""))
                elif path.suffix in (DRAFT, REPLACED):
                    shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Take a file lock. The system releases it when the process ends, so a crash leaves no stale lock."""
        self.make_folder("")
        with self._explained("write", LOCK):
            file = self._at(LOCK).open("a")
        with file:
            with self._explained("lock", ""):
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise StoreError(
                        f"Another run is writing to {self.path}. Stop it, or choose another run.dir."
                    ) from None
            held = os.open(self._path, os.O_RDONLY)
            self._held_as, self._held = _path_of(held), held
            try:
                yield
            finally:
                self._path, self._held = self.path, None
                os.close(held)

    def _at(self, name: str) -> Path:
        """A file's path. On Linux it goes through a locked folder's descriptor, so a rename mid-write is harmless."""
        by_descriptor = self._held is not None and sys.platform == "linux"
        return (Path(f"/proc/self/fd/{self._held}") if by_descriptor else self.path) / relative(name)

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = " Make room, then start again to resume." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            if self._held is not None and not os.fstat(self._held).st_nlink:
                remedy = " The run's folder was deleted, or moved to another disk."
            raise StoreError(f"Cannot {verb} {self.path / name}: {error.strerror or error}.{remedy}") from error


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
    return Path(os.readlink(f"/proc/self/fd/{descriptor}"))


def _write_through(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
