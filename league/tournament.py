"""A round robin: every player takes one seat against a table of every other, and all are rated together."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.turns import Player
from .matches import play_match
from .ratings import ANCHORS, Rating, fit
from .results import MatchResult

_DEFAULT_ANCHOR = "dumbbot"


@dataclass(frozen=True)
class Tournament:
    anchor: str  # the bot whose rating was held fixed
    ratings: dict[str, Rating]  # the best first
    matches: dict[tuple[str, str], MatchResult]  # by (player, opponent)


def play_tournament(engine: Engine, players: Mapping[str, Player], games: int, seed: int) -> Tournament:
    """Play `games` for each ordered pair. The first bot named anchors the scale; if there is none, `dumbbot` joins."""
    anchor = next((name for name in players if name in ANCHORS), _DEFAULT_ANCHOR)
    field = {anchor: BOTS[anchor], **players}
    if len(field) < 2:
        raise InputError(f"A tournament needs two different agents, and has only {anchor!r}. Name another.")
    matches = {
        (player, opponent): play_match(engine, field[player], field[opponent], games, seed)
        for player, opponent in itertools.permutations(field, 2)
    }
    ratings = fit(matches, {anchor: ANCHORS[anchor]})
    return Tournament(anchor, dict(sorted(ratings.items(), key=lambda entry: -entry[1].elo)), matches)
