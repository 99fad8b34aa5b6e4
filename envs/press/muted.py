"""`muted:AGENT`, which measures what talking is worth to an agent."""

from dataclasses import dataclass

from ..board import Array
from ..turns import Player, Turns


@dataclass(frozen=True)
class Muted:
    """Plays as another player does, and hears the same press, but sends none: it has no `speak`."""

    player: Player

    @property
    def needs_history(self) -> bool:
        return getattr(self.player, "needs_history", False)

    def choose(self, turns: Turns) -> Array:
        return self.player.choose(turns)
