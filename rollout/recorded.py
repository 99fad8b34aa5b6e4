"""The turns of saved games as samples: all at once for a warm start, or a fragment at a time for `algo=imitate`."""

import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..conf.game import EnvConfig
from ..conf.schema import Config, ImitationConfig, WarmStartConfig
from ..envs.board import WINTER, Array
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.history import replayed
from ..envs.saved.files import game_files
from ..envs.saved.games import SavedGame, read_games
from ..envs.submission import read_turn
from ..policies.base import Decisions
from .games import Played, Rollout
from .samples import Samples, are_offered, shuffle_by_view

_HELD_OUT_EVERY = 20  # games
_STEPS = 8  # of the optimiser, that a fragment has turns for


def _game_turns(engine: Engine, game: SavedGame, is_held_out: bool) -> Samples | None:
    """The turns of the powers that gave orders. One with a missing or illegal order teaches nothing reliable."""
    played = [one for one in replayed(game) if one[0].orders and one[1]["year"][0] <= engine.max_year]
    if not played:
        return None
    phases, boards, given = zip(*played, strict=True)
    phase, turns = engine.turns(np.concatenate(boards, dtype=boards[0].dtype))
    orders = np.array(given)[phase[turns.turn_of_row], turns.province]
    is_sound = are_offered(turns, orders) & (turns.views["phase"][turns.view_index] != WINTER)
    for turn in np.flatnonzero(~is_sound):  # its orders may only be spelt otherwise, or need no text
        if texts := phases[phase[turn]].orders.get(engine.map.powers[turns.power[turn]]):
            orders[turns.rows(turn)], invalid = read_turn(turns, turn, texts)
            is_sound[turn] = not invalid.any()
    samples = Samples.record(turns, Decisions.given(turns, orders), np.arange(len(turns)), version=0)
    samples.turn["weight"] = not is_held_out  # a turn with no weight is scored, and never learnt from
    return samples.take(np.flatnonzero(is_sound))


def _games(names: tuple[str, ...], env: EnvConfig, holds_out: bool) -> Iterator[Samples]:
    engine, numbers = Engine(env.map, fog=env.fog, max_year=env.max_year), itertools.count()
    for file in itertools.chain.from_iterable(game_files(Path(name).expanduser()) for name in names):
        for game in (game for game in read_games(file) if game.map is engine.map):
            try:
                samples = _game_turns(engine, game, holds_out and next(numbers) % _HELD_OUT_EVERY == 1)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            if samples:
                yield samples


def recorded_turns(settings: WarmStartConfig, env: EnvConfig, seed: int, holds_out: bool = False) -> Samples:
    """At most `settings.turns` turns, from a uniform sample of the phases. About twice as many are ever in memory."""
    rng, kept, lots, count = np.random.default_rng(seed), list[Samples](), list[Array](), 0

    def keep_first_lots() -> None:
        drawn = np.sort(np.argsort(lot := np.concatenate(lots), kind="stable")[: settings.turns])
        kept[:], lots[:] = [Samples.join(kept, renumber=True).take(drawn)], [lot[drawn]]

    for samples in _games(settings.games, env, holds_out):
        kept.append(samples)
        lots.append(rng.random(len(samples.views))[samples.turn["view"]])
        if (count := count + len(samples)) > settings.turns:
            count = 0
            keep_first_lots()
    if not kept:
        raise InputError(
            f"warm_start.games has no turn with legal orders on the {env.map} map by {env.max_year}. "
            "Check the files, env.map and env.max_year."
        )
    keep_first_lots()
    return kept[0]


_read_once = functools.lru_cache(1)(recorded_turns)


def _dataset(config: Config) -> tuple[Samples, int]:
    """The turns of a run of `algo=imitate`, and the number of fragments in a pass over them."""
    samples = _read_once(config.warm_start, config.env, config.run.seed, True)
    return samples, math.ceil(len(samples) / (_STEPS * config.algo.minibatch))


def with_passes_as_budget(config: Config) -> Config:
    """Read the games of a run that imitates them. If it has no budget, give it `warm_start.epochs` passes."""
    if config.stage_at(0).algo.play != "recorded":
        return config
    if not config.warm_start.games:
        raise InputError("algo=imitate needs one thing to imitate: warm_start.games=[FILES], or algo.teacher=AGENT.")
    updates, run = math.ceil(config.warm_start.epochs * _dataset(config)[1] / config.rollout.actors), config.run
    if run.max_updates or run.max_minutes or run.max_dollars:
        return config
    return config.model_copy(update={"run": run.model_copy(update={"max_updates": updates})})


def play_recorded(rollout: Rollout, algo: ImitationConfig) -> Played:
    """The next turns of a pass. Each actor shuffles the games in its own way, and counts its fragments in `started`."""
    samples, fragments = _dataset(rollout.config)
    epoch, fragment = divmod(int(rollout.games.started[0]), fragments)
    rollout.games.started[0] += 1
    order = shuffle_by_view(samples, np.random.default_rng([int(rollout.games.seeds[0]), epoch]))
    taken = samples.take(np.array_split(order, fragments)[fragment])
    taken.turn["version"] = rollout.version
    return taken, []
