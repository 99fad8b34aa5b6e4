"""The league: who is champion, which snapshots are kept, and whom each member should meet next."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import BaseModel
from scipy.stats import rankdata

from ..conf.league import RESPONSE
from ..conf.schema import Config
from ..rollout.games import SELF, GameResult

_RETURN_MEMORY = 0.95  # the share of the running mean against an opponent that each new game keeps


def shares(weights: Mapping[str, float]) -> dict[str, float]:
    """The weights above 0, scaled to add up to 1."""
    total = sum(weights.values())
    return {name: float(weight / total) for name, weight in weights.items() if weight > 0}


def by_rating(ratings: Mapping[str, float], spread: float) -> dict[str, float]:
    """The chance of each opponent, which is ten times as high for each `spread` points of rating."""
    best = max(ratings.values(), default=0)
    return shares({name: 10 ** ((rating - best) / spread) for name, rating in ratings.items()})


def by_rank(returns: Mapping[str, float], beta: float) -> dict[str, float]:
    """Weigh opponents by rank ** beta, where the one that leaves the lowest return has the highest rank."""
    ranks = rankdata(-np.array(list(returns.values())))
    return shares(dict(zip(returns, ranks**beta, strict=True)))


def reservoir_slot(offered: int, size: int, seed: int) -> int | None:
    """Where the next item goes, after `offered` others, so that all have the same chance to be among `size` kept."""
    slot = offered if offered < size else int(np.random.default_rng([seed, offered]).integers(offered + 1))
    return slot if slot < size else None


class Snapshot(BaseModel, frozen=True):
    """A member's weights at an update."""

    member: str
    update: int
    rating: float | None = None

    @property
    def name(self) -> str:
        return f"{self.member}.v{self.update}"


class Conclusion(BaseModel):
    """What the league learns from an evaluation."""

    rated: list[Snapshot]
    champion: Snapshot  # the new one, or the old one with its rating
    promoted: bool


class League(BaseModel):
    """The league's state. It is plain data, so that a checkpoint can hold it."""

    champion: Snapshot = Snapshot(member="member-0", update=0)  # at first, the untrained weights defend the title
    lead: str = "member-0"  # the best member at the last evaluation
    pending: list[Snapshot] = []  # under evaluation
    refusals: int = 0  # evaluations since the last promotion; a plateau in stage one of MEP does not count
    pool: list[Snapshot] = []
    offered: int = 0  # snapshots that have been offered to the pool
    milestones: dict[str, dict[str, Snapshot]] = {}  # by member: its early, middle and best snapshots, for stage two
    returns: dict[str, float] = {}  # by opponent: the best response's mean outcome

    def snapshots(self) -> dict[str, Snapshot]:
        """The snapshots whose weights must be kept."""
        milestones = [snapshot for stages in self.milestones.values() for snapshot in stages.values()]
        return {snapshot.name: snapshot for snapshot in (self.champion, *self.pending, *self.pool, *milestones)}

    def opponent_probs(self, config: Config, update: int) -> dict[str, dict[str, float]]:
        """For each member that trains in this update, the chance of each opponent."""
        opponent_probs = {}
        for member in config.stage_at(update).members:
            if member == RESPONSE:
                opponent_probs[member] = self._hardest_first(config)
            elif member in config.league.exploiter_members:
                opponent_probs[member] = {self.champion.name: 1.0}
            else:
                opponent_probs[member] = self._mix(config, member)
        return opponent_probs

    def _hardest_first(self, config: Config) -> dict[str, float]:
        names: set[str] = set()
        for member in config.population.members[: config.population.size - config.population.held_out]:
            # Rollouts run ahead of the learner, and may get here before any snapshot has been rated.
            names |= {snapshot.name for snapshot in self.milestones.get(member, {}).values()} or {member}
        # An opponent that the response has yet to meet counts as the hardest.
        return by_rank({name: self.returns.get(name, -math.inf) for name in sorted(names)}, config.population.beta)

    def _mix(self, config: Config, member: str) -> dict[str, float]:
        mix = config.league.opponents
        others = shares({other: 1 for other in config.population.members if other != member})
        pool = by_rating({one.name: one.rating or 0 for one in self.pool}, config.league.pool_spread)
        weights = {
            SELF: mix.current,
            **mix.fixed,
            **{name: mix.population * share for name, share in others.items()},
            **{name: mix.snapshots * share for name, share in pool.items()},
        }
        return shares(weights) or {SELF: 1.0}

    def record(self, results: Iterable[GameResult]) -> None:
        """Take note of games that the best response played."""
        for opponent, outcome, *_ in results:
            before = self.returns.get(opponent, outcome)
            self.returns[opponent] = _RETURN_MEMORY * before + (1 - _RETURN_MEMORY) * outcome

    def nominate(self, config: Config, update: int) -> None:
        """Put those who trained in the last update up for evaluation."""
        self.pending = [Snapshot(member=member, update=update) for member in config.stage_at(update - 1).members]

    def conclude(self, config: Config, conclusion: Conclusion) -> None:
        self.pending = []
        self.champion = conclusion.champion
        self.lead = best_candidate(config, conclusion.rated).member
        in_stage_one = config.population.response_after and self.lead != RESPONSE
        self.refusals = 0 if conclusion.promoted or in_stage_one else self.refusals + 1
        for snapshot in conclusion.rated:
            slot = reservoir_slot(self.offered, config.league.pool_size, config.run.seed)
            self.offered += 1
            if slot is not None:
                self.pool[slot : slot + 1] = [snapshot]
            if config.population.response_after and snapshot.member in config.population.members:
                self._mark_milestone(snapshot, config.population.response_after / 2)

    def _mark_milestone(self, snapshot: Snapshot, halfway: float) -> None:
        stages = self.milestones.setdefault(snapshot.member, dict.fromkeys(("early", "middle", "best"), snapshot))
        stages["middle"] = min(stages["middle"], snapshot, key=lambda one: abs(one.update - halfway))
        stages["best"] = max(snapshot, stages["best"], key=lambda one: one.rating or 0)

    def held_out(self, config: Config) -> list[Snapshot]:
        """The best snapshots of the members that the best response never trains against."""
        members = config.population.members[config.population.size - config.population.held_out :]
        return [self.milestones[member]["best"] for member in members if member in self.milestones]

    def reason_to_stop(self, config: Config) -> str | None:
        target, plateau = config.league.target_rating, config.league.plateau
        if target is not None and self.champion.update and (self.champion.rating or 0) >= target:
            return f"the champion's rating of {self.champion.rating:.0f} has reached the target"
        if plateau and self.refusals >= plateau:
            return f"{self.refusals} evaluations in a row brought no new champion"
        return None


def best_candidate(config: Config, rated: Iterable[Snapshot]) -> Snapshot:
    """The snapshot with the highest rating, leaving out exploiters, which never become champion."""
    eligible = [one for one in rated if one.member not in config.league.exploiter_members]
    return max(eligible, key=lambda one: one.rating or 0)
