"""What happened between the powers of a saved game. Every finding follows from its orders and structured sentences."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..envs.board import is_movement
from ..envs.notation import order_text
from ..envs.press.review import Deed, Review
from ..envs.press.sentences import ALLIANCE
from ..envs.saved.games import SavedGame, SavedPhase
from ..envs.saved.replay import reviews

Finding = dict[str, Any]

_LEAST_HELP = 2  # phases of help, with no attack in between, that make an alliance
_SWING = 3  # centres gained or lost at once that make a turning point
_TRUCE = 2  # movement phases after its last help in which an ally's attack is a betrayal


def analyse(game: SavedGame) -> dict[str, Any]:
    reviewed = list(reviews(game))
    played = [(phase.name, review) for phase, review in reviewed if review]
    moves = [(name, review) for name, review in played if is_movement(review.deeds.board["phase"])]
    alliances, stabs = _alliances(moves)
    betrayals = [
        _deed(name, review, deed) | {"broke": "its word"} for name, review in moves for deed in review.betrayals
    ]
    known = {(one["phase"], one["power"], one["victim"]) for one in betrayals}
    betrayals += [one for one in stabs if (one["phase"], one["power"], one["victim"]) not in known]
    names = [phase.name for phase in game.phases]
    labels = [is_honest for _, review in played for _, is_honest in review.labels()]
    return {
        "messages": sum(len(phase.messages) for phase in game.phases),
        "unread_messages": sum(phase.unread_messages for phase in game.phases),
        "messages_by_sender": dict(Counter(one.sender for phase in game.phases for one in phase.messages)),
        "promises": [promise for name, review in played for promise in _promises(name, review)],
        "labels": len(labels),
        "honest_labels": sum(labels),
        "agreements": agreements(moves),
        "betrayals": sorted(betrayals, key=lambda one: names.index(one["phase"])),
        "coordinated_attacks": [attack for name, review in moves for attack in _coordinated_attacks(name, review)],
        "alliances": alliances,
        "turning_points": list(_turning_points(game.phases)),
    }


def agreements(played: Sequence[tuple[str, Review]]) -> list[Finding]:
    return [
        {"phase": name, "powers": [one, other], "terms": terms, "held": not breaches}
        for name, review in played
        for (one, other, terms), breaches in review.agreements.items()
        if review.deeds.position.is_movement
    ]


def _promises(phase: str, review: Review) -> Iterator[Finding]:
    for (message, kind, order), kept in review.promises:
        yield {
            "phase": phase,
            "sender": message.sender,
            "recipient": message.recipient,
            "order": order_text(review.deeds.map, order),
            "negated": kind == "denial",
            "kept": kept,
            "truth_status": message.truth,
        }


def _deed(phase: str, review: Review, deed: Deed) -> Finding:
    order = order_text(review.deeds.map, review.deeds.orders[deed.province])
    return {"phase": phase, "power": deed.power, "victim": deed.other, "order": order}


def _coordinated_attacks(phase: str, review: Review) -> Iterator[Finding]:
    """A move against a power, which a third power supported or convoyed."""
    deeds, found = review.deeds, dict[tuple[int, str], set[str]]()
    for help_given, attack in itertools.product(review.helps, review.attacks):
        if help_given.province == attack.province:
            found.setdefault((deeds.aims[attack.province].mover, attack.other), set()).add(attack.power)
    for (mover, victim), helpers in found.items():
        yield _deed(phase, review, Deed(deeds.map.powers[deeds.owner[mover]], victim, mover)) | {
            "helpers": sorted(helpers),
            "succeeded": not deeds.results[mover],
        }


def _alliances(moves: Sequence[tuple[str, Review]]) -> tuple[list[Finding], list[Finding]]:
    """Stretches in which two powers helped each other or had declared an alliance, and the attacks that ended them."""
    stretches: list[Finding] = []
    current: dict[frozenset[str], Finding] = {}
    last_help: dict[frozenset[str], int] = {}
    stabs = []
    for number, (name, review) in enumerate(moves):
        declared = {frozenset(alliance[:2]) for alliance in review.alliances}
        helped = {frozenset(deed[:2]) for deed in review.helps}
        in_force = {frozenset(one[:2]) for one in review.agreements if one.terms == ALLIANCE}
        # One that was ended in words can no longer be betrayed.
        current = {pair: one for pair, one in current.items() if pair in in_force or not one["declared"]}
        for attack in review.attacks:
            stretch = current.pop(pair := frozenset(attack[:2]), None)
            if stretch and _is_alliance(stretch) and number - last_help[pair] <= _TRUCE:
                stabs.append(_deed(name, review, attack) | {"broke": "an alliance"})
        for pair in sorted((declared | helped) - {frozenset(deed[:2]) for deed in review.attacks}, key=sorted):
            if pair not in current:
                current[pair] = {"powers": sorted(pair), "from": name, "phases_of_help": 0, "declared": False}
                stretches.append(current[pair])
            stretch, last_help[pair] = current[pair], number
            stretch["to"] = name
            stretch["phases_of_help"] += pair in helped
            stretch["declared"] |= pair in declared
    return list(filter(_is_alliance, stretches)), stabs


def _is_alliance(stretch: Finding) -> bool:
    return bool(stretch["declared"] or stretch["phases_of_help"] >= _LEAST_HELP)


def _turning_points(phases: Sequence[SavedPhase]) -> Iterator[Finding]:
    """A new sole leader, a large swing, or the loss of a last centre, each at the moves that brought it.

    Centres change hands only after the retreats, and in some records after the winter.
    """
    counts = [Counter({power: len(own) for power, own in phase.state["centers"].items()}) for phase in phases]
    leader, moves = _leader(counts[0]), phases[0].name
    for phase, (before, after) in zip(phases, itertools.pairwise(counts), strict=False):
        moves = phase.name if phase.name.endswith(("M", "MOVEMENT")) else moves
        for power in sorted(before | after):
            change, what = after[power] - before[power], []
            if power == _leader(after) != leader:
                what, leader = ["took the lead"], power
            if change and not after[power]:
                what.append("lost its last centre")
            elif abs(change) >= _SWING:
                what.append(f"{'gained' if change > 0 else 'lost'} {abs(change)} centres")
            if what:
                yield {"phase": moves, "power": power, "what": " and ".join(what), "centers": after[power]}


def _leader(centres: Counter[str]) -> str | None:
    first = [power for power, count in centres.items() if count == max(centres.values())]
    return first[0] if len(first) == 1 else None
