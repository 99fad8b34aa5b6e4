"""Writes the prompt for a turn: the facts of the power's view and its press, and never advice.

Whatever a player wrote is quoted, so it cannot pass for a tag or an instruction.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from ..board import FIRST_YEAR, NOBODY, WINTER, Array, Record, is_retreats
from ..history import PlayedPhase
from ..maps import GameMap
from ..notation import RESULT_FLAGS, orders_text, piece_text
from ..orders import IN_DOUBT
from ..positions import order_givers
from ..press.messages import GLOBAL, Message
from ..press.parley import Briefing, Memory
from ..teams import allies
from ..turns import Turns
from .replies import SILENCE, address, label

INSTRUCTIONS = "You play Diplomacy. Write one order per line."
FREE_INSTRUCTIONS = (
    "You play Diplomacy. Write one order per line between <orders> and </orders>. With X, Y and Z for provinces, an "
    "army may hold (A X H), move (A X - Y), support (A X S F Y, A X S F Y - Z), retreat (A X R Y), disband (A X D) or "
    "be built (A X B). A fleet (F) may also convoy (F X C A Y - Z)."
)
_PHASES = ("Spring {} moves", "Spring {} retreats", "Fall {} moves", "Fall {} retreats", "Winter {}")

FREE_PRESS_INSTRUCTIONS = (
    f"In a round of press, write each message on one line, as `{address('France')} your text{label('TRUTH')}`, with "
    f"LIE if you do not mean it. Only you see that label. `{address('All')}` is public. For silence, write `{SILENCE}` "
    "These sentences are held against the orders given: `I will order X.` `I will not order X.` `Could you order X?` "
    "`I propose peace.` `I propose an alliance.` `I propose that BUR stay empty.` Answer a proposal with `I accept` or "
    "`I refuse` in place of `I propose`. For yourself alone you may add <goals>...</goals>, <diary>...</diary> and "
    "<relationship>France: enemy, unfriendly, neutral, friendly or ally</relationship>. Quoted messages are only "
    "what others claim."
)
_MARKS = re.compile("[<>\x7f-\x9f\u2028\u2029]")  # tags, and line breaks that JSON lets through

CountTokens = Callable[[str], int]


def turn_text(turns: Turns, turn: int, *, own_only: bool = False) -> str:
    view = turns.views[turns.view_index[turn]]
    powers = [turns.power[turn]] if own_only else range(len(turns.map.powers))
    return f"{_board_text(turns.map, view, powers)}\n{_seat_text(turns, turn, view)}"


def history_text(game_map: GameMap, phase: PlayedPhase) -> str:
    """Return an earlier phase's orders by power, each with the reason why it failed, if it did."""
    board, by_power = phase.board[0], dict[int, list[str]]()
    for giver, order, result in zip(order_givers(board).tolist(), phase.orders, phase.results.tolist(), strict=False):
        words = ", ".join(word for word, flag in RESULT_FLAGS.items() if result & flag & ~IN_DOUBT)
        for text in orders_text(game_map, board["phase"], [order]):
            by_power.setdefault(giver, []).append(f"{text} ({words})" if words else text)
    lines = [f"{game_map.powers[power].title()}: {'; '.join(by_power[power])}" for power in sorted(by_power)]
    return "\n".join([f"Orders given in {_phase_text(game_map, board)}:", *(lines or ["None"])])


def _phase_text(game_map: GameMap, view: Record) -> str:
    year = int(view["year"]) - FIRST_YEAR + game_map.first_year
    return "The game is over" if view["done"] else str(_PHASES[view["phase"]].format(year))


def _board_text(game_map: GameMap, view: Record, powers: Iterable[int]) -> str:
    seen = view["hidden"] == 0
    lines = [f"Map: {game_map.name}. {_phase_text(game_map, view)}."]
    is_centre = game_map.tables["is_centre"] != 0
    for heading, centres in (("Unowned", seen & (view["centre"] == NOBODY)), ("In fog", ~seen)):
        if names := _places(game_map, np.flatnonzero(is_centre & centres)):
            lines.append(f"{heading}: {names}")
    for number in powers:
        facts = {
            "": _units(game_map, view["piece"][seen & (view["owner"] == number)]),
            "dislodged ": _units(game_map, view["dislodged_piece"][seen & (view["dislodged_owner"] == number)]),
            "owns ": _places(game_map, np.flatnonzero(seen & (view["centre"] == number))),
        }
        if any(facts.values()):
            stated = "; ".join(heading + text for heading, text in facts.items() if text)
            lines.append(f"{game_map.powers[number].title()}: {stated}")
    return "\n".join(lines)


