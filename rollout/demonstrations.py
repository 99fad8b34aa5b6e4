"""Turns to imitate: those of a warm start, and a teacher's lessons."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..conf.schema import Config, ImitationConfig
from ..envs.board import FIRST_YEAR
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.press.messages import Draft, Speech
from ..envs.press.phase import Phase, Speaker, new_parleys
from ..envs.press.sentences import ALLIANCE, PEACE, sentences
from ..envs.rewards import level_weights
from ..envs.rng import Draw, Games, game_seeds, uniform
from ..envs.turns import Player, Turns
from ..policies.agents import load_player, shared_player
from ..policies.base import Decisions, Talker
from ..policies.teachers import decisions_of
from .games import Played, Rollout, engine_for
from .recorded import recorded_turns
from .samples import Samples
from .trajectories import Trainee


def demonstrations(config: Config) -> Samples | None:
    """At most `warm_start.turns` turns in the run's own game, or None if the run has no warm start."""
    settings, rng = config.warm_start, np.random.default_rng(config.run.seed)
    engine = Engine(config.env.map, fog=config.env.fog, max_year=config.env.max_year)
    if config.stages[0].name != "warm_start":
        return None
    if not settings.agent:
        return recorded_turns(settings, config.env, config.run.seed)
    player = load_player(settings.agent)
    if config.env.press_rounds and isinstance(player, Speaker) and config.policy.messages_shown:
        parts = _talked(config, Demonstrator(player, config.policy.messages_shown))
    else:
        parts = _played(engine, player, settings.turns, config.run.seed)
    kept, count = [Samples.empty(engine.map.name)], 0
    for part in parts:
        kept.append(part)
        if (count := count + len(part)) >= settings.turns:
            break
    shown = Samples.join(kept)
    failed = np.repeat(np.arange(count), shown.turn["rows"])[shown.row["invalid"]]
    if not len(sound := np.setdiff1d(np.arange(count), failed)):
        raise InputError(f"warm_start.agent played {count} turns, and none had a legal order for every unit.")
    return shown.take(np.sort(rng.permutation(sound)[: settings.turns]))


class Demonstrator(Talker):
    """Any player as a sampler. Its decisions have orders and at most `messages` a round, but no choices or values."""

    def __init__(self, player: Player, messages: int = 0) -> None:
        self._player, self._messages = player, messages

    def sample(self, turns: Turns) -> Decisions:
        return decisions_of(self._player, turns)

    def say(self, turns: Turns) -> Decisions:
        if isinstance(self._player, Talker):
            answered = self._player.say(turns)
            speeches, invalid = list(answered.said), answered.invalid
        else:
            speeches = list(self._player.speak(turns)) if isinstance(self._player, Speaker) else [Speech()] * len(turns)
            invalid = False
        said = tuple(Speech(tuple(sorted(one.drafts, key=_urgency)[: self._messages])) for one in speeches)
        return Decisions.given(turns, np.zeros(len(turns.province), np.int32), invalid, said)


def _urgency(draft: Draft) -> tuple[bool, bool]:
    """A sort key for messages, since not all can be sent: peace and alliances first, and acceptances before offers."""
    found = sentences(draft.text)
    return not any(one.about in (PEACE, ALLIANCE) for one in found), not any(one.kind == "accept" for one in found)


def _played(engine: Engine, player: Player, wanted: int, seed: int) -> Iterator[Samples]:
    """Whole games, a few at a time, so that stopping early favours no year."""
    turns_per_game = 2 * len(engine.map.powers) * (engine.max_year - FIRST_YEAR + 1)
    for batch in itertools.count():
        seeds = game_seeds(wanted // (4 * turns_per_game) + 1, Games.DEMONSTRATIONS, seed, batch)
        boards, parts = engine.reset(seeds), []
        while len(boards):
            (game, turns), orders = engine.turns(boards), engine.blank_orders(len(boards))
            chosen = decisions_of(player, turns)
            parts.append(Samples.record(turns, chosen, np.arange(len(turns)), version=0))
            orders[game[turns.turn_of_row], turns.province] = chosen.orders
            engine.step(boards, orders)
            boards = boards.take(np.flatnonzero(~boards["done"]))
        yield Samples.join(parts)


def _talked(config: Config, player: Demonstrator) -> Iterator[Samples]:
    """Whole games with press, one at a time. In every second game the run's opponents that talk take half the seats.

    They ask for other things than the agent asks of itself, and in other rounds, so the member learns to answer those.
    """
    engine, league = engine_for(config.env), config.league
    powers, opponents = len(engine.map.powers), (shared_player(league.agent(name)) for name in league.opponents.fixed)
    talkers = [one for one in opponents if isinstance(one, Speaker)]
    for game in itertools.count():
        boards = engine.reset(game_seeds(1, Games.DEMONSTRATIONS, config.run.seed, game))
        is_theirs, others = np.zeros((1, powers), bool), []
        if talkers and game % 2:
            is_theirs = (np.arange(powers)[None] + game) % powers % 2 == 1
            others = [(talkers[game // 2 % len(talkers)], is_theirs)]
        parleys, parts = new_parleys(1), []
        while not boards["done"][0]:
            phase = Phase(engine, boards, parleys)
            taught = Trainee(config, phase, player, ~is_theirs)
            taught.decide(others)
            phase.adjudicate()
            parts += [taught.samples(taught.turns.power, version=0)] if len(taught.turns) else []
        yield Samples.join(parts)


def play_lessons(rollout: Rollout, algo: ImitationConfig) -> Played:
    """Take one turn from each game. The member plays its seat in some games, and the teacher in the rest.

    The member is thus also taught in the positions that its own mistakes lead to.
    """
    config, engine, batch, results = rollout.config, rollout.engine, rollout.games, rollout.wait_for_turns()
    seats = batch.own_seat(len(engine.map.powers))
    is_own = uniform(batch.boards["seed"], np.full(len(seats), Draw.LESSONS_PLAYER)) < config.distil.own_games
    teacher, parts = Demonstrator(shared_player(algo.teacher, algo.temperature)), []
    for player, games in ((rollout.sampler, np.flatnonzero(is_own)), (teacher, np.flatnonzero(~is_own))):
        if len(games):
            phase = batch.phase(engine, games)
            before = rollout.potential(phase.boards, phase.parleys)
            trainee = Trainee(config, phase, player, seats[games])
            trainee.decide(rollout.opponents(games, ~seats[games]))
            batch.advance(games, phase, phase.adjudicate())
            parts.append(trainee.samples(games, rollout.version))
            parts[-1].turn["levels"] += (rollout.potential(phase.boards, phase.parleys) - before)[seats[games]]
    samples = Samples.join(parts)
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    return samples, results + rollout.finish_games()
