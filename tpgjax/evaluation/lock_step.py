"""The schedule for accelerators: a *job* is one root in one episode, and gets a lane.

All lanes run the same few kernels, though each is at its own point in its episode. A lane whose
episode has ended takes the next job from a queue, so work follows the live episodes, and memory
the lanes.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Environment
from tpgjax.backend.devices import shard, shard_count, shard_size
from tpgjax.backend.loops import batch_max
from tpgjax.backend.tables import gather, length, scatter, tree_where
from tpgjax.evaluation.evaluator import Moments
from tpgjax.heads.actor import Actor
from tpgjax.learning.returns import Return, all_finite, discounted
from tpgjax.learning.rollout import Starts, step_bits, transition

# More lanes than fill a large GPU only lengthen the rounds in which the last episodes finish.
_MAX_LANES = 2**17
_MAX_BYTES = 2**31
# Between two looks at the queue. The host has to wait for each look.
_ROUNDS = 32


class _Lanes(NamedTuple):
    """Each array is [lanes]."""

    job: Array  # numbered by root, and then by episode
    root: Array
    now: Starts  # the keys, and the latest states and observations
    time: Array
    earned: Return
    alive: Array
    steps: Array


def play_in_lock_step(
    env: Environment,
    actor: Actor,
    roots: Array,
    count: Array,
    starts: Starts,
    with_moments: bool,
    typical_size: int,
) -> tuple[Array, Array, Moments | None]:
    """Share the jobs among the devices, with lanes enough for `typical_size` roots."""
    episodes, cores = length(starts), shard_count()
    jobs = len(roots) * episodes  # This number also stands for no job.
    one_lane = jax.eval_shape(lambda: (actor.start(1), gather(starts, jnp.int32(0))))
    that_fit = _MAX_BYTES // sum(4 * array.size for array in jax.tree.leaves(one_lane))
    lanes = max(1, min(-(-min(typical_size * episodes, jobs) // cores), _MAX_LANES, that_fit))

    def play_round(_: Array, state: tuple[_Lanes, Any, Any]) -> tuple[_Lanes, Any, Any]:
        at, carry, moments = state
        keys, states, obs = at.now
        action, carry = actor.act(at.root, carry, step_bits(keys, at.time), obs.T, at.alive)
        states, following, reward, finite, ends = transition(env, keys, at.time, states, action)
        moved = at._replace(
            now=Starts(keys, states, following.T),
            time=at.time + 1,
            earned=at.earned.plus(discounted(reward, env.discount, at.time), finite),
            alive=finite & ~ends & (at.time + 1 < env.max_steps),
            steps=at.steps + 1,
        )
        moves = at.alive & ~actor.busy(carry)
        return tree_where(moves, moved, at), carry, moments and moments.add_at(at.job, obs, moves)

    def work(core: Array) -> tuple[Any, None]:
        queued = shard_size(count * episodes, core, cores)

        def start_jobs(place: Array) -> _Lanes:
            job = jnp.where(place < queued, place * cores + jnp.int32(core), jobs)
            now, time = gather(starts, job % episodes), jnp.zeros(lanes, jnp.int32)
            root, finite = gather(roots, job // episodes), all_finite(now.obs.T)
            return _Lanes(job, root, now, time, Return.start(finite), finite & (job < jobs), time)

        def play_rounds(state: Any) -> Any:
            at, carry, moments, taken, returns = state
            at, carry, moments = lax.fori_loop(0, _ROUNDS, play_round, (at, carry, moments))
            free = ~at.alive
            returns = scatter(returns, jnp.where(free, at.job, jobs), at.earned.total)
            places = taken + jnp.cumsum(free, dtype=jnp.int32)
            at = tree_where(free, start_jobs(places - 1)._replace(steps=at.steps), at)
            return at, actor.restart(carry, free), moments, jnp.minimum(places[-1], queued), returns

        def has_jobs(state: Any) -> Array:
            return batch_max((state[0].job < jobs).any())

        first = start_jobs(jnp.arange(lanes, dtype=jnp.int32))
        moments = Moments.zeros(jobs, actor.inputs) if with_moments else None
        state = first, actor.start(lanes), moments, jnp.int32(lanes), jnp.zeros(jobs, jnp.float32)
        at, _, moments, _, returns = lax.while_loop(has_jobs, play_rounds, state)
        return (returns, jnp.float32(at.steps).sum(), moments), None

    (returns, steps, moments), _ = shard(work, cores)
    return returns.reshape(-1, episodes), steps, moments
