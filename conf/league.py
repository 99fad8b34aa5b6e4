"""Settings of the population and the league."""

from typing import Annotated, Literal, Self, get_args

from pydantic import ConfigDict, Field, model_validator

from .api import AgentName
from .base import Section
from .errors import suggest
from .evaluation import DEFAULT_OPPONENTS

BotName = Literal[
    "random", "first", "greedy", "dumbbot", "dumbbot_plus", "dumbbot_dipnet",
    "negotiator", "liar", "forgiver", "backstabber",
]  # fmt: skip
HELD_OUT_BOT = "backstabber"  # never trained against, so that a gain against it is not learned from it
RESPONSE = "response"  # the member that stage two of MEP trains
PRETRAINED_NAMES = (
    "pretrained",
    "pretrained_human",
    "pretrained_v2",
    "pretrained_v1",
    "pretrained_press",
    "pretrained_lm",
)
ShortName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]  # so that it is never a member's or a snapshot's
_DEFAULT_ANCHORS = ("random", "greedy")  # no DumbBot, so that one is a fair test of a default run
_OWN_KINDS = ("current", "population", "snapshots")
_BUILT_IN = (*get_args(BotName), *PRETRAINED_NAMES)


class PopulationConfig(Section):
    size: int = Field(2, ge=1, le=16)
    """Members that train side by side."""
    alpha: float = Field(0.0003, ge=0)
    """Weight of the population-entropy bonus (MEP) in the reward."""
    disagreement: float | None = Field(None, ge=0)
    """Weight in the loss of the part of that bonus that sets members apart: the KL from the mean policy.
    Default: 0.02, or 0 if `alpha` is 0, so that `alpha=0` turns MEP off."""
    scored: float = Field(0.01, gt=0, le=1)
    """The share of turns that the other members score, for both terms. Less is cheaper and noisier."""
    response_after: int | None = Field(None, ge=1)
    """At this update the population stops, and a new member learns a best response to its snapshots."""
    warm_response: bool = False
    """The best response starts from the first member's weights at that update, and not from the run's first."""
    beta: float = Field(3, ge=0, le=20)
    """The best response meets opponents in proportion to rank ** beta; the hardest has the highest rank."""
    held_out: int = Field(0, ge=0)
    """The last members, whom the best response is evaluated against but never trains against."""
    fresh: int = Field(0, ge=0)
    """The last members, who start apart: from their own seeds, and not from `run.init_from` or a warm start."""

    @property
    def members(self) -> list[str]:
        return [f"member-{number}" for number in range(self.size)]

    @property
    def fresh_members(self) -> list[str]:
        return self.members[self.size - self.fresh :]

    @property
    def disagreement_weight(self) -> float:
        return 0.02 * bool(self.alpha) if self.disagreement is None else self.disagreement

    @model_validator(mode="after")
    def _leaves_a_member(self) -> Self:
        for key in (key for key in ("held_out", "fresh") if getattr(self, key) >= self.size):
            raise ValueError(f"population.{key} must be below population.size, which is {self.size}")
        return self


class Opponents(Section):
    """Any other bot, `pretrained` or name in `league.agents` may have a weight too."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[float, Field(ge=0)]] = Field(init=False)

    current: float = Field(0, ge=0)
    """Weight of games in which a member plays every power, and learns from all of them."""
    population: float = Field(0, ge=0)
    """Weight of games against another member's latest weights."""
    snapshots: float = Field(0, ge=0)
    """Weight of games against the pool of snapshots."""
    random: float = Field(0, ge=0)
    """Weight of games against this bot."""
    first: float = Field(0, ge=0)
    """Weight of games against this bot."""
    greedy: float = Field(0, ge=0)
    """Weight of games against this bot."""
    dumbbot: float = Field(0, ge=0)
    """Weight of games against this bot."""
    dumbbot_plus: float = Field(0, ge=0)
    """Weight of games against this bot."""
    dumbbot_dipnet: float = Field(0, ge=0)
    """Weight of games against this bot."""
    negotiator: float = Field(0, ge=0)
    """Weight of games against this bot."""

    @property
    def fixed(self) -> dict[str, float]:
        """The weights of the opponents that do not learn, by name."""
        return {name: weight for name, weight in self if weight and name not in _OWN_KINDS}


