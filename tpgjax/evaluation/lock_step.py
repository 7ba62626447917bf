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


class Lanes(NamedTuple):
    """Each array is [lanes]."""

    job: Array  # numbered by root, and then by episode
    root: Array
    now: Starts  # the keys, and the latest states and observations
    time: Array
    earned: Return
    alive: Array
    steps: Array

    def stepped(self, env: Environment, action: Any) -> "Lanes":
        """Step the environment in every lane."""
        keys, states, _ = self.now
        states, obs, reward, finite, ends = transition(env, keys, self.time, states, action)
        return self._replace(
            now=Starts(keys, states, obs.T),
            time=self.time + 1,
            earned=self.earned.plus(discounted(reward, env.discount, self.time), finite),
            alive=finite & ~ends & (self.time + 1 < env.max_steps),
            steps=self.steps + 1,
        )


class Play(NamedTuple):
    """How far one device has come with its jobs."""

    at: Lanes
    carry: Any  # the actor's
    moments: Moments | None  # [jobs]
    taken: Array  # places of the queue
    returns: Array  # float32[jobs]

    def has_jobs(self) -> Array:
        return (self.at.job < len(self.returns)).any()


class Queue(NamedTuple):
    """One device's share of the jobs of the first `size` roots."""

    roots: Array
    size: Array
    starts: Starts
    core: Array
    cores: int

    @property
    def jobs(self) -> int:
        """The capacity of all devices together. This number also stands for no job."""
        return len(self.roots) * length(self.starts)

    @property
    def queued(self) -> Array:
        return shard_size(self.size * length(self.starts), self.core, self.cores)

    def lanes(self, places: Array) -> Lanes:
        """Start the jobs at these places of the queue."""
        episodes, time = length(self.starts), jnp.zeros(len(places), jnp.int32)
        job = jnp.where(places < self.queued, places * self.cores + jnp.int32(self.core), self.jobs)
        now, root = gather(self.starts, job % episodes), gather(self.roots, job // episodes)
        finite = all_finite(now.obs.T)
        return Lanes(job, root, now, time, Return.start(finite), finite & (job < self.jobs), time)

    def start(self, actor: Actor, lanes: int, with_moments: bool) -> Play:
        first = self.lanes(jnp.arange(lanes, dtype=jnp.int32))
        moments = Moments.zeros(self.jobs, actor.inputs) if with_moments else None
        returns = jnp.zeros(self.jobs, jnp.float32)
        return Play(first, actor.start(lanes), moments, jnp.int32(lanes), returns)

    def refill(self, actor: Actor, play: Play) -> Play:
        """Note the returns of the episodes that have ended, and give their lanes the next jobs."""
        at, carry, moments, taken, returns = play
        free = ~at.alive
        returns = scatter(returns, jnp.where(free, at.job, self.jobs), at.earned.total)
        places = taken + jnp.cumsum(free, dtype=jnp.int32)
        at = tree_where(free, self.lanes(places - 1)._replace(steps=at.steps), at)
        taken = jnp.minimum(places[-1], self.queued)
        return Play(at, actor.restart(carry, free), moments, taken, returns)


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
    usual_jobs = min(typical_size, len(roots)) * episodes
    one_lane = jax.eval_shape(lambda: (actor.start(1), gather(starts, jnp.int32(0))))
    that_fit = _MAX_BYTES // sum(4 * array.size for array in jax.tree.leaves(one_lane))
    lanes = max(1, min(-(-usual_jobs // cores), _MAX_LANES, that_fit))

    def play_round(_: Array, state: tuple[Lanes, Any, Any]) -> tuple[Lanes, Any, Any]:
        at, carry, moments = state
        keys, _, obs = at.now
        action, carry = actor.act(at.root, carry, step_bits(keys, at.time), obs.T, at.alive)
        moves = at.alive & ~actor.busy(carry)
        moments = moments and moments.add_at(at.job, obs, moves)
        return tree_where(moves, at.stepped(env, action), at), carry, moments

    def work(core: Array) -> tuple[Any, None]:
        queue = Queue(roots, count, starts, core, cores)

        def play_rounds(play: Play) -> Play:
            at, carry, moments = lax.fori_loop(0, _ROUNDS, play_round, play[:3])
            return queue.refill(actor, play._replace(at=at, carry=carry, moments=moments))

        first = queue.start(actor, lanes, with_moments)
        end = lax.while_loop(lambda play: batch_max(play.has_jobs()), play_rounds, first)
        return (end.returns, jnp.float32(end.at.steps).sum(), end.moments), None

    (returns, steps, moments), _ = shard(work, cores)
    return returns.reshape(-1, episodes), steps, moments
