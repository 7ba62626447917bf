"""Decisions for a batch of observations that come from outside JAX."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from envs_jax import InputError
from envs_jax.adapters.data import table_of
from envs_jax.random import derive
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import in_lock_step, map_rows
from tpgjax.backend.tables import next_power_of_two, take
from tpgjax.heads.actor import Actor, decide
from tpgjax.policies.policy import AnyPolicy, check_policy

_LANES = 256


@functools.partial(jax.jit, donate_argnames="carry")
def act(
    actor: Actor, carry: Any, who: ArrayLike, obs: ArrayLike, begins: ArrayLike, words: Any = 0
) -> tuple[Any, Any]:
    """Decide in many episodes (*lanes*) at once. Returns the action of each, and the next carry.

    Args:
        carry: `actor.start(lanes)`, and later the last call's. Its arrays are donated.
        who: The team that plays in all lanes, or one for each.
        obs: [lanes, inputs].
        begins: bool[lanes]: the lanes in which this is an episode's first step.
        words: A new uint32[lanes] of random bits on each step, for policies with memory or noise.

    >>> import envs_jax, numpy as np, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> actor = policy.actor()
    >>> tpgjax.act(actor, actor.start(3), policy.root, np.zeros((3, 4)), True)[0].shape
    (3,)
    """
    inputs = jnp.float32(obs).T
    if inputs.ndim != 2 or len(inputs) != actor.inputs:
        raise InputError(f"obs must have the shape (lanes, {actor.inputs}), not {jnp.shape(obs)}")
    active = jnp.ones(inputs.shape[1], bool)
    words = jnp.broadcast_to(jnp.uint32(words), active.shape)
    carry = actor.restart(carry, active & jnp.bool_(begins))
    action, carry = as_kernel(lambda: decide(actor, jnp.int32(who), carry, words, inputs, active))
    return jax.tree.map(jnp.transpose, action), carry


def predict(policy: AnyPolicy, X: Any) -> Any:
    """Return the label, or the first action, for each row of X[samples, inputs], with NumPy.

    Columns that have names are matched to the policy's inputs, and any others are ignored.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.predict(policy, [[0, 0, -0.1, -1], [0, 0, 0.1, 1]]).tolist()
    [0, 1]
    """
    check_policy(policy)
    names = policy.env.input_names
    if (table := table_of(X, names)).shape[1] != len(names):
        raise InputError(f"the policy takes {len(names)} inputs, but X has {table.shape[1]}")
    lanes = next_power_of_two(len(table), _LANES) if in_lock_step() else _LANES
    count = -(-len(table) // lanes)
    padded = np.pad(table, [(0, next_power_of_two(count, 1) * lanes - len(table)), (0, 0)])
    actions = _predict(policy, padded.reshape(-1, lanes, len(names)), count)
    rows = jax.tree.map(lambda part: np.concatenate(np.asarray(part))[: len(table)], actions)
    return policy.env.outer_actions(rows)


@jax.jit
def _predict(policy: AnyPolicy, blocks: Array, count: Array) -> Any:
    actor, lanes = policy.actor(), blocks.shape[1]

    def decide_block(i: Array) -> Any:
        bits = derive(i, jnp.arange(lanes))
        inputs, active = take(blocks, i).T, jnp.ones(lanes, bool)
        action, _ = decide(actor, policy.root, actor.start(lanes), bits, inputs, active)
        return jax.tree.map(jnp.transpose, action)

    return map_rows(decide_block, count, len(blocks))
