"""An API model's name, with its settings: `openai:MODEL` or `anthropic:MODEL`, then `?KEY=VALUE&KEY=VALUE`.

Names are logged and stored, so one that could hold a key is refused, and no error repeats a value.
"""

import re
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, ValidationError, field_validator

from .base import Section
from .errors import ConfigError

MUTED = "muted:"  # before any agent's name
_PROVIDERS = ("openai:", "anthropic:")


class ApiModel(Section):
    provider: Literal["openai", "anthropic"]
    model: str = Field(min_length=1)
    url: str | None = None
    """A compatible server, such as `http://127.0.0.1:8000/v1`. It is sent a key only if `key_env` names one."""
    key_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]{0,63}$")
    """The environment variable that holds the key. Default: `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`."""
    timeout: float = Field(600, gt=0, le=3600)
    """Seconds for each attempt."""
    retries: int = Field(6, ge=0, le=10)
    """After a time-out, a rate limit or a server's error."""
    rpm: float = Field(60, gt=0)
    """The most requests per minute, retries included."""
    concurrency: int = Field(4, ge=1, le=256)
    """Requests under way at once."""
    max_tokens: int | None = Field(None, ge=1)
    """The longest reply, reasoning included. Default: 16,384, and 65,536 once a reply has needed more."""
    on_cut_off: Literal["stop", "play"] = "stop"
    """A reply that reaches the limit is asked for twice more, and then the command stops. `play` reads it as it is."""
    budget: int = Field(1_000_000, ge=1)
    """Tokens, in and out, that one process may spend. It then stops with an error."""
    temperature: float | None = Field(None, ge=0, le=2)
    """Default: the provider's."""

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in url or parts.query or parts.fragment:
            raise ValueError("give http(s)://HOST/PATH, with no password and no query")
        return url


def is_api_model(name: str) -> bool:
    return name.startswith(_PROVIDERS)


def parse_api_model(name: str) -> ApiModel:
    head, _, query = name.partition("?")
    provider, _, model = head.partition(":")
    settings = {key: unquote(value) for key, _, value in (pair.partition("=") for pair in query.split("&") if pair)}
    known = [key for key in ApiModel.model_fields if key not in ("provider", "model")]
    if settings.keys() - known:
        raise ConfigError(f"{head} takes only the settings {', '.join(known)}. Keys come from the environment")
    try:
        return ApiModel.model_validate({"provider": provider, "model": model, **settings})
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        raise ConfigError(
            f"{head} has a bad {problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
        ) from None


def unmuted(name: str) -> str:
    """Return the name of the agent that `muted:` wraps, or the name itself."""
    return re.sub(f"^(?:{MUTED})+", "", name)


def without_limits(name: str) -> str:
    """Return an agent's name without the settings that cannot change its play, such as an API model's budget."""
    if not is_api_model(bare := unmuted(name)):
        return name
    model = parse_api_model(bare)
    limits = {"key_env", "timeout", "retries", "rpm", "concurrency", "budget"}
    limits |= {"max_tokens"} if model.on_cut_off == "stop" else set()
    return name.removesuffix(bare) + model.model_dump_json(exclude=limits)


def _checked(name: str) -> str:
    if is_api_model(unmuted(name)):
        parse_api_model(unmuted(name))
    return name


AgentName = Annotated[str, Field(min_length=1), AfterValidator(_checked)]
