"""A policy as a stateful callable, for simulators outside JAX.

A decision takes less time than a call of JAX, so the code here keeps that call cheap.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import InputError
from envs_jax.random import derive
from tpgjax.backend.kernel import SINGLE_THREADED, as_kernel, known_options
from tpgjax.backend.loops import use_schedule
from tpgjax.backend.random import random_bits, seed_key
from tpgjax.heads.actor import Actor

if TYPE_CHECKING:
    from tpgjax.policies.policy import AnyPolicy

lower_policy = jax.jit(lambda policy: policy.actor())
_Part = dict[int, Array]  # some leaves of a carry, by their places


class Agent:
    """Takes one observation at a time, and returns the action as a NumPy value.

    The values of a dict, a series or a record are matched to the inputs by name.
    """

    def __init__(self, policy: "AnyPolicy", seed: int) -> None:
        policy.check()
        given = lower_policy(policy), policy.root, random_bits(seed_key(seed), 2)
        actor, root, seeds = jax.device_put(jax.tree.map(np.array, given), synchronous_cpu())
        fixed, self._first = _start(actor, root)
        self._fixed, structure = jax.tree.flatten((actor, root, seeds, fixed))
        self._act = _compiled(structure)
        self._env, self._inputs, self._calls = policy.env, actor.inputs, 0
        self.reset()

    def reset(self) -> None:
        """Start a new episode."""
        self._changing = self._first

    def __call__(self, observation: Any) -> Any:
        try:
            obs = self._env.inputs_of(observation)
        except (LookupError, TypeError, ValueError) as error:
            shown = " ".join(f"{observation!r:.100}".split())
            raise InputError(
                f"an observation of {self._env.name} is not like {shown}: {error}"
            ) from error
        if obs.shape != (self._inputs,):
            raise InputError(
                f"the policy takes {self._inputs} inputs, not an array of shape {obs.shape}"
            )
        if not np.isfinite(obs).all():
            raise InputError(
                f"input {np.argmin(np.isfinite(obs))} of the observation is not finite"
            )
        self._calls = (self._calls + 1) % 2**32
        action, self._changing = self._act(self._fixed, self._changing, np.uint32(self._calls), obs)
        return self._env.outer_actions(_on_host(action))


def _on_host(action: Any) -> Any:
    return tuple(map(_on_host, action)) if isinstance(action, tuple) else np.asarray(action)[()]


@functools.cache
def synchronous_cpu() -> Any:
    """Return a CPU that computes in the caller's thread. JAX's own would wake another thread."""
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False, num_devices=1)
        return client.local_devices()[0]
    except (ImportError, TypeError):  # It is no public interface, and only speed depends on it.
        return jax.local_devices(backend="cpu")[0]


def _decide(actor: Actor, root: Array, carry: Any, bits: Array, obs: Array) -> tuple[Any, Any]:
    with use_schedule("row-by-row"):
        action, carry = actor.act(root, carry, bits[None], obs[:, None], jnp.ones(1, bool))
    return jax.tree.map(lambda lanes: lanes[..., 0], action), carry


@jax.jit
def _start(actor: Actor, root: Array) -> tuple[_Part, _Part]:
    """Return the arrays of the first carry that a step leaves alone, and those that it changes."""
    with use_schedule("row-by-row"):
        first = actor.start(1)
    _, second = _decide(actor, root, first, jnp.uint32(0), jnp.zeros(actor.inputs, jnp.float32))
    # A tracer that comes back is an array that the step does not touch.
    pairs = list(enumerate(zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)))
    return (
        {i: old for i, (old, new) in pairs if old is new},
        {i: old for i, (old, new) in pairs if old is not new},
    )


@functools.lru_cache(maxsize=64)
def _compiled(structure: Any) -> Callable[..., tuple[Any, _Part]]:
    """Return a step that takes plain leaves, since comparing a pytree's structure takes long."""

    def act(leaves: list[Array], changing: _Part, call: Array, obs: Array) -> tuple[Any, _Part]:
        actor, root, (seed, salt), fixed = structure.unflatten(leaves)
        with use_schedule("row-by-row"):
            layout: Any = jax.tree.structure(jax.eval_shape(lambda: actor.start(1)))
        carry = layout.unflatten(jax.tree.leaves(fixed | changing))
        action, carry = _decide(actor, root, carry, derive(derive(seed, call), salt), obs)
        return action, {i: jax.tree.leaves(carry)[i] for i in changing}

    # Donating the carry would only add a copy, since a kernel does not write to its operands.
    options = known_options(SINGLE_THREADED)
    return jax.jit(lambda *arguments: as_kernel(lambda: act(*arguments)), compiler_options=options)
