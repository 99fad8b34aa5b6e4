"""The base of every config section."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Refuses unknown keys and non-finite numbers. A field's docstring is its description."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class PolicySection(Section):
    """What the rest of a run may need to know about a kind of policy, so that nothing else asks for its name."""

    is_served: ClassVar[bool]  # whether it is too large to sample in each actor, and so runs on replicas
    sampler_has_values: ClassVar[bool]

    @property
    def writes_freely(self) -> bool:
        """Whether its choices are tokens of free text, which cannot be matched to orders."""
        return False

    @property
    def has_lookahead(self) -> bool:
        """Whether it has the heads that forecast the final score and value the board after a phase."""
        return False

    @property
    def learns_press(self) -> bool:
        """Whether it chooses messages in a game with press."""
        return True
