"""The base of every config section, and of the settings in an agent's name."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import ConfigError


class Section(BaseModel):
    """Refuses unknown keys and non-finite numbers. A field's docstring is its description."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def from_pairs(cls, owner: str, pairs: Iterable[str]) -> Self:
        """Read each `KEY=VALUE` of an agent's name. No error repeats a part of the name, which may hold a secret."""
        settings = {key: value for key, _, value in (pair.partition("=") for pair in pairs if pair)}
        if settings.keys() - cls.model_fields:
            raise ConfigError(f"{owner} takes only the settings {', '.join(cls.model_fields)}.")
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            raise ConfigError(f"{owner} has a bad {problem['loc'][0]}. {problem['msg']}.") from None
