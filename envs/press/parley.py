"""The state of a game's press (`Parley`), what one power knows of it (`Briefing`), and what it remembers (`Memory`).

None is changed in place, so copies of a game can share them.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..board import Record
from ..maps import GameMap
from .commitments import Agreement, Commitments, read_commitments, units_named
from .messages import GLOBAL, Message, Speech, seen_by
from .review import Review
from .sentences import ALLIANCE

RELATIONSHIPS = ("enemy", "unfriendly", "neutral", "friendly", "ally")  # trust of -2 to 2
MAX_NOTE_CHARACTERS = 400  # of the goals, and of each note

_CUT = f"... [cut: a note holds {MAX_NOTE_CHARACTERS} characters]"
_MOST_TRUST = 2
_FADING = 0.85  # the share of trust or distrust that outlasts a movement phase
_TRUST_AFTER = {
    "betrayed you": -4,
    "attacked you": -1,
    "broke a promise": -1,
    "helped you": 0.8,
    "kept an agreement": 0.3,
    "kept a promise": 0.1,
}
_MAX_ENTRIES = 64  # in a diary; beyond it, the oldest are replaced by counts


@dataclass(frozen=True)
class Memory:
    """A power's goals, its trust in each other power, and its diary."""

    goals: str
    trust: tuple[float, ...]  # by power
    diary: tuple[tuple[str, str], ...] = ()  # a phase's name and an entry, oldest first
    earlier: tuple[tuple[str, int], ...] = ()  # each entry that has left the diary, and how often it came up

    @classmethod
    def first(cls, game_map: GameMap) -> "Memory":
        return cls(f"Own {game_map.tables['centres_to_win']} centres.", (0.0,) * len(game_map.powers))

    def relationship(self, power: int) -> str:
        return RELATIONSHIPS[round(self.trust[power]) + _MOST_TRUST]

    def told(self, game_map: GameMap, phase: str, speech: Speech) -> "Memory":
        """Return this memory with the goals, relationships and note from the power's own speech."""
        stated = {name.upper(): word.lower() for name, word in speech.relationships if word.lower() in RELATIONSHIPS}
        trust = tuple(
            float(RELATIONSHIPS.index(stated[name]) - _MOST_TRUST) if name in stated else before
            for name, before in zip(game_map.powers, self.trust, strict=True)
        )
        told = replace(self, goals=_short(speech.goals) if speech.goals else self.goals, trust=trust)
        return told._with_entries(phase, [f"You noted: {_short(speech.note)}"] if speech.note else [])

    def after(self, review: Review, power: str, phase: str) -> "Memory":
        """Return this memory with what the power saw others do."""
        events, powers = list(dict.fromkeys(_events(review, power))), review.deeds.map.powers
        events = [one for one in events if one[1] != "attacked you" or (one[0], "betrayed you") not in events]
        trust = [_FADING * before for before in self.trust]
        for other, event in events:
            trust[powers.index(other)] += _TRUST_AFTER[event]
        bounded = tuple(round(min(max(one, -_MOST_TRUST), _MOST_TRUST), 3) for one in trust)
        entries = [f"{other.title()} {event}" for other, event in events]
        return Memory(self.goals, bounded, self.diary, self.earlier)._with_entries(phase, entries)

    def condensed(self, budget: int, count_tokens: Callable[[str], int]) -> str:
        """Return the diary in `budget` tokens. The oldest entries become counts, and then the rarest counts go."""
        memory = self
        while (text := memory._diary_text()) and count_tokens(text) > budget:
            is_recent_short = count_tokens(replace(memory, earlier=())._diary_text()) <= budget // 2
            memory = replace(memory, earlier=memory.earlier[:-1]) if is_recent_short else memory._folded()
        return text

    def _with_entries(self, phase: str, entries: Sequence[str]) -> "Memory":
        memory = Memory(self.goals, self.trust, (*self.diary, *[(phase, entry) for entry in entries]), self.earlier)
        while len(memory.diary) > _MAX_ENTRIES:
            memory = memory._folded()
        return memory

    def _folded(self) -> "Memory":
        """Return this memory with the diary's oldest phase replaced by a count of its entries."""
        oldest = [entry for phase, entry in self.diary if phase == self.diary[0][0]]
        counts = Counter(dict(self.earlier)) + Counter(oldest)
        return replace(self, diary=self.diary[len(oldest) :], earlier=tuple(counts.most_common(_MAX_ENTRIES)))

    def _diary_text(self) -> str:
        lines: dict[str, list[str]] = {}
        for entry, count in self.earlier:
            lines.setdefault("Earlier", []).append(entry if count == 1 else f"{entry} {count} times")
        for phase, entry in self.diary:
            lines.setdefault(phase, []).append(entry)
        return " ".join(f"{phase}: {'; '.join(entries)}." for phase, entries in lines.items())


