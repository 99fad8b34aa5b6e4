"""An arena's YAML file: who plays, the rules of the games, and how much may be spent.

A mistake may be a key that was pasted in, so no error repeats a value.
"""

import json
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import Field, ValidationError, field_validator, model_validator
from yaml import MarkedYAMLError, YAMLError

from .api import AgentName, ApiModel, Price, is_api_model, parse_api_model, unmuted
from .base import Section
from .errors import ConfigError, suggest

_LARGEST_FILE = 1 << 20  # bytes
_LONGEST_NAME = 80


class Entry(Section):
    """One player. In the file it is an agent's name, or `agent` with `price` and any settings of an API model."""

    agent: AgentName
    price: Price | None = None

    @property
    def api(self) -> ApiModel | None:
        return parse_api_model(name) if is_api_model(name := unmuted(self.agent)) else None

    @model_validator(mode="before")
    @classmethod
    def _with_settings_in_the_name(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return {"agent": entry}
        if not isinstance(agent := entry.get("agent"), str):
            raise ValueError("give its `agent`, such as openai:MODEL")
        if not is_api_model(unmuted(agent)):
            if entry.keys() != {"agent"}:
                raise ValueError("only an API model takes a price or settings")
            return entry
        head, _, query = agent.partition("?")
        pairs = [pair for pair in query.split("&") if pair]
        for key, value in entry.items():
            if any(pair.startswith(f"{key}=") for pair in pairs):
                raise ValueError(f"{key} is given twice")
            if key not in cls.model_fields and value is not None:
                pairs.append(f"{key}={quote(value if isinstance(value, str) else json.dumps(value))}")
        return {"agent": f"{head}?{'&'.join(pairs)}".removesuffix("?"), "price": entry.get("price")}


class Rules(Section):
    """What all the games of one arena have in common."""

    seed: int = Field(0, ge=0)
    max_year: int = Field(1910, ge=1901, le=2000)
    map: str = "standard"
    fog: bool = False
    press_rounds: int = Field(0, ge=0, le=8)
    temperature: float | None = Field(None, ge=0)
    """For trained agents. An API model takes its own."""


class ArenaFile(Rules):
    players: dict[str, Entry] = Field(min_length=2, max_length=100)
    rounds: int = Field(2, ge=1, le=1000)
    """In each round, every player plays every power once."""
    positions: int = Field(100, ge=0, le=10_000)
    """The positions on which each player's regret is measured."""
    max_cost: float = Field(10, ge=0)
    """The most that the arena may ever spend, in the currency of the prices."""

    @field_validator("players", mode="before")
    @classmethod
    def _names_are_short_text(cls, players: Any) -> Any:
        for name in players if isinstance(players, dict) else ():
            if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
                raise ValueError(f"a name must be text of 1 to {_LONGEST_NAME} printable characters. Quote a number")
        return players

    @model_validator(mode="after")
    def _each_model_has_one_limit(self) -> Self:
        for name, entry in self.players.items():
            if entry.api and not entry.price and "max_cost" in self.model_fields_set:
                raise ValueError(f"max_cost needs a price for {name}. For a free model, give 0 for input and output")
            if entry.api and entry.price and "budget" in entry.api.model_fields_set:
                raise ValueError(f"{name} has a price, so max_cost limits it. Leave out its budget")
        return self


def read_arena(path: Path) -> ArenaFile:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ConfigError(f"{path} is too large for an arena's file, which may have 1 MiB.")
        with path.open("rb") as file:
            return ArenaFile.model_validate(OmegaConf.to_container(OmegaConf.load(file)))
    except OSError as error:
        problem = error.strerror or "it must hold keys such as `players:`"
    except MarkedYAMLError as error:
        problem = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except (YAMLError, RecursionError):
        problem = "it is not YAML in UTF-8"
    except OmegaConfBaseException as error:
        problem = f"{error.full_key or 'a value'} has a `${{` that is not closed, or a type that JSON lacks"
    except ValidationError as error:
        first = max(error.errors(include_input=False), key=lambda one: one["type"] == "extra_forbidden")
        where, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = f"there is no such key.{suggest(where, ArenaFile.model_fields)}"
        problem = f"{where}: {problem}" if where else problem
    raise ConfigError(f"Cannot read {path}: {problem}")
