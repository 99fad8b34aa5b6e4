"""Where `detente replay` and `detente report` write. Only a name given with -o replaces a page of something else."""

import hashlib
import itertools
from pathlib import Path

from ..envs.errors import InputError

_SIGNATURE = b"\n<!-- subject "


def signature(subject: bytes) -> bytes:
    """The last line of a page that was named by default, which tells what the page is of."""
    return _SIGNATURE + f"{hashlib.sha256(subject).hexdigest()} -->".encode()


def is_signed(page: Path) -> bool:
    return page.is_file() and _SIGNATURE in page.read_bytes()[-len(signature(b"")) :]


def default_page(stem: str, signed: bytes) -> Path:
    """The first of STEM.html, STEM-2.html and so on that is free, or that holds a page with this signature."""
    pages = (Path(f"{stem}-{number}.html" if number > 1 else f"{stem}.html") for number in itertools.count(1))
    return next(page for page in pages if not page.exists() or (is_signed(page) and page.read_bytes().endswith(signed)))


def check_page(output: Path) -> None:
    if output.is_dir() or (output.is_file() and output.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{output} exists, and is not a page. Give -o a name that ends in .html.")


def write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give -o another place.") from None
