"""Where a run's settings came from, as its manifest records it."""

from typing import Any

from pydantic import BaseModel

PRESET = "experiment"  # the group of the presets


class Choice(BaseModel):
    """A group's option, and what its files held. A resume compares them, to apply only what has changed."""

    option: str
    values: dict[str, Any]  # by dotted key


class Origin(BaseModel):
    command: list[str] = []
    groups: dict[str, Choice] = {}
    swept: list[str] = []  # the run's own overrides within a sweep

    @property
    def preset(self) -> str | None:
        return self.groups[PRESET].option if PRESET in self.groups else None
