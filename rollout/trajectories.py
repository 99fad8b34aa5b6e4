"""Playing games into samples, with one trajectory for each seat that the member plays.

`Trainee` records the member's turns in one phase, and the other ways of play use it too.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..conf.schema import AlgoConfig, Config
from ..envs.board import NOBODY, PHASES_PER_YEAR, Array
from ..envs.press.messages import Speech
from ..envs.press.phase import Minutes, Phase, Seating, is_alive
from ..envs.rewards import LEVELS, VALIDITY, level_weights, validity
from ..envs.rng import fold_in
from ..envs.scores import board_scores
from ..envs.turns import Turns, without_rows
from ..policies.base import Decisions, Sampler, Talker
from ..policies.search.payoffs import marks_of
from .games import GameResult, Played, Rollout
from .samples import PRESS_COUNTS, Samples


class Trainee:
    """The member in training during one phase: it plays through its sampler, and keeps what the learner needs.

    If the phase's games are forks, `origin` gives the position that each was forked from.
    """

    def __init__(
        self, config: Config, phase: Phase, sampler: Sampler, seats: Array, origin: Array | None = None
    ) -> None:
        self._phase, self._sampler, self._seats, self._origin = phase, sampler, seats, origin
        self._knows_orders, self._has_lookahead = not config.policy.writes_freely, config.policy.has_lookahead
        self._rounds: list[tuple[Turns, Decisions]] = []

    def decide(self, others: Seating) -> None:
        """Hold the phase's press, and fill in everyone's orders."""
        phase = self._phase
        for round_number in range(phase.rounds):
            phase.talk([*others, (self, self._seats)], round_number)
        phase.ask(others)
        self.game, self.turns = phase.turns(self._seats, phase.rounds)
        if self._origin is not None:  # a group keeps one view, so that the learner keeps it together
            firsts, view_index = np.unique(self._origin, return_index=True, return_inverse=True)[1:]
            self.turns = replace(self.turns, views=self.turns.views.take(firsts), view_index=view_index)
        phase.engine.place(self, self.game, self.turns, phase.orders)

    def speak(self, turns: Turns) -> Sequence[Speech]:
        if not isinstance(self._sampler, Talker):
            return [Speech()] * len(turns)
        self._rounds.append((turns, self._sampler.say(self._seeded(turns))))
        return self._rounds[-1][1].said

    def choose(self, turns: Turns) -> Array:
        self._ordered = self._sampler.sample(self._seeded(turns))
        return self._ordered.orders

    def _seeded(self, turns: Turns) -> Turns:
        """Forks share a seed, and each must sample a turn of its own."""
        return turns if self._origin is None else replace(turns, seed=fold_in(turns.seed, np.arange(len(turns))))

    def chances(self) -> Array | None:
        """[games, provinces] the probability of each of the member's orders, and NaN elsewhere."""
        if not len(self.turns) or not self._knows_orders:
            return None
        turns, chances = self.turns, np.full(self._phase.orders.shape, np.nan, np.float32)
        log_prob = np.bincount(self._ordered.choice_row, self._ordered.log_prob, len(turns.province))
        chances[self.game[turns.turn_of_row], turns.province] = np.exp(log_prob)
        return chances

    def samples(self, sequence: Array, version: int) -> Samples:
        """The member's turns as samples, once the phase is adjudicated. The caller adds every reward but validity."""
        turns, minutes = self.turns, self._phase.minutes
        samples = Samples.record(*(self._with_press() if self._rounds else (turns, self._ordered)), sequence, version)
        samples.turn["levels"][:, VALIDITY] = validity(self._phase.engine, turns, samples.row["invalid"])
        if self._has_lookahead:
            samples.turn["marks"] = marks_of(self._phase.boards.take(self.game), turns.power)
        for turn in np.flatnonzero(np.isin(self.game, list(minutes))) if minutes else ():
            samples.turn["press"][turn] = _press_counts(minutes[self.game[turn]], turns.map.powers[turns.power[turn]])
        return samples

    def _with_press(self) -> tuple[Turns, Decisions]:
        """Join each turn's messages and orders into one sequence of choices. The messages' go to its first row."""
        turns, ordered, briefings = self.turns, self._ordered, list(self.turns.briefings)
        talked = np.flatnonzero([briefing.rounds for briefing in briefings])
        for place, turn in enumerate(talked):
            briefings[turn] = replace(briefings[turn], earlier=tuple(one.briefings[place] for one, _ in self._rounds))
        parts = [*(said for _, said in self._rounds), ordered]
        rows = [turns.first_row[talked[one.turn_of_row[said.choice_row]]] for one, said in self._rounds]
        choice_row = np.concatenate([*rows, ordered.choice_row])
        in_order = np.argsort(choice_row, kind="stable")
        value, tokens = ordered.value.copy(), np.array(ordered.tokens)
        value[talked] = parts[0].value  # from before the turn's first choice, or it would be no baseline
        tokens[talked] += sum(said.tokens for said in parts[:-1])
        is_garbled = np.zeros(len(turns), bool)  # an unusable reply to any round makes its whole turn invalid
        for one, said in self._rounds:
            is_garbled[talked] |= np.broadcast_to(said.invalid, len(one.province))[one.first_row[:-1]]
        whole = replace(
            ordered,
            invalid=ordered.invalid | is_garbled[turns.turn_of_row],
            choice_row=choice_row[in_order],
            log_prob=np.concatenate([part.log_prob for part in parts])[in_order],
            written=np.concatenate([part.written for part in parts])[in_order],
            value=value,
            tokens=tokens,
        )
        return replace(turns, briefings=tuple(briefings)), whole


