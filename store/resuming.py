"""Starting or resuming a run: the settings that a command gives it, and the checks before it trusts its folder."""

import logging
import os
import re
import shlex
from collections.abc import Iterable, Sequence

from ..conf.api import is_api_model, parse_api_model, unmuted
from ..conf.errors import ConfigError
from ..conf.files import Files
from ..conf.load import Settings, load_settings, users_own
from ..conf.plugins import plugins_in, require_allowed
from ..conf.trees import Tree, assign, flatten
from .checkpoint import Checkpoint
from .documents import Document
from .errors import DamageError, StoreError
from .history import latest_settings
from .run import CHAMPION, CHECKPOINTS, LOGS, RunFolder

DRIVER_LOG = "driver.jsonl"

logger = logging.getLogger(__name__)


def folder_of(settings: Settings) -> str | None:
    folder = dict(flatten(settings.tree)).get("run.dir")
    return folder if isinstance(folder, str) else None


def settings_for(overrides: Sequence[str], files: Files) -> Settings:
    """A run that exists keeps its latest settings, except for those that the overrides change."""
    settings = load_settings(overrides, files)
    source: object = "A preset from a run's or a sweep's folder"
    if (folder := folder_of(settings)) is not None and (manifest := (run := RunFolder(folder)).manifest()):
        settings, source = load_settings(overrides, files, latest_settings(manifest, run)), run
        assign(settings.tree, {"run.dir": folder})
    require_trusted(settings, [users_own(overrides, files)], source)
    return settings


def require_trusted(settings: Settings, asked: Iterable[Tree], source: object) -> None:
    """A folder may be somebody else's. It may run code, or choose a secret to send, only if the user `asked` for it."""
    own = [value for tree in asked for value in tree.values()]
    config = settings.config()
    require_allowed([name for name in plugins_in(config) if name not in plugins_in(own)], source)
    for key, value in flatten(config.model_dump(mode="json", exclude={"run": {"dir", "notes"}})):
        if isinstance(value, str) and value not in own and (sent := _secret_sent(key, value)):
            raise ConfigError(f"{source} would send your {sent}. If you trust it, add {shlex.quote(f'{key}={value}')}.")


def _secret_sent(key: str, value: str) -> str | None:
    """The environment variable that a setting would send, and where to. A provider's usual key goes only to it."""
    if is_api_model(name := unmuted(value)) and (model := parse_api_model(name)).key_env:
        return f"{model.key_env} to {model.url or model.provider}"
    if key == "monitor.traces_url":  # OpenTelemetry sends these headers, which hold a collector's key, to any address
        for variable in filter(os.environ.get, ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")):
            return f"{variable} to {value}"
    return None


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
    """Whether the log, the evaluations or the metrics show a checkpoint. Users may have deleted any of them."""
    every = (run.manifest() or {"config": {}})["config"].get("run", {}).get("checkpoint_every")
    log = run.read_bytes(f"{LOGS}/{DRIVER_LOG}") or b""
    return bool(
        re.search(rb'"event": "(checkpoint|stop)"', log)
        or any(re.fullmatch(r"([0-9]{8}|final)\.json", name) for name in run.names("evals"))
        or (every and any(row.get("update", 0) > every for row in run.metrics()))
    )
