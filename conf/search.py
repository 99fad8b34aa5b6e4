"""A searching agent's name, with its settings: `search:AGENT?KEY=VALUE&KEY=VALUE`."""

from pydantic import Field, ValidationError

from .base import Section
from .errors import ConfigError

SEARCH = "search:"


class SearchSettings(Section):
    candidates: int = Field(128, ge=1, le=1024)
    """Turns drawn from the net for each power. Equal ones are merged."""
    iterations: int = Field(16, ge=1, le=4096)
    """Rounds of regret matching, or of piKL. Each adjudicates every candidate against one draw of the others."""
    anchor: float = Field(0.05, ge=0)
    """piKL's lambda, which holds each power near the net's policy. With 0 the search is plain regret matching."""
    own_anchor: float = Field(0.001, gt=0)
    """The lambda with which piKL's searcher then answers the others. Above `anchor`, it has no effect."""
    draws: int = Field(6, ge=0, le=1024)
    """Draws of the others' turns against which the whole net then values piKL's best candidates."""
    finalists: int = Field(8, ge=1, le=1024)
    """How many candidates those are."""
    temperature: float = Field(2.2, gt=0, le=10)
    """At which the searcher's candidates are drawn. A high one finds turns that the net overlooks."""
    rival_temperature: float = Field(0.6, gt=0, le=10)
    """At which the other powers' candidates are drawn."""


def parse_search(name: str) -> tuple[str, SearchSettings]:
    """The agent that is wrapped, and the settings."""
    agent, _, query = name.removeprefix(SEARCH).partition("?")
    settings = {key: value for key, _, value in (pair.partition("=") for pair in query.split("&") if pair)}
    if unknown := settings.keys() - SearchSettings.model_fields:
        raise ConfigError(f"search has no setting {min(unknown)!r}. It takes {', '.join(SearchSettings.model_fields)}.")
    try:
        return agent, SearchSettings.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(
            f"Bad value {problem['input']!r} for search's {problem['loc'][0]}. {problem['msg']}."
        ) from None
