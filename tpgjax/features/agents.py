"""A population of linear agents, whose weights share one pool."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tpgjax.backend.tables import gather, repeat_rows, resize
from tpgjax.features.groups import FeatureSet


class Agents(NamedTuple):
    """Feature sets, and a row of weights for each of their tiles: agent by agent, then padding."""

    features: FeatureSet  # [agents]
    weights: Array  # float32[capacity, actions]

    @staticmethod
    def of(features: FeatureSet, count: int, actions: int, value: ArrayLike = 0.0) -> "Agents":
        """Return `count` agents with one set, which give every action the same value."""
        weight = jnp.float32(value) / max(int(features.count), 1)
        weights = jnp.full((count * sum(features.group_sizes()), actions), weight)
        return Agents(repeat_rows(features, count), weights)

    @property
    def first(self) -> Array:
        """int32[agents]: where each agent's weights begin."""
        return jnp.cumsum(self.features.tiles) - self.features.tiles

    @property
    def overflow(self) -> Array:
        """Whether the agents have more tiles than the pool holds."""
        return jnp.float32(self.features.tiles).sum() > len(self.weights)

    def owners(self) -> Array:
        """Return int32[capacity]: the agent of each row of weights."""
        starts = jnp.zeros(len(self.weights), jnp.int32).at[self.first[1:]].add(1, mode="drop")
        return jnp.cumsum(starts)

    def one(self, agent: Array, room: int) -> tuple[FeatureSet, Array]:
        """Return an agent's features, and its weights padded with zeros to `room` rows."""
        features, rows = gather(self.features, agent), jnp.arange(room)
        weights = gather(self.weights, self.first[agent] + rows)
        return features, jnp.where(rows[:, None] < features.tiles, weights, 0)

    def resized(self, groups: int, tiles: int) -> "Agents":
        """Return the same agents, with capacity for `groups` each and for `tiles` in all."""
        features = jax.vmap(lambda one: one.resized(groups))(self.features)
        return Agents(features, resize(self.weights, tiles))
