"""An arena as one HTML file that needs no other, and its tables as CSV.

Each game is compressed apart inside the page, with its prompts and replies, and is unpacked only when it is opened.
"""

import base64
import csv
import gzip
import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator

from ...envs.saved.games import read_game
from ...league.arena import Arena
from ...league.ratings import LIMIT, Rating
from ..pages.drawing import drawing
from ..pages.frames import frames
from ..pages.templates import render

PAGE = "index.html"
_MOST_GAMES = 100  # of each player, whose turns the page holds
_SHOWN = ("phase", "power", "round", "attempt", "system", "prompt", "reasoning", "text", "is_cut", "usage")
_CHART_HEIGHT, _MARGIN, _LABEL_GAP = 300, 16, 15  # pixels
_FREE, _CHEAPEST, _DEAREST = 14, 32, 62  # percent of the chart's width
Row = dict[str, Any]


def write_page(arena: Arena, report: Mapping[str, Any]) -> None:
    """Write the page and the CSV files into the arena's folder. `report` is its leaderboard."""
    players = [_player_row(name, report) for name in report["results"]]
    seats, powers = list[Row](), arena.engine.map.powers
    for game in arena.finished:
        result = arena.results[game]
        for row in zip(powers, result.players, result.centres, result.scores, strict=True):
            seats.append({"game": game, **dict(zip(("power", "player", "centres", "score"), row, strict=True))})
    tables = {"leaderboard": players, "differences": report["differences"], "games": seats}
    files = {f"{name}.csv": _csv(rows) for name, rows in tables.items()}
    for name, content in files.items():
        arena.folder.write(name, content)
    agents = [[row["player"], arena.state.members[row["player"]].agent] for row in players]
    page = render(
        "detente.reports.arena",
        "arena.html",
        title=arena.folder.path.name,
        report=report,
        players=players,
        span=lambda row: Rating(row["elo"], row["low"], row["high"], row["bound"]).span,
        limit=LIMIT,
        chart=_chart(players),
        files={name: base64.b64encode(content).decode() for name, content in files.items()},
        games=_packed_games(arena),
        data={"drawing": drawing(arena.engine.map.name).model_dump(), "agents": agents, "seats": seats},
    )
    arena.folder.write(PAGE, page)


def _player_row(name: str, report: Mapping[str, Any]) -> Row:
    row = {"player": name, **report["ratings"].get(name, dict.fromkeys(("elo", "low", "high", "bound")))}
    row |= report["results"][name]
    return row | {"cost_per_seat": row["cost"] / row["seats"] if row["seats"] and row["cost"] is not None else None}


def _csv(rows: Sequence[Row]) -> bytes:
    """A spreadsheet runs text that begins as a formula does, even in quotes, unless an apostrophe comes first."""

    def cell(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    text = io.StringIO()
    lines = [*(list(row) for row in rows[:1]), *(map(cell, row.values()) for row in rows)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(lines)
    return text.getvalue().encode(errors="replace")


def _packed_games(arena: Arena) -> Iterator[tuple[str, str]]:
    """Yield the name of each player's first games, with their frames and replies as gzipped JSON in base 64."""
    own = ([game for game in arena.finished if name in arena.results[game].players] for name in arena.state.members)
    shown = {game for games in own for game in games[:_MOST_GAMES]}
    game_of = {key: game for game in shown for key in arena.results[game].replies}
    replies = defaultdict[str, list[Row]](list)
    for row in arena.rows():
        if game := game_of.get(row.get("request", "")):
            replies[game].append({key: row.get(key) for key in _SHOWN})
    for game in (game for game in arena.finished if game in shown):
        played = [frame.model_dump(exclude_defaults=True) for frame in frames(read_game(arena.saved_game(game), game))]
        # One power's prompts are much alike, and compress best side by side.
        data = json.dumps(
            {"frames": played, "replies": sorted(replies.pop(game, []), key=lambda one: one["power"] or "")}
        )
        yield game, base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()


def _chart(players: Sequence[Row]) -> Row | None:
    """Ratings against the cost of a seat, on a log scale with a column for free players. `players` are best first."""
    rows = [row for row in players if row["elo"] is not None and row["cost_per_seat"] is not None]
    if not (costs := [math.log10(row["cost_per_seat"]) for row in rows if row["cost_per_seat"]]):
        return None
    first, last = math.floor(min(costs)), math.floor(max(costs)) + 1
    known = [row[key] for row in rows for key in ("elo", "low", "high") if abs(row[key]) < LIMIT] or [0]
    ticks = list(MaxNLocator(5).tick_values(min(known) - 1, max(known) + 1))
    height = max(_CHART_HEIGHT, _LABEL_GAP * len(rows))

    def x(exponent: float) -> float:
        return _CHEAPEST + (_DEAREST - _CHEAPEST) * (exponent - first) / (last - first)

    def y(elo: float) -> float:
        return float(_MARGIN + height * min(max((ticks[-1] - elo) / (ticks[-1] - ticks[0]), 0), 1))

    points, label, free = [], -math.inf, 0
    for row in rows:
        free += not row["cost_per_seat"]
        across = x(math.log10(row["cost_per_seat"])) if row["cost_per_seat"] else _FREE + 1.5 * (free % 6)
        label = max(y(row["elo"]), label + _LABEL_GAP)
        points.append(
            {**row, "x": across, "label": label, **{f"y_{key}": y(row[key]) for key in ("elo", "low", "high")}}
        )
    decades = range(first, last + 1, math.ceil((last - first) / 2))
    return {
        "bottom": max(height + _MARGIN, label),
        "points": points,
        "ratings": [(y(tick), tick) for tick in ticks],
        "costs": [(_FREE + 3, "free"), *((x(power), f"{10.0**power:g}") for power in decades)],
    }
