"""One individual playing a batch of episodes, which are the vector lanes."""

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
from tpgjax.learning.returns import Return, discounted
from tpgjax.programs.program import count_input_slots


class Starts(NamedTuple):
    """The beginnings of some episodes."""

    keys: Array  # key[episodes]: with the step's number, the source of all later chance
    states: Any  # [episodes]
    obs: Array  # float32[episodes, inputs]

    @staticmethod
    def draw(env: Environment, key: Array, episodes: int) -> "Starts":
        """Draw episodes. Each depends on the key and its own number alone."""
        split = jax.vmap(lambda episode: jax.random.split(jax.random.fold_in(key, episode)))
        keys = split(jnp.arange(episodes))
        states, obs = env.reset_many(keys[:, 0])
        starts = Starts(keys[:, 1], states, jnp.float32(obs))
        if (shape := starts.obs.shape[1:]) != (inputs := len(env.input_names),):
            raise InputError(f"{env.name} names {inputs} inputs, but observes the shape {shape}")
        return starts


class Moment(NamedTuple):
    """One step of all lanes, for whoever records an episode. Lanes are on the last axis."""

    time: Array
    obs: Array
    action: Any
    reward: Array
    alive: Array  # whether this step is part of the lane's episode
    carry: Any  # the actor's, after acting


class Lanes(NamedTuple):
    """A batch of episodes, in progress or at its end."""

    time: Array
    states: Any
    obs: Array  # float32[inputs, lanes]
    carry: Any
    alive: Array  # int32[lanes]; a bool would be widened and narrowed on each step
    playing: Array  # how many are alive
    returns: Array  # discounted; −∞ if the observation or the reward stopped being finite
    lost: Array  # to the rounding of the returns
    steps: Array  # of all live lanes together
    record: Any


def step_bits(keys: Array, time: Array) -> Array:
    """Return a random word for each lane's actor. Threefry would cost more than a decision."""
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
    finite = jnp.isfinite(summed).all(0) & jnp.isfinite(reward)
    return states, obs, reward, finite, step.terminated | step.truncated


def play_lanes(
    env: Environment,
    actor: Actor,
    who: Array,
    starts: Starts,
    used: Array | None = None,
    *,
    reuse: Any = None,
    watch: Callable[[Any, Moment], Any] = lambda record, moment: record,
    record: Any = None,
) -> Lanes:
    """Play the `used` lanes, by default all, to their ends.

    Args:
        spent: An earlier carry of the actor, whose space may be reused.
        watch: Returns `record` with one more step in it.
    """
    used = jnp.ones(len(starts.obs), bool) if used is None else used
    any_action = actions.placeholder(actor.space, len(used))
    env_fits = fits_kernel(transition, env, starts.keys, jnp.int32(0), starts.states, any_action)

    def turned(lanes: Lanes) -> Lanes:
        """Many inputs are carried as the environment writes them, so that none is copied."""
        return lanes if count_input_slots(actor.inputs) else lanes._replace(obs=lanes.obs.T)

    def advance(lanes: Lanes) -> Lanes:
        alive, words = lanes.alive == 1, step_bits(starts.keys, lanes.time)

        def act() -> tuple[Any, Any]:
            return decide(actor, who, lanes.carry, words, lanes.obs, alive)

        # If the environment keeps the whole loop out of a kernel, the decision is one by itself.
        action, carry = act() if env_fits else as_kernel(act)
        states, obs, reward, finite, ends = transition(
            env, starts.keys, lanes.time, lanes.states, action
        )
        weighed = discounted(reward, env.discount, lanes.time)
        returns, lost = Return(lanes.returns, lanes.lost).plus(weighed, finite)
        goes_on = jnp.int32(alive & finite & ~ends)
        return Lanes(
            time=lanes.time + 1,
            states=tree_where(alive, states, lanes.states),
            obs=obs,
            carry=carry,
            alive=goes_on,
            playing=goes_on.sum(dtype=jnp.int32),
            returns=jnp.where(alive, returns, lanes.returns),
            lost=lost,
            steps=lanes.steps + lanes.playing,
            record=watch(lanes.record, Moment(lanes.time, lanes.obs, action, reward, alive, carry)),
        )

    finite = jnp.isfinite(starts.obs).all(1)
    alive = jnp.int32(used & finite)
    returns, lost = Return.start(finite)
    first = Lanes(
        time=jnp.int32(0),
        states=starts.states,
        obs=starts.obs.T,
        carry=actor.start(len(used), reuse),
        alive=alive,
        playing=alive.sum(dtype=jnp.int32),
        returns=returns,
        lost=lost,
        steps=jnp.int32(0),
        record=record,
    )

    def lasts(lanes: Lanes) -> Array:
        return batch_max(lanes.playing > 0) & (lanes.time < env.max_steps)

    return turned(lax.while_loop(lasts, lambda at: turned(advance(turned(at))), turned(first)))


def visited(env: Environment, actor: Actor, who: Array, starts: Starts) -> tuple[Array, Array]:
    """Return one observation of each episode, drawn evenly, and the steps that this took."""

    def watch(kept: Array, moment: Moment) -> Array:
        draws = step_bits(starts.keys, ~moment.time) % jnp.uint32(moment.time + 1)
        return jnp.where((moment.alive & (draws == 0))[None], moment.obs, kept)

    def play() -> tuple[Array, Array]:
        played = play_lanes(env, actor, who, starts, watch=watch, record=starts.obs.T)
        return played.record.T, jnp.float32(played.steps)

    return as_kernel(play)
