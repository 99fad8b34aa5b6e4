"""A board for a person to watch: as text, or as a picture of the provinces and their borders."""

import functools
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..board import NOBODY, Array, Record, is_fleet
from ..errors import unknown
from ..map_picture import COLOURS, unit_places
from ..maps import GameMap
from ..positions import board_state

RENDER_METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 2}
_WIDTH, _HEIGHT, _MARGIN, _HEADER, _RADIUS = 960, 768, 32, 32, 13  # video codecs want multiples of 16
_PAPER, _LAND, _SEA, _BORDER, _INK = "#fbf9f3", "#e9e2cf", "#cfe2f0", "#d5d0c2", "#23262d"
_font = functools.cache(ImageFont.load_default)


def checked_mode(mode: str | None) -> str | None:
    if mode is not None and mode not in RENDER_METADATA["render_modes"]:
        raise unknown("render mode", str(mode), RENDER_METADATA["render_modes"])
    return mode


def render(game_map: GameMap, board: Record, mode: str) -> str | Array:
    """Return the whole board, even under fog, as text for `ansi` or as a picture for `rgb_array`."""
    state = board_state(game_map, board)
    if mode == "ansi":
        held = ((power, len(state["centers"][power]), ", ".join(units)) for power, units in state["units"].items())
        return "\n".join([state["name"], *(f"{power} ({count}): {units}".rstrip() for power, count, units in held)])
    picture, points = _background(game_map).copy(), _points(game_map)
    pen, left = ImageDraw.Draw(picture), 14.0
    tallies = [(f"{power.title()} {len(centres)}", COLOURS[power]) for power, centres in state["centers"].items()]
    for text, colour in ((state["name"], _INK), *tallies):
        pen.text((left, 12), text, colour, _font(14))
        left += pen.textlength(text, _font(14)) + 16
    for province, (x, y) in enumerate(points):
        if (holder := board["centre"][province]) != NOBODY:
            pen.circle((x, y), _RADIUS, outline=COLOURS[game_map.powers[holder]], width=3)
        if (owner := board["owner"][province]) != NOBODY:
            pen.circle((x, y), _RADIUS - 4, COLOURS[game_map.powers[owner]])
            pen.text((x, y), "AF"[is_fleet(board["piece"][province])], "white", _font(12), anchor="mm")
    return np.array(picture)


@functools.cache
def _points(game_map: GameMap) -> list[tuple[float, float]]:
    places = unit_places(game_map.name)
    points = np.array([places[name] for name in game_map.locations[: game_map.provinces]])
    room = np.array([_WIDTH, _HEIGHT - _HEADER]) - 2 * _MARGIN
    scaled = (points - points.min(axis=0)) / np.ptp(points, axis=0) * room + (_MARGIN, _MARGIN + _HEADER)
    return [(x, y) for x, y in scaled.round().tolist()]


@functools.cache
def _background(game_map: GameMap) -> Image.Image:
    picture, points, tables = Image.new("RGB", (_WIDTH, _HEIGHT), _PAPER), _points(game_map), game_map.tables
    pen = ImageDraw.Draw(picture)
    for province, point in enumerate(points):
        for other in tables["borders"][province, : tables["border_count"][province]]:
            pen.line((point, points[other]), _BORDER)
    for province, (x, y) in enumerate(points):
        fill, is_centre = _SEA if tables["sea"][province] else _LAND, tables["is_centre"][province]
        pen.circle((x, y), _RADIUS, fill, _INK if is_centre else None)
        pen.text((x, y + _RADIUS + 2), game_map.locations[province], _INK, _font(10), anchor="mt")
    return picture
