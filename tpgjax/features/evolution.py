"""Selection, inheritance and credit in feature discovery (sections 5.4, 6.2, 6.3 and 8.1)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax.fusion import stored
from tpgjax.backend.fingerprints import distinct
from tpgjax.backend.random import categorical
from tpgjax.backend.tables import compact, gather, take, tree_where
from tpgjax.features.agents import Agents
from tpgjax.features.groups import FeatureSet

MAX_QUOTA = 4  # the most episodes that an agent is allocated, as a multiple of the mean
_DECAY = 0.8  # what is left of a generation's evidence in the next
_PRIOR = 2.0  # survivors' worth of belief that a choice makes no difference

# (the parent's number of groups, the optimistic return, c) → (old weights' factor, new weights)
NewWeights = Callable[[Array, ArrayLike, ArrayLike], tuple[ArrayLike, ArrayLike]]
NEW_WEIGHTS: dict[str, NewWeights] = {
    "zero": lambda groups, best, share: (1.0, 0.0),
    "optimistic": lambda groups, best, share: (1.0, share * best / groups),
    "rescaled": lambda groups, best, share: (groups / (groups + 1), best / (groups + 1)),
}


def discount_cost(scores: Array, features: FeatureSet, actions: int, eta: ArrayLike) -> Array:
    """Move each agent's scores[agents, episodes] down by the factor η^(cost / lowest cost).

    The cost is the work of a step: one unit for each axis, and for each active weight.
    """
    cost = jnp.float32(features.groups.used.sum((1, 2)) + actions * features.count)
    factor = jnp.float32(eta) ** (cost / jnp.maximum(cost.min(), 1))
    factor = jnp.maximum(factor, 1e-20)
    return scores * jnp.where(scores.mean(1) < 0, 1 / factor, factor)[:, None]


def distinct_best(ranking: Array, features: FeatureSet, wanted: Array) -> tuple[Array, Array]:
    """Drop from a ranking the agents that print like a better one. Also count the survivors."""
    is_new, _ = distinct(features.label[ranking], jnp.ones(len(ranking), bool))
    return compact(ranking, is_new), jnp.minimum(wanted, is_new.sum(dtype=jnp.int32))


def draw_parents(draws: Array, fitness: Array, count: Array, sharpness: ArrayLike) -> Array:
    """Draw from the first `count` by the soft-max of their fitness, scaled to run from 0 to 1."""
    eligible = (jnp.arange(len(fitness)) < count) & jnp.isfinite(fitness)
    low = fitness.min(initial=jnp.inf, where=eligible)
    high = fitness.max(initial=-jnp.inf, where=eligible)
    scaled = jnp.where(high > low, (fitness - high) / (high - low), 0)
    return categorical(draws, jnp.where(eligible, jnp.exp(sharpness * scaled), 0))


class Inheritance(NamedTuple):
    """Where the weights of each child come from. Each array is [children]."""

    parent: Array
    factor: Array  # on the inherited weights
    fresh: Array  # the weights of a new group
    gap: Array  # the parent's first tile that is not inherited
    gap_size: Array


def drop_group(features: FeatureSet, draw: Array) -> tuple[FeatureSet, Array, Array]:
    """Remove a random group from one set. Also returns its first tile, and its size."""
    index, sizes = jnp.arange(features.capacity, dtype=jnp.int32), features.groups.size
    dropped = features.random_index(draw)
    groups = gather(features.groups, index + jnp.int32(index >= dropped))
    groups = tree_where(index < features.count - 1, groups, jax.tree.map(jnp.zeros_like, groups))
    first = jnp.where(index < dropped, sizes, 0).sum(dtype=jnp.int32)
    return features._replace(groups=groups, count=features.count - 1), first, take(sizes, dropped)


def inherit(agents: Agents, features: FeatureSet, inheritance: Inheritance) -> Agents:
    """Return children with these features, and with weights from their parents among `agents`."""
    parent, factor, fresh, gap, gap_size = inheritance
    children = Agents(features, agents.weights)
    # The new group takes over a dropped group's mean weight, estimated from eight of its tiles.
    eighths = gap_size[:, None] * jnp.arange(1, 16, 2)[None] // 16
    few = (agents.first[parent] + gap)[:, None] + eighths
    fresh += jnp.where(gap_size > 0, gather(agents.weights, few).mean((1, 2)), 0)

    row, child = jnp.arange(len(agents.weights)), children.owners()
    ends = children.first + agents.features.tiles[parent] - gap_size
    shift = agents.first[parent] - children.first
    each = ends, shift, children.first + gap, gap_size, factor, fresh
    # XLA would otherwise work out each child's numbers again for every weight.
    ends, shift, gap, gap_size, factor, fresh = gather(stored(each), child)
    source = row + shift + jnp.where(row >= gap, gap_size, 0)
    old = factor[:, None] * gather(agents.weights, source)
    new, inherited = jnp.where(row < features.tiles.sum(), fresh, 0), row < ends
    return Agents(features, jnp.where(inherited[:, None], old, new[:, None]))


def reset_weights(agents: Agents, value: ArrayLike) -> Agents:
    """Return the agents with every action worth `value`, as Darwinian evolution starts them."""
    each = value / jnp.float32(jnp.maximum(agents.features.count, 1))
    is_used = jnp.arange(len(agents.weights)) < agents.features.tiles.sum()
    weights = jnp.where(is_used, gather(each, agents.owners()), 0)
    return agents._replace(weights=jnp.broadcast_to(weights[:, None], agents.weights.shape))


def allocate_episodes(means: Array, episodes: int) -> Array:
    """Give agents `episodes` on average, by the soft-max of their ranks: e³ to 1, best to worst."""
    rank = jnp.float32(means.argsort().argsort()) / len(means)
    shares = jax.nn.softmax(3 * rank) * len(means) * episodes
    return jnp.int32(jnp.round(shares))


class Credit(NamedTuple):
    """For each choice, how many agents that made it survived, and how many would at random."""

    survived: Array
    expected: Array

    @staticmethod
    def zeros(choices: int) -> "Credit":
        return Credit(*jnp.zeros((2, choices), jnp.float32))

    def updated(self, uses: Array, survives: Array) -> "Credit":
        """Add a generation: bool[agents, choices], and bool[agents]."""
        uses, survives = jnp.float32(uses), jnp.float32(survives)
        users = jnp.float32(uses.any(1))
        rate = (users * survives).sum() / jnp.maximum(users.sum(), 1)
        new = (uses * survives[:, None]).sum(0), rate * uses.sum(0)
        return Credit(*(_DECAY * old + more for old, more in zip(self, new, strict=True)))

    def factors(self, strength: ArrayLike) -> Array:
        """Return the factor on each choice's probability, which is 1 at strength 0."""
        return ((self.survived + _PRIOR) / (self.expected + _PRIOR)) ** strength


def components_in(sets: FeatureSet) -> Array:
    """Return bool[agents, components]: whether any of an agent's groups measures it.

    So a component gets credit for as long as its feature is inherited.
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
