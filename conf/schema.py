"""A run's settings, its algorithms and its stages. The defaults live here, and YAML files hold what differs."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from .api import AgentName
from .base import Section
from .cluster import ClusterConfig, MonitorConfig
from .game import EnvConfig, RewardConfig
from .league import RESPONSE, LeagueConfig, PopulationConfig
from .plugins import PluginName
from .policies import LmConfig, NetConfig, ServingConfig
from .run import ExportConfig, RunConfig

_NEEDS_TD_ERRORS = "replay.priority and replay.buffer need TD errors from the sampler, so policy=net and algo=ppo"


class AlgoConfig(Section):
    """The settings that every algorithm has, and what the rest of a run needs to know about it."""

    has_critic: ClassVar[bool] = False  # whether its targets need the value of every turn

    optimiser: Literal["adam", "muon"] = "muon"
    """`muon` orthogonalises the steps of the hidden matrices, and leaves the other weights to Adam."""
    learning_rate: float = Field(5e-3, gt=0, le=1)
    """The optimiser's step size."""
    final_learning_rate: float = Field(0.02, ge=0, le=1)
    """The share of the step size that is left when the budget ends. It falls linearly."""
    warmup: int = Field(0, ge=0)
    """The first updates of each stage, over which the step size rises linearly."""
    clip: float = Field(0.2, gt=0, lt=1)
    """Importance ratios are clipped to 1 +/- clip."""
    entropy: float = Field(0.04, ge=0)
    """Weight of the entropy bonus."""
    final_entropy: float = Field(0.3, ge=0, le=1)
    """The share of that weight that is left when the budget ends. It falls linearly."""
    max_grad_norm: float = Field(1.0, gt=0)
    """The gradient's norm is clipped to this."""
    epochs: int = Field(1, ge=1)
    """Passes over each batch."""
    minibatch: int = Field(384, ge=1)
    """Turns per optimiser step."""
    micro_batch: int = Field(192, ge=1)
    """The most turns in a forward pass. It changes memory and speed, but not the gradient."""
    advantages: PluginName | None = None
    """`py:MODULE:NAME`, from rewards to advantages. It replaces PPO's GAE, or GRPO's standardising within a group."""
    loss: PluginName | None = None
    """`py:MODULE:NAME`, from choices to a loss and its metrics. It replaces the clipped objective and entropy."""

    @property
    def play(self) -> str:
        """The way in which games are played into its samples: a key of `rollout.fragments.WAYS_OF_PLAY`."""
        return "trajectories"

    @property
    def has_reference(self) -> bool:
        """Whether its loss needs a frozen policy to hold each member near."""
        return False

    def agents(self) -> dict[str, str | None]:
        """The agents that its settings name, by key."""
        return {}

    def conflicts(self, config: "Config") -> Iterator[str]:
        """Why it cannot train with the run's other settings."""
        if config.replay.is_prioritised:
            yield _NEEDS_TD_ERRORS

    def at(self, progress: float) -> Self:
        """The settings in force when this share of the budget is spent."""
        left = {"learning_rate": self.final_learning_rate, "entropy": self.final_entropy}
        return self.model_copy(update={key: getattr(self, key) * (1 - (1 - left[key]) * progress) for key in left})


class PolicyGradientConfig(AlgoConfig):
    kl: float = Field(0, ge=0)
    """Weight of the KL to `algo.reference`, for each choice."""
    reference: AgentName | None = None
    """The frozen policy that members are held near. Default: each member as it began the stage, which is after any
    distillation, warm start or `run.init_from`."""

    @property
    def has_reference(self) -> bool:
        return bool(self.kl)

    @model_validator(mode="after")
    def _uses_its_reference(self) -> Self:
        if self.reference and not self.kl:
            raise ValueError("algo.reference has no effect until algo.kl is above 0, such as algo.kl=0.02")
        return self


class PpoConfig(PolicyGradientConfig):
    has_critic = True

    name: Literal["ppo"] = "ppo"
    gamma: float = Field(0.98, gt=0, le=1)
    """Discount per turn."""
    gae_lambda: float = Field(0.6, ge=0, le=1)
    """GAE's trade of bias against variance."""
    value_weight: float = Field(30, ge=0)
    """Weight of the value loss."""
    forecast_weight: float = Field(0.3, ge=0)
    """Weight of the loss of the final score's forecast, for a net that has that head."""

    def conflicts(self, config: "Config") -> Iterator[str]:
        if config.replay.is_prioritised and not config.policy.sampler_has_values:
            yield _NEEDS_TD_ERRORS


