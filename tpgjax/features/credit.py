"""Credit for the choices that made good features (section 8.1 of the feature paper)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tpgjax.backend.tables import gather
from tpgjax.features.groups import FeatureSet

_MEMORY = 0.8  # what is left of a generation's evidence in the next
_PRIOR = 2.0  # survivors' worth of belief that a choice makes no difference


class Credit(NamedTuple):
    """For each of some choices, how many of its users survived, and how many chance would spare."""

    survived: Array
    expected: Array

    @staticmethod
    def none(choices: int) -> "Credit":
        return Credit(*jnp.zeros((2, choices), jnp.float32))

    def earned(self, uses: Array, survives: Array) -> "Credit":
        """Add a generation: bool[agents, choices], and bool[agents]."""
        uses, survives = jnp.float32(uses), jnp.float32(survives)
        users = jnp.float32(uses.any(1))
        rate = (users * survives).sum() / jnp.maximum(users.sum(), 1)
        new = (uses * survives[:, None]).sum(0), rate * uses.sum(0)
        return Credit(*(_MEMORY * old + more for old, more in zip(self, new, strict=True)))

    def favour(self, strength: ArrayLike) -> Array:
        """Return the factor on each choice's chance, which is 1 at strength 0."""
        return ((self.survived + _PRIOR) / (self.expected + _PRIOR)) ** strength


def components_in(sets: FeatureSet) -> Array:
    """Return bool[agents, components]: whether any of an agent's groups measures it.

    So a component goes on earning for as long as its feature is handed down.
    """
    vocabulary, groups, _ = sets
    names, arity = vocabulary.components.names, vocabulary.arity

    def firsts(kinds: tuple[str, ...]) -> list[int]:
        own = [names.index((*vocabulary.components.of(kind), names[0])[0]) for kind in kinds]
        return own + [len(names)] * (arity - len(own))

    first = jnp.array([firsts(each.measure.takes) for each in vocabulary.readings], jnp.int32)
    numbers = jnp.where(groups.used[..., None], gather(first, groups.reading) + groups.parts, -1)
    every = jnp.arange(len(names), dtype=jnp.int32)
    return (numbers.reshape(len(numbers), -1, 1) == every[None, None]).any(1)
