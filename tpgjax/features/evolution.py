"""Who survives, and what a child inherits (sections 5.4, 6.2 and 6.3)."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tpgjax.chance import weighted
from tpgjax.features.agents import Agents
from tpgjax.features.groups import FeatureSet
from tpgjax.fingerprints import first_alike
from tpgjax.tables import compact, gather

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
    """Go down a ranking, past agents that print like an earlier one. Returns them and how many."""
    everyone = jnp.ones(len(ranking), bool)
    is_new = first_alike(features.label[ranking], everyone) == jnp.arange(len(ranking))
    return compact(ranking, is_new), jnp.minimum(wanted, is_new.sum(dtype=jnp.int32))


def draw_parents(draws: Array, fitness: Array, count: Array, sharpness: ArrayLike) -> Array:
    """Draw from the first `count` by the soft-max of their fitness, scaled to run from 0 to 1."""
    counts = (jnp.arange(len(fitness)) < count) & jnp.isfinite(fitness)
    low, high = (
        fitness.min(initial=jnp.inf, where=counts),
        fitness.max(initial=-jnp.inf, where=counts),
    )
    scaled = jnp.where(high > low, (fitness - high) / (high - low), 0)
    return weighted(draws, jnp.where(counts, jnp.exp(sharpness * scaled), 0))


def inherit(
    agents: Agents, parents: Array, features: FeatureSet, factor: Array, fresh: Array
) -> Agents:
    """Return children with these features, and `factor` times their parents' weights.

    The groups that a parent lacks start at `fresh`. All but `agents` have a row for each child.
    """
    children = Agents(features, agents.weights)
    row, child = jnp.arange(len(agents.weights)), children.owners()
    inherited = gather(children.first + agents.features.tiles[parents], child) > row
    source = gather(agents.first[parents] - children.first, child) + row
    old = gather(factor, child)[:, None] * gather(agents.weights, source)
    new = jnp.where(row < features.tiles.sum(), gather(fresh, child), 0)
    return Agents(features, jnp.where(inherited[:, None], old, new[:, None]))
