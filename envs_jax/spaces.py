"""What observations and actions can be."""

import dataclasses
from typing import Any

import jax

from envs_jax.settings import InputError


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Discrete:
    """A whole number from 0 to `n` − 1."""

    n: int


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Box:
    """A vector of real numbers, with a lower and an upper bound for each."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def __post_init__(self) -> None:
        bounds = self.low, self.high
        if not all(isinstance(bound, tuple) for bound in bounds) or len(self.low) != len(self.high):
            raise InputError("a Box takes two tuples of one length, as in Box((-1.0,), (1.0,))")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Mixed:
    """A tuple of several actions, which are taken at once."""

    parts: tuple[Discrete | Box, ...]


Space = Discrete | Box | Mixed


def parts_of(space: Space) -> tuple[Any, ...]:
    """Return the parts of a mixed action, or else the action alone."""
    return space.parts if isinstance(space, Mixed) and space.parts else (space,)


def name_count(space: Space) -> int:
    """Return how many `action_names` it takes: one for each option, and for each real number."""
    return sum(part.n if isinstance(part, Discrete) else len(part.low) for part in parts_of(space))
