"""A hint to XLA's CPU compiler, which repeats cheap work for each array that needs it."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def stored(arrays: T) -> T:
    """Return the arrays, computed once. It changes speed only, and has no reverse derivative."""
    if jax.default_backend() != "cpu":
        return arrays
    # XLA keeps the boundary of a loop whose turns it cannot count. This one has one turn.
    start = 0, 1, jax.tree.map(jnp.zeros_like, arrays)
    return lax.while_loop(lambda c: c[0] < c[1], lambda c: (c[1], c[0], arrays), start)[2]
