"""Recording a policy's episodes."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Environment
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.tables import next_power_of_two, put, zero_rows
from tpgjax.evaluation.scoring import checked_episodes
from tpgjax.heads import actions
from tpgjax.learning.rollout import Starts, Timestep, rollout
from tpgjax.policies.policy import AnyPolicy

_FIRST_RECORD = 2**20  # floats: few episodes need more, and a second compilation


class Trace(NamedTuple):
    """Whole episodes. Each array begins with the axes [episodes, max_steps]."""

    obs: Array
    action: Any
    reward: Array
    alive: Array  # whether the step is part of the episode


def trace(policy: AnyPolicy, env: Environment, key: Array, episodes: int = 1) -> Trace:
    """Return every step of the episodes that `evaluate` would play.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=3).policy
    >>> trace(policy, policy.env, jax.random.key(0), episodes=2).obs.shape
    (2, 500, 4)
    """
    return _trace(policy, env, key, checked_episodes(policy, env, key, episodes), env.max_steps)[0]


def one_episode(policy: AnyPolicy, env: Environment, key: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the first episode's observations, with the one that ends it, and its rewards.

    The time limit may be far beyond any real episode, so the record is only as long as it must be.
    """
    checked_episodes(policy, env, key, 1)
    steps = _FIRST_RECORD // len(env.input_names)
    while True:
        capacity = min(next_power_of_two(steps, 1), env.max_steps)
        record, last, played = jax.device_get(_trace(policy, env, key, 1, capacity))
        if (steps := int(played)) <= capacity:
            return np.concatenate([record.obs[record.alive], last]), record.reward[record.alive]


@functools.partial(jax.jit, static_argnames=["episodes", "capacity"])
def _trace(
    policy: AnyPolicy, env: Environment, key: Array, episodes: int, capacity: int
) -> tuple[Trace, Array, Array]:
    """Return a record, the last observations, and the steps. Beyond `capacity` it is not whole."""
    actor, starts = policy.actor(), Starts.draw(env, key, episodes)
    zeros, action = jnp.zeros(episodes, jnp.float32), actions.placeholder(actor.space, episodes)
    empty = zero_rows(Trace(starts.obs.T, action, zeros, zeros > 0), capacity)

    def watch(record: Trace, now: Timestep) -> Trace:
        return put(record, now.time, Trace(now.obs, now.action, now.reward, now.alive))

    def record() -> tuple[tuple[Trace, Array], Array]:
        end = rollout(env, actor, policy.root, starts, watch=watch, record=empty)
        return (end.record, end.obs), end.time

    recorded, steps = as_kernel(record)
    whole, last = jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), recorded)
    return whole, last, steps
