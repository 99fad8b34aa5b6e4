"""The settings with which a command starts a run, or goes on with the one in its `run.dir`."""

import os
import shlex
from collections.abc import Iterable, Sequence

from ..conf.api import is_api_model, parse_api_model, unmuted
from ..conf.errors import ConfigError
from ..conf.files import Files
from ..conf.load import Settings, load_settings, users_own
from ..conf.plugins import plugins_in, require_allowed
from ..conf.trees import Tree, assign, flatten
from .history import latest_settings
from .run import RunFolder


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