def _short(text: str) -> str:
    """Return a note on one line. One that is too long ends with a mark, which its writer reads in later prompts."""
    line = " ".join(text.encode(errors="replace").decode().split())
    return line if len(line) <= MAX_NOTE_CHARACTERS else line[: MAX_NOTE_CHARACTERS - len(_CUT)] + _CUT


def _events(review: Review, power: str) -> Iterator[tuple[str, str]]:
    """Yield each other power with what this power saw it do, as a key of `_TRUST_AFTER`."""
    game_map = review.deeds.map
    hidden = set() if review.hidden is None else set(np.flatnonzero(review.hidden[game_map.power_index(power)]))
    seen = ("betrayed you", review.betrayals), ("attacked you", review.attacks), ("helped you", review.helps)
    for event, deeds in seen:
        yield from [(deed.power, event) for deed in deeds if deed.other == power and deed.province not in hidden]
    for (message, _, order), kept in review.promises:
        is_heard = message.sender != power and message.recipient in (power, GLOBAL)
        if is_heard and (not hidden or hidden.isdisjoint(units_named(game_map, order))):
            yield message.sender, "kept a promise" if kept else "broke a promise"
    for agreement, breaches in review.agreements.items():
        if power in (agreement.one, agreement.other) and all(deed.province in hidden for deed in breaches):
            yield agreement.partner(power), "kept an agreement"


@dataclass(frozen=True)
class Briefing:
    """All the press that a power's turn may depend on. A prompt is made from this and the power's view alone."""

    memory: Memory
    allies: tuple[str, ...] = ()  # as the phase began
    living: tuple[str, ...] = ()  # the other powers that can be written to
    messages: tuple[Message, ...] = ()  # of this phase's earlier rounds
    round: int = 0  # from 0; equal to `rounds` once it is time to order
    rounds: int = 0  # in this phase
    seed: int = 0  # for the power's choices that must last the whole game
    earlier: tuple["Briefing", ...] = ()  # in a training sample: the power's briefing in each round

    @property
    def is_talking(self) -> bool:
        return self.round < self.rounds

    def commitments(self, game_map: GameMap, view: Record, name: str) -> Commitments:
        """What the power with this name has heard promised and agreed, its standing alliances included."""
        alliances = [Agreement.between(name, ally, ALLIANCE) for ally in self.allies]
        return read_commitments(game_map, view, self.messages, alliances)


@dataclass(frozen=True)
class Parley:
    """One game's messages, alliances, memories and diplomacy reward. A new game starts with `Parley()`."""

    memories: tuple[Memory, ...] = ()  # by power, or none before the first phase
    alliances: tuple[Agreement, ...] = ()
    messages: tuple[Message, ...] = ()  # of the phase under way
    dropped: tuple[str, ...] = ()  # the sender of each of its messages that could not be delivered
    credit: tuple[float, ...] = ()  # by power: its diplomacy reward so far, or none before the first phase
    peaks: tuple[tuple[int, ...], ...] = ()  # [powers, powers]: the most centres that each pair has had in hand
    lies: tuple[int, ...] = ()  # by power: the phases so far in which it broke a promise
    false_labels: tuple[int, ...] = ()  # and those in which it gave a promise a false label
    favours: tuple[int, ...] = ()  # and those in which it gave a support or a convoy that was requested
    history: Annotated[Any, Field(exclude=True)] = None  # a `History`, where an agent needs one; it is never stored

    def __deepcopy__(self, _: object) -> "Parley":
        return self

    def all_memories(self, game_map: GameMap) -> tuple[Memory, ...]:
        return self.memories or (Memory.first(game_map),) * len(game_map.powers)

    def with_memory(self, game_map: GameMap, power: int, memory: Memory) -> "Parley":
        memories = self.all_memories(game_map)
        return replace(self, memories=(*memories[:power], memory, *memories[power + 1 :]))

    def briefing(
        self, game_map: GameMap, power: int, living: list[str], round_number: int, rounds: int, seed: int = 0
    ) -> Briefing:
        name = game_map.powers[power]
        others = tuple([other for other in living if other != name])
        allies = tuple(one.partner(name) for one in self.alliances if name in (one.one, one.other))
        heard = seen_by([message for message in self.messages if message.round < round_number], name)
        return Briefing(self.all_memories(game_map)[power], allies, others, heard, round_number, rounds, seed)
