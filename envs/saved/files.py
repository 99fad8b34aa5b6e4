"""Reads the games in a file one at a time, as JSON documents, whatever its format, packing and encoding."""

import functools
import gzip
import io
import json
import lzma
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import charset_normalizer

from ..errors import InputError
from . import droidippy
from . import text as pasted

MAX_FILE_CHARACTERS = 16 << 30  # after unpacking
MAX_DOCUMENT_CHARACTERS = 256 << 20
MAX_DOCUMENT_ITEMS = 10_000_000  # commas and opening brackets: each becomes an object in memory
MAX_DEPTH = 64

_SUFFIXES = tuple(kind + packed for kind in (".json", ".jsonl") for packed in ("", ".gz"))
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]
_GZIP_MAGIC, _XZ_MAGIC = b"\x1f\x8b", b"\xfd7zXZ\x00"
_TAR_MAGIC, _TAR_MAGIC_AT = b"ustar", 257
_START = 512  # the bytes that tell a file's format
_TEXT_START = 1 << 16  # a pasted page may have a menu and an index above its orders
_JSON_START = re.compile(r'[\s\ufeff]*(?:[{"]|\[\s*(?:[\[\]{"]|$))')
_BETWEEN = re.compile(r"[\s\ufeff]*")  # `cat` leaves each file's byte-order mark in place
_TOO_DEEP = f"its JSON is nested more than {MAX_DEPTH} levels deep, which no saved game is."


def game_files(path: Path) -> list[Path]:
    """A file itself, or the JSON files and the games as text in and below a folder, apart from hidden ones."""
    if not os.path.isdir(path):
        return [path]
    shown = (one for one in path.rglob("*") if not _is_hidden(one.relative_to(path)) and not one.is_dir())
    if files := sorted(filter(_is_game_file, shown)):
        return files
    raise InputError(f"The folder {path} has no file that ends in {', '.join(_SUFFIXES)}, and no game as text.")


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") and part != ".." for part in path.parts)


def _is_game_file(path: Path) -> bool:
    """A text file counts only if it begins like a game, because people keep notes and logs beside their games."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return path.name.lower().endswith(_SUFFIXES)
    try:
        with path.open("rb") as file:
            start = _decode(file.read(_TEXT_START))
        return droidippy.is_record(start[:_START]) or pasted.is_history(start)
    except OSError:  # reading its games will report the cause
        return True


def _decode(data: bytes) -> str:
    return str(charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best())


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


def _excess(data: bytes) -> str | None:
    """Return which limit the data is over, or None if it may be parsed at once."""
    if len(data) > MAX_DOCUMENT_CHARACTERS:
        return f"is larger than {MAX_DOCUMENT_CHARACTERS >> 20} MiB"
    if sum(map(data.count, (b",", b"[", b"{"))) > MAX_DOCUMENT_ITEMS:
        return f"has more than {MAX_DOCUMENT_ITEMS:,} JSON items"
    return None


def _parse(data: bytes) -> Iterator[Any]:
    text, end = _decode(data), 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        document, end = parse_json(text, start)
        yield document


def _read_json(stream: Any) -> Iterator[Any]:
    """Yield a stream's documents. Within the limits of one game any layout will do, and beyond them one to a line."""
    read_line = functools.partial(stream.readline, MAX_DOCUMENT_CHARACTERS + 1)
    head, size = stream.read(MAX_DOCUMENT_CHARACTERS) + read_line(), 0
    large = _excess(head)
    for lines_before, piece in enumerate(chain(io.BytesIO(head) if large else [head], iter(read_line, b""))):
        if (size := size + len(piece)) > MAX_FILE_CHARACTERS:
            raise InputError(f"it is larger than {MAX_FILE_CHARACTERS >> 30} GiB. Split it.")
        if excess := _excess(piece):
            raise InputError(f"one line {excess}. Save one game to a line.")
        try:
            yield from _parse(piece)
        except json.JSONDecodeError as error:
            line = lines_before + 1 if large else error.lineno
            hint = "It may have been cut short." if error.pos else "Is it a saved game?"
            hint = f"It {large}, so it must have one game to a line." if large else hint
            raise InputError(f"it is not valid JSON at line {line} ({error.msg}). {hint}") from None


def _read_record(stream: Any, saved_game: Callable[[str], dict[str, Any]] = droidippy.saved_game) -> dict[str, Any]:
    if excess := _excess(data := stream.read(MAX_DOCUMENT_CHARACTERS + 1)):
        raise InputError(f"it {excess}, which no game as text is.")
    return saved_game(_decode(data))


def _read_archive(stream: Any) -> Iterator[dict[str, Any]]:
    """Yield the Droidippy records of a tar archive in its own order. Nothing is unpacked to the disk."""
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            if member.offset_data + member.size > MAX_FILE_CHARACTERS:
                raise InputError(f"it is larger than {MAX_FILE_CHARACTERS >> 30} GiB. Split it.")
            if member.isfile() and member.name.lower().endswith(".txt") and not _is_hidden(Path(member.name)):
                try:
                    yield _read_record(archive.extractfile(member))
                except InputError as error:
                    raise InputError(f"{member.name[:200]!r}: {error}") from None
    # `tarfile` takes a damaged header for the end. Reading on shows that, and also tests the packing's checksum.
    if stream.read(MAX_DOCUMENT_CHARACTERS).strip(b"\0"):
        raise tarfile.ReadError("a file's header cannot be read")


def documents(path: Path) -> Iterator[Any]:
    """Yield each JSON document in a file. The message of an InputError is written to follow the file's name."""
    packing = "tar"
    try:
        with path.open("rb", buffering=_TEXT_START) as file:
            stream: Any = file
            if stream.peek(_START).startswith(_GZIP_MAGIC):
                packing, stream = "gzip", gzip.GzipFile(fileobj=file)
            elif stream.peek(_START).startswith(_XZ_MAGIC):
                packing, stream = "xz", lzma.LZMAFile(file)  # noqa: SIM115  it holds nothing open but `file`
            start = stream.peek(_START)[:_START]
            if start.startswith(_TAR_MAGIC, _TAR_MAGIC_AT):
                yield from _read_archive(stream)
            elif droidippy.is_record(first := _decode(start)):
                yield _read_record(stream)
            elif not _JSON_START.match(first) and pasted.has_game_words(_decode(stream.peek(_TEXT_START))):
                yield _read_record(stream, pasted.saved_game)
            else:
                yield from _read_json(stream)
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError) as error:
        raise InputError(f"its {packing} data is damaged ({error}). Fetch or pack it again.") from None
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror or error}).") from None
