"""How often each seat of each team wins, as the walk itself counts it."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Environment
from tpgjax.graphs.walk import Walker
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.policy import Policy
from tpgjax.kernel import as_kernel
from tpgjax.rollout.episodes import Starts, play_lanes
from tpgjax.rollout.schedule import batched


def counting(actor: GraphActor, lanes: int) -> Walker:
    """Return a carry that counts wins, and hands them on when it is `spent`."""
    wins = jnp.zeros_like(actor.graph.members)
    return Walker.start(actor.graph, lanes)._replace(wins=wins)


@functools.partial(jax.jit, static_argnames="episodes")
def wins_of(policy: Policy, env: Environment, key: Array, episodes: int) -> Array:
    """`tpgjax.runs.usage.wins`, padded, for an environment in JAX and the row-by-row schedule."""
    actor, (starts, used) = policy.actor(), batched(Starts.draw(env, key, episodes))

    def play(spent: Walker, batch: tuple[Starts, Array]) -> tuple[Walker, None]:
        return as_kernel(
            lambda: play_lanes(env, actor, policy.root, *batch, spent=spent).carry
        ), None

    wins = lax.scan(play, counting(actor, used.shape[1]), (starts, used))[0].wins
    assert wins is not None
    return wins
