"""Settings of the game that is played, and of its reward."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .base import Section
from .plugins import PluginName

MapName = Literal["standard", "standard_france_austria", "standard_germany_italy", "pure", "ancmed", "modern"]
Year = Annotated[int, Field(ge=1901, le=2000)]
MAX_PRESS_ROUNDS = 8


class CurriculumStep(Section):
    until_update: int = Field(ge=1)
    """The stage is played until this update."""
    map: MapName | None = None
    """Replaces `env.map` for the stage."""
    max_year: Year | None = None
    """Replaces `env.max_year` for the stage."""
    fog: bool | None = None
    """Replaces `env.fog` for the stage."""


class EnvConfig(Section):
    map: MapName = "standard"
    """The map to play on."""
    max_year: Year = 1910
    """Games end after this year, counted as though every map began in 1901."""
    fog: bool = False
    """Whether a power sees only its own and adjacent provinces."""
    press_rounds: int = Field(0, ge=0, le=MAX_PRESS_ROUNDS)
    """Simultaneous rounds of messages before each movement phase."""
    teams: tuple[tuple[str, str], ...] = ()
    """Each game draws one of these pairs of powers, who share a reward, cannot talk and play `league.rivals`."""
    engine: Literal["compiled", "reference"] = "compiled"
    """`reference` plays on the `diplomacy` package."""
    curriculum: tuple[CurriculumStep, ...] = ()
    """Stages to play first, in order."""

    @model_validator(mode="after")
    def _stages_are_in_order(self) -> Self:
        ends = [stage.until_update for stage in self.curriculum]
        if ends != sorted(set(ends)):
            raise ValueError(f"the until_update values of env.curriculum must rise, but they are {ends}")
        return self

    def at(self, update: int) -> Self:
        """The game that is played at an update, with no curriculum left in it."""
        stage = next((stage for stage in self.curriculum if update < stage.until_update), None)
        changes = stage.model_dump(exclude={"until_update"}, exclude_none=True) if stage else {}
        return self.model_copy(update={**changes, "curriculum": ()})


class RewardConfig(Section):
    victory: float = Field(0.3, ge=0)
    """Weight of a solo victory in a game's outcome, which is a weighted mean of five terms in [0, 1]."""
    centres: float = Field(0.6, ge=0)
    """Weight of the centres held, as a share of those needed to win."""
    survival: float = Field(0.1, ge=0)
    """Weight of holding a centre at the end of a game that no other power won."""
    margin: float = Field(0, ge=0)
    """Weight of the lead in centres over the largest rival."""
    sum_of_squares: float = Field(0, ge=0)
    """Weight of the sum-of-squares score."""
    shaping: float = Field(1.0, ge=0, le=1)
    """Weight of the year level: each centre gained or lost pays this much, divided by the centres needed to win."""
    game: float = Field(1.0, ge=0, le=1)
    """Weight of the game level: its outcome."""
    validity: float = Field(0, ge=0, le=1)
    """Weight of the validity level, which charges for each unit that is left without a legal order."""
    diplomacy: float = Field(0, ge=0, le=1)
    """Weight of the diplomacy level: supports and agreements that won a centre, and betrayals."""
    lying: float = Field(0, ge=0, le=10)
    """Within the diplomacy level, the cost of a phase in which a power breaks a promise. A betrayal costs 1."""
    honest_labels: float = Field(0, ge=0, le=10)
    """Within the diplomacy level, how much more a phase pays if none of a power's promises has a false label."""
    favours: float = Field(0, ge=0, le=10)
    """Within the diplomacy level, the pay for a phase in which a power gives a requested support or convoy."""
    jitter: float = Field(0, ge=0, le=1)
    """Each game scales each term of its outcome by a factor in 1 +/- jitter, drawn from its seed."""
    function: PluginName | None = None
    """`py:MODULE:NAME`, from boards to a [games, powers] potential. It replaces the year and game levels."""
    text: PluginName | None = None
    """`py:MODULE:NAME`, from a language model's prompt, its answer and the turn to a number, which that turn gains."""

    @model_validator(mode="after")
    def _has_an_outcome(self) -> Self:
        if not self.victory + self.centres + self.survival + self.margin + self.sum_of_squares:
            raise ValueError("set one of reward.victory, centres, survival, margin or sum_of_squares above 0")
        if (self.lying or self.honest_labels or self.favours) and not self.diplomacy:
            raise ValueError("reward.lying, honest_labels and favours need reward.diplomacy, as in reward=press")
        return self
