"""Tournament selection."""

import jax.numpy as jnp
from jax import Array

from envs_jax.random import derive
from tpgjax.backend.random import random_bits
from tpgjax.selection.truncation import truncation

_GROUP_SIZE = 4


def tournament(key: Array, scores: Array, is_root: Array) -> Array:
    """Split the roots into random groups of four. The winners come first, then the runners-up...

    >>> import jax
    >>> tournament(jax.random.key(0), jnp.arange(4.0)[:, None], jnp.ones(4, bool)).tolist()
    [3, 2, 1, 0]
    """
    order, rank = truncation(key, scores, is_root), jnp.arange(len(is_root), dtype=jnp.int32)
    is_last = ~is_root[order]
    group = jnp.lexsort((derive(random_bits(key), rank), is_last)).argsort() // _GROUP_SIZE
    place = jnp.lexsort((rank, group)).argsort() % _GROUP_SIZE
    return order[jnp.lexsort((place, is_last))]
