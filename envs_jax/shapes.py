"""What `Environment.draw` returns: plain shapes in the task's own units, with y upward.

A colour is a CSS name or "#rrggbb".
"""

from collections.abc import Sequence
from typing import NamedTuple

Position = tuple[float, float]

# Blue and orange stay apart for colour-blind eyes.
OURS, THEIRS, GOAL = "#2a6fdb", "#e8702a", "#2e9e5b"
INK, FAINT, GROUND, GRASS = "#2b3440", "#c5ccd6", "#eceff4", "#dcefdc"


class Disc(NamedTuple):
    center: Position
    radius: float
    color: str = OURS


class Line(NamedTuple):
    """A path through the points, with round ends."""

    points: Sequence[Position]
    width: float
    color: str = INK


class Polygon(NamedTuple):
    points: Sequence[Position]
    color: str = GROUND


Shape = Disc | Line | Polygon


def rectangle(corner: Position, opposite: Position, color: str = GROUND) -> Polygon:
    (left, bottom), (right, top) = corner, opposite
    return Polygon([(left, bottom), (right, bottom), (right, top), (left, top)], color)


def ball(center: Position, radius: float) -> list[Shape]:
    return [Disc(center, radius, INK), Disc(center, 0.75 * radius, "white")]


def board(columns: int, rows: int, color: str = GROUND) -> list[Shape]:
    """Return a grid whose cells are centred on the whole numbers from (0, 0)."""
    right, top = columns - 0.5, rows - 0.5
    lines = [[(x + 0.5, -0.5), (x + 0.5, top)] for x in range(columns - 1)]
    lines += [[(-0.5, y + 0.5), (right, y + 0.5)] for y in range(rows - 1)]
    return [rectangle((-0.5, -0.5), (right, top), color), *(Line(x, 0.06, "white") for x in lines)]