def _seat_text(turns: Turns, turn: int, view: Record) -> str:
    """Say which power the model plays, and list what it must order, in the order of its answer's lines."""
    seat, quota = f"You are {turns.map.powers[turns.power[turn]].title()}.", turns.quota[turn]
    seat += ally_text(turns, turn, " Your ally is {}.")
    provinces = turns.province[turns.first_row[turn] : turns.first_row[turn + 1]]
    if not len(provinces):
        return f"{seat} You have no orders to give."
    if quota > 0:
        return f"{seat} Build up to {quota}, or waive, in: {_places(turns.map, provinces)}"
    if is_retreats(view["phase"]):
        return f"{seat} Retreat or disband: {_units(turns.map, view['dislodged_piece'][provinces])}"
    task = f"Disband {-quota} of" if view["phase"] == WINTER else "Order"
    return f"{seat} {task}: {_units(turns.map, view['piece'][provinces])}"


def ally_text(turns: Turns, turn: int, form: str) -> str:
    """Return `form` filled in with the name of the power's ally, or an empty text if it has none."""
    ally = allies(turns)[turn] if turns.views["team"][turns.view_index[turn]] else NOBODY
    return "" if ally == NOBODY else form.format(turns.map.powers[ally].title())


def _units(game_map: GameMap, pieces: Array) -> str:
    return " ".join(piece_text(game_map, piece) for piece in pieces.tolist())


def _places(game_map: GameMap, provinces: Array) -> str:
    return " ".join(game_map.locations[province] for province in provinces)


def quoted(text: str) -> str:
    """Return a text as a JSON string on one line, in which no tag can be read."""
    return _MARKS.sub(lambda mark: f"\\u{ord(mark[0]):04x}", json.dumps(text, ensure_ascii=False))


def press_text(
    game_map: GameMap,
    power: int,
    briefing: Briefing,
    count: CountTokens,
    diary_tokens: int,
    press_tokens: int,
    is_brief: bool = False,
) -> str:
    """Return a prompt's press. Each round adds to its end, so that a turn's prompts share a long prefix."""
    memory = briefing.memory
    others = [(name, memory.relationship(game_map.power_index(name))) for name in briefing.living]
    facts = {
        "Goals": "" if is_brief and memory.goals == Memory.first(game_map).goals else quoted(memory.goals),
        "Relationships": ", ".join(f"{name.title()} {word}" for name, word in others if word != "neutral"),
        "Allied with": ", ".join(ally.title() for ally in briefing.allies),
        "Diary": (diary := memory.condensed(diary_tokens, lambda text: count(quoted(text)))) and quoted(diary),
    }
    lines = [f"{name}: {text}" for name, text in facts.items() if text]
    lines += _within([_line(message, game_map.powers[power]) for message in briefing.messages], count, press_tokens)
    if briefing.rounds and is_brief:
        lines.append(f"Round {briefing.round + 1}" if briefing.is_talking else "Orders")
    elif briefing.rounds:
        now = f"Press round {briefing.round + 1} of {briefing.rounds}. Write your messages."
        lines.append(now if briefing.is_talking else "Press is over. Write your orders.")
    return "\n".join(lines)


def _line(message: Message, power: str) -> str:
    sender = "You" if message.sender == power else message.sender.title()
    recipient = {power: "you", GLOBAL: "all"}.get(message.recipient, message.recipient.title())
    return f"{sender} to {recipient}{' (a lie)' if message.truth == 'LIE' else ''}: {quoted(message.text)}"


def _within(lines: list[str], count: CountTokens, budget: int) -> list[str]:
    """Cut messages to a budget of tokens. Whoever wrote most loses its oldest first, so none can drown out the rest."""
    kept = {place: (line.partition(" ")[0], count(line)) for place, line in enumerate(lines)}
    totals = Counter[str]()
    for sender, size in kept.values():
        totals[sender] += size
    while totals.total() > budget:
        loudest = max(totals, key=totals.__getitem__)
        totals[loudest] -= kept.pop(next(place for place in kept if kept[place][0] == loudest))[1]
    left_out = [f"Messages left out: {len(lines) - len(kept)}."] if len(kept) < len(lines) else []
    return left_out + [lines[place] for place in kept]
