"""Variation: how children are made.

An operator takes the algorithm, the state, and the graph with the children so far. It returns that
graph with more children, or with changed ones, and the environment steps that it took.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tpgjax.algorithms.population import TPGState
from tpgjax.backend.kernel import as_kernel
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.novelty import diversify
from tpgjax.learning.rollout import Starts, Timestep, rollout, step_bits

if TYPE_CHECKING:
    from tpgjax.algorithms.evolution import Evolution

Operator = Callable[["Evolution", TPGState, Graph], tuple[Graph, ArrayLike]]

ARCHIVE = 32  # observations


def breed(algo: "Evolution", state: TPGState, graph: Graph) -> tuple[Graph, ArrayLike]:
    """Add mutated copies of the survivors until there are enough roots.

    >>> import envs_jax, jax, tpgjax
    >>> algo = tpgjax.TPG(envs_jax.make("cartpole"), roots=10)
    >>> state = algo.init(jax.random.key(0))
    >>> int(breed(algo, state, state.graph)[0].roots().sum())
    10
    """
    key, parents = state.random_keys.breeding, state.survivors
    return algo.breeder.replenish(key, graph, parents, algo.survivor_count, algo.roots), 0.0


def remutate(algo: "Evolution", state: TPGState, graph: Graph) -> tuple[Graph, ArrayLike]:
    """Mutate each new learner again, up to `remutations` times, while it bids like an older one.

    Bids are compared on one observation from each of 32 episodes of the fittest root.

    >>> import envs_jax, tpgjax
    >>> algo = tpgjax.TPG(envs_jax.make("cartpole"), variation=(breed, remutate), remutations=4)
    """
    if not algo.remutations:
        return graph, 0.0
    keys, actor = state.random_keys, algo.actor(state.graph)
    starts = Starts.draw(algo.env, keys.archive, ARCHIVE)

    def sample(kept: Array, now: Timestep) -> Array:
        draws = step_bits(starts.keys, ~now.time) % jnp.uint32(now.time + 1)
        return jnp.where((now.alive & (draws == 0))[None], now.obs, kept)

    def play() -> tuple[Array, Array]:
        root = state.survivors[0]
        end = rollout(algo.env, actor, root, starts, watch=sample, record=starts.obs.T)
        return end.record.T, jnp.float32(end.steps)

    (archive, steps), first_new = as_kernel(play), state.graph.learner_count
    graph = diversify(keys.remutation, algo.breeder, graph, first_new, archive, algo.remutations)
    return graph, steps
