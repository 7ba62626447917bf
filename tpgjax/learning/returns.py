"""Discounted returns that do not drift, though float32 has only seven digits."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_jax.settings import LARGEST


class Return(NamedTuple):
    """A sum of rewards in each lane, by Kahan's compensated summation."""

    total: Array
    lost: Array  # to rounding, and made up for on the next step

    @staticmethod
    def start(finite: Array) -> "Return":
        return Return(
            jnp.where(finite, jnp.float32(0), -jnp.inf), jnp.zeros_like(finite, "float32")
        )

    def plus(self, reward: Array, finite: Array) -> "Return":
        """Add a discounted reward. A step that is not `finite` makes the return −∞."""
        more = reward + self.lost
        total = self.total + more
        return Return(jnp.where(finite, total, -jnp.inf), more - (total - self.total))


def discounted(reward: Array, discount: Array | float, time: Array) -> Array:
    """Weigh a step's reward. A running product would repeat the rounding of the discount."""
    if isinstance(discount, Array) or discount <= 0:
        return reward * jnp.float32(discount) ** jnp.float32(time)
    if discount == 1:
        return reward
    return reward * jnp.exp(jnp.float32(time) * math.log(discount))


def floored(returns: Array) -> Array:
    """Replace the returns that are not finite with one far below all others.

    An agent that explores fails now and then, so means of −∞ would tell no agents apart.
    """
    finite = jnp.isfinite(returns)
    largest = jnp.where(finite, abs(returns), 0).max()
    return jnp.where(finite, returns, -4 * jnp.where(largest > 0, largest, 1))


def merit(returns: Array) -> Array:
    """Return the mean or, after any failure, a score below all means that falls with failures."""
    failures = jnp.float32(~jnp.isfinite(returns)).mean()
    return jnp.where(failures > 0, -LARGEST / 2 * (1 + failures / 2), returns.mean())
