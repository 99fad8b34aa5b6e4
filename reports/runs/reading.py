"""What a report reads from a run's folder. The run may be under way."""

import gzip
import json
import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from ...conf.errors import ConfigError
from ...conf.load import Settings
from ...conf.origin import Origin
from ...conf.schema import Config
from ...envs.errors import InputError
from ...envs.saved.games import SavedGame, read_game
from ...league.evaluator import BEHAVIOUR, behaviour_stats, trained_members
from ...league.state import Snapshot
from ...policies.agents import DEFAULT_TEMPERATURE, MEMBERS, load_player
from ...store.documents import Document
from ...store.errors import StoreError
from ...store.resuming import require_trusted
from ...store.run import GAMES, MANIFEST, RunFolder
from ...store.status import FINAL, evaluations_of, read_if_intact

MOST_REPLAYS = 12  # of each run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    manifest: Document
    rows: list[Document]
    evaluations: list[Document]
    champion: Document | None
    final: Document | None
    portrait: Document | None  # the openings and puzzle results, from `behaviour_stats`

    @property
    def last(self) -> Document:
        return self.rows[-1] if self.rows else {}

    @property
    def has_press(self) -> bool:
        return bool(self.manifest["config"]["env"]["press_rounds"])

    @property
    def closing(self) -> dict[str, Any]:
        """The closing games by opponent, unless the run has gone on since."""
        return self.final["results"] if self.final and self.final["update"] == self.last.get("update") else {}

    @property
    def results(self) -> tuple[str, dict[str, Any]]:
        """A snapshot and its results by opponent: the closing games, or else the champion's or the last candidate's."""
        if self.final and self.closing:
            return self.final["agent"], self.closing
        if not self.evaluations:
            return "", {}
        rated = {name: one["results"] for report in self.evaluations for name, one in report["snapshots"].items()}
        name = self.champion and Snapshot.model_validate(self.champion).name
        name = name if name in rated else self.evaluations[-1]["gate"]["candidate"]
        return str(name), rated[name]


def read_run(folder: RunFolder, name: str, *, plays: bool = True) -> Run:
    """With `plays`, a net that has no openings and puzzles for its last update plays them now."""
    if (manifest := folder.manifest()) is None:
        raise InputError(f"{folder.path} is not a run: it has no {MANIFEST}.")
    rows = folder.metrics()
    update = rows[-1]["update"] if rows else 0
    stats = read_if_intact(folder, BEHAVIOUR)
    try:
        if not stats or stats["update"] != update:
            stats = _portrait(folder, manifest) if plays else None
    except (InputError, StoreError, ConfigError) as error:
        logger.warning("The report leaves out the openings and puzzles. %s", error)
        stats = None
    final = read_if_intact(folder, FINAL)
    return Run(name, folder, manifest, rows, evaluations_of(folder, update), folder.champion(), final, stats)


def _portrait(folder: RunFolder, manifest: Document) -> Document | None:
    """Play a net's openings and puzzles. A language model is too slow, and plays them only when its run ends."""
    try:
        config = Config.model_validate(manifest["config"])
    except ValidationError:
        return None
    if config.policy.is_served or not (checkpoint := folder.latest_checkpoint()):
        return None
    if config.env.teams:  # its games would load `league.rivals`, and the folder may be somebody else's
        require_trusted(Settings(manifest["config"], Origin()), [], folder)
    members = trained_members(config, checkpoint.update)
    agent = Snapshot.model_validate(
        folder.champion() or {"member": checkpoint.state["lead"], "update": checkpoint.update}
    )
    places = {one.name: folder.checkpoint_path(one.update) / MEMBERS / one.member for one in (agent, *members)}
    stats = behaviour_stats(
        config, agent.name, [one.name for one in members], lambda name: load_player(str(places[name]))
    )
    return {"update": checkpoint.update, "temperature": DEFAULT_TEMPERATURE, **stats}


def saved_games(run: Run) -> Iterator[tuple[str, Document, SavedGame]]:
    """Yield a few games from across the run, newest first, each as its name, its JSON and the parsed game."""
    files = [file for file in run.folder.names(GAMES) if file.endswith(".json.gz")]
    for number in np.linspace(len(files) - 1, 0, min(len(files), MOST_REPLAYS)).round().astype(int):
        path = f"{GAMES}/{files[number]}"
        try:
            document = json.loads(gzip.decompress(run.folder.read_bytes(path) or b""))
            yield files[number].removesuffix(".json.gz"), document, read_game(document, path)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            logger.warning("The report leaves out %s: %s", run.folder.path / path, error)
