"""Where a run's settings came from, as its manifest records it."""

from typing import Any

from pydantic import BaseModel

PRESET = "experiment"  # the group of the presets


class Choice(BaseModel):
    """A group's option, and what its files held. Older records have only `option` and `values`."""

    option: str
    values: dict[str, Any]  # by dotted key, with their interpolations still in them
    chooses: dict[str, str | None] | None = None  # the options that its defaults list picks for other groups
    own: list[str] = []  # the keys that the user's files set
    shipped: list[str] | None = None  # the files of Détente's that it is made of


class Origin(BaseModel):
    command: list[str] = []
    groups: dict[str, Choice] = {}
    swept: list[str] = []  # the run's own overrides within a sweep

    @property
    def preset(self) -> str | None:
        return self.groups[PRESET].option if PRESET in self.groups else None
