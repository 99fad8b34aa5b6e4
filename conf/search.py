"""A searching agent's name, with its settings: `search:AGENT?KEY=VALUE&KEY=VALUE`."""

from pydantic import Field

from .base import Section

SEARCH = "search:"
POPULATION, HABITS = "population", ("repeat", "hold")


class SearchSettings(Section):
    rivals: str = "population+pretrained_human+pretrained_v2+dumbbot+greedy+repeat+hold"
    """The models of a rival besides the net itself, joined by `+`: board nets, bots, `population`, `repeat`, `hold`."""
    rival_temperature: float = Field(0.6, gt=0, le=10)
    """At which each net plays as a model of a rival. At 2.5 times this it is a second model."""
    samples: int = Field(64, ge=1, le=1024)
    """Turns drawn for each power from its models. The searcher's candidates meet as many draws of the others."""
    iterations: int = Field(8, ge=1, le=4096)
    """Rounds of regret matching, or of piKL. Each adjudicates every power's turns against one draw of the others."""
    anchor: float = Field(0.1, ge=0)
    """piKL's lambda, which holds each power near its models. With 0 the search is plain regret matching."""
    candidates: int = Field(128, ge=1, le=1024)
    """Turns of its own that the searcher tries. A search that does not climb draws as many for each power."""
    temperature: float = Field(2.2, gt=0, le=10)
    """At which those are drawn. A high one finds turns that the net overlooks."""
    own_anchor: float = Field(0.001, gt=0)
    """The lambda with which piKL's searcher answers the others. Above `anchor`, it has no effect."""
    finalists: int = Field(8, ge=1, le=1024)
    """How many of its best candidates the whole net then values."""
    draws: int = Field(6, ge=0, le=1024)
    """Fresh draws of the others' turns against which it does so."""

    @property
    def rival_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self.rivals.split("+"))))


def parse_search(name: str) -> tuple[str, SearchSettings]:
    """The agent that is wrapped, and the settings."""
    agent, _, query = name.removeprefix(SEARCH).partition("?")
    return agent, SearchSettings.from_pairs("search", query.split("&"))
