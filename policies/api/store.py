"""The store of API models' replies, with which a command that was stopped goes on and pays for no reply twice.

Games follow from their seeds and the replies, so the command simply plays them again from the start.
"""

import fcntl
import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...envs.text.reasoning import Reply
from ...store.errors import StoreError

FORMAT_VERSION = 1


class Answer(NamedTuple):
    reply: Reply
    temperature: float | None  # that was sent
    usage: Mapping[str, int]  # of all the attempts that it took


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def default_path(name: str) -> Path:
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return home / "detente" / "replies" / f"{name}.jsonl"


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a store's rows, if it exists. Each is a reply, or else a `charge` against a cap on spending."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):  # a process that is killed may leave half a line
                return
            try:
                row = json.loads(line)
                if row["format"] != FORMAT_VERSION:
                    raise StoreError(f"{path} has format {row['format']}, which needs another version of Détente.")
                if not ("charge" in row or row.keys() >= {"request", "temperature", "usage", *Reply._fields}):
                    raise ValueError
            except (ValueError, LookupError, TypeError):
                raise StoreError(f"Line {number} of {path} is damaged. Delete that line to go on.") from None
            yield row


class ReplyStore:
    """A file with one row on each line, which one process has open at a time. Any thread may call it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self.charged = 0.0  # by the earlier processes
        self.cut_off: set[str] = set()  # the requests to which they discarded a reply
        self._answers: dict[str, Answer] = {}
        self._asked = Counter[str]()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b")
        except OSError as error:
            remedy = " Set XDG_STATE_HOME." if path.parent == default_path("").parent else ""
            raise StoreError(f"Cannot keep replies in {path}: {error.strerror}.{remedy}") from error
        try:
            self._load()
        except BaseException:
            self._file.close()
            raise

    def _load(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"The same command is running already, and keeps its replies in {self.path}.") from None
        for row in read_rows(self.path):
            if "charge" in row:
                self.charged += row["charge"]
            elif row.get("is_discarded"):
                self.cut_off.add(row["request"])
            else:
                reply = Reply(row["text"], row["is_cut"], row["is_past_reasoning"])
                self._answers[row["request"]] = Answer(reply, row["temperature"], row["usage"])
        self._file.seek(0)
        self._file.truncate(sum(len(line) for line in self._file if line.endswith(b"\n")))

    @property
    def count(self) -> int:
        return len(self._answers)

    def next_key(self, *request: object) -> str:
        """Name a request. One that is made again gets a new name, and so a reply of its own."""
        name = digest(*request)
        with self._lock:
            self._asked[name] += 1
            return f"{name}-{self._asked[name]}"

    def get(self, key: str) -> Answer | None:
        return self._answers.get(key)

    def put(self, key: str, answer: Answer, is_discarded: bool = False, **details: object) -> None:
        """Keep an answer, with `details` for people to read. One that was discarded is never given back."""
        row = {"request": key, **details, **answer.reply._asdict(), "is_discarded": is_discarded}
        self._append(row | {"temperature": answer.temperature, "usage": answer.usage})
        if not is_discarded:
            self._answers[key] = answer

    def charge(self, amount: float) -> None:
        if amount:
            self._append({"charge": amount})

    def _append(self, row: Mapping[str, object]) -> None:
        line = json.dumps({"format": FORMAT_VERSION, **row})
        with self._lock:
            try:
                self._file.write(f"{line}\n".encode())
                self._file.flush()
            except OSError as error:
                raise StoreError(f"Cannot keep a reply in {self.path}: {error.strerror}.") from error

    def close(self) -> None:
        with self._lock:
            self._file.close()
