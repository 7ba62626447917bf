"""Many individuals playing the same episodes: one job for each individual and batch of lanes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Environment
from tpgjax.cores import scan_rows_on_all_cores
from tpgjax.heads.actor import Actor
from tpgjax.rollout.episodes import Starts, play_lanes
from tpgjax.tables import gather, length, take

# Wider batches spread the cost of interpreting; narrower ones carry fewer finished episodes.
_MOST_LANES = 64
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
    batches = -(-episodes // _MOST_LANES)
    return batches, _VECTOR * -(-episodes // (batches * _VECTOR))


@jax.jit
def play(
    env: Environment, actor: Actor, individuals: Array, count: Array, starts: Starts
) -> Outcome:
    """Have the first `count` of `individuals` play every episode. The other rows are zeros."""
    episodes = length(starts)
    batches, lanes = _batches(episodes)
    numbers = jnp.arange(batches * lanes).reshape(batches, lanes)
    batched = gather(starts, numbers), numbers < episodes

    def job(spent: Any, i: Array) -> tuple[Any, tuple[Array, Array]]:
        starts, used = take(batched, i % batches)
        who, used = take(individuals, i // batches), used & (jnp.int32(i) < jobs)
        played = play_lanes(env, actor, who, starts, used, spent=spent)
        return played.carry, (played.returns, played.steps)

    jobs, room = count * batches, len(individuals) * batches
    returns, steps = scan_rows_on_all_cores(job, actor.start(lanes), jobs, room)
    return Outcome(returns.reshape(len(individuals), -1)[:, :episodes], jnp.float32(steps).sum())
