"""Reads saved games of the `diplomacy` package, DipNet, dipcc, AI_Diplomacy and Droidippy, and pasted text.

A damaged position is refused. Messages and probabilities do not bear on the moves, so a damaged one is left out and
spoils nothing else.
"""

import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ..board import make_piece
from ..errors import InputError
from ..maps import GameMap, load_map
from ..positions import COMPLETED, phase_moment, state_board, unit_text
from ..press.messages import GLOBAL, Message, Truth, recipient_named
from ..vocabulary import find_place, words
from .files import documents, parse_json

T = TypeVar("T")

FORMAT_KEY, FORMAT_VERSION = "detente_format", 1
MAX_PHASES = 5000

_MAP_ALIASES = {"fva": "standard"}  # dipcc's France against Austria keeps all seven powers

_LABELS: dict[str, Truth] = {"TRUTH": "TRUTH", "TRUE": "TRUTH", "LIE": "LIE", "FALSE": "LIE"}
_LABEL_IN_TEXT = re.compile(r"<truth_status>\s*(\w+)", re.IGNORECASE)


@dataclass(frozen=True)
class SavedPhase:
    """A position, as a state dictionary in the package's spelling, and the orders given in it, as they were typed."""

    name: str
    state: dict[str, Any]
    orders: dict[str, list[str]]
    messages: tuple[Message, ...] = ()
    unread_messages: int = 0  # those without a text, or whose sender or recipient is no power of the map
    probabilities: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)  # by power, then by order


@dataclass(frozen=True)
class SavedGame:
    """A game whose first position is possible and whose phases are in order. `replay.mismatches` checks its moves."""

    map: GameMap
    phases: list[SavedPhase]
    fog: bool = False


def _listed(value: Any) -> Any:
    """Read null as an empty list, and a lone text as a list of one, as the package does."""
    items = [value] if value is None or isinstance(value, str) else value
    return [item for item in items if item is not None] if isinstance(items, list) else items


_Texts = Annotated[list[str], BeforeValidator(_listed)]
_ByName = Annotated[dict[str, T], BeforeValidator(lambda value: {} if value in (None, []) else value)]


class _State(BaseModel):
    name: str | None = None
    units: dict[str, _Texts]
    centers: dict[str, _Texts]
    retreats: _ByName[_ByName[_Texts]] = Field(default_factory=dict)


class _Phase(BaseModel):
    name: str | None = None
    state: _State
    orders: _ByName[_Texts] = Field(default_factory=dict)
    messages: Any = None
    probabilities: Any = None


class _Game(BaseModel):
    map: str | None = None
    rules: _Texts = Field(default_factory=list)
    fog: Any = None
    phases: list[Any] = Field(min_length=1, max_length=MAX_PHASES)


def read_games(path: str | Path) -> Iterator[SavedGame]:
    """Yield each game in a file. Raises InputError with the file, game, phase and cause."""
    number = 0
    for number, entry in enumerate(_entries(Path(path)), 1):
        yield read_game(entry, f"{path}, game {number}")
    if not number:
        raise InputError(f"{path}: it holds no game.")