class GrpoConfig(PolicyGradientConfig):
    name: Literal["grpo"] = "grpo"
    variant: Literal["grpo", "dr_grpo", "dapo", "gspo", "cispo"] = "grpo"
    """`dr_grpo` divides by no deviation and no length. `dapo` clips higher and leaves out groups that tie. `gspo` has
    one ratio for an answer. `cispo` caps the ratio as a weight, so that every choice keeps its gradient."""
    clip_high: float | None = Field(None, gt=0)
    """Ratios are clipped above at 1 + this. Default: 0.28 for `dapo`, 4 for `cispo`, and otherwise `algo.clip`."""
    groups: Literal["forks", "games"] = "forks"
    """`games` forks nothing: it plays `rollout.years` of each game, and each turn gets its seat's whole return."""
    group_size: int = Field(8, ge=2)
    """Turns sampled from each position."""
    horizon: int = Field(2, ge=0, le=100)
    """Each fork runs until centres have changed hands this many times. With 0 it stops after its first phase."""
    value: AgentName | None = None
    """A board net whose value bootstraps each fork's return, and each order's credit with `credit=order`."""
    draws: int = Field(1, ge=1, le=256)
    """Draws of the other powers' orders, over which `credit=order` is averaged."""
    continuation: AgentName = "greedy"
    """Who plays the power in a fork after its sampled turn: `policy`, or any agent, such as a bot or `pretrained`."""
    baseline: Literal["group", "power"] = "group"
    """Advantages are relative to the group, or to the power's samples in the batch."""
    credit: Literal["turn", "order"] = "turn"
    """`order` scores a movement phase's orders when it ends, each against a baseline of its own, with less noise."""

    @property
    def play(self) -> str:
        return self.groups

    def agents(self) -> dict[str, str | None]:
        return {
            "algo.continuation, unless it is `policy`,": None if self.continuation == "policy" else self.continuation
        }

    def conflicts(self, config: "Config") -> Iterator[str]:
        if config.rollout.erratic:
            yield "rollout.erratic needs policy=net and algo=ppo"
        if self.credit == "order" and config.policy.writes_freely:
            yield "algo.credit=order needs to know each order's tokens, so policy.constrained=true and no reasoning"
        if self.credit == "order" and config.env.press_rounds:
            yield "algo.credit=order has no credit for messages, so use algo.credit=turn with press"
        yield from super().conflicts(config)

    @model_validator(mode="after")
    def _forks_have_a_return(self) -> Self:
        if self.groups == "games" and (self.baseline, self.credit, self.value) != ("power", "turn", None):
            raise ValueError(
                "algo.groups=games needs algo.baseline=power and algo.credit=turn, and takes no algo.value"
            )
        if self.variant != "grpo" and (self.loss or self.advantages):
            raise ValueError(f"algo.variant={self.variant} is a whole algorithm: drop algo.loss and algo.advantages")
        if not (self.horizon or self.value):
            raise ValueError("algo.horizon=0 stops before centres change hands, so set algo.value, as to pretrained")
        return self


class ImitationConfig(AlgoConfig):
    """It is also the algorithm of the first stages that `warm_start` and `distil` ask for."""

    name: Literal["imitate"] = "imitate"
    teacher: AgentName | None = None
    """An agent to imitate in games against `league.opponents`, in place of `warm_start.games`."""
    temperature: float = Field(0.5, gt=0, le=10)
    """The temperature of a teacher that is a net."""

    @property
    def play(self) -> str:
        return "lessons" if self.teacher else "recorded"

    def agents(self) -> dict[str, str | None]:
        return {"algo.teacher or distil.teacher": self.teacher}

    def conflicts(self, config: "Config") -> Iterator[str]:
        if self.teacher and (config.policy.writes_freely or config.replay.is_prioritised):
            yield "A teacher needs policy.constrained=true, no reasoning and no replay.priority or buffer"
        if self.teacher and config.env.press_rounds:
            yield "A teacher's lessons have no messages, so with press use warm_start.agent and algo=ppo or algo=grpo"
        if self is config.algo:
            if bool(self.teacher) + bool(config.warm_start.agent) + bool(config.warm_start.games) > 1:
                yield "algo=imitate needs one thing to imitate, so drop algo.teacher or the source in warm_start"
            if config.distil.updates or config.population.response_after or self.loss or self.advantages:
                yield "algo=imitate takes no distil.updates, population.response_after, algo.loss or algo.advantages"
            yield from super().conflicts(config)


