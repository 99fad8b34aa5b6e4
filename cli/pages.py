"""Where `detente replay` and `detente report` write."""

from pathlib import Path

from ..envs.errors import InputError


def check_page(output: Path) -> None:
    if output.is_dir() or (output.is_file() and output.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{output} exists, and is not a page. Give -o a name that ends in .html.")


def write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give -o another place.") from None
