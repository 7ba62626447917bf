"""One individual playing a batch of episodes, which are the vector lanes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Environment, Step
from tpgjax.heads.actor import Actor
from tpgjax.kernel import as_kernel, fits_kernel
from tpgjax.tables import choose


class Starts(NamedTuple):
    """The beginnings of some episodes."""

    keys: Array  # key[episodes]: with the step's number, the source of all later chance
    states: Any  # [episodes]
    obs: Array  # float32[episodes, inputs]

    @staticmethod
    def draw(env: Environment, key: Array, episodes: int) -> "Starts":
        """Draw episodes. Each depends on the key and its own number alone."""

        def start(episode: Array) -> Starts:
            reset_key, play_key = jax.random.split(jax.random.fold_in(key, episode))
            return Starts(play_key, *env.reset(reset_key))

        return jax.vmap(start)(jnp.arange(episodes))


class _Lanes(NamedTuple):
    time: Array
    weight: Array  # the discount of this step's reward
    states: Any
    obs: Array  # float32[inputs, lanes]
    carry: Any
    alive: Array  # int32[lanes]; a bool would be widened and narrowed on each step
    playing: Array  # how many are alive
    returns: Array
    steps: Array


def play_lanes(
    env: Environment, actor: Actor, who: Array, starts: Starts, used: Array
) -> tuple[Array, Array]:
    """Return each lane's discounted return, and the number of steps that `used` lanes took.

    An episode whose observation or reward stops being finite ends there and returns −∞.
    """
    step_lanes = jax.vmap(env.step, out_axes=(0, Step(1, 0, 0, 0)))  # type: ignore[arg-type]

    def advance(lanes: _Lanes) -> _Lanes:
        alive = lanes.alive == 1
        keys = jax.vmap(lambda key: jax.random.split(jax.random.fold_in(key, lanes.time)))(
            starts.keys
        )

        def act() -> tuple[Array, Any]:
            return actor.act(who, lanes.carry, keys[:, 0], lanes.obs, alive)

        # If the environment keeps the whole loop out of a kernel, the decision is one by itself.
        action, carry = act() if env_fits else as_kernel(act)
        states, step = step_lanes(keys[:, 1], lanes.states, action)
        finite = jnp.isfinite(step.obs).all(0) & jnp.isfinite(step.reward)
        returns = jnp.where(
            finite, lanes.returns + lanes.weight * jnp.float32(step.reward), -jnp.inf
        )
        goes_on = jnp.int32(alive & finite & ~step.terminated & ~step.truncated)
        return _Lanes(
            time=lanes.time + 1,
            weight=lanes.weight * env.discount,
            states=choose(alive, states, lanes.states),
            obs=step.obs,
            carry=carry,
            alive=goes_on,
            playing=goes_on.sum(dtype=jnp.int32),
            returns=jnp.where(alive, returns, lanes.returns),
            steps=lanes.steps + lanes.playing,
        )

    env_fits = fits_kernel(step_lanes, starts.keys, starts.states, jnp.zeros(len(used), jnp.int32))
    finite = jnp.isfinite(starts.obs).all(1)
    alive = jnp.int32(used & finite)
    first = _Lanes(
        time=jnp.int32(0),
        weight=jnp.float32(1),
        states=starts.states,
        obs=starts.obs.T,
        carry=actor.start(len(used)),
        alive=alive,
        playing=alive.sum(dtype=jnp.int32),
        returns=jnp.where(finite, jnp.float32(0), -jnp.inf),
        steps=jnp.int32(0),
    )
    last = lax.while_loop(
        lambda lanes: (lanes.playing > 0) & (lanes.time < env.max_steps), advance, first
    )
    return last.returns, last.steps
