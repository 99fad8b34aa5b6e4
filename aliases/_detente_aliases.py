"""Keeps the names of Détente 0.1 importable: `import envs.board` gives the module `detente.envs.board` itself.

`detente_aliases.pth` imports this when Python starts. It claims a top-level name only when nothing else on the path
has it, so it never hides a user's own `conf` or `envs`. The tables are in `_detente_names`, and load on first use.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

PACKAGES = "conf envs store policies rollout learner league serving actors cluster benchmarks".split()  # noqa: SIM905


def _is_checkout(folder: str) -> bool:
    """Whether this is a checkout of Détente, whose folders have the old names but import only inside `detente`."""
    return all(os.path.isfile(os.path.join(folder, name)) for name in ("detente.py", "__init__.pyi"))


class _AliasLoader:
    def __init__(self, old: str) -> None:
        self._old = old

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """An import returns whatever this leaves in `sys.modules`."""
        from _detente_names import new_module

        sys.modules[module.__name__] = import_module(new_module(self._old))

    def get_code(self, name: str) -> CodeType:
        """`python -m` runs this code."""
        from _detente_names import new_program

        run = f"import runpy; runpy.run_module({new_program(self._old)!r}, run_name='__main__', alter_sys=True)"
        return compile(run, name, "exec")


class _LoaderWithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from _detente_names import add_old_names

        super().exec_module(module)
        add_old_names(module)


class _Finder:
    def __init__(self) -> None:
        self._is_used = False  # until then, `detente` has none of the old names

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if name in PACKAGES:
            return self._find_elsewhere(name) or self._alias(name, name)
        if top in PACKAGES and getattr(sys.modules.get(top), "__name__", "") == f"detente.{top}":
            return self._alias(name, name)
        if top == "detente" and rest and self._is_used:
            return self._find_with_old_names(name, rest, path)
        return None

    def _find_elsewhere(self, name: str) -> ModuleSpec | None:
        folders = [folder for folder in sys.path if not _is_checkout(folder)]
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, folders if finder is PathFinder else None)):
                return spec
        return None

    def _find_with_old_names(self, name: str, rest: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """`from league import pages` asks for `detente.reports.pages`, because that is the name of its package."""
        from _detente_names import new_module

        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _LoaderWithOldNames(name, spec.origin)
            return spec
        return self._alias(name, rest) if new_module(rest) != name else None

    def _alias(self, name: str, old: str) -> ModuleSpec | None:
        from importlib.util import find_spec

        from _detente_names import add_old_names, new_module

        if not self._is_used:
            self._is_used = True
            for module in [module for name, module in list(sys.modules.items()) if name.startswith("detente.")]:
                add_old_names(module)
        return ModuleSpec(name, _AliasLoader(old)) if find_spec(new_module(old)) else None  # type: ignore[arg-type]


sys.meta_path.insert(0, _Finder())
