"""All of the store's file access. A write is whole or absent, whenever the process or the machine stops."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from store.errors import StoreError

DRAFT = ".draft"  # ends the name of what is being written or deleted
REPLACED = ".replaced"  # ends the name of a folder while its successor moves in
LOCK = ".lock"


class Disk:
    """A folder whose files are known by relative names with `/` in them."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        if "://" in text or text.startswith("s3:/"):
            raise StoreError(f"{text} is not on a local disk, and S3 is not supported yet. Give the path of a folder.")
        if not text or "\0" in text:
            raise StoreError(f"{text!r} is not the path of a folder.")
        self.path = Path(os.path.abspath(os.path.expanduser(text)))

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
            _write_through(draft, data)
            draft.replace(self._at(name))
            _sync(draft.parent)

    def append(self, name: str, data: bytes) -> None:
        with self._explained("write", name), self._at(name).open("ab") as file:
            file.write(data)

    def write_folder(self, name: str, files: Mapping[str, bytes]) -> None:
        target, draft, replaced = self._at(name), self._at(name + DRAFT), self._at(name + REPLACED)
        with self._explained("write", name):
            shutil.rmtree(draft, ignore_errors=True)
            for file, data in files.items():
                _write_through(draft / _relative(file), data)
            for folder, _, _ in os.walk(draft):
                _sync(Path(folder))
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
        """Undo the writes of subfolders that were cut short."""
        for name in self.names(folder):
            path = self._at(f"{folder}/{name}")
            with self._explained("tidy", folder):
                if path.suffix == REPLACED and not path.with_suffix("").exists():
                    path.rename(path.with_suffix(""))
                elif path.suffix in (DRAFT, REPLACED):
                    shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system releases it when the process ends, so a crash leaves no stale lock."""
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
            yield

    def _at(self, name: str) -> Path:
        return self.path / _relative(name)

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot {verb} {self._at(name)}: {error.strerror or error}.") from error


def _relative(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise StoreError(f"{name!r} does not name a file inside the folder.")
    return path


def _write_through(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
