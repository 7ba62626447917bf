"""Truncation selection, as in both papers."""

import jax.numpy as jnp
from jax import Array


def truncation(key: Array, scores: Array, is_root: Array) -> Array:
    """Rank the roots by mean score, and the older of two equals first.

    >>> scores = jnp.array([[1.0, 3.0], [9.0, 9.0], [2.0, 2.0], [5.0, 0.0]])
    >>> truncation(None, scores, jnp.array([True, False, True, True])).tolist()
    [3, 0, 2, 1]
    """
    return jnp.lexsort((-scores.mean(1), ~is_root))