Algo = PpoConfig | GrpoConfig | ImitationConfig


class DistilConfig(Section):
    updates: int = Field(0, ge=0)
    """The first updates learn from a teacher, one turn of each game at a time, and `algo` takes over after them."""
    teacher: AgentName = "pretrained"
    """A net or a search teaches its whole distribution, and any other agent its orders."""
    temperature: float = Field(0.5, gt=0, le=10)
    """The temperature of a teacher that is a net."""
    own_games: float = Field(0.3, ge=0, le=1)
    """The share of games that the member plays itself. The teacher plays the rest, which costs no sampling."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """The optimiser's step size."""
    final_learning_rate: float = Field(0.05, ge=0, le=1)
    """The share of the step size that is left at the last of these updates. It falls linearly."""
    minibatch: int = Field(8, ge=1)
    """Turns per optimiser step."""


class RolloutConfig(Section):
    actors: int = Field(1, ge=1)
    """Rollout actors. An update takes as many fragments."""
    games: int = Field(63, ge=1, le=65536)
    """Games that each actor keeps for each member. GRPO takes one group from each per fragment."""
    years: int = Field(2, ge=1, le=100)
    """Years that PPO plays of each game per fragment."""
    stagger: bool | None = None
    """Whether a run's first games are played ahead by different numbers of years, so that batches mix all years.
    Default: yes for a net, and no for a language model, whose turns are too dear to throw away."""
    opener: AgentName | None = None
    """Who plays those years, in place of the member. Naming one turns `rollout.stagger` on."""
    scatter: float = Field(0.75, ge=0, le=1)
    """The share of training games that start from a random position, one to four years before `env.max_year` ends."""
    erratic: float | None = Field(None, ge=0, le=1)
    """The share of self-play games in which the net plays about half of the other powers at `erratic_temperature`.
    Default: all of them where that is possible, which is with a net that plays trajectories outside `env.teams`."""
    erratic_temperature: float = Field(5, gt=0, le=100)
    """At which those powers draw their orders. Their turns are not learnt from."""
    gpu: bool = False
    """Whether the net plays its training games on a GPU, which rollout actors share. Untried on a real one."""


class ReplayConfig(Section):
    priority: float = Field(0, ge=0, le=1)
    """Above 0, trajectories are drawn in proportion to their mean absolute TD error to this power."""
    importance: float = Field(1.0, ge=0, le=1)
    """How fully importance weights undo that bias."""
    buffer: int = Field(0, ge=0, le=256)
    """Past batches to keep and draw from. Checkpoints leave them out, so a resume begins with none."""
    reuse: float = Field(0.5, gt=0, le=16)
    """Old trajectories that are drawn from the buffer for each fresh one."""

    @property
    def is_prioritised(self) -> bool:
        return bool(self.priority or self.buffer)


class WarmStartConfig(Section):
    agent: AgentName | None = None
    """Before the first update, imitate this agent as it plays itself and, with press, the opponents that talk."""
    games: tuple[str, ...] = ()
    """Or imitate the players of these saved games: files, or folders of them."""
    turns: int = Field(512, ge=1, le=1_000_000)
    """The most turns to learn from. `algo=imitate` raises it to a million."""
    epochs: int = Field(1, ge=1)
    """Passes over them. They are the budget of a run of `algo=imitate` that has no other."""
    minibatch: int | None = Field(None, ge=1)
    """Turns per optimiser step. Default: `algo.minibatch`."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """Default: `algo.learning_rate`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.agent and self.games:
            raise ValueError("set warm_start.agent or warm_start.games, not both")
        return self


class Stage(NamedTuple):
    """One part of a run. Its members start with the weights that the stage before left, and with fresh optimisers."""

    name: Literal["warm_start", "distil", "imitate", "improve", "respond"]
    start: int  # its first update; a warm start comes before update 0, and takes none
    algo: Algo
    members: list[str]  # who trains in it
    population: Sequence[str] = ()  # who among them earns the MEP bonus
    updates: int = 0  # over which its step size falls; with 0 it falls over the run's budget

    def algo_at(self, update: int, progress: float) -> Algo:
        """The settings in force at an update, with this share of the run's budget spent."""
        algo = self.algo.at(update / self.updates if self.updates else progress)
        warmth = min((update - self.start + 1) / (algo.warmup + 1), 1)
        return algo.model_copy(update={"learning_rate": warmth * algo.learning_rate})


