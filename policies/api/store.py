"""The store of API models' replies, with which a command that was stopped goes on and pays for no reply twice.

Games follow from their seeds and the replies, so the command simply plays them again from the start.
"""

import fcntl
import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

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


class ReplyStore:
    """A file with one reply on each line, which one process has open at a time. Any thread may call it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._answers: dict[str, Answer] = {}
        self._asked = Counter[str]()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b")
        except OSError as error:
            raise StoreError(f"Cannot keep replies in {path}: {error.strerror}. Set XDG_STATE_HOME.") from error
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
        self._file.seek(0)
        *lines, torn = self._file.read().split(b"\n")  # a process that is killed may leave half a line
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line)
                if row["format"] != FORMAT_VERSION:
                    raise StoreError(f"{self.path} has format {row['format']}, which needs another version of Détente.")
                reply = Reply(row["text"], row["is_cut"], row["is_past_reasoning"])
                self._answers[row["request"]] = Answer(reply, row["temperature"], row["usage"])
            except (ValueError, LookupError, TypeError):
                raise StoreError(f"Line {number} of {self.path} is damaged. Delete that line to go on.") from None
        self._file.truncate(self._file.tell() - len(torn))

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

    def put(self, key: str, answer: Answer) -> None:
        row = {"format": FORMAT_VERSION, "request": key, **answer.reply._asdict()}
        line = json.dumps(row | {"temperature": answer.temperature, "usage": answer.usage})
        with self._lock:
            try:
                self._file.write(f"{line}\n".encode())
                self._file.flush()
            except OSError as error:
                raise StoreError(f"Cannot keep a reply in {self.path}: {error.strerror}.") from error
            self._answers[key] = answer

    def close(self) -> None:
        with self._lock:
            self._file.close()
