"""A map's picture, from the SVG file in the `diplomacy` package. The pages give it their own colours."""

import functools
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import diplomacy
from pydantic import BaseModel

from ...envs.map_picture import COLOURS, middle, read_svg, unit_places, unit_size
from ...envs.maps import load_map
from ...envs.positions import board_state
from ...envs.vocabulary import place_names
from .records import Frame


class Drawing(BaseModel):
    """A map's picture, and where things stand on it."""

    name: str
    svg: str
    unit_size: float
    places: dict[str, tuple[float, float]]
    names: dict[str, str]
    colours: dict[str, str]
    centres: list[str]
    centres_to_win: int
    opening: Frame


@functools.cache
def drawing(map_name: str) -> Drawing:
    game_map, source = load_map(map_name), diplomacy.Map(map_name)
    root, places = read_svg(map_name), unit_places(map_name)
    return Drawing(
        name=map_name,
        svg=ElementTree.tostring(_picture(root, source.aliases, map_name), "unicode"),
        unit_size=unit_size(root),
        places={place: places[place] for place in game_map.locations},
        names={place: place_names(game_map)[place] for place in game_map.locations[: game_map.provinces]},
        colours={power: COLOURS[power] for power in game_map.powers},
        centres=[place for place, number in game_map.index.items() if game_map.tables["is_centre"][number]],
        centres_to_win=int(game_map.tables["centres_to_win"]),
        opening=Frame(**board_state(game_map, game_map.opening[0])),
    )


def _picture(root: Element, aliases: dict[str, str], map_name: str) -> Element:
    """The provinces, the centres and the labels. The files know some provinces by older names."""
    layers = {layer.get("id"): layer for layer in root}
    width, height = root.attrib["viewBox"].split()[2:]
    for strip in root:  # for the package's captions, below the map
        if strip.get("class") == "currentnoterect" and strip.get("width") == width:
            height = strip.attrib["y"]
    layers["BriefLabelLayer"].set("data-labels", "")  # the pages hide these, and place their own around the units
    picture = Element("svg", {"viewBox": f"0 0 {width} {height}", "class": f"map {map_name}"})
    picture.extend([layers["MapLayer"], *map(_centre, layers["SupplyCenterLayer"]), layers["BriefLabelLayer"]])
    for element in picture.iter():
        element.tag, element.tail = element.tag.rpartition("}")[2], None
        if (name := element.attrib.pop("id", "")).startswith("_"):
            element.set("data-province", aliases.get(name[1:].upper(), name[1:].upper()))
    return picture


def _centre(symbol: Element) -> Element:
    size = float(symbol.attrib["width"])
    x, y = middle(symbol, size)
    where = {"cx": f"{x:g}", "cy": f"{y:g}", "r": f"{size * 0.32:g}", "transform": symbol.get("transform", "")}
    return Element("circle", {"class": "centre", **where})
