"""Playing games to their end: one seat against a table of an opponent, or tables that seat many players together."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..envs.board import PHASES_PER_YEAR, Array, count_by_power
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.press.phase import Phase, Seating, new_parleys
from ..envs.rng import Games, game_seeds
from ..envs.saved.recorder import Recorder
from ..envs.teams import member_at, members
from ..envs.turns import Player
from ..policies.api.player import clients_of
from ..policies.process import side_by_side
from ..policies.seats import against_rivals
from .results import MatchResult

MAX_GAMES = 1_000_000
_BATCH = 512  # games in play at once
Save = Callable[[dict[str, Any]], None]


def evaluation_seeds(games: int, seed: int) -> Array:
    """A seed for each game. The seeds of a longer match begin with those of a shorter one."""
    if not 1 <= games <= MAX_GAMES:
        raise InputError(f"Cannot play {games} games. Ask for 1 to {MAX_GAMES:,}.")
    if seed < 0:
        raise InputError(f"The seed {seed} is negative. Give a seed of 0 or more.")
    return game_seeds(games, Games.EVALUATION, seed)


def _play_overlapping(phase: Phase, seating: Seating) -> Array:
    """Do as `Phase.play` does, but let no API model wait for another's reply within a round."""
    alone = [[seats] for seats in seating]
    for round_number in range(phase.rounds):
        side_by_side(functools.partial(phase.talk, round_number=round_number), alone)
    side_by_side(phase.ask, alone)
    return phase.adjudicate()


def _play_out(engine: Engine, players: Sequence[Player], tables: Array, boards: Array, save: Save | None) -> Array:
    """Play `boards` to their end in place, and return [games, powers] the number of messages that were refused."""
    recorders = []
    for board, taken in zip(boards, tables == 0, strict=True) if save else ():
        names = (engine.map.powers[power] for power in np.flatnonzero(taken))
        recorders.append(Recorder(engine.map, board, "-".join([*names, str(board["seed"])])))
    all_parleys, dropped = new_parleys(len(boards)), np.zeros(tables.shape, int)
    while not boards["done"].all():
        # Games move in step, so that a language model gets all the turns of a season in one batch.
        moment = np.where(boards["done"], np.inf, boards["year"] * PHASES_PER_YEAR + boards["phase"])
        due = np.flatnonzero(moment == moment.min())
        phase = Phase(engine, boards.take(due), all_parleys[due])
        seated = [(player, tables[due] == number) for number, player in enumerate(players)]
        results = _play_overlapping(phase, seated) if len(clients_of(players)) > 1 else phase.play(seated)
        for slot, game in enumerate(due if save else ()):
            recorders[game].add(phase.orders[slot], results[slot], phase.boards[slot], phase.messages(slot))
        for slot, minutes in phase.minutes.items():
            dropped[due[slot]] += [minutes.dropped.count(power) for power in engine.map.powers]
        np.put(boards, due, phase.boards)
        all_parleys[due] = phase.parleys
    if save:
        for recorder in recorders:
            save(recorder.saved_game())
    return dropped


def play_tables(
    engine: Engine,
    players: Sequence[Player],
    tables: Array,
    seeds: Array,
    save: Save | None = None,
    at_once: int | None = None,
) -> tuple[Array, Array, Array]:
    """Play a game from each seed. `tables` is [games, powers] each seat's index into `players`.

    Returns each game's final centres, its winner, and each power's number of refused messages.
    """
    centres, winners, dropped, batch = [], [], [], at_once or _BATCH
    for start in range(0, len(seeds), batch):
        boards = engine.reset(seeds[start : start + batch])
        dropped.append(_play_out(engine, players, tables[start : start + batch], boards, save))
        centres.append(count_by_power(boards["centre"], len(engine.map.powers)))
        winners.append(boards["winner"].copy())
    return np.concatenate(centres), np.concatenate(winners), np.concatenate(dropped)


def play_games(
    engine: Engine, player: Player, opponent: Player, seats: Array, seeds: Array
) -> tuple[Array, Array, Array]:
    """`play_tables` with `player` in the [games, powers] `seats` and `opponent` in the rest."""
    return play_tables(engine, [player, opponent], np.where(seats, 0, 1), seeds)


def mixed_tables(players: int, powers: int, games: int, seed: int) -> tuple[Array, Array]:
    """[games, powers] each seat's player, and each game's seed, for `games` rounded up to whole rounds.

    A round is one game for each player, all from one seed, and in it each player has each power once. The players
    stand in a circle, and each game seats the next stretch of it. Each round shuffles the circle and the powers.
    """
    seeds, rounds = evaluation_seeds(games, seed)[: -(-games // players)], []
    for random in map(np.random.default_rng, seeds):
        places = np.arange(players)[:, None] + random.permutation(powers)
        rounds.append(random.permutation(players)[places % players])
    return np.concatenate(rounds), seeds.repeat(players)


def seating(engine: Engine, seeds: Array) -> tuple[Array, Array | None]:
    """The player's power in each game of a match, and [games, powers] its team if the engine has teams."""
    number, powers = np.arange(len(seeds)), len(engine.map.powers)
    if not engine.teams:
        return number % powers, None
    boards = engine.reset(seeds)
    return member_at(boards, powers, number), members(boards, powers)


def play_match(
    engine: Engine,
    player: Player,
    opponent: Player,
    games: int,
    seed: int,
    save: Save | None = None,
    ally: Player | None = None,
    at_once: int | None = None,
) -> MatchResult:
    """Game i seats `player` as power i, counting round, and `opponent` as all the others.

    `save` is given the games in order, in the saved-game format, whenever the `at_once` that are in play have ended.
    Their ids begin with the player's power. If the engine has teams, `player` takes each of a team's powers in turn,
    and `ally`, by default itself, the other.
    """
    seeds, powers = evaluation_seeds(games, seed), len(engine.map.powers)
    seat, team = seating(engine, seeds)
    if engine.teams:
        opponent = against_rivals(ally or player, opponent)
    tables = np.where(seat[:, None] == np.arange(powers), 0, 1)
    centres, winner, dropped = play_tables(engine, [player, opponent], tables, seeds, save, at_once)
    return MatchResult(centres, seat, winner, engine.map.name, team, dropped if engine.press_rounds else None)
