"""Nested settings, reached by dotted keys."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

Tree = dict[str, Any]


class Absent(Enum):
    """Assigning this removes a key, which then has the schema's default."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT


def flatten(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def assign(tree: Tree, values: Mapping[str, Any]) -> Tree:
    """Set each dotted key in turn, in place, and return the tree."""
    for key, value in values.items():
        *sections, last = key.split(".")
        node = tree
        for section in sections:
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node = node[section]
        if value is ABSENT:
            node.pop(last, None)
        else:
            node[last] = value
    return tree


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ, or that only one side has."""
    return [key for key in {**before, **after} if before.get(key, ABSENT) != after.get(key, ABSENT)]
