"""Copies of a run's metrics for other tools: Parquet, TensorBoard and, when asked, Weights & Biases.

`metrics.jsonl` is the record. The first two are made anew from it, so a resume doubles no row.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from ...conf.schema import Config
from ...store.documents import Document, plain
from ...store.errors import StoreError
from ...store.run import RunFolder
from . import tensorboard
from .parquet import write_parquet
from .wandb import Wandb


class Exports:
    def __init__(self, config: Config, run: RunFolder) -> None:
        self._run = run
        self._wandb = Wandb(config, run) if config.export.wandb_project else None
        tensorboard.rewrite(run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self._wandb:
            self._wandb.finish(failed=kind is not None)
        with suppress(*([StoreError] if kind else [])):  # a failure to write must not hide the first error
            write_parquet(self._run)

    def add(self, row: Document) -> None:
        tensorboard.append(self._run, plain(row))
        if self._wandb:
            self._wandb.add(plain(row))

    def add_pages(self, pages: Mapping[str, bytes]) -> None:
        if self._wandb:
            self._wandb.add_pages(pages)
