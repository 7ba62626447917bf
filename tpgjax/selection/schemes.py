"""Which roots survive."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from envs_jax.random import derive
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import count_up
from tpgjax.backend.random import randint, random_bits
from tpgjax.backend.tables import put, take

# (key, scores[teams, episodes], is_root[teams]) → all teams in order, with the survivors first.
# Teams are numbered from the oldest.
Selection = Callable[[Array, Array, Array], Array]

_TOURNAMENT, _CASES = 4, 32


def truncation(key: Array, scores: Array, is_root: Array) -> Array:
    """Rank the roots by mean score, and the older of two equals first.

    >>> scores = jnp.array([[1.0, 3.0], [9.0, 9.0], [2.0, 2.0], [5.0, 0.0]])
    >>> truncation(None, scores, jnp.array([True, False, True, True])).tolist()
    [3, 0, 2, 1]
    """
    return jnp.lexsort((-scores.mean(1), ~is_root))


def tournament(key: Array, scores: Array, is_root: Array) -> Array:
    """Deal the roots into groups of four. The winners come first, then the runners-up and so on."""
    order, rank = truncation(key, scores, is_root), jnp.arange(len(is_root), dtype=jnp.int32)
    is_last = ~is_root[order]
    group = jnp.lexsort((derive(random_bits(key), rank), is_last)).argsort() // _TOURNAMENT
    place = jnp.lexsort((rank, group)).argsort() % _TOURNAMENT
    return order[jnp.lexsort((place, is_last))]


def lexicase(key: Array, scores: Array, is_root: Array) -> Array:
    """ε-lexicase (La Cava, Spector and Danai 2016), which spares the specialists.

    The fittest root comes first. Each further one is the fittest of those that stay near the best
    through 32 random episodes in turn, where near is within half the mean absolute deviation.
    """
    order, salt = truncation(key, scores, is_root), random_bits(key)
    cases, roots = scores[order].T, is_root[order]
    counts = roots[None] & jnp.isfinite(cases)
    deviations = abs(cases - cases.mean(1, keepdims=True, where=counts))
    margins = jnp.nan_to_num(deviations.mean(1, where=counts)) / 2
    last = len(order)

    def pick(turn: Array, turns: Array) -> Array:
        def sift(i: Array, left: Array) -> Array:
            case, margin = take(
                (cases, margins), randint(derive(derive(salt, turn), i), len(cases))
            )
            return left & (case >= jnp.where(left, case, -jnp.inf).max() - margin)

        left = count_up(0, _CASES, sift, roots & (turns == last))
        return put(turns, left.argmax(), turn)

    first = jnp.full(last, last, jnp.int32).at[0].set(0)
    turns = as_kernel(lambda: count_up(1, roots.sum(), pick, first))
    return order[jnp.argsort(turns)]


SELECTIONS: dict[str, Selection] = {
    "truncation": truncation,
    "tournament": tournament,
    "lexicase": lexicase,
}
