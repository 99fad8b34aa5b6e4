"""An arena's leaderboard: each player's rating and figures, and which differences between players are real."""

import itertools
import math
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..envs.board import Array
from .arena import Arena
from .evaluate import seat_figures
from .grading import Grade, mean_regret, regret_difference
from .ratings import ANCHORS, LIMIT, Rating, fit_mixed
from .results import CONFIDENCE

_POWER = 0.8  # the chance that `more_games` will show a difference, if it is as large as it looks
_MOST_GAMES = 100_000  # beyond which a forecast means nothing
_COUNTS = ("replies", "asked_again", "unusable", "orders", "invalid_orders")
_TOKENS = ("tokens", "input_tokens", "cached_tokens", "output_tokens")


def leaderboard(arena: Arena) -> dict[str, Any]:
    """The report of `detente arena --json`. Players come best first, and those without a rating last."""
    games, powers = [arena.results[name] for name in arena.finished], len(arena.engine.map.powers)
    tables, centres, scores = (
        np.array([getattr(game, key) for game in games], kind).reshape(-1, powers)
        for key, kind in (("players", object), ("centres", int), ("scores", float))
    )
    seated = set(tables.flat)
    members = [name for name in {**arena.file.players, **arena.state.members} if name in {*arena.file.players, *seated}]
    agents = {name: arena.state.members[name].agent for name in members if name in seated}
    anchor = next((name for name, agent in agents.items() if agent in ANCHORS), next(iter(agents), None))
    leads = _leads(tables, scores, anchor) if anchor else {}
    ratings = _rated(tables, scores, list(leads), anchor, ANCHORS.get(agents[anchor], 0)) if anchor else {}
    ranked = sorted(ratings, key=lambda name: -ratings[name].elo)
    return {
        **arena.state.rules.model_dump(),
        "games": len(games),
        "games_due": len(arena.due),
        "finished": not arena.due and not arena.ungraded,
        "spent": arena.spent(),
        "max_cost": arena.file.max_cost,
        "anchor": anchor,
        "ratings": {name: asdict(ratings[name]) for name in ranked},
        "results": {
            name: seat_figures(tables == name, centres, scores) | _figures(arena, name)
            for name in dict.fromkeys([*ranked, *members])
        },
        "differences": [
            {"agent": one, "minus": other, **_difference(leads[other][one], len(games))}
            | _regret(arena.grades(one), arena.grades(other))
            for one, other in itertools.combinations(ranked, 2)
        ],
    }


def _leads(tables: Array, scores: Array, anchor: str) -> dict[str, dict[str, Rating]]:
    """For each player that a chain of games links to the anchor, every such player's lead over it."""
    linked = {anchor}
    while more := {name for table in tables if linked & set(table) for name in table} - linked:
        linked |= more
    return {name: _rated(tables, scores, sorted(linked), name, 0) for name in sorted(linked)}


def _rated(tables: Array, scores: Array, names: list[str], anchor: str, elo: float) -> dict[str, Rating]:
    is_theirs = np.isin(tables[:, 0], names)
    seats = np.array([[names.index(name) for name in table] for table in tables[is_theirs]])
    return fit_mixed(names, seats, scores[is_theirs], anchor, elo)


def _difference(lead: Rating, games: int) -> dict[str, Any]:
    """An interval shrinks with the root of the number of games, which gives the games that a lead needs to show."""
    is_real, more = lead.low > 0, None
    if not is_real and lead.elo > 0 and lead.low > -LIMIT:
        error = (lead.elo - lead.low) / (z := ndtri((1 + CONFIDENCE) / 2))
        more = math.ceil(games * ((z + ndtri(_POWER)) * error / lead.elo) ** 2) - games
    return {**asdict(lead), "is_real": is_real, "more_games": more if more and more <= _MOST_GAMES else None}


def _regret(*grades: list[Grade]) -> dict[str, Any]:
    """One player's regret, or the first's less the second's, if they have been graded."""
    found = {} if not all(grades) else mean_regret(grades[0]) if len(grades) == 1 else regret_difference(*grades)
    low, high = found.get("interval", (None, None))
    return {"regret": found.get("regret"), "regret_low": low, "regret_high": high}


def _figures(arena: Arena, name: str) -> dict[str, Any]:
    """A player's regret, and its counts over the finished games. Only an API model has replies, tokens and time."""
    member, counts = arena.state.members[name], Counter[str]()
    for result in arena.results.values():
        counts.update(result.counts.get(name, {}))
    usage = {key: counts[key] for key in (*_COUNTS, *_TOKENS)} | {"seconds": counts["milliseconds"] / 1000}
    return {
        **_regret(arena.grades(name)),
        "promises": counts["promises"],
        "promises_kept": counts["promises_kept"],
        **(usage if member.is_api_model else dict.fromkeys(usage)),
        "cost": member.price and member.price.of(counts) if member.is_api_model else 0.0,
    }
