"""Which parts of a graph are used, in any environment, and the graph without the others."""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax import Environment
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import use_schedule
from tpgjax.evaluation.row_by_row import batched
from tpgjax.evaluation.scoring import checked_episodes, lineup_of
from tpgjax.evaluation.simulator import play_in_simulator
from tpgjax.graphs.branching_walk import BranchingWalk
from tpgjax.heads.actor import GraphActor
from tpgjax.learning.rollout import Starts, rollout
from tpgjax.policies.policy import Policy, check_graph
from tpgjax.policies.pruning import pruned


def wins(policy: Policy, env: Environment, key: Array, episodes: int = 1000) -> np.ndarray:
    """Return int[teams, members]: how often each member wins in the episodes that `evaluate` plays.

    The last team is the root, so its row adds up to the number of decisions.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=3).policy
    >>> bool(wins(policy, policy.env, jax.random.key(0), episodes=2)[-1].any())
    True
    """
    check_graph(policy, "count wins in")
    episodes = checked_episodes(policy, env, key, episodes)
    with use_schedule("row-by-row"):  # Only that form of the walk counts.
        if env.on_host:
            lineup = jax.jit(lineup_of)(policy, key)
            reuse = _counting(lineup.actor, cast(Any, env).lanes)
            counts = play_in_simulator(env, lineup, episodes, reuse=reuse).wins
        else:
            counts = _wins(policy, env, key, episodes)
    return np.array(counts, np.int64)[: int(policy.graph.team_count)]


def prune(policy: Policy, env: Environment, key: Array, episodes: int = 1000) -> Policy:
    """Drop the learners and teams that never win in the episodes that `evaluate` plays.

    The actions in those episodes stay the same, so a loser stays if it writes to a memory that is
    read, or if a network reads its bid. In other episodes the actions may differ.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=3).policy
    >>> prune(policy, policy.env, jax.random.key(0), episodes=2)  # doctest: +ELLIPSIS
    Policy(CartPole(), AtomicHead, teams=..., learners=...)
    """
    check_graph(policy, "prune")
    return pruned(policy, wins(policy, env, key, episodes))


def _counting(actor: GraphActor, lanes: int) -> BranchingWalk:
    """Return a carry that counts wins, and keeps the counts when it is reused."""
    return BranchingWalk.start(actor.graph, lanes)._replace(
        wins=jnp.zeros_like(actor.graph.members)
    )


@functools.partial(jax.jit, static_argnames="episodes")
def _wins(policy: Policy, env: Environment, key: Array, episodes: int) -> Array | None:
    actor, (starts, used) = policy.actor(), batched(Starts.draw(env, key, episodes))

    def play(reuse: BranchingWalk, batch: tuple[Starts, Array]) -> tuple[BranchingWalk, None]:
        return rollout(env, actor, policy.root, *batch, reuse=reuse).carry, None

    start = _counting(actor, used.shape[1])
    return as_kernel(lambda: lax.scan(play, start, (starts, used))[0].wins)
