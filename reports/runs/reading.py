"""What a report reads from a run's folder. The run may be under way."""

import gzip
import itertools
import json
import logging
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import ValidationError

from ...conf.errors import ConfigError
from ...conf.game import RewardConfig
from ...conf.load import Settings
from ...conf.origin import Origin
from ...conf.schema import Config
from ...envs.errors import InputError
from ...envs.maps import load_map
from ...envs.rewards import outcome
from ...envs.saved.games import SavedGame, read_game
from ...league.evaluator import BEHAVIOUR, behaviour_stats, trained_members
from ...league.state import Snapshot
from ...policies.agents import DEFAULT_TEMPERATURE, MEMBERS, load_player
from ...store.documents import Document
from ...store.errors import DamageError, StoreError
from ...store.resuming import require_trusted
from ...store.run import CHAMPION, GAMES, MANIFEST, METRICS, RunFolder
from ...store.status import FINAL
from .shapes import Champion, Evaluation, Final, Portrait, SampleGroup, manifest_of, read_or_leave_out

MOST_REPLAYS = 12  # of each run
SAMPLE_GROUPS = "groups"  # the folder of a run that holds them
_MOST_GROUPS, _MOST_ROWS = 4, 512
_TOTALS, _CLOCKS = ("games", "decisions"), ("update", "seconds", "dollars")
_PER_GAME = ("outcome", "solo_rate")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    manifest: Document
    rows: list[Document]  # of metrics; in a long run each stands for several updates, as `thinned` says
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
    def par_score(self) -> float | None:
        """The score of a player that is the equal of its opponents. A team's depends on its powers."""
        env = self.manifest["config"]["env"]
        return None if env["teams"] else 1 / len(load_map(env["map"]).powers)

    @property
    def par_outcome(self) -> float:
        """The outcome of a game that ends with the centres shared evenly."""
        config = self.manifest["config"]
        game_map, reward = (
            load_map(config["env"]["map"]),
            RewardConfig.model_construct(**config["reward"] | {"jitter": 0}),
        )
        boards, centres = game_map.opening.copy(), np.flatnonzero(game_map.tables["is_centre"])
        boards["centre"][0, centres] = np.arange(len(centres)) % len(game_map.powers)
        return float(outcome(reward, game_map, boards).mean())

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
    if (manifest := manifest_of(folder)) is None:
        raise InputError(f"{folder.path} is not a run: it has no {MANIFEST}.")
    rows = thinned(checked_rows(folder))
    update = rows[-1]["update"] if rows else 0
    stats = read_or_leave_out(folder, BEHAVIOUR, Portrait)
    try:
        if not stats or stats["update"] != update:
            stats = _portrait(folder, manifest) if plays else None
    except (InputError, StoreError, ConfigError) as error:
        logger.warning("The report leaves out the openings and puzzles. %s", error)
        stats = None
    reports = (read_or_leave_out(folder, file, Evaluation) for file in _numbered(folder, "evals", update))
    evaluations = [one for one in reports if one and one["gate"]["candidate"] in one["snapshots"]]
    champion, final = read_or_leave_out(folder, CHAMPION, Champion), read_or_leave_out(folder, FINAL, Final)
    return Run(name, folder, manifest, rows, evaluations, champion, final, stats)


def _numbered(folder: RunFolder, subfolder: str, last_update: int) -> list[str]:
    """The documents that are named after an update, in order. Later ones are left from before a resume."""
    files = (file for file in folder.names(subfolder) if re.fullmatch(r"[0-9]{8}\.json", file))
    return [f"{subfolder}/{file}" for file in files if int(file[:8]) <= last_update]


def checked_rows(folder: RunFolder) -> Iterator[Document]:
    for row in folder.metric_rows():
        numbers = [row.get("update"), *(row.get(name, 0) for name in (*_TOTALS, *_CLOCKS))]
        if not all(map(_is_number, numbers)):
            raise DamageError(f"{folder.path / METRICS} is damaged: a row lacks its update, or its counts or times.")
        yield row


def thinned(rows: Iterable[Document]) -> list[Document]:
    """Merge neighbouring rows as they are read, so that a run of any length keeps fewer than `_MOST_ROWS`."""
    kept, size, unread = list[Document](), 1, iter(rows)
    while part := list(itertools.islice(unread, size)):
        kept.append(_merged(part))
        if len(kept) == _MOST_ROWS:
            kept, size = [_merged(kept[at : at + 2]) for at in range(0, _MOST_ROWS, 2)], 2 * size
    return kept


def _merged(rows: Sequence[Document]) -> Document:
    """The columns that reports show: the counts summed, the clocks at their last, and other numbers averaged."""
    games = [row.get("games", 0) for row in rows]
    merged: Document = _means(rows) | _means([{key: row.get(key) for key in _PER_GAME} for row in rows], games)
    merged |= {key: sum(row.get(key, 0) for row in rows) for key in _TOTALS}
    merged |= {key: rows[-1].get(key, 0) for key in _CLOCKS}
    by_opponent = [own if isinstance(own := row.get("outcome_by_opponent"), dict) else {} for row in rows]
    matrix = next((row["pairwise_kl"] for row in reversed(rows) if _is_square(row.get("pairwise_kl"))), None)
    return merged | {"outcome_by_opponent": _means(by_opponent, games), "pairwise_kl": matrix}


def _means(rows: Sequence[Document], weights: Sequence[float] = ()) -> dict[str, float]:
    found: dict[str, list[tuple[float, float]]] = {}
    for row, weight in zip(rows, weights or [1] * len(rows), strict=True):
        for key, value in row.items():
            if weight > 0 and _is_number(value):
                found.setdefault(key, []).append((value, weight))
    return {sys.intern(key): fmean(*zip(*pairs, strict=True)) for key, pairs in found.items()}


def _is_number(value: object) -> bool:
    return type(value) is float or type(value) is int


def _is_square(matrix: object) -> bool:
    return isinstance(matrix, list) and all(
        isinstance(row, list) and len(row) == len(matrix) and all(map(_is_number, row)) for row in matrix
    )


def sample_groups(run: Run) -> list[Document]:
    """A few of the groups that GRPO kept, from the first to the last."""
    files = _numbered(run.folder, SAMPLE_GROUPS, run.last.get("update", 0))
    chosen = np.linspace(0, len(files) - 1, min(len(files), _MOST_GROUPS)).round().astype(int)
    return list(filter(None, (read_or_leave_out(run.folder, files[number], SampleGroup) for number in chosen)))


def _portrait(folder: RunFolder, manifest: Document) -> Document | None:
    """Play a net's openings and puzzles. A language model is too slow, and plays them only when its run ends."""
    is_retired = manifest["config"]["algo"]["name"] == "search"  # its nets still play, but `Config` refuses it
    try:
        config = Config.model_validate(manifest["config"] | ({"algo": {"name": "ppo"}} if is_retired else {}))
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