class Config(Section):
    run: RunConfig = RunConfig()
    env: EnvConfig = EnvConfig()
    reward: RewardConfig = RewardConfig()
    policy: NetConfig | LmConfig = Field(NetConfig(), discriminator="name")
    algo: Algo = Field(PpoConfig(), discriminator="name")
    serving: ServingConfig = ServingConfig()
    rollout: RolloutConfig = RolloutConfig()
    replay: ReplayConfig = ReplayConfig()
    warm_start: WarmStartConfig = WarmStartConfig()
    distil: DistilConfig = DistilConfig()
    population: PopulationConfig = PopulationConfig()
    league: LeagueConfig = LeagueConfig()
    cluster: ClusterConfig = ClusterConfig()
    monitor: MonitorConfig = MonitorConfig()
    export: ExportConfig = ExportConfig()

    @property
    def members(self) -> list[str]:
        """Everyone whom the learner trains at some time."""
        response = [RESPONSE] if self.population.response_after else []
        return [*self.population.members, *self.league.exploiter_members, *response]

    @property
    def staggers(self) -> bool:
        by_default = bool(self.rollout.opener) or not self.policy.is_served
        return by_default if self.rollout.stagger is None else self.rollout.stagger

    @property
    def erratic(self) -> float:
        by_default = self.algo.play == "trajectories" and not (self.policy.is_served or self.env.teams)
        return float(by_default) if self.rollout.erratic is None else self.rollout.erratic

    @property
    def stages(self) -> list[Stage]:
        """What the run does, in order: it imitates, it improves, and it responds to its population."""
        algo, warm, distil, population = self.algo, self.warm_start, self.distil, self.population
        members, stages = [*population.members, *self.league.exploiter_members], []
        if algo.name == "imitate":
            return [Stage("imitate", 0, algo.model_copy(update={"teacher": algo.teacher or warm.agent}), members)]
        common = algo.model_dump(include={"optimiser", "max_grad_norm", "micro_batch", "learning_rate", "minibatch"})
        if warm.agent or warm.games:
            own = warm.model_dump(include={"epochs", "learning_rate", "minibatch"}, exclude_none=True)
            stages.append(Stage("warm_start", 0, ImitationConfig(**common | own), members[:1]))
        if distil.updates:
            own = distil.model_dump(exclude={"updates", "own_games"})
            stages.append(Stage("distil", 0, ImitationConfig(**common | own), members, updates=distil.updates))
        stages.append(Stage("improve", distil.updates, algo, members, population.members))
        if population.response_after:
            stages.append(Stage("respond", population.response_after, algo, [RESPONSE]))
        return stages

    def stage_at(self, update: int) -> Stage:
        """The stage that trains in the step from this update to the next."""
        return next(stage for stage in reversed(self.stages) if stage.start <= max(update, 0))

    def _conflicts(self) -> Iterator[str]:
        for algo in (self.algo, *(stage.algo for stage in self.stages)):
            yield from algo.conflicts(self)
        if self.rollout.erratic and self.policy.is_served:
            yield "rollout.erratic needs policy=net and algo=ppo"
        if self.reward.text and not (self.policy.is_served and isinstance(self.algo, PolicyGradientConfig)):
            yield "reward.text pays for a language model's answers, so it needs policy=lm, and algo=grpo or algo=ppo"
        if self.rollout.gpu and (self.policy.is_served or self.cluster.groups):
            yield "rollout.gpu needs policy=net, and no cluster.groups, whose rollout nodes have no GPU"
        if not self.cluster.ray and (self.cluster.groups or self.cluster.learners > 1 or self.serving.name == "vllm"):
            yield "cluster=none is one process, so it takes no groups, no more learners and no serving=vllm"
        if self.env.teams and (self.env.press_rounds or self.rollout.erratic):
            yield "env.teams takes no env.press_rounds and no rollout.erratic"
        if self.env.teams and self.league.eval_every and (self.league.gate_games or self.league.exploiters):
            yield "env.teams has no match against the champion, so set league.gate_games=0 and no exploiters"
        if (switch := self.population.response_after) and not 0 < 2 * self.league.eval_every <= switch:
            yield "population.response_after needs snapshots: set league.eval_every to at most half of it"

    @field_validator("algo", mode="before")
    @classmethod
    def _can_be_trained(cls, algo: object) -> object:
        if isinstance(algo, dict) and algo.get("name") == "search":
            raise ValueError("a run of algo=search plays, but cannot go on. Start a new run with run.init_from=RUN")
        return algo

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        for conflict in self._conflicts():
            raise ValueError(conflict)
        return self
