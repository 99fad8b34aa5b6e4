"""What every picture of a board shares: the powers' colours, and where units stand in the `diplomacy` package's SVG."""

import functools
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import diplomacy

_JDIP = "{svg.dtd}"
_RED, _PURPLE, _BLUE, _BROWN, _GREEN = "#c8423b", "#8a46ad", "#2a62d6", "#74421a", "#2f8f55"
_TEAL, _GOLD, _ORANGE, _PINK, _OLIVE = "#17939b", "#c2930c", "#d9701e", "#cb5596", "#7f8c2b"
COLOURS = {
    **{"AUSTRIA": _RED, "ENGLAND": _PURPLE, "FRANCE": _BLUE, "GERMANY": _BROWN, "ITALY": _GREEN},
    **{"RUSSIA": _PINK, "TURKEY": _GOLD, "BRITAIN": _PURPLE, "EGYPT": _ORANGE, "POLAND": _TEAL, "SPAIN": _RED},
    **{"UKRAINE": _OLIVE, "CARTHAGE": _BLUE, "GREECE": _GREEN, "PERSIA": _PURPLE, "ROME": _RED},
}


def read_svg(map_name: str) -> Element:
    return ElementTree.parse(diplomacy.Map(map_name).svg_path).getroot()


def unit_size(svg: Element) -> float:
    return next(float(one.attrib["width"]) for one in svg.iter(f"{_JDIP}SYMBOLSIZE") if one.get("name") == "Army")


@functools.cache
def unit_places(map_name: str) -> dict[str, tuple[float, float]]:
    """The middle of a unit in each location."""
    size = unit_size(svg := read_svg(map_name))
    return {
        province.attrib["name"].upper().replace("-", "/"): middle(unit, size)
        for province in svg.iter(f"{_JDIP}PROVINCE")
        for unit in province.iter(f"{_JDIP}UNIT")
    }


def middle(corner: Element, size: float) -> tuple[float, float]:
    return float(corner.attrib["x"]) + size / 2, float(corner.attrib["y"]) + size / 2
