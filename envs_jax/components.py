"""The modular state (section 5.2 of the feature paper): what an observation's numbers mean."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_jax.settings import LARGEST, InputError, check_number, look_up
from envs_jax.spaces import Box

Pair = tuple[float, float]


class Point(NamedTuple):
    """A position or a displacement in the plane. x grows to the east, and y to the north.

    The coordinates are separate arrays, so that batches vectorise.
    """

    x: Array
    y: Array

    @staticmethod
    def at(x: float, y: float) -> "Point":
        return Point(jnp.float32(x), jnp.float32(y))

    def to(self, other: "Point") -> "Point":
        """Return the displacement from here to there."""
        return Point(other.x - self.x, other.y - self.y)

    def length(self) -> Array:
        return jnp.sqrt(self.dot(self))

    def dot(self, other: "Point") -> Array:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Point") -> Array:
        return self.x * other.y - self.y * other.x

    def meets(self, other: "Point") -> Array:
        return (self.x == other.x) & (self.y == other.y)

    def where(self, condition: Array, other: "Point") -> "Point":
        """Return this point where the condition holds, and the other elsewhere."""
        return Point(jnp.where(condition, self.x, other.x), jnp.where(condition, self.y, other.y))


@dataclasses.dataclass(frozen=True, eq=False)
class Components:
    """The parts of a task that featurizers choose from.

    Args:
        points: Moving points. The point `p` is the inputs `p_x` and `p_y`.
        landmarks: Fixed points, with their x and y.
        field: The box in which all points lie.
        flags: Inputs that are 0 or 1.
        scalars: Other inputs, with the lowest and highest value that is worth telling apart.
    """

    points: Sequence[str] = ()
    landmarks: Mapping[str, Pair] = dataclasses.field(default_factory=dict)
    field: Box | None = None
    flags: Sequence[str] = ()
    scalars: Mapping[str, Pair] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.points, str) or isinstance(self.flags, str):
            raise InputError("points and flags are tuples of names, as in ('player',)")
        vars(self).update(points=tuple(self.points), flags=tuple(self.flags))
        for group in "landmarks", "scalars":
            if not isinstance(getattr(self, group), Mapping):
                raise InputError(f"{group} maps each name to two numbers, as in {{'a': (0, 1)}}")
            vars(self)[group] = {n: _pair(n, pair) for n, pair in getattr(self, group).items()}
        for name in self.names:
            if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
                raise InputError(f"a component's name has letters, digits and _.-, unlike {name!r}")
        if len(set(self.names)) < len(self.names):
            raise InputError("two components have the same name")
        is_flat = isinstance(self.field, Box) and len(self.field.low) == 2
        if (self.points or self.landmarks or self.field) and not is_flat:
            raise InputError("points need a field, as in field=Box((0, 0), (24, 24))")
        sides = zip(self.field.low, self.field.high, strict=True) if self.field else ()
        for name, bounds in [*self.scalars.items(), *(("the field", side) for side in sides)]:
            low, high = _pair(name, bounds)
            if low >= high:
                raise InputError(f"the bounds of {name} must rise, unlike {low:g} to {high:g}")

    def __eq__(self, other: object) -> bool:
        # Dicts are equal in any order, but features and their compiled code number the components.
        return isinstance(other, Components) and (
            self.names == other.names and vars(self) == vars(other)
        )

    def __hash__(self) -> int:
        return hash(self.names)

    @property
    def names(self) -> tuple[str, ...]:
        """Every component: the points, landmarks, flags and scalars, in that order."""
        return (*self.points, *self.landmarks, *self.flags, *self.scalars)

    def of(self, kind: str) -> tuple[str, ...]:
        """Return the names of each "point" (moving ones first), "flag" or "scalar"."""
        points = *self.points, *self.landmarks
        return tuple({"point": points, "flag": self.flags, "scalar": self.scalars}[kind])

    def columns(self, input_names: Sequence[str]) -> dict[str, list[int]]:
        """Return where in an observation each component but the landmarks is."""
        index = {name: i for i, name in enumerate(input_names)}
        inputs = {name: [f"{name}_x", f"{name}_y"] for name in self.points}
        inputs |= {name: [name] for name in (*self.flags, *self.scalars)}
        return {name: [look_up("input", i, index) for i in own] for name, own in inputs.items()}


def _pair(name: str, pair: Sequence[float]) -> Pair:
    if not isinstance(pair, Sequence) or len(pair) != 2:
        raise InputError(f"{name} needs two numbers, not {pair!r:.100}")
    first, second = (check_number(name, each, float, -LARGEST, LARGEST) for each in pair)
    return first, second


def corners(width: float, height: float) -> dict[str, Pair]:
    """Return the landmarks at the corners of a field that starts at (0, 0)."""
    return {
        "lowerleft": (0, 0),
        "lowerright": (width, 0),
        "upperleft": (0, height),
        "upperright": (width, height),
    }
