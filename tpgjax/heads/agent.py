"""A policy as a stateful callable, for simulators outside JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from envs_jax import Environment, InputError
from tpgjax.chance import seed_key, words
from tpgjax.heads.actor import Actor, decide
from tpgjax.kernel import as_kernel
from tpgjax.loops import in_lock_step, use_schedule


@jax.jit
def _act(actor: Actor, who: Array, carry: Any, key: Array, obs: Array) -> tuple[Any, Any, Array]:
    key, following = jax.random.split(jax.random.wrap_key_data(key))
    arguments = words(key, 1), obs[:, None], jnp.ones(1, bool)
    action, carry = as_kernel(lambda: decide(actor, who, carry, *arguments))
    return jax.tree.map(lambda lanes: lanes[..., 0], action), carry, jax.random.key_data(following)


class Agent:
    """Takes one observation at a time, and returns the action as a NumPy value."""

    def __init__(self, actor: Actor, who: Array, env: Environment, seed: int) -> None:
        self._actor, self._who = jax.device_put((actor, who), jax.local_devices()[0])
        self._env, self._inputs = env, actor.inputs
        # The carry is of one schedule, which must hold wherever the agent is called.
        self._schedule = "lock-step" if in_lock_step() else "row-by-row"
        self._key = jax.random.key_data(seed_key(seed))
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        with use_schedule(self._schedule):
            self._carry = self._actor.start(1)

    def __call__(self, observation: ArrayLike) -> Any:
        try:
            obs = self._env.inputs_of(observation)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"an observation of {self._env.name} is not like {observation!r:.100}"
            ) from None
        if obs.shape != (self._inputs,):
            raise InputError(
                f"the policy takes {self._inputs} inputs, not an array of shape {obs.shape}"
            )
        if not np.isfinite(obs).all():
            raise InputError(
                f"input {np.argmin(np.isfinite(obs))} of the observation is not finite"
            )
        with use_schedule(self._schedule):
            action, self._carry, self._key = _act(
                self._actor, self._who, self._carry, self._key, obs
            )
        return self._env.outer_actions(jax.tree.map(lambda part: np.asarray(part)[()], action))
