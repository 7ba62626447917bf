"""Feature groups, each with one active tile in any state, and the feature set of an agent."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tpgjax.backend import fingerprints
from tpgjax.backend.tables import gather, put, resize
from tpgjax.features.measures import Measure
from tpgjax.features.vocabulary import Reading, Vocabulary

AXES = 4  # of an evolved group
MAX_GROUPS = 1024


class Group(NamedTuple):
    """A grid of tiles, with one reading on each axis; or a table of such groups.

    The axes in use come first, and the others hold zeros. The last one varies fastest.
    """

    reading: Array  # int32[axes]
    parts: Array  # int32[axes, arity]: components, numbered within their kind
    offset: Array  # float32[axes]: 0 to 1, where 0.5 is no shift
    tiles: Array  # int32[axes]

    @property
    def used(self) -> Array:
        """bool[..., axes]."""
        return self.tiles > 0

    @property
    def size(self) -> Array:
        """The number of tiles; 0 for padding."""
        return jnp.where(self.used[..., 0], jnp.maximum(self.tiles, 1).prod(-1, jnp.int32), 0)

    @property
    def label(self) -> Array:
        """uint32[..., 2]: equal for groups that print the same, with offsets to one decimal."""
        words = [self.reading, self.tiles, jnp.round(self.offset * 10)]
        words += [self.parts.reshape(*self.tiles.shape[:-1], -1)]
        return fingerprints.of(jnp.concatenate([jnp.uint32(each) for each in words], axis=-1))


class FeatureSet(NamedTuple):
    """The first `count` groups are an agent's features; or a table of such sets."""

    vocabulary: Vocabulary
    groups: Group  # [capacity]
    count: Array  # type: ignore[assignment]  # hides a method of tuples

    @staticmethod
    def empty(vocabulary: Vocabulary, capacity: int) -> "FeatureSet":
        whole = jnp.zeros((capacity, AXES), jnp.int32)
        parts = jnp.zeros((capacity, AXES, vocabulary.arity), jnp.int32)
        return FeatureSet(vocabulary, Group(whole, parts, jnp.float32(whole), whole), jnp.int32(0))

    @property
    def capacity(self) -> int:
        return self.groups.tiles.shape[-2]

    @property
    def tiles(self) -> Array:
        """The number of tiles in all groups."""
        return self.groups.size.sum(-1, dtype=jnp.int32)

    @property
    def label(self) -> Array:
        """uint32[..., 2]: equal for sets with the same labels in the same order."""
        return fingerprints.of(self.groups.label.reshape(*self.count.shape, -1))

    def group_sizes(self) -> list[int]:
        """Return how many tiles each group has, for one set that is not traced."""
        tiles = np.asarray(self.groups.tiles).tolist()
        return [math.prod(filter(None, axes)) for axes in tiles if axes[0]]

    def random_index(self, draw: Array) -> Array:
        """Turn a uniform number in [0, 1) into the index of a group."""
        return jnp.int32(draw * jnp.float32(self.count))

    def add(self, group: Group) -> "FeatureSet":
        """Return one set with one more group, which must fit its capacity."""
        return self._replace(groups=put(self.groups, self.count, group), count=self.count + 1)

    def resized(self, capacity: int) -> "FeatureSet":
        """Return one set with another capacity."""
        return self._replace(groups=resize(self.groups, capacity))

    def in_vocabulary(self, vocabulary: Vocabulary) -> "FeatureSet":
        """Return one set as evolution holds it. The vocabulary must have the measures in use."""
        numbers = {(each.measure, each.number): i for i, each in enumerate(vocabulary.readings)}
        table = jnp.int32([numbers.get(each[:2], 0) for each in self.vocabulary.readings])

        def fitted(group: Group) -> Group:
            reading = jnp.where(group.used, gather(table, group.reading), 0)
            parts = resize(group.parts.T, vocabulary.arity).T
            return resize(group._replace(reading=reading, parts=parts), AXES)

        return FeatureSet(vocabulary, jax.vmap(fitted)(self.groups), self.count)

    def tiling(self, measure: Measure, parts: Sequence[ArrayLike], offset: ArrayLike) -> Group:
        """Return a group, fit for this set, that tiles a measure of the numbered components."""
        readings = np.array(self.vocabulary.numbers(measure), np.int32)
        numbers = resize(jnp.array(parts, jnp.int32), self.vocabulary.arity)
        group = Group(
            jnp.asarray(readings),
            jnp.tile(numbers, (len(readings), 1)),
            jnp.full(len(readings), offset if measure.shifts else 0.5, jnp.float32),
            jnp.full(len(readings), measure.tiles, jnp.int32),
        )
        return resize(group, self.groups.tiles.shape[-1])

    def axes_where(self, group: Group, test: Callable[[Reading], bool]) -> Array:
        """Mark the axes of a group whose `Reading` passes a test."""
        passes = jnp.array([test(reading) for reading in self.vocabulary.readings])
        return group.used & gather(passes, group.reading)
