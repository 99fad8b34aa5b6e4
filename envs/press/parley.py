"""One game's press, and the part of it that one power knows. Neither is changed in place, so forks share them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from ..maps import GameMap
from .commitments import Agreement
from .memory import Memory
from .messages import Message, seen_by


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


@dataclass(frozen=True)
class Parley:
    """A new game's is `Parley()`."""

    memories: tuple[Memory, ...] = ()  # by power, or none before the first phase
    alliances: tuple[Agreement, ...] = ()
    messages: tuple[Message, ...] = ()  # of the phase under way
    dropped: tuple[str, ...] = ()  # the sender of each of its messages that could not be delivered
    credit: tuple[float, ...] = ()  # by power: its diplomacy reward so far, or none before the first phase
    peaks: tuple[tuple[int, ...], ...] = ()  # [powers, powers]: the most centres that each pair has had in hand
    lies: tuple[int, ...] = ()  # by power: the phases so far in which it broke a promise
    false_labels: tuple[int, ...] = ()  # and those in which it gave a promise a false label
    history: Annotated[Any, Field(exclude=True)] = None  # a `History`, where an agent needs one; it is never stored

    def all_memories(self, game_map: GameMap) -> tuple[Memory, ...]:
        return self.memories or (Memory.first(game_map),) * len(game_map.powers)

    def with_memory(self, game_map: GameMap, power: int, memory: Memory) -> "Parley":
        memories = self.all_memories(game_map)
        return replace(self, memories=(*memories[:power], memory, *memories[power + 1 :]))

    def briefing(
        self, game_map: GameMap, power: int, living: list[str], round_number: int, rounds: int, seed: int = 0
    ) -> Briefing:
        name = game_map.powers[power]
        others = tuple(other for other in living if other != name)
        allies = tuple(one.partner(name) for one in self.alliances if name in (one.one, one.other))
        heard = seen_by((message for message in self.messages if message.round < round_number), name)
        return Briefing(self.all_memories(game_map)[power], allies, others, heard, round_number, rounds, seed)
