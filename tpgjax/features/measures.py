"""Measures: the numbers that can be read from an environment's components (section 5.3)."""

import dataclasses
import math
import re
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from envs_jax import Components, InputError, Point
from envs_jax.settings import check_number, look_up
from envs_jax.trig import unsigned_atan2
from tpgjax.programs.named import Named

MAX_WEIGHTS = 2**21  # of an agent
KINDS = "point", "flag", "scalar"


@dataclasses.dataclass(frozen=True)
class Measure(Named):
    """A way to read a number, or a tuple of them, from some components.

    Args:
        name: As it is printed, such as `Dist`.
        takes: The kind of each component: "point", "flag" or "scalar".
        function: Gets a `Point` for each point, and 0 to 1 for a flag or a scalar's bounds.
        bounds: From the field's lower and upper corner to the lowest and highest result.
        tiles: How many tiles cover those bounds.
        shifts: Whether its tiles have an offset.
        c: For export, a C99 expression in the components a, b, c..., or one for each number.

    >>> import envs_jax, tpgjax
    >>> gap = tpgjax.Measure("Gap", ("scalar", "scalar"), lambda a, b: a - b, lambda *_: (-1, 1))
    >>> tpgjax.parse_features("Gap(angle-spin)", envs_jax.CartPole(), [gap]).group_sizes()
    [10]
    """

    name: str
    takes: tuple[str, ...]
    function: Callable[..., Any]
    bounds: Callable[[Point, Point], tuple[Any, Any]] = lambda low, high: (0, 1)
    tiles: int = 10
    shifts: bool = True
    c: str | tuple[str, ...] = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^\W\d][\w-]*", self.name) or self.name == "Interaction":
            raise InputError(f"a measure's name is a word such as 'Dist', not {self.name!r:.100}")
        if not isinstance(self.takes, tuple) or not self.takes:
            raise InputError(f"what {self.name} takes must be a tuple, such as ('point',)")
        for kind in self.takes:
            look_up("kind of component", kind, dict.fromkeys(KINDS))
        if not callable(self.function) or not callable(self.bounds):
            raise InputError(f"{self.name}'s function and bounds must be functions")
        check_number("tiles", self.tiles, int, 2, MAX_WEIGHTS)

    def applies(self, components: Components) -> bool:
        """Tell whether there are enough components for it, and a moving point if it takes any."""
        enough = all(self.takes.count(kind) <= len(components.of(kind)) for kind in KINDS)
        return enough and ("point" not in self.takes or bool(components.points))


def distance(p: Point, q: Point) -> Array:
    return p.to(q).length()


def angle(p: Point, q: Point, r: Point) -> Array:
    """Return the unsigned angle at `p`, or π/2 if another of the points is there."""
    first, second = p.to(q), p.to(r)
    return unsigned_atan2(first.cross(second), first.dot(second))


def _diagonal(low: Point, high: Point) -> tuple[float, float]:
    return 0, math.hypot(*low.to(high))


def _half_turn(low: Point, high: Point) -> tuple[float, float]:
    return 0, math.pi


def _points(count: int) -> tuple[str, ...]:
    return ("point",) * count


FLAG = Measure("Flag", ("flag",), lambda flag: flag, tiles=2, shifts=False, c="a")
SCALAR = Measure("Scalar", ("scalar",), lambda scalar: scalar, c="a")
DIST = Measure("Dist", _points(2), distance, _diagonal, c="distance(a, b)")
DIST_X = Measure(
    "Dist-X", _points(2), lambda p, q: q.x - p.x, lambda a, b: (a.x - b.x, b.x - a.x), c="b.x - a.x"
)
DIST_Y = Measure(
    "Dist-Y", _points(2), lambda p, q: q.y - p.y, lambda a, b: (a.y - b.y, b.y - a.y), c="b.y - a.y"
)
ANGLE = Measure("Angle", _points(3), angle, _half_turn, c="angle(a, b, c)")
POINT_X = Measure("Point-X", _points(1), lambda p: p.x, lambda a, b: (a.x, b.x), c="a.x")
POINT_Y = Measure("Point-Y", _points(1), lambda p: p.y, lambda a, b: (a.y, b.y), c="a.y")
POINT_XY = Measure("Point-XY", _points(1), lambda p: p, lambda a, b: (a, b), c=("a.x", "a.y"))
# Keepaway's hand-coded set asks which of two opponents is the greater threat.
MIN_DIST = Measure(
    "Min-Dist",
    _points(3),
    lambda p, q, r: jnp.minimum(distance(p, q), distance(p, r)),
    _diagonal,
    c="fminf(distance(a, b), distance(a, c))",
)
MIN_ANGLE = Measure(
    "Min-Angle",
    _points(4),
    lambda p, q, r, s: jnp.minimum(angle(p, q, r), angle(p, q, s)),
    _half_turn,
    c="fminf(angle(a, b, c), angle(a, b, d))",
)

_ALL = FLAG, SCALAR, DIST, DIST_X, DIST_Y, ANGLE, POINT_X, POINT_Y, POINT_XY, MIN_DIST, MIN_ANGLE
MEASURES = {measure.name: measure for measure in _ALL}
Measure.built_in = MEASURES
