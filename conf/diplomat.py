"""A diplomat's name, with its settings: `diplomat:AGENT?KEY=VALUE&KEY=VALUE`."""

import math
import re

from pydantic import Field

from .base import Section

DIPLOMAT = "diplomat:"


class DiplomatSettings(Section):
    honesty: float = Field(math.inf, ge=0, allow_inf_nan=True)
    """The gain, in centres, above which it breaks its word. With 0 it does so whenever that gains."""
    goodwill: float = Field(0.9, ge=0, le=1)
    """The share of a partner's gain or loss from a deal that it counts as its own, at most."""
    loyalty: float = Field(1.2, ge=0, le=18)
    """The centres that it would give up to stay at peace with a power that it fully trusts, at most."""
    forgets: bool = False
    """Whether it holds nothing against anybody."""
    candidates: int = Field(48, ge=1, le=1024)
    """Turns that it tries for its orders, beyond the net's likely ones. For a deal it tries a sixth as many."""
    samples: int = Field(24, ge=2, le=256)
    """Draws of the other powers' turns that each is played against. For a deal it takes half as many."""
    reader: str | None = Field(None, min_length=1)
    """A language model that reads people's English on the page. It takes the rest of the name, so give it last."""


def parse_diplomat(name: str) -> tuple[str, DiplomatSettings]:
    """The agent that is wrapped, and the settings."""
    agent, _, query = name.removeprefix(DIPLOMAT).partition("?")
    return agent, DiplomatSettings.from_pairs("diplomat", re.findall("reader=.*|[^&]+", query))
