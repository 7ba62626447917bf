"""Many individuals playing the same episodes, in the order that suits the back end."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Environment
from tpgjax.backend.devices import shard, shard_count, shard_size, sharded_scan_rows
from tpgjax.backend.loops import in_lock_step
from tpgjax.backend.tables import gather, length, take
from tpgjax.evaluation.lock_step import play_games
from tpgjax.heads.actor import Actor
from tpgjax.learning.rollout import Starts, play_lanes

# Wider batches spread the cost of interpreting; narrower ones carry fewer finished episodes.
_MAX_LANES = 64
# LLVM unrolls a shorter loop instead of vectorising it, so 32 lanes cost no more than 8.
_VECTOR = 32
_SCALAR_UP_TO = 6


class Outcome(NamedTuple):
    returns: Array  # float32[individuals, episodes]
    steps: Array  # float32[]: steps simulated for live episodes


def _batches(episodes: int) -> tuple[int, int]:
    """Split episodes into equal batches of whole vectors. Returns their number and width."""
    if episodes <= _SCALAR_UP_TO:
        return 1, episodes
    batches = -(-episodes // _MAX_LANES)
    return batches, _VECTOR * -(-episodes // (batches * _VECTOR))


def batched(starts: Starts) -> tuple[Starts, Array]:
    """Return the episodes as [batches, lanes], and which of those lanes are used."""
    batches, lanes = _batches(length(starts))
    numbers = jnp.arange(batches * lanes).reshape(batches, lanes)
    return gather(starts, numbers), numbers < length(starts)


@functools.partial(jax.jit, static_argnames="usual")
def play(
    env: Environment,
    actor: Actor,
    individuals: Array,
    count: Array,
    starts: Starts,
    usual: int | None = None,
) -> Outcome:
    """Have the first `count` of `individuals` play every episode. The other rows are zeros.

    Args:
        usual: What `count` tends to be, if far less than all. It affects only speed.
    """
    if in_lock_step():
        return _in_lock_step(env, actor, individuals, count, starts, usual or len(individuals))
    return _row_by_row(env, actor, individuals, count, starts)


def _in_lock_step(
    env: Environment, actor: Actor, individuals: Array, count: Array, starts: Starts, usual: int
) -> Outcome:
    """Deal the games out in turn to the devices."""
    episodes, cores = length(starts), shard_count()
    size, lanes = len(individuals) * episodes, -(-usual * episodes // cores)

    def work(core: Array) -> tuple[Any, None]:
        games = jnp.arange(0, size, cores, jnp.int32) + jnp.int32(core)
        mine = shard_size(count * episodes, core, cores)
        return play_games(env, actor, individuals, starts, games, mine, lanes), None

    (returns, steps), _ = shard(work, cores)
    return Outcome(returns.reshape(-1, episodes), steps)


def _row_by_row(
    env: Environment, actor: Actor, individuals: Array, count: Array, starts: Starts
) -> Outcome:
    """Make a job of each individual and batch of episodes."""
    episodes, table = length(starts), batched(starts)
    batches, lanes = _batches(episodes)

    def job(reuse: Any, i: Array) -> tuple[Any, tuple[Array, Array]]:
        starts, used = take(table, i % batches)
        who, used = take(individuals, i // batches), used & (jnp.int32(i) < jobs)
        played = play_lanes(env, actor, who, starts, used, reuse=reuse)
        return played.carry, (played.returns, played.steps)

    jobs, room = count * batches, len(individuals) * batches
    returns, steps = sharded_scan_rows(job, actor.start(lanes), jobs, room)
    return Outcome(returns.reshape(len(individuals), -1)[:, :episodes], jnp.float32(steps).sum())
