"""One root playing a batch of episodes, each in a *lane* of the vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Environment, InputError, Step
from envs_jax.random import derive
from tpgjax.backend.kernel import as_kernel, fits_kernel
from tpgjax.backend.loops import batch_max
from tpgjax.backend.random import key_of
from tpgjax.backend.tables import tree_where
from tpgjax.heads import actions
from tpgjax.heads.actor import Actor, decide
from tpgjax.learning.returns import Return, all_finite, discounted
from tpgjax.programs.program import count_input_slots


class Starts(NamedTuple):
    """The beginnings of some episodes."""

    keys: Array  # key[episodes]: with the step's number, the source of all later randomness
    states: Any  # [episodes]
    obs: Array  # float32[episodes, inputs]

    @staticmethod
    def draw(env: Environment, key: Array, episodes: int, first: Any = 0) -> "Starts":
        """Draw episodes, numbered from `first`. Each depends on the key and its own number alone.

        >>> import envs_jax
        >>> Starts.draw(envs_jax.make("cartpole"), jax.random.key(0), episodes=8).obs.shape
        (8, 4)
        """
        split = jax.vmap(lambda episode: jax.random.split(jax.random.fold_in(key, episode)))
        keys = split(first + jnp.arange(episodes))
        states, obs = env.reset_many(keys[:, 0])
        starts = Starts(keys[:, 1], states, jnp.float32(obs))
        if (shape := starts.obs.shape[1:]) != (inputs := len(env.input_names),):
            raise InputError(f"{env.name} names {inputs} inputs, but observes the shape {shape}")
        return starts


class Timestep(NamedTuple):
    """One step of all lanes, for whoever records an episode. Lanes are on the last axis."""

    time: Array
    obs: Array
    action: Any
    reward: Array
    alive: Array  # whether this step is part of the lane's episode
    carry: Any  # the actor's, after acting


class Rollout(NamedTuple):
    """A batch of episodes, in progress or at its end."""

    time: Array
    states: Any
    obs: Array  # float32[inputs, lanes]
    carry: Any
    alive: Array  # int32[lanes]; a bool would be widened and narrowed on each step
    playing: Array  # how many are alive
    returns: Array  # discounted; −∞ if the observation or the reward stopped being finite
    rounding_error: Array  # of the returns
    steps: Array  # of all live lanes together
    record: Any


def step_bits(keys: Array, time: Array) -> Array:
    """Return random bits for each lane's actor. Threefry would cost more than a decision."""
    salt, seed = jax.random.key_data(keys).T[:2]
    return derive(derive(seed, time), salt)


def transition(
    env: Environment, keys: Array, time: Array, states: Any, action: Any
) -> tuple[Any, Array, Array, Array, Array]:
    """Step all lanes.

    Returns the states, float32[inputs, lanes], the rewards, whether both of those are finite, and
    whether the environment ends the episode.
    """
    high, low = jax.random.key_data(keys).T[:2]
    step_lanes = jax.vmap(env.step, (0, 0, -1), (0, Step(1, 0, 0, 0)))  # type: ignore[arg-type]
    states, step = step_lanes(key_of(high, low + jnp.uint32(time)), states, action)
    shape = len(env.input_names), len(keys)
    chex.assert_shape(step.obs, shape, custom_message="reset and step must agree")
    obs, reward = jnp.float32(step.obs), jnp.float32(step.reward)
    # XLA vectorises a long product, unlike a long `all`. The weights keep the sum in range.
    summed = obs if count_input_slots(len(obs)) else (obs.T @ jnp.full(len(obs), 2**-20, "f"))[None]
    finite = all_finite(summed, reward)
    return states, obs, reward, finite, step.terminated | step.truncated


def rollout(
    env: Environment,
    actor: Actor,
    root: Array,
    starts: Starts,
    used: Array | None = None,
    *,
    reuse: Any = None,
    watch: Callable[[Any, Timestep], Any] = lambda record, now: record,
    record: Any = None,
) -> Rollout:
    """Play the `used` lanes, by default all, to their ends.

    Args:
        reuse: An earlier carry of the actor, whose space may be reused.
        watch: Returns `record` with one more step in it.
    """
    used = jnp.ones(len(starts.obs), bool) if used is None else used
    any_action = actions.placeholder(actor.space, len(used))
    env_fits = fits_kernel(transition, env, starts.keys, jnp.int32(0), starts.states, any_action)

    def transposed(now: Rollout) -> Rollout:
        """Switch to or from the loop's layout, which for many inputs is the environment's own."""
        return now if count_input_slots(actor.inputs) else now._replace(obs=now.obs.T)

    def advance(now: Rollout) -> Rollout:
        alive, bits = now.alive == 1, step_bits(starts.keys, now.time)

        def act() -> tuple[Any, Any]:
            return decide(actor, root, now.carry, bits, now.obs, alive)

        # If the environment keeps the whole loop out of a kernel, the decision is one by itself.
        action, carry = act() if env_fits else as_kernel(act)
        states, obs, reward, finite, ends = transition(
            env, starts.keys, now.time, now.states, action
        )
        weighed = discounted(reward, env.discount, now.time)
        returns, rounding_error = Return(now.returns, now.rounding_error).plus(weighed, finite)
        goes_on = jnp.int32(alive & finite & ~ends)
        return Rollout(
            time=now.time + 1,
            states=tree_where(alive, states, now.states),
            obs=obs,
            carry=carry,
            alive=goes_on,
            playing=goes_on.sum(dtype=jnp.int32),
            returns=jnp.where(alive, returns, now.returns),
            rounding_error=rounding_error,
            steps=now.steps + now.playing,
            record=watch(now.record, Timestep(now.time, now.obs, action, reward, alive, carry)),
        )

    finite = all_finite(starts.obs.T)
    alive = jnp.int32(used & finite)
    returns, rounding_error = Return.start(finite)
    first = Rollout(
        time=jnp.int32(0),
        states=starts.states,
        obs=starts.obs.T,
        carry=actor.start(len(used), reuse),
        alive=alive,
        playing=alive.sum(dtype=jnp.int32),
        returns=returns,
        rounding_error=rounding_error,
        steps=jnp.int32(0),
        record=record,
    )

    def any_alive(now: Rollout) -> Array:
        return batch_max(now.playing > 0) & (now.time < env.max_steps)

    def step(carried: Rollout) -> Rollout:
        return transposed(advance(transposed(carried)))

    return transposed(lax.while_loop(any_alive, step, transposed(first)))
