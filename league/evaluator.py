"""A run's evaluations: snapshots are rated, the best challenges the champion, and the members' play is measured."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from ..conf.league import RESPONSE
from ..conf.schema import Config
from ..envs.board import NOBODY, Array, is_movement
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.notation import orders_text
from ..envs.orders import CONVOY, HOLD, SUPPORT_MOVE, destination_of, is_move, is_support, kind_of
from ..envs.press.phase import Phase, new_parleys
from ..envs.scores import sum_of_squares
from ..envs.turns import Player
from ..policies.agents import DEFAULT_TEMPERATURE, shared_player
from ..policies.base import Policy, Sampler, Weights
from .matches import evaluation_seeds, play_games, play_match
from .puzzles import set_puzzles
from .puzzles_book import PUZZLES
from .ratings import rate_against
from .results import Interval, MatchResult, share_interval
from .state import Conclusion, League, Snapshot, best_candidate

CHAMPION = "champion"  # the opponent in an evaluation that has no anchors
BEHAVIOUR = "evals/portrait.json"
_ATTEMPTS, _SERVED_ATTEMPTS = 100, 8
_OPENINGS_KEPT, _MOST_PAIRED = 3, 8
_STYLE_PHASES = 16  # styles are measured in positions up to this many movement phases into a game


class Evaluator(Protocol):
    """Plays a run's evaluations, in this process or in the league actor. Players are known by snapshot name."""

    def begin(self, league: League) -> None:
        """Start to evaluate the league's pending snapshots."""

    def verdict(self) -> tuple[Conclusion, dict[str, Any]]:
        """Wait for the result of `evaluate`."""

    def offer(self, snapshot: str, weights: Weights) -> None:
        """Make weights that the league no longer keeps available to `play` and `behaviour`."""

    def play(self, snapshot: str, anchor: str) -> MatchResult:
        """Play `final_match`."""

    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        """Measure `behaviour_stats`."""


def evaluation_temperature(config: Config) -> float:
    return DEFAULT_TEMPERATURE if config.league.eval_temperature is None else config.league.eval_temperature


def evaluation_engine(config: Config) -> Engine:
    """Evaluations always play the final game of a curriculum, so that all of a run's ratings compare."""
    env = config.env
    return Engine(env.map, fog=env.fog, max_year=env.max_year, press_rounds=env.press_rounds, teams=env.teams)


def final_match(config: Config, player: Player, anchor: str) -> MatchResult:
    opponent = shared_player(config.league.agent(anchor))
    return play_match(evaluation_engine(config), player, opponent, config.run.final_games, seed=0)


def evaluate(config: Config, league: League, player_for: Callable[[str], Player]) -> tuple[Conclusion, dict[str, Any]]:
    """Returns what the league should conclude, and the report for `evals/`. `player_for` takes a snapshot's name."""
    settings, engine, update = config.league, evaluation_engine(config), league.pending[0].update
    # This is far from any seed that a user gives `detente eval`.
    seed = (config.run.seed + 1) << 32 | (update if settings.gate_games else 0)
    report: dict[str, Any] = {"update": update, "snapshots": {}}

    champion = league.champion
    anchors = {name: shared_player(settings.agent(name)) for name in settings.anchors}

    def rated(snapshot: Snapshot) -> Snapshot:
        player, opponents = player_for(snapshot.name), anchors or {CHAMPION: player_for(champion.name)}
        results = {name: play_match(engine, player, one, settings.eval_games, seed) for name, one in opponents.items()}
        rating = rate_against(results, others=0 if anchors else champion.rating or 0)
        summaries = {name: result.summary() for name, result in results.items()}
        report["snapshots"][snapshot.name] = {"rating": asdict(rating), "results": summaries}
        return snapshot.model_copy(update={"rating": rating.elo})

    nominees = [rated(snapshot) for snapshot in league.pending]
    candidate = best_candidate(config, nominees)
    player = player_for(candidate.name)
    assert candidate.rating is not None
    if settings.gate_games:
        # The champion plays the same games again, because the rating that won it the title was partly luck.
        champion = rated(champion) if anchors else champion.model_copy(update={"rating": champion.rating or 0})
        assert champion.rating is not None
        match = head_to_head(engine, player, player_for(champion.name), settings.gate_games, seed)
        gain = candidate.rating - champion.rating
        verdict = judge(match, gain, settings.min_games, settings.min_win_rate, settings.min_rating_gain)
    else:
        match, verdict = HeadToHead(0, 0, 0), judge_by_rating(candidate.rating, champion.rating)
    report["gate"] = {"candidate": candidate.name, "champion": champion.name, **asdict(match), **asdict(verdict)}
    if candidate.member == RESPONSE:
        report["held_out"] = {}
        for other in league.held_out(config):  # in a game of teams it is the ally
            stranger = player_for(other.name)
            opponent = shared_player(settings.rivals) if engine.teams else stranger
            result = play_match(engine, player, opponent, settings.eval_games, seed, ally=stranger)
            report["held_out"][other.name] = result.summary()
    winner = candidate if verdict.promoted else champion
    return Conclusion(rated=nominees, champion=winner, promoted=verdict.promoted), report


