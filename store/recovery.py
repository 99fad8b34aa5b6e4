"""What a run checks before it trusts its folder: that its checkpoints are there, and that its champion can be read."""

import logging
import re

from .checkpoint import Checkpoint
from .documents import Document
from .errors import DamageError, StoreError
from .run import CHAMPION, CHECKPOINTS, LOGS, RunFolder

DRIVER_LOG = "driver.jsonl"

logger = logging.getLogger(__name__)


def checkpoint_to_resume(run: RunFolder) -> Checkpoint | None:
    """The newest intact checkpoint, or None for a run that never wrote one. A run that has lost them is refused."""
    checkpoint = run.latest_checkpoint()
    if checkpoint is None and _has_had_a_checkpoint(run):
        raise StoreError(
            f"Cannot resume {run.path}: its checkpoints are gone, and it would start again from update 0. Nothing has "
            f"been changed. Restore {run.path / CHECKPOINTS}, or choose a new run.dir."
        )
    return checkpoint


def mend_champion(run: RunFolder, known: Document | None) -> None:
    """If the champion cannot be read, warn, and fall back to the `known` one or else the latest checkpoint."""
    try:
        if champion := run.champion():
            _verify(run, champion)
        return
    except DamageError as error:
        damage = error
    run.set_aside(CHAMPION)
    if known and _is_intact(run, known):
        run.set_champion(known | {"reason": "restored from the last checkpoint"})
        logger.warning("%s The champion is now %s of update %d.", damage, known["member"], known["update"])
    else:
        logger.warning("%s The latest checkpoint stands for the run until another champion is promoted.", damage)


def _verify(run: RunFolder, champion: Document) -> None:
    checkpoint = Checkpoint(run.checkpoint_path(champion["update"]))
    if not checkpoint.files(f"members/{champion['member']}/"):
        raise DamageError(f"{run.path / CHAMPION} is damaged: {checkpoint.path} has no {champion['member']!r}.")


def _is_intact(run: RunFolder, champion: Document) -> bool:
    try:
        _verify(run, champion)
    except DamageError:
        return False
    return True


def _has_had_a_checkpoint(run: RunFolder) -> bool:
    """Users delete logs and evaluations too, so any one sign is enough."""
    every = (run.manifest() or {"config": {}})["config"].get("run", {}).get("checkpoint_every")
    log = run.read_bytes(f"{LOGS}/{DRIVER_LOG}") or b""
    return bool(
        re.search(rb'"event": "(checkpoint|stop)"', log)
        or any(re.fullmatch(r"([0-9]{8}|final)\.json", name) for name in run.names("evals"))
        or (every and any(row.get("update", 0) > every for row in run.metrics()))
    )
