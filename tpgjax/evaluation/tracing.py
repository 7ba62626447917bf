"""Score a policy, or record its episodes."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Environment, InputError
from envs_jax.settings import check_number
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.tables import next_power_of_two, put, zero_rows
from tpgjax.evaluation.row_by_row import play
from tpgjax.heads import actions
from tpgjax.learning.rollout import Moment, Starts, play_lanes
from tpgjax.policies.policy import AnyPolicy, check_fit, check_policy

MAX_EPISODES = 10**7
_FIRST_RECORD = 2**20  # floats: few episodes need more, and a second compilation


class Trace(NamedTuple):
    """Whole episodes. Each array begins with the axes [episodes, max_steps]."""

    obs: Array
    action: Any
    reward: Array
    alive: Array  # whether the step is part of the episode


def trace(policy: AnyPolicy, env: Environment, key: Array, episodes: int = 1) -> Trace:
    """Return every step of the episodes that `evaluate` would play."""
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


def checked_episodes(policy: AnyPolicy, env: Environment, key: Array, episodes: int) -> int:
    """Refuse arguments that `evaluate` cannot serve."""
    check_policy(policy)
    if not hasattr(key, "dtype"):
        raise InputError(f"key must come from jax.random.key(seed), not be {key!r:.100}")
    check_fit(policy.env.name, policy.env.input_names, policy.env.action_space, env)
    if env.labels != policy.env.labels:
        raise InputError(
            f"this policy's labels are {policy.env.labels!s:.200}; pass them as classes"
        )
    return check_number("episodes", episodes, int, 1, MAX_EPISODES)


@functools.partial(jax.jit, static_argnames="episodes")
def returns_of(policy: AnyPolicy, env: Environment, key: Array, episodes: int) -> Array:
    """Return float32[episodes], for an environment in JAX."""
    starts = Starts.draw(env, key, episodes)
    return play(env, policy.actor(), policy.root[None], jnp.int32(1), starts).returns[0]


@functools.partial(jax.jit, static_argnames=["episodes", "capacity"])
def _trace(
    policy: AnyPolicy, env: Environment, key: Array, episodes: int, capacity: int
) -> tuple[Trace, Array, Array]:
    """Return a record, the last observations, and the steps. Beyond `capacity` it is not whole."""
    actor, starts = policy.actor(), Starts.draw(env, key, episodes)
    zeros, action = jnp.zeros(episodes, jnp.float32), actions.placeholder(actor.space, episodes)
    room = zero_rows(Trace(starts.obs.T, action, zeros, zeros > 0), capacity)

    def watch(record: Trace, now: Moment) -> Trace:
        return put(record, now.time, Trace(now.obs, now.action, now.reward, now.alive))

    def record() -> tuple[tuple[Trace, Array], Array]:
        end = play_lanes(env, actor, policy.root, starts, watch=watch, record=room)
        return (end.record, end.obs), end.time

    recorded, steps = as_kernel(record)
    whole, last = jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), recorded)
    return whole, last, steps
