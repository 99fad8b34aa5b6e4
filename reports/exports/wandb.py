"""Weights & Biases. A resumed run goes on in the same W&B run."""

import hashlib
import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ...conf.schema import Config
from ...envs.errors import InputError
from ...store.documents import Document
from ...store.run import LOGS, RunFolder
from .tensorboard import scalars


def require_wandb(config: Config) -> None:
    if config.export.wandb_project and importlib.util.find_spec("wandb") is None:
        raise InputError('export.wandb_project needs wandb, which is not installed. Run `pip install ".[wandb]"`.')


class Wandb:
    def __init__(self, config: Config, run: RunFolder) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._html, created = wandb.Html, (run.manifest() or {})["created"]
        try:
            self._run = wandb.init(
                project=config.export.wandb_project,
                name=run.path.name,
                group=config.export.wandb_group,
                id=hashlib.sha256(os.fsencode(f"{run.path} {created}")).hexdigest()[:16],
                resume="allow",
                config=config.model_dump(mode="json"),
                allow_val_change=True,  # a resume may change settings
                dir=run.path / LOGS if isinstance(run.path, Path) else None,
                settings=wandb.Settings(console="off", quiet=True),
            )
        except wandb.Error as error:
            raise InputError(
                f"Cannot start Weights & Biases: {str(error).rstrip('.')}. Set WANDB_API_KEY, or WANDB_MODE=offline."
            ) from None
        self._run.define_metric("*", step_metric="update")  # its own step may not go back, as a resume does

    def add(self, row: Document) -> None:
        self._run.log(scalars(row))

    def add_pages(self, pages: Mapping[str, bytes]) -> None:
        by_name = {str(PurePosixPath(name).with_suffix("")): page.decode() for name, page in pages.items()}
        self._run.log({name: self._html(page, inject=False, data_is_not_path=True) for name, page in by_name.items()})

    def finish(self, *, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))
