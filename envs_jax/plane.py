"""Points in the plane. Their coordinates are separate arrays, so that batches vectorise."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Point(NamedTuple):
    """A place or a displacement. x grows to the east, and y to the north."""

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
