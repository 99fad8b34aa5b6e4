"""A run's whole state, and its place in a checkpoint's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter
from safetensors.numpy import load, save

from ...conf.schema import Config
from ...envs.board import BOARD, Array, empty_boards
from ...envs.press.parley import Parley
from ...envs.press.phase import new_parleys
from ...league.state import League
from ...policies.agents import MEMBERS
from ...policies.base import Weights
from ...policies.kinds import from_files, to_files
from ...rollout.games import GameBatch
from ...store.checkpoint import Checkpoint

_SNAPSHOTS, _OPTIMISER, _GAMES = "snapshots", "optimiser.safetensors", "games.safetensors"
_BATCH_ARRAYS = ("seeds", "started", "seat")
_BOARD_FIELDS = BOARD.names or ()
_PARLEYS = TypeAdapter(dict[int, Parley])


@dataclass
class RunState:
    """All that a resume needs. It has no generator, because every draw derives from the seed and a counter."""

    update: int = 0
    seconds: float = 0  # of training
    league: League = field(default_factory=League)
    games: Mapping[int, Mapping[str, GameBatch]] = field(default_factory=dict)  # by slot, then by member
    members: dict[str, Weights] = field(default_factory=dict)
    snapshots: dict[str, Weights] = field(default_factory=dict)
    optimiser: Mapping[str, Array] = field(default_factory=dict)
    dollars: float = 0
    restarts: int = 0  # of actors
    warm_start: Sequence[float] = ()  # the loss of each step so far, while a warm start is unfinished


def _lead_member(config: Config, league: League, update: int) -> str:
    """The member that stands for a checkpoint."""
    training = config.stage_at(update - 1).members
    return league.lead if league.lead in training else training[0]


def pack(config: Config, state: RunState) -> tuple[dict[str, Any], dict[str, bytes]]:
    """A checkpoint's JSON state and its files."""
    games = {f"{actor}/{member}": batch for actor, own in state.games.items() for member, batch in own.items()}
    columns: dict[str, Array] = {}
    for key, batch in games.items():
        columns |= {f"{key}/{name}": getattr(batch, name) for name in _BATCH_ARRAYS}
        columns |= {f"{key}/boards/{name}": batch.boards[name].copy() for name in _BOARD_FIELDS}
    files = {_OPTIMISER: save(dict(state.optimiser)), _GAMES: save(columns)}
    for folder, by_name in ((MEMBERS, state.members), (_SNAPSHOTS, state.snapshots)):
        for name, weights in by_name.items():
            files |= {f"{folder}/{name}/{file}": data for file, data in to_files(config.policy, weights).items()}
    document = {
        "policy": config.policy.model_dump(mode="json"),
        # A run that names this checkpoint as its `algo.value` reads these.
        "config": config.model_dump(mode="json", include={"reward": True, "algo": {"name"}}),
        "lead": _lead_member(config, state.league, state.update),
        "seconds": state.seconds,
        "dollars": state.dollars,
        "restarts": state.restarts,
        "warm_start": list(state.warm_start),
        "league": state.league.model_dump(mode="json"),
        "tables": {key: _batch_document(batch) for key, batch in games.items()},
    }
    return document, files


def unpack(config: Config, checkpoint: Checkpoint) -> RunState:
    document, league = checkpoint.state, League.model_validate(checkpoint.state["league"])

    def weights(folder: str, name: str) -> Weights:
        return from_files(config.policy, checkpoint.files(f"{folder}/{name}/"))

    def arrays(file: str) -> dict[str, Array]:
        return load(checkpoint.files(file)[""])

    columns, games = arrays(_GAMES), dict[int, dict[str, GameBatch]]()
    for key, batch in document["tables"].items():
        actor, member = key.split("/")
        games.setdefault(int(actor), {})[member] = _batch(key, batch, columns)
    return RunState(
        update=checkpoint.update,
        seconds=document["seconds"],
        league=league,
        games=games,
        members={member: weights(MEMBERS, member) for member in config.members},
        snapshots={name: weights(_SNAPSHOTS, name) for name in league.snapshots()},
        optimiser=arrays(_OPTIMISER),
        dollars=document["dollars"],
        restarts=document["restarts"],
        warm_start=document.get("warm_start", ()),
    )


def _batch_document(batch: GameBatch) -> dict[str, Any]:
    without_history = (replace(parley, history=None) for parley in batch.parleys)
    press = {slot: parley for slot, parley in enumerate(without_history) if parley != Parley()}
    return {"map": batch.map_name, "opponent": batch.opponent, "press": _PARLEYS.dump_python(press, mode="json")}


def _batch(key: str, document: Mapping[str, Any], columns: Mapping[str, Array]) -> GameBatch:
    boards = empty_boards(len(document["opponent"]))
    for name in _BOARD_FIELDS:
        boards[name] = columns.get(f"{key}/boards/{name}", boards[name])  # an older checkpoint may lack a field
    seeds, started, seat = (columns[f"{key}/{name}"] for name in _BATCH_ARRAYS)
    parleys = new_parleys(len(boards))
    for slot, parley in _PARLEYS.validate_python(document["press"]).items():
        parleys[slot] = parley
    return GameBatch(document["map"], boards, seeds, started, seat, document["opponent"], parleys)
