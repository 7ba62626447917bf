"""Discounted returns, and the rule for values that are not finite.

An observation or a reward that is not finite ends its episode, with a return of −∞.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax.settings import LARGEST


def all_finite(*arrays: Any) -> Any:
    """Mark the lanes that are finite in each [lanes] or [inputs, lanes], of NumPy or of JAX."""
    masks = (abs(array) < math.inf for array in arrays)
    return functools.reduce(operator.and_, (m.all(0) if m.ndim > 1 else m for m in masks))


def finite_or_lowest(scores: Array) -> Array:
    """Turn the scores that are not finite into −∞, so that they rank last."""
    return jnp.where(jnp.isfinite(scores), jnp.float32(scores), -jnp.inf)


class Fault(NamedTuple):
    """A value that is not finite."""

    column: int  # The reward's follows those of the inputs.
    step: int  # 0 is the observation after reset.
    value: float


def first_fault(values: np.ndarray, steps: np.ndarray) -> Fault | None:
    """Find the first of values[lanes, columns] that is not finite."""
    for lane, column in np.argwhere(~np.isfinite(values)):
        return Fault(int(column), int(steps[lane]), float(values[lane, column]))
    return None


class Return(NamedTuple):
    """A sum of rewards in each lane, by Kahan's summation, since float32 has seven digits."""

    total: Array
    rounding_error: Array  # made up for on the next step

    @staticmethod
    def start(finite: Array) -> "Return":
        zeros = jnp.zeros_like(finite, jnp.float32)
        return Return(jnp.where(finite, zeros, -jnp.inf), zeros)

    def plus(self, reward: Array, finite: Array) -> "Return":
        """Add a discounted reward. A step that is not `finite` makes the return −∞."""
        more = reward + self.rounding_error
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


def validation_score(returns: Array) -> Array:
    """Return the mean or, after any failure, a score below all means that falls with failures."""
    failures = jnp.float32(~jnp.isfinite(returns)).mean()
    return jnp.where(failures > 0, -LARGEST / 2 * (1 + failures / 2), returns.mean())
