"""What observations and actions can be."""

import dataclasses

import jax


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


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Mixed:
    """A tuple of several actions, which are taken at once."""

    parts: tuple[Discrete | Box, ...]


Space = Discrete | Box | Mixed
