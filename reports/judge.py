"""A reader says what a saved game's free text meant. The game's record still says what was kept."""

from dataclasses import replace
from typing import Any

from ..envs.notation import order_text
from ..envs.saved.games import SavedGame
from ..envs.saved.replay import reviews
from ..policies.reader import Case, Reader
from .analysis import agreements


def as_read(game: SavedGame, reader: Reader) -> tuple[SavedGame, dict[int, list[str] | None]]:
    """Return the game with the reader's sentences in place of the rules' reading, and those by each message's `id`.

    A message is left as it is if its writer confirmed its meaning, or if it has only structured sentences.
    """
    cases = [
        Case(game.map, review.deeds.board, phase.messages[: place + 1])
        for phase, review in reviews(game)
        for place, message in enumerate(phase.messages)
        if review and message.confirmed is None
    ]
    cases = [case for case in cases if case.is_free_text]
    found = dict(zip((id(case.messages[-1]) for case in cases), reader.read(cases), strict=True))
    read = {id(last): replace(last, confirmed=tuple(found[id(last)] or ())) for *_, last in (c.messages for c in cases)}
    phases = [replace(one, messages=tuple(read.get(id(own), own) for own in one.messages)) for one in game.phases]
    return replace(game, phases=phases), {id(read[key]): stated for key, stated in found.items()}


def judge_game(game: SavedGame, reader: Reader) -> dict[str, Any]:
    """Return the promises in a game's free text, and all its agreements, as the reader takes them."""
    game, found = as_read(game, reader)
    played = [(phase.name, review) for phase, review in reviews(game) if review]
    promises = [
        {"phase": name, "sender": message.sender, "recipient": message.recipient, "order": order_text(game.map, order)}
        | {"negated": kind == "denial", "kept": kept, "message": message.text}
        for name, review in played
        for (message, kind, order), kept in review.promises
        if id(message) in found
    ]
    counts = {"messages": len(found), "unusable_replies": list(found.values()).count(None)}
    return {
        "source": "model-labelled",
        "judge": reader.name,
        **counts,
        "promises": promises,
        "agreements": agreements(played),
    }
