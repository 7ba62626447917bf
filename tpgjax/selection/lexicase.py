"""ε-lexicase selection (La Cava, Spector and Danai 2016)."""

import jax.numpy as jnp
from jax import Array

from envs_jax.random import derive
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import count_up
from tpgjax.backend.random import randint, random_bits
from tpgjax.backend.tables import put, take
from tpgjax.selection.truncation import truncation

_CASES = 32


def lexicase(key: Array, scores: Array, is_root: Array) -> Array:
    """Rank the roots so that specialists survive, though their mean is low.

    The fittest root comes first. Each further one is the fittest of those that stay near the best
    through 32 random episodes in turn, where near is within half the mean absolute deviation.

    >>> import jax
    >>> scores = jnp.array([[9.0, 9.0], [5.0, 5.0], [9.0, 0.0], [0.0, 9.0]])
    >>> lexicase(jax.random.key(0), scores, jnp.ones(4, bool)).tolist().index(1) > 1
    True
    """
    order, salt = truncation(key, scores, is_root), random_bits(key)
    cases, roots = scores[order].T, is_root[order]
    counts = roots[None] & jnp.isfinite(cases)
    deviations = abs(cases - cases.mean(1, keepdims=True, where=counts))
    margins = jnp.nan_to_num(deviations.mean(1, where=counts)) / 2
    unranked = len(order)

    def pick(rank: Array, ranks: Array) -> Array:
        def filter_by_case(i: Array, left: Array) -> Array:
            case, margin = take(
                (cases, margins), randint(derive(derive(salt, rank), i), len(cases))
            )
            return left & (case >= jnp.where(left, case, -jnp.inf).max() - margin)

        left = count_up(0, _CASES, filter_by_case, roots & (ranks == unranked))
        return put(ranks, left.argmax(), rank)

    first = jnp.full(len(order), unranked, jnp.int32).at[0].set(0)
    ranks = as_kernel(lambda: count_up(1, roots.sum(), pick, first))
    return order[jnp.argsort(ranks)]
