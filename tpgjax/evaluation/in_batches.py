"""The evaluator for costly simulators in JAX, which steps the episodes of all roots together.

A loop on the host takes turns at deciding and at stepping. So a new population, or a test of one
policy, compiles only its decisions.
"""

import dataclasses
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax import Environment
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.tables import tree_where
from tpgjax.evaluation.evaluator import Evaluation, Evaluator, Lineup
from tpgjax.evaluation.in_jax import InJax
from tpgjax.evaluation.lock_step import Play, Queue
from tpgjax.evaluation.physics import Physics
from tpgjax.evaluation.ranges import is_traced
from tpgjax.heads import actions
from tpgjax.heads.actor import Actor, decide
from tpgjax.learning.rollout import Starts, step_bits

_ROUNDS = 32  # between two looks at the queue, for each of which the host has to wait

_Work = tuple[Actor, Array, Array, Starts]  # the actor, the roots, how many count, and the episodes


@final
@dataclasses.dataclass(frozen=True)
class InBatches(Evaluator):
    """Plays a costly environment in JAX. Under `jit` it is `InJax`, which compiles it again."""

    moments: bool = False
    typical_size: int | None = None

    on_host = True

    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        if is_traced((env, lineup)):
            return InJax(self.moments, self.typical_size)(env, lineup, episodes)
        physics = Physics(env)
        work = physics.shared((*jax.device_get(lineup[:3]), physics.starts(lineup.key, episodes)))
        play, action, waits = physics.each(_start, work, None, physics.lanes, self.moments)
        has_jobs = np.ones(1, bool)
        while np.any(jax.device_get(has_jobs)):
            for _ in range(_ROUNDS):
                play, action, _ = physics.each(_decide, work[0], (play, action, waits))
                at, action, waits = physics.step(play.at, action)
                play = play._replace(at=at)
            play, has_jobs = physics.each(_refill, work, play)
        # Each job is zero on all devices but one.
        results = jax.device_get((play.returns, play.moments, play.at.steps))
        returns, moments, steps = jax.tree.map(lambda array: array.sum(0), results)
        scores, steps = returns.reshape(-1, episodes), np.float32(steps.sum())
        return Evaluation(scores, lineup.mask(episodes), steps, moments and moments.pooled())


def _queue(work: _Work) -> Queue:
    return Queue(*work[1:], lax.axis_index("cores"), lax.axis_size("cores"))


def _start(work: _Work, _: None, lanes: int, with_moments: bool) -> tuple[Play, Any, Array]:
    play = _queue(work).start(work[0], lanes, with_moments)
    return play, actions.placeholder(work[0].space, lanes), jnp.zeros(lanes, bool)


def _decide(actor: Actor, own: tuple[Play, Any, Array]) -> tuple[Play, Any, Array]:
    """A lane that waits for its step keeps its action."""
    play, kept, waits = own
    at, active = play.at, play.at.alive & ~waits
    keys, _, obs = at.now
    bits = step_bits(keys, at.time)
    action, carry = as_kernel(lambda: decide(actor, at.root, play.carry, bits, obs.T, active))
    action = jax.tree.map(lambda new, old: tree_where(active, new.T, old.T).T, action, kept)
    moments = play.moments and play.moments.add_at(at.job, obs, active)
    return play._replace(carry=carry, moments=moments), action, waits


def _refill(work: _Work, play: Play) -> tuple[Play, Array]:
    play = _queue(work).refill(work[0], play)
    return play, play.has_jobs()
