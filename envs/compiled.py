"""The `kernel` decorator: Numba, with a cache that depends on the source text and not on where it lies.

Numba's own cache sits beside the source and misses changes to a callee in another file. Ours lives in the user's
cache folder, so a read-only install and each temporary copy that `ray job submit` makes share one compilation.
"""

import ast
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def _cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or home / "detente") / "kernels"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        # Cached kernels are code, so a predictable folder under /tmp that others could write to will not do.
        return Path(tempfile.mkdtemp(prefix="detente-kernels-"))
    return folder


@functools.cache
def _digest(source: Path) -> str:
    """A hash of a module and of every module of ours that it imports."""
    text = source.read_text(encoding="utf-8")
    relative = [node for node in ast.parse(text).body if isinstance(node, ast.ImportFrom) and node.level]
    imported = [source.parents[node.level - 1] / f"{(node.module or '').replace('.', '/')}.py" for node in relative]
    parts = [text, *(_digest(path) for path in imported if path.exists())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


class SourceLocator(caching.InTreeCacheLocator):
    """Files a kernel under the hash of its sources."""

    def get_cache_path(self) -> str:
        return str(_cache_folder() / self.get_source_stamp())

    def get_source_stamp(self) -> str:
        return _digest(Path(self._py_file))


def kernel(function: F) -> F:
    """Compile a function on first use. It releases the GIL, so threads run it in parallel."""
    config: Any = numba.config
    others = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.SourceLocator"
    try:
        return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    finally:
        config.CACHE_LOCATOR_CLASSES = others


def inlined(function: F) -> F:
    """A plain Python function that kernels may call too. It is compiled into its callers and cannot allocate."""
    return cast(F, register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function))
