"""The schedule for CPUs: one root at a time, with its episodes as the lanes."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Environment
from tpgjax.backend.devices import sharded_scan_rows
from tpgjax.backend.tables import gather, length, take
from tpgjax.evaluation.evaluator import Moments
from tpgjax.heads.actor import Actor
from tpgjax.learning.rollout import Starts, Timestep, rollout

# Wider batches spread the cost of interpreting; narrower ones carry fewer finished episodes.
_MAX_LANES = 64
# LLVM unrolls a shorter loop instead of vectorising it, so 32 lanes cost no more than 8.
_VECTOR = 32
_SCALAR_UP_TO = 6


def batched(starts: Starts) -> tuple[Starts, Array]:
    """Return the episodes as [batches, lanes] of whole vectors, and which lanes are used."""
    episodes = length(starts)
    batches = -(-episodes // _MAX_LANES)
    lanes = episodes if episodes <= _SCALAR_UP_TO else _VECTOR * -(-episodes // (batches * _VECTOR))
    numbers = jnp.arange(batches * lanes).reshape(batches, lanes)
    return gather(starts, numbers), numbers < episodes


def play_row_by_row(
    env: Environment, actor: Actor, roots: Array, count: Array, starts: Starts, with_moments: bool
) -> tuple[Array, Array, Moments | None]:
    """Make a job of each root and batch of episodes, and share the jobs among the devices."""
    table = batched(starts)
    batches, lanes = table[1].shape
    jobs = count * batches

    def observe(moments: Moments | None, now: Timestep) -> Moments | None:
        return moments and moments.add(now.obs.T, now.alive)

    def job(carry: Any, i: Array) -> tuple[Any, Any]:
        starts, used = take(table, i % batches)
        root, used = take(roots, i // batches), used & (jnp.int32(i) < jobs)
        moments = Moments.zeros(lanes, actor.inputs) if with_moments else None
        end = rollout(env, actor, root, starts, used, reuse=carry, watch=observe, record=moments)
        return end.carry, (end.returns, end.steps, end.record)

    capacity = len(roots) * batches
    returns, steps, moments = sharded_scan_rows(job, actor.start(lanes), jobs, capacity)

    def by_episode(array: Array) -> Array:
        return array.reshape(len(roots), -1, *array.shape[2:])[:, : length(starts)]

    moments = jax.tree.map(lambda array: jnp.concatenate(by_episode(array)), moments)
    return by_episode(returns), jnp.float32(steps).sum(), moments