def _entries(path: Path) -> Iterator[Any]:
    try:
        for document in documents(path):
            for entry in document if isinstance(document, list) else [document]:
                # dipcc's `to_json` returns text, which people then pass to `json.dump`.
                yield parse_json(entry)[0] if isinstance(entry, str) and entry.startswith("{") else entry
    except (InputError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def read_game(document: Any, where: str) -> SavedGame:
    """Return the game in a JSON document. An error's message begins with `where`."""
    place = where
    try:
        if not isinstance(document, dict) or "phases" not in document:
            raise InputError("It has no 'phases'. Save games with diplomacy.utils.export.to_saved_game_format.")
        if document.get(FORMAT_KEY, FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"This Détente reads only {FORMAT_KEY} {FORMAT_VERSION}. Upgrade it.")
        game = _Game.model_validate(document)
        game_map = _map_with_rules((game.map or "standard").strip().lower(), "BUILD_ANY" in game.rules)
        phases: list[SavedPhase] = []
        for number, entry in enumerate(game.phases, 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            place = f"{where}, phase {name[:40] if name and isinstance(name, str) else number}"
            phase = _read_phase(game_map, entry)
            if not phases:
                state_board(game_map, phase.state)
            elif phase_moment(game_map, phase.name) < phase_moment(game_map, phases[-1].name):
                raise InputError(f"It comes after {phases[-1].name}. Phases must be in order.")
            phases.append(phase)
    except (InputError, ValidationError) as error:
        raise InputError(f"{place}: {_explain(error)}") from None
    return SavedGame(game_map, phases, game.fog is True)


def _explain(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors(include_input=False)[0]
    cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
    return f"{'.'.join(str(key)[:40] for key in first['loc']) or 'JSON'}: {cause}."


@functools.cache
def _map_with_rules(name: str, build_anywhere: bool) -> GameMap:
    game_map = load_map(_MAP_ALIASES.get(name, name))
    if not build_anywhere:
        return game_map
    tables = np.array([game_map.tables])[0]
    tables["build_anywhere"] = True
    return dataclasses.replace(game_map, tables=tables)


def _read_phase(game_map: GameMap, entry: Any) -> SavedPhase:
    phase = _Phase.model_validate(entry)
    state = read_state(game_map, phase.name or phase.state.name or "", **phase.state.model_dump(exclude={"name"}))
    press, probabilities = _read_messages(game_map, phase.messages), _read_probabilities(phase.probabilities)
    return SavedPhase(state["name"], state, _by_power(game_map, phase.orders), *press, probabilities)


def read_state(
    game_map: GameMap,
    name: str,
    units: Mapping[str, Sequence[str]],
    centers: Mapping[str, Sequence[str]],
    retreats: Mapping[str, Mapping[str, Sequence[str]]],
) -> dict[str, Any]:
    """Return a position as a state dictionary in the package's spelling.

    Powers, units and places may be in any case, and places may have any of their names. A retreat to no known place is
    kept as it is written, because dipcc lists notes of its own among them.
    """
    name = name.strip().upper()
    phase_moment(game_map, name)
    ways: dict[str, dict[str, list[str]]] = {}
    for power, listed in _by_power(game_map, retreats if name.endswith(("R", "RETREATS")) else {}).items():
        dislodged = {_unit(game_map, unit).lstrip("*"): ends for unit, ends in listed.items()}
        ways[power] = {unit: [_retreat(game_map, unit, end) for end in ends] for unit, ends in dislodged.items()}
    placed = {power: {_unit(game_map, unit) for unit in own} for power, own in _by_power(game_map, units).items()}
    for power, own in ways.items():  # some writers put no star on a dislodged unit, or list it only here
        unstarred = {unit for unit in own if f"*{unit}" not in placed.get(power, ())}
        placed[power] = placed.get(power, set()) - unstarred | {f"*{unit}" for unit in own}
    return {
        "name": name,
        "units": {power: sorted(u for u in own if name != COMPLETED or u[0] != "*") for power, own in placed.items()},
        "centers": {
            power: sorted({_centre(game_map, centre) for centre in own})
            for power, own in _by_power(game_map, centers).items()
        },
        "retreats": ways,
    }


def _by_power(game_map: GameMap, entries: Mapping[str, T]) -> dict[str, T]:
    """Key entries by the powers' proper names. Empty ones are dropped, as they may name a power of another variant."""
    named = {game_map.powers[game_map.power_index(name.strip())]: entry for name, entry in entries.items() if entry}
    if len(named) < sum(map(bool, entries.values())):
        raise InputError(f"A power is listed twice among {', '.join(entries)}.")
    return named


@functools.lru_cache(maxsize=1 << 12)
def _unit(game_map: GameMap, text: str) -> str:
    match words(game_map, text[:100]):
        case [("unit", letter), ("place", place)] if len(text) <= 100:
            return unit_text(game_map, f"{'*' * text.lstrip().startswith('*')}{letter} {place}")
    return unit_text(game_map, text)


def _centre(game_map: GameMap, text: str) -> str:
    if not (place := text if text in game_map.index else find_place(game_map, text)):
        raise InputError(f"{text[:40]!r} is not a place on the {game_map.name} map.")
    return place[:3]


def _retreat(game_map: GameMap, unit: str, text: str) -> str:
    """Return a retreat's destination, with its coast filled in where the fleet can reach only one."""
    place = find_place(game_map, text) or text.strip().upper()
    can_move = game_map.tables["can_move"][make_piece(game_map.index[unit[2:]], unit[0] == "F")]
    coasts = [one for one, number in game_map.index.items() if one[:3] == place and can_move[number]]
    return coasts[0] if len(coasts) == 1 else place


def _read_messages(game_map: GameMap, entries: Any) -> tuple[tuple[Message, ...], int]:
    """Return the messages in the order sent, and the number of unreadable entries. dipcc keys them by time."""
    listed = list(entries.values()) if isinstance(entries, dict) else entries or []
    listed = listed if isinstance(listed, list) else [listed]
    objects = [entry for entry in listed if isinstance(entry, dict)]
    if all(type(entry.get("time_sent")) in (int, float) for entry in objects):
        objects.sort(key=lambda entry: entry["time_sent"])
    messages = tuple(filter(None, (_message(game_map, entry) for entry in objects)))
    return messages, len(listed) - len(messages)


def _message(game_map: GameMap, entry: dict[str, Any]) -> Message | None:
    sender, recipient = (recipient_named(str(entry.get(key)), game_map.powers) for key in ("sender", "recipient"))
    text = entry.get("message", entry.get("content"))
    if not sender or sender == GLOBAL or not recipient or not isinstance(text, str):
        return None
    text = text.encode(errors="replace").decode()
    has_round = type(entry.get("round")) is int
    stated = entry.get("confirmed")
    confirmed = tuple(one for one in stated if isinstance(one, str)) if isinstance(stated, list) else None
    round_number = entry["round"] if has_round else 0
    return Message(sender, recipient, text, _label(entry, text), round_number, not has_round, confirmed)


def _label(entry: dict[str, Any], text: str) -> Truth | None:
    """Read our `truth_status`, the ALLAN-DIP logs' `truth`, or a tag in the text. `Neutral` is no label."""
    labels = entry.get("truth_status"), entry.get("truth"), *_LABEL_IN_TEXT.findall(text)
    return next(filter(None, (_LABELS.get(str(label).strip().upper()) for label in labels)), None)


def _read_probabilities(entries: Any) -> dict[str, dict[str, float]]:
    """Return, by power and then by order, the entries that are probabilities."""
    listed = entries.items() if isinstance(entries, dict) else ()
    return {
        power: {
            order: float(chance) for order, chance in own.items() if type(chance) in (int, float) and 0 <= chance <= 1
        }
        for power, own in listed
        if isinstance(own, dict)
    }