@dataclass(frozen=True)
class HeadToHead:
    """The candidate's games against the champion."""

    wins: int
    ties: int
    losses: int

    @property
    def games(self) -> int:
        return self.wins + self.ties + self.losses

    @property
    def win_rate(self) -> float:
        """A tie counts as half a win."""
        return (self.wins + self.ties / 2) / self.games if self.games else 0.5

    @property
    def interval(self) -> Interval:
        """The 95% interval of the win rate. An odd half win is rounded outwards."""
        points = self.wins + self.ties / 2
        return share_interval(math.floor(points), self.games)[0], share_interval(math.ceil(points), self.games)[1]

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.win_rate:.1%} ({low:.1%} to {high:.1%}; {self.wins} won, {self.ties} tied, {self.losses} lost)"


@dataclass(frozen=True)
class Verdict:
    promoted: bool
    reason: str


def head_to_head(engine: Engine, candidate: Player, champion: Player, games: int, seed: int) -> HeadToHead:
    """Split the powers between the two, and play each split twice from one seed with the sides exchanged.

    So an equal candidate expects exactly half the points, however unequal the powers. A game goes to the side with a
    solo, else to the one with more squared centres for each of its seats. An odd number of games is rounded up.
    """
    seeds, powers = evaluation_seeds(games, seed)[: (games + 1) // 2], len(engine.map.powers)
    halves = [np.isin(range(powers), half) for half in itertools.combinations(range(powers), powers // 2)]
    splits = np.resize(np.random.default_rng(seed).permutation(halves), (len(seeds), powers))
    seats = np.concatenate([splits, ~splits])
    centres, winner, _ = play_games(engine, candidate, champion, seats, np.tile(seeds, 2))

    scores = sum_of_squares(centres, winner)
    lead = (scores.mean(axis=1, where=seats) - scores.mean(axis=1, where=~seats)).round(12)  # so that a tie is exact
    return HeadToHead(int((lead > 0).sum()), int((lead == 0).sum()), int((lead < 0).sum()))


def judge(
    head_to_head: HeadToHead,
    rating_gain: float,
    min_games: int,
    min_win_rate: float = 0.55,
    min_rating_gain: float = 25,
) -> Verdict:
    """Promote only if every condition holds. The reason names the first that does not."""
    if head_to_head.games < min_games:
        return Verdict(False, f"too few games: {head_to_head.games} of {min_games}")
    if head_to_head.win_rate < min_win_rate:
        return Verdict(False, f"the win rate of {head_to_head} is below {min_win_rate:.1%}")
    if head_to_head.interval[0] <= 0.5:
        return Verdict(False, f"the win rate of {head_to_head} does not exclude a tie")
    if not rating_gain >= min_rating_gain:  # NaN is refused too
        return Verdict(False, f"the rating gain of {rating_gain:.1f} is below {min_rating_gain:g}")
    return Verdict(True, f"a win rate of {head_to_head} and a rating gain of {rating_gain:.1f}")


def judge_by_rating(rating: float, best: float | None) -> Verdict:
    """Promote a rating above the `best` so far in the same games, or the first snapshot to be rated."""
    if best is None:
        return Verdict(True, "it is the first to be rated")
    return Verdict(rating > best, f"the best rating in the same games had been {best:.0f}")


def trained_members(config: Config, update: int) -> list[Snapshot]:
    """Every member that has trained by this update, as a snapshot of that update."""
    members = dict.fromkeys([*config.stage_at(0).members, *config.stage_at(update - 1).members])
    return [Snapshot(member=member, update=update) for member in members]


def behaviour_stats(
    config: Config, agent: str, members: Sequence[str], player_for: Callable[[str], Player]
) -> dict[str, Any]:
    """The members' openings and styles, and the agent's puzzles. `player_for` turns a snapshot's name into a player."""
    engine, attempts = evaluation_engine(config), _SERVED_ATTEMPTS if config.policy.is_served else _ATTEMPTS
    boards = _middle_games(engine, attempts)
    stats: dict[str, Any] = {
        "agent": agent,
        "attempts": attempts,
        "openings": {member: openings(engine, player_for(member), attempts) for member in members},
        "styles": {member: style(engine, player_for(member), boards) for member in members},
        "puzzles": set_puzzles(PUZZLES, player_for(agent), attempts, seed=0, fog=config.env.fog),
    }
    if engine.teams and len(members) > 1:
        players, rivals = [player_for(one) for one in members[:_MOST_PAIRED]], shared_player(config.league.rivals)
        stats["cross_play"] = cross_play(engine, players, rivals, attempts)
    return stats


def cross_play(engine: Engine, players: Sequence[Player], rivals: Player, games: int) -> list[list[float]]:
    """[players, players] the mean score of each pair as a team, in the same games."""
    scores = [[0.0] * len(players) for _ in players]
    for one, other in itertools.combinations_with_replacement(range(len(players)), 2):
        result = play_match(engine, players[one], rivals, games, seed=0, ally=players[other])
        scores[one][other] = scores[other][one] = float(result.scores.mean())
    return scores


def openings(engine: Engine, player: Player, games: int) -> dict[str, list[dict[str, Any]]]:
    """Each power's commonest first orders and their shares. In a game with press, nobody has spoken."""
    boards = engine.reset(evaluation_seeds(games, seed=0))
    game, turns = engine.turns(boards)
    orders = player.choose(Phase(engine, boards, new_parleys(games)).brief(game, turns, engine.press_rounds))
    seen = {power: Counter[tuple[str, ...]]() for power in engine.map.powers}
    for turn, power in enumerate(turns.power):
        texts = orders_text(engine.map, boards["phase"][0], orders[turns.rows(turn)])
        seen[engine.map.powers[power]][tuple(texts)] += 1
    return {
        power: [{"orders": list(own), "share": count / games} for own, count in counts.most_common(_OPENINGS_KEPT)]
        for power, counts in seen.items()
    }


def _middle_games(engine: Engine, games: int) -> Array:
    """Movement phases from early and late in a bot's games against itself."""
    boards, left = engine.reset(evaluation_seeds(games, seed=0)), np.arange(games) * _STYLE_PHASES // games
    kept = boards.copy()
    while left.any() and not boards["done"].all():
        engine.ask(BOTS["dumbbot_plus"], boards, orders := engine.blank_orders(games))
        engine.step(boards, orders)
        is_due = (left > 0) & is_movement(boards["phase"]) & ~boards["done"]
        kept[is_due], left = boards[is_due], left - is_due
    return kept


def style(engine: Engine, player: Player, boards: Array) -> dict[str, Any]:
    """A player's shares of each kind of order as every power on these boards, and of each power's attacks by victim.

    An attack is a move, or a support for one, onto another power's unit or centre.
    """
    game, turns = engine.turns(boards)
    orders = player.choose(Phase(engine, boards, new_parleys(len(boards))).brief(game, turns, engine.press_rounds))
    kind, power, powers = kind_of(orders), turns.power[turns.turn_of_row], engine.map.powers
    end = game[turns.turn_of_row], engine.map.tables["province"][destination_of(orders)]
    victim = np.where(boards["owner"][end] == NOBODY, boards["centre"][end], boards["owner"][end])
    is_attack = (is_move(kind) | (kind == SUPPORT_MOVE)) & (victim != NOBODY) & (victim != power)
    kinds = {"holds": kind == HOLD, "moves": is_move(kind), "supports": is_support(kind), "convoys": kind == CONVOY}
    victims = {name: Counter(victim[is_attack & (power == at)].tolist()) for at, name in enumerate(powers)}
    return {
        "orders": {name: float(is_kind.mean()) for name, is_kind in kinds.items()},
        "attacks": float(is_attack.mean()),
        "targets": {name: {powers[at]: n / own.total() for at, n in own.items()} for name, own in victims.items()},
    }


class LocalSamplers:
    """Makes a snapshot's sampler when it is called with that snapshot's name."""

    def __init__(self, policy: Policy, weights: Mapping[str, Weights], temperature: float) -> None:
        self._policy, self._weights, self._temperature = policy, weights, temperature

    def __call__(self, snapshot: str) -> Sampler:
        return self._policy.sampler(self._weights[snapshot], self._temperature)


class LocalEvaluator:
    """An `Evaluator` that plays an evaluation's games only when its verdict is asked for."""

    def __init__(self, config: Config, policy: Policy, weights: Callable[[], Mapping[str, Weights]]) -> None:
        self._config, self._policy, self._weights = config, policy, weights
        self._offered: dict[str, Weights] = {}

    def begin(self, league: League) -> None:
        self._league = league

    def verdict(self) -> tuple[Conclusion, dict[str, Any]]:
        return evaluate(self._config, self._league, self._samplers())

    def offer(self, snapshot: str, weights: Weights) -> None:
        self._offered[snapshot] = weights

    def play(self, snapshot: str, anchor: str) -> MatchResult:
        return final_match(self._config, self._samplers()(snapshot), anchor)

    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        return behaviour_stats(self._config, agent, members, self._samplers())

    def _samplers(self) -> LocalSamplers:
        weights = {**self._weights(), **self._offered}
        return LocalSamplers(self._policy, weights, evaluation_temperature(self._config))
