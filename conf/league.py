"""Settings of the population and the league."""

from typing import Literal

from pydantic import Field

from conf.base import Section

BotName = Literal["random", "first", "greedy", "dumbbot", "dumbbot_plus"]


class PopulationConfig(Section):
    size: int = Field(2, ge=1, le=16)
    """Members that train side by side."""
    alpha: float = Field(0.01, ge=0)
    """Weight of the population-entropy bonus."""


class LeagueConfig(Section):
    anchors: tuple[BotName, ...] = Field(("random", "greedy", "dumbbot"), min_length=1)
    """The bots that every evaluation plays."""