class LeagueConfig(Section):
    agents: dict[ShortName, AgentName] = Field(default_factory=dict)
    """Short names for any agents, to use in `league.opponents` and `league.anchors`."""
    opponents: Opponents = Opponents()
    """Each training game draws one opponent for all other seats. With none available, a member plays itself."""
    mixed: float = Field(0, ge=0, le=0.5)
    """In a game against an opponent, the mean share of the other powers that the member also plays and learns from.
    Each game's share is between 0 and twice this. It applies to trajectories, and not to GRPO's forks."""
    rivals: AgentName = "dumbbot"
    """With `env.teams` it plays the other powers, and `league.opponents` draws the member's ally instead."""
    seats: dict[str, AgentName] = Field(default_factory=dict)
    """By power, an agent that plays it in training in place of the opponent, such as an API model."""
    pool_size: int = Field(8, ge=1, le=256)
    """Snapshots kept: a uniform sample of all that were evaluated."""
    pool_spread: float = Field(400, gt=0)
    """A snapshot rated this much higher is met ten times as often."""
    exploiters: int = Field(0, ge=0, le=8)
    """Extra members that train only against the frozen champion, and whose snapshots join the pool."""
    reset_exploiters_every: int | None = Field(None, ge=1)
    """Updates after which each exploiter starts again from the first member's weights, to look for new weaknesses."""
    anchors: tuple[str, ...] = _DEFAULT_ANCHORS
    """The bots or named agents that every evaluation plays. With none, members are rated against the champion."""
    eval_every: int = Field(100, ge=0)
    """Updates between evaluations. With 0 there are no snapshots and no champion."""
    eval_games: int = Field(42, ge=1, le=1_000_000)
    """Games against each anchor, for each member."""
    eval_temperature: float | None = Field(None, ge=0, le=10)
    """Default: that of `detente eval`."""
    gate_games: int = Field(100, ge=0, le=1_000_000)
    """Games between a candidate and the champion. With 0 every evaluation plays the same games against the anchors,
    and the best rating in them is champion."""
    min_games: int = Field(50, ge=1)
    """The fewest games on which a candidate can be promoted."""
    min_win_rate: float = Field(0.55, ge=0.5, le=1)
    """The head-to-head win rate that it needs."""
    min_rating_gain: float = -50
    """And the lead in rating. By default it may trail by as much as chance explains."""
    target_rating: float | None = None
    """Stop when the champion is rated this high."""
    plateau: int | None = Field(None, ge=1)
    """Stop after this many evaluations in a row without a promotion."""

    @property
    def exploiter_members(self) -> list[str]:
        return [f"exploiter-{number}" for number in range(self.exploiters)]

    @property
    def final_opponents(self) -> tuple[str, ...]:
        return DEFAULT_OPPONENTS if self.anchors in ((), _DEFAULT_ANCHORS) else self.anchors

    def agent(self, name: str) -> str:
        """The agent that an opponent's or an anchor's name stands for."""
        return self.agents.get(name, name)

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        for name in self.agents.keys() & {*_BUILT_IN, *_OWN_KINDS, RESPONSE, "self", "champion"}:
            raise ValueError(f"league.agents.{name} takes a name that is in use, so choose another")
        if HELD_OUT_BOT in self.opponents.fixed:
            raise ValueError(
                f"{HELD_OUT_BOT} is held out of training. To train against it anyway, name it in league.agents"
            )
        known = [*_BUILT_IN, *self.agents]
        for key, names in (("opponents", self.opponents.model_extra or ()), ("anchors", self.anchors)):
            for name in (name for name in names if name not in known):
                hint = suggest(name, [*known, *_OWN_KINDS])
                raise ValueError(
                    f"league.{key} has the unknown name {name!r}.{hint} To add it, set league.agents.{name}=AGENT"
                )
        return self

    @model_validator(mode="after")
    def _can_promote(self) -> Self:
        if not self.eval_every and (self.exploiters or self.plateau or self.target_rating is not None):
            raise ValueError("league.exploiters, plateau and target_rating need league.eval_every above 0")
        if not (self.gate_games or self.anchors):
            raise ValueError("league.gate_games=0 leaves the choice of champion to league.anchors, which is empty")
        if 0 < self.gate_games < self.min_games:
            raise ValueError("league.gate_games is below league.min_games, so nothing could ever be promoted")
        return self