def _press_counts(minutes: Minutes, power: str) -> list[int]:
    review = minutes.review
    kept = Counter(kept for statement, kept in review.promises if statement.message.sender == power)
    honest = Counter(is_honest for message, is_honest in review.labels() if message.sender == power)
    counts = {
        "messages": sum(message.sender == power for message in minutes.messages),
        "dropped_messages": minutes.dropped.count(power),
        "promises": kept.total(),
        "broken_promises": kept[False],
        "labels": honest.total(),
        "honest_labels": honest[True],
        "betrayals": sum(deed.power == power for deed in review.betrayals),
    }
    return [counts[name] for name in PRESS_COUNTS]


def play_trajectories(rollout: Rollout, algo: AlgoConfig) -> Played:
    """Advance every game by `rollout.years`. Games move in step, a year at a time, which keeps batches full."""
    config, engine, batch, sampler = rollout.config, rollout.engine, rollout.games, rollout.sampler
    games, powers = len(batch.boards), len(engine.map.powers)
    parts = [Samples.empty(engine.map.name)]  # while they are collected, a turn's levels hold its power's potential
    endings: dict[int, Array] = {}  # the last potential in each trajectory that ended with its game or its power
    scores: dict[int, float] = {}  # and its final score
    results: list[GameResult] = []
    is_free = ~np.isin(np.arange(powers), [engine.map.power_index(power) for power in config.league.seats])
    # Agents are also asked about positions that come with no history, so a fragment's first phase has none.
    batch.boards["last_owner"] = NOBODY

    def trajectory(game: Array, power: Array) -> Array:
        number: Array = (batch.started[game] * games + game) * powers + power
        return number

    for _ in range(config.rollout.years):
        rollout.start_games()
        boards, seats = batch.boards, batch.trained_seats(powers, config.erratic, config.league.mixed)
        seats &= batch.own_seat(powers) | is_free
        for season in range(PHASES_PER_YEAR):
            due = np.flatnonzero((boards["phase"] == season) & ~boards["done"])
            phase = batch.phase(engine, due)
            before = rollout.potential(phase.boards, phase.parleys)
            trainee = Trainee(config, phase, sampler, seats[due])
            trainee.decide(rollout.opponents(due, ~seats[due]))
            batch.advance(due, phase, phase.adjudicate(), trainee.chances())
            if len(game := trainee.game):
                parts.append(trainee.samples(trajectory(due[game], trainee.turns.power), rollout.version))
                parts[-1].turn["levels"] += before[game, trainee.turns.power]
        results += rollout.finish_games(config.league.mixed)
        potentials = rollout.potential(boards, batch.parleys)
        going_on = seats & is_alive(boards, powers) & ~boards["done"][:, None]
        ended = np.nonzero(seats & ~going_on)
        endings.update(zip(trajectory(*ended).tolist(), potentials[ended], strict=True))
        final = board_scores(boards, powers)
        scores.update(zip(trajectory(*ended).tolist(), final[ended], strict=True))

    # A trajectory that goes on ends with a position that has no orders, whose value bootstraps its return.
    game, power = np.nonzero(going_on)
    if len(game):
        turns = without_rows(engine.turns_of_views(*engine.views(boards, game, power), power))
        turns = Phase(engine, boards, batch.parleys).brief(game, turns, round_number=0)
        nothing = np.zeros(0, np.int64)
        valueless = Decisions(nothing, nothing, nothing.astype(np.float32), np.full(len(game), np.nan))
        decisions = sampler.sample(turns) if config.policy.sampler_has_values else valueless
        parts.append(Samples.record(turns, decisions, trajectory(game, power), rollout.version))
        parts[-1].turn["levels"] = potentials[game, power]
    return _settle_rewards(config, Samples.join(parts), endings, scores), results


def _settle_rewards(
    config: Config, samples: Samples, endings: Mapping[int, Array], scores: Mapping[int, float]
) -> Samples:
    """Sort turns into trajectories, and turn each potential into the change until the next."""
    samples = samples.take(np.argsort(samples.turn["sequence"], kind="stable"))
    before = samples.turn["levels"]
    after = np.roll(before, -1, axis=0)
    for last in np.flatnonzero(np.roll(samples.starts, -1)):
        after[last] = endings.get(samples.turn["sequence"][last], before[last])
        samples.turn["score"][last] = scores.get(samples.turn["sequence"][last], 0)
    samples.turn["levels"] = np.where(np.arange(len(LEVELS)) == VALIDITY, before, after - before)
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    return samples


def play_whole_returns(rollout: Rollout, algo: AlgoConfig) -> Played:
    """Play trajectories, and give each turn the sum of its trajectory's rewards."""
    samples, results = play_trajectories(rollout, algo)
    samples = samples.take(np.flatnonzero(samples.turn["rows"] > 0))
    trajectory = np.cumsum(samples.starts) - 1
    samples.turn["reward"] = np.bincount(trajectory, samples.turn["reward"])[trajectory]
    return samples, results
