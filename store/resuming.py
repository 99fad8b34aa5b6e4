"""The settings with which a command starts a run, or goes on with the one in its `run.dir`."""

from collections.abc import Iterable, Sequence

from ..conf.api import is_api_model, parse_api_model, unmuted
from ..conf.errors import ConfigError
from ..conf.files import Files
from ..conf.load import Settings, load_settings
from ..conf.plugins import plugins_in, require_allowed
from ..conf.trees import Tree, assign, flatten
from .history import latest_settings
from .run import RunFolder


def folder_of(settings: Settings) -> str | None:
    folder = dict(flatten(settings.tree)).get("run.dir")
    return folder if isinstance(folder, str) else None


def settings_for(overrides: Sequence[str], files: Files) -> Settings:
    """A run that exists keeps its latest settings, except for those that the overrides change."""
    asked = load_settings(overrides, files)
    if (folder := folder_of(asked)) is None or (manifest := (run := RunFolder(folder)).manifest()) is None:
        return asked
    settings = load_settings(overrides, files, latest_settings(manifest, run))
    assign(settings.tree, {"run.dir": folder})
    require_trusted(settings, [asked.tree], run)
    return settings


def require_trusted(settings: Settings, asked: Iterable[Tree], source: object) -> None:
    """A folder may be somebody else's. It may run code, or send a key away, only if the user `asked` for it."""
    own = [value for tree in asked for _, value in flatten(tree)]
    config = settings.config()
    require_allowed([name for name in plugins_in(config) if name not in plugins_in(own)], source)
    for key, value in flatten(config.model_dump(mode="json", exclude={"run": {"dir", "notes"}})):
        if isinstance(value, str) and value not in own and is_api_model(name := unmuted(value)):
            model = parse_api_model(name)
            if model.url and model.key_env:
                raise ConfigError(
                    f"{source} would send your {model.key_env} to {model.url}. If you trust it, add '{key}={value}'."
                )
