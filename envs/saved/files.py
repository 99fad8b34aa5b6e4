"""The JSON documents in a file, one at a time, however it was saved: gzipped, appended to, in UTF-16, with a BOM."""

import codecs
import contextlib
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from ..errors import InputError

MAX_FILE_CHARACTERS = 16 << 30  # after unpacking
MAX_DOCUMENT_CHARACTERS = 256 << 20
MAX_DOCUMENT_ITEMS = 10_000_000  # commas and opening brackets: each becomes an object in memory
MAX_DEPTH = 64

_SUFFIXES = tuple(kind + packed for kind in (".json", ".jsonl") for packed in ("", ".gz"))
_BLOCK = 1 << 20
_LONGEST_TOKEN = 16  # a syntax error this near the end of a block may be no more than the block's end
_GZIP_MAGIC = b"\x1f\x8b"
_BETWEEN = re.compile(r"[\s\ufeff]*")  # `cat` leaves each file's byte-order mark in place
_TOO_DEEP = f"its JSON is nested more than {MAX_DEPTH} levels deep, which no saved game is."


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error("detente-cp1252", _as_windows_text)


def game_files(path: Path) -> list[Path]:
    """A file itself, or the JSON files in and below a folder, apart from hidden ones."""
    if not os.path.isdir(path):
        return [path]
    shown = (one for one in path.rglob("*") if not any(part.startswith(".") for part in one.relative_to(path).parts))
    if files := sorted(one for one in shown if one.name.lower().endswith(_SUFFIXES) and not one.is_dir()):
        return files
    raise InputError(f"The folder {path} has no file that ends in {', '.join(_SUFFIXES)}.")


@contextlib.contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as raw:
            data: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            yield io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "detente-cp1252")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"its gzip data is damaged ({error}). Fetch or pack it again.") from None
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror}).") from None


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [item for item in level if type(item) is dict or type(item) is list]
        if not level:
            return
        level = [inner for item in level for inner in (item.values() if type(item) is dict else item)]
    raise InputError(_TOO_DEEP)


def parse_json(text: str, start: int = 0) -> tuple[Any, int]:
    """The document at `start` and where it ends. Raises JSONDecodeError for bad syntax, and InputError otherwise."""
    try:
        document, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise InputError("it holds a number of thousands of digits, which no saved game does.") from None
    _check_depth(document)
    return document, end


def _read_on(stream: TextIO, unfinished: str) -> str:
    """More text for an unfinished document. Blocks double, so that its parsing starts afresh only a few times."""
    if len(unfinished) >= MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"one game is larger than {MAX_DOCUMENT_CHARACTERS >> 20} MiB. Save one game to a line.")
    more = stream.read(min(max(_BLOCK, len(unfinished)), MAX_DOCUMENT_CHARACTERS - len(unfinished)))
    if sum(text.count(mark) for text in (unfinished, more) for mark in ",[{") > MAX_DOCUMENT_ITEMS:
        raise InputError(f"one game has more than {MAX_DOCUMENT_ITEMS:,} JSON items. Save one game to a line.")
    return more


def documents(path: Path) -> Iterator[Any]:
    """Raises InputError with a cause that follows the file's name."""
    with _open_text(path) as stream:
        text, end, lines_before, size = "", 0, 0, 0
        while True:
            start = _BETWEEN.match(text, end).end()  # type: ignore[union-attr]
            try:
                document, end = parse_json(text, start)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated string")
                more = _read_on(stream, text[end:]) if cut_short else ""
                if not more and start == len(text):
                    return
                if not more:
                    hint = "It may have been cut short." if cut_short else "Is it a saved game?"
                    where = f"line {lines_before + error.lineno}"
                    raise InputError(f"it is not valid JSON at {where} ({error.msg}). {hint}") from None
                lines_before, size = lines_before + text.count("\n", 0, end), size + len(more)
                text, end = text[end:] + more, 0
                if size > MAX_FILE_CHARACTERS:
                    raise InputError(f"it is larger than {MAX_FILE_CHARACTERS >> 30} GiB. Split it.") from None
            else:
                yield document
