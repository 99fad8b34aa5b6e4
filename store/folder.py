"""The `Folder` interface that a disk and S3 both implement, and the path of a place on S3."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

from .errors import StoreError

DRAFT = ".draft"  # ends the name of what is being written or deleted
REPLACED = ".replaced"  # ends the name of a folder while its successor moves in
LOCK = ".lock"


@dataclass(frozen=True)
class S3Path:
    """A place on S3. It is not `os.PathLike`, so that it cannot be opened as a local file by mistake."""

    bucket: str
    key: str = ""  # with no `/` at either end

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, "/".join(filter(None, [self.key, *relative(name).parts])))

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])


class Folder(Protocol):
    """Files known by relative names with `/` in them. A write is whole or absent, whenever the process stops."""

    @property
    def path(self) -> Path | S3Path: ...

    def names(self, folder: str = "") -> list[str]:
        """The sorted names of the files and folders directly inside a folder."""

    def read(self, name: str) -> bytes | None:
        """A file's bytes, or None only if the store says that there is no such file."""

    def make_folder(self, name: str) -> None: ...

    def write(self, name: str, data: bytes) -> None: ...

    def append(self, name: str, data: bytes) -> None:
        """Add to a file, from any thread. The data is durable once `flush` returns."""

    def flush(self, name: str) -> None: ...

    def remove(self, name: str) -> None: ...

    def write_folder(self, name: str, files: Mapping[str, bytes]) -> None:
        """A folder of that name is replaced, and outlives a write that is cut short."""

    def remove_folder(self, name: str) -> None: ...

    def recover(self, folder: str) -> None:
        """Undo the writes of subfolders that were cut short."""

    def lock(self) -> AbstractContextManager[None]:
        """Hold the folder as its only writer, or raise StoreError if another has it."""


def relative(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise StoreError(f"{name!r} does not name a file inside the folder.")
    return path
