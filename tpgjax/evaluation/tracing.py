"""Recording a policy's episodes."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Environment, make
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.random import key_of, random_bits
from tpgjax.backend.tables import next_power_of_two, put, zero_rows
from tpgjax.evaluation.scoring import checked_episodes
from tpgjax.heads import actions
from tpgjax.heads.actor import Actor
from tpgjax.learning.rollout import Starts, Timestep, rollout, step_bits
from tpgjax.policies.policy import AnyPolicy
from tpgjax.policies.prediction import act

_FIRST_RECORD = 2**20  # floats: few episodes need more, and a second compilation


class Trace(NamedTuple):
    """Whole episodes. Each array begins with the axes [episodes, max_steps]."""

    obs: Array
    action: Any
    reward: Array
    alive: Array  # whether the step is part of the episode


def trace(policy: AnyPolicy, env: Any, key: Array, episodes: int = 1) -> Trace:
    """Return every step of the episodes that `evaluate` would play.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=3).policy
    >>> trace(policy, policy.env, jax.random.key(0), episodes=2).obs.shape
    (2, 500, 4)
    """
    episodes = checked_episodes(policy, env := make(env), key, episodes)
    if env.on_host:
        return _trace_on_host(policy, env, key, episodes)
    return _trace(policy, env, key, episodes, env.max_steps)[0]


def steps_in(
    simulator: Any, env: Environment, policy: AnyPolicy, seed: np.ndarray
) -> Iterator[Trace]:
    """Reset a copy of `env` with an episode's two random numbers. Returns its steps, lazily."""
    actor, root = policy.actor(), policy.root

    def steps(carry: Any, inputs: Any) -> Iterator[Trace]:
        for time in itertools.count():
            if not np.isfinite(inputs).all():
                return
            action, carry = _decide(actor, carry, root, inputs, seed, np.uint32(time))
            action = jax.device_get(action)
            obs, reward, terminated, truncated, _ = simulator.step(env.outer_actions(action))
            yield Trace(inputs, action, reward, True)  # type: ignore[arg-type]
            if terminated or truncated or not np.isfinite(reward):
                return
            inputs = env.inputs_of(obs)

    return steps(actor.start(1), env.inputs_of(simulator.reset(seed=int(seed[0]))[0]))


@jax.jit
def _decide(actor: Actor, carry: Any, root: Array, obs: Array, seed: Array, time: Array) -> Any:
    bits = step_bits(key_of(*seed[:, None]), time[None])
    action, carry = act(actor, carry, root[None], obs[None], time[None] == 0, bits)
    return jax.tree.map(lambda array: array[0], action), carry


def _trace_on_host(policy: AnyPolicy, env: Any, key: Array, episodes: int) -> Trace:
    action = jax.tree.map(lambda array: array[..., 0], actions.placeholder(env.action_space, 1))
    step = Trace(jnp.zeros(len(env.input_names), jnp.float32), action, jnp.float32(0), jnp.bool_(0))
    record = jax.tree.map(lambda x: np.zeros((episodes, env.max_steps, *x.shape), x.dtype), step)
    with env.single() as simulator:
        for i, seed in enumerate(np.asarray(random_bits(key, episodes, 2))):
            for time, step in enumerate(steps_in(simulator, env, policy, seed)):
                for array, value in zip(*map(jax.tree.leaves, (record, step)), strict=True):
                    array[i, time] = value
    return jax.device_put(record)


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
