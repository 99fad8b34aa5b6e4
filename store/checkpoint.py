"""A checkpoint: a folder of files, and `checkpoint.json` with the update, the state and every checksum."""

import hashlib
import json
from collections.abc import Mapping

from ..conf.defaults import completed
from . import documents
from .documents import Document
from .errors import DamageError, StoreError
from .locations import Location, folder_at

INDEX = "checkpoint.json"


class Checkpoint:
    def __init__(self, path: Location) -> None:
        self._folder = folder_at(path)
        self.path = self._folder.path
        index = documents.read(self._folder, INDEX, update=int, state=dict, state_sha256=str, sha256=dict)
        if index is None:
            raise DamageError(f"{self.path} is not a checkpoint: it has no {INDEX}.")
        self.update: int = index["update"]
        self.state: Document = index["state"]
        self._checksums: dict[str, str] = index["sha256"]
        if _state_checksum(self.update, self.state) != index["state_sha256"]:
            raise DamageError(f"{self.path / INDEX} is damaged: its state does not match its checksum.")
        if isinstance(self.state.get("policy"), dict):
            self.state["policy"] = completed({"policy": self.state["policy"]})["policy"]

    def files(self, prefix: str = "") -> dict[str, bytes]:
        """The files whose names start with `prefix`, by the rest of their names. A folder needs no closing `/`."""
        if any(name.startswith(f"{prefix}/") for name in self._checksums):
            prefix += "/"  # so that `members/1` does not also select `members/10`
        return {name.removeprefix(prefix): self._read(name) for name in self._checksums if name.startswith(prefix)}

    def verify(self) -> None:
        for name in self._checksums:
            self._read(name)

    def _read(self, name: str) -> bytes:
        data = self._folder.read(name)
        if data is None or hashlib.sha256(data).hexdigest() != self._checksums[name]:
            cause = "is missing" if data is None else "does not match its checksum"
            raise DamageError(f"The checkpoint {self.path} is damaged: {name} {cause}.")
        return data


def checkpoint_files(update: int, state: Document, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Everything that a checkpoint's folder holds, with the index last."""
    if INDEX in files:
        raise StoreError(f"{INDEX} is the checkpoint's own index, so no other file may have that name.")
    update, state = int(update), documents.plain(state)
    index = {
        "update": update,
        "state": state,
        "state_sha256": _state_checksum(update, state),
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
    }
    return {**files, INDEX: documents.encode(index)}


def _state_checksum(update: int, state: Document) -> str:
    return hashlib.sha256(json.dumps([update, state], sort_keys=True).encode()).hexdigest()
