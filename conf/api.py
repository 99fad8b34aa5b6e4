"""An API model's name, with its settings: `openai:MODEL` or `anthropic:MODEL`, then `?KEY=VALUE&KEY=VALUE`.

Names are logged and stored, so one that could hold a key is refused, and no error repeats a value.
"""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, Json, ValidationError, ValidationInfo, field_validator

from .base import Section
from .errors import ConfigError

MUTED = "muted:"  # before any agent's name
_PROVIDERS = ("openai:", "anthropic:")
_SECRET_FIELD = re.compile(r'"[\w-]*(?:api[_-]?key|authorization|secret|password)[\w-]*":', re.IGNORECASE)
_OWN_FIELDS = {"model", "messages", "system", "stream", "max_tokens", "max_completion_tokens", "temperature"}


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
    system: str | None = None
    """Text that is added to the system prompt."""
    prompt: str | None = Field(None, pattern="^py:")
    """`py:MODULE:NAME`, a function from `(turns, turn)` to the turn's text or to a whole `Chat`."""
    export: str | None = Field(None, min_length=1)
    """The folder from `detente export` whose model the server has. It sets the prompts, and the model is silent."""
    history: int = Field(0, ge=0, le=100)
    """How many of the last phases the prompt shows, with their orders and results."""
    reasoning_effort: str | None = Field(None, pattern="^[a-z]+$")
    """A level that the model knows, such as `low` or `high`."""
    thinking_budget: int | None = Field(None, ge=1)
    """The most tokens of reasoning in a reply."""
    extra: Json[dict[str, Any]] | None = None
    """Any other fields of each request, as a JSON object."""

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in url or parts.query or parts.fragment:
            raise ValueError("give http(s)://HOST/PATH, with no password and no query")
        return url

    @field_validator("history", "export")
    @classmethod
    def _has_one_source_of_prompts(cls, value: Any, info: ValidationInfo) -> Any:
        given = {name for name, one in (info.data | {info.field_name: value}).items() if one}
        if "export" in given and given & {"system", "prompt", "history"}:
            raise ValueError("an export has its own prompts, so it takes no system, prompt or history")
        return value

    @field_validator("extra")
    @classmethod
    def _adds_only_new_fields(cls, extra: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if _SECRET_FIELD.search(json.dumps(extra)):
            raise ValueError("it is stored with the results, so it may hold no key. Keys come from the environment")
        if taken := sorted(extra.keys() & {*_OWN_FIELDS, *_reasoning_fields(info.data)}):
            raise ValueError(f"Détente sets the field {taken[0]} itself")
        return extra

    @property
    def request_fields(self) -> dict[str, Any]:
        """What each request holds besides the model, the messages, the limit and the temperature."""
        return _reasoning_fields(dict(self)) | (self.extra or {})


def _reasoning_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """`reasoning_effort` and `thinking_budget` under each API's own names. `thinking_token_budget` is vLLM's."""
    effort, budget = settings.get("reasoning_effort"), settings.get("thinking_budget")
    fields = {"reasoning_effort": effort, "thinking_token_budget": budget}
    if settings.get("provider") == "anthropic":
        thinking = {"type": "enabled", "budget_tokens": budget}
        fields = {"output_config": effort and {"effort": effort}, "thinking": budget and thinking}
    return {name: value for name, value in fields.items() if value}


class Price(Section):
    """What a million tokens cost."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    """Reasoning included."""
    cached: float | None = Field(None, ge=0)
    """Input that is read from the provider's cache. Default: `input`."""
    cache_write: float | None = Field(None, ge=0)
    """Input that the provider reports as written to its cache. Default: a quarter more than `input`."""

    def of(self, tokens: Mapping[str, float]) -> float:
        read, written = tokens.get("cached_tokens", 0), tokens.get("cache_write_tokens", 0)
        cost = max(tokens.get("input_tokens", 0) - read - written, 0) * self.input
        cost += read * (self.input if self.cached is None else self.cached)
        cost += written * (1.25 * self.input if self.cache_write is None else self.cache_write)
        return (cost + tokens.get("output_tokens", 0) * self.output) / 1e6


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


def without_limits(name: str, *others: str) -> str:
    """Return an agent's name without the settings that cannot change its play, such as an API model's budget.

    `others` are more settings to leave out.
    """
    if not is_api_model(bare := unmuted(name)):
        return name
    model = parse_api_model(bare)
    limits = {"key_env", "timeout", "retries", "rpm", "concurrency", "budget", *others}
    limits |= {"max_tokens"} if model.on_cut_off == "stop" else set()
    # Kept replies are found by this text, so a setting that is new to Détente joins it only where it is given.
    limits |= ApiModel.model_fields.keys() - model.model_fields_set - {"url", "max_tokens", "on_cut_off", "temperature"}
    return name.removesuffix(bare) + model.model_dump_json(exclude=limits)


def _checked(name: str) -> str:
    if is_api_model(unmuted(name)):
        parse_api_model(unmuted(name))
    return name


AgentName = Annotated[str, Field(min_length=1), AfterValidator(_checked)]
