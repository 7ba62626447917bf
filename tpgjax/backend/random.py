"""Distributions from random bits, so that one call of the generator serves many draws."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax.random import uniform
from envs_jax.settings import check_number

MAX_SEED = 2**32 - 1


def random_bits(key: Array, *shape: int) -> Array:
    """Return an array of random uint32."""
    return jax.random.bits(key, shape, jnp.uint32)


def open_uniform(bits: Array) -> Array:
    """Return a uniform number strictly between 0 and 1."""
    return ((bits >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def bernoulli(bits: Array, probability: ArrayLike) -> Array:
    """Return true with that probability (algorithm 1 of the thesis)."""
    return uniform(bits) < probability


def randint(bits: Array, bound: ArrayLike) -> Array:
    """Return a uniform whole number from 0 to `bound` − 1, or 0 if there is none."""
    return (bits % jnp.uint32(jnp.maximum(bound, 1))).astype(jnp.int32)


def categorical(draws: Array, weights: Array) -> Array:
    """Turn uniform numbers in [0, 1) into indices, each as likely as its weight."""
    ends = jnp.cumsum(weights)
    targets = draws * ends[-1]
    # A kernel cannot run the search, and one draw does not need it.
    index = jnp.searchsorted(ends, targets, side="right") if draws.ndim else (ends <= targets).sum()
    return jnp.int32(jnp.minimum(index, ends.argmax()))


def key_of(high: Array, low: Array) -> Array:
    """Return the keys made of these bits. Keys that differ at all give independent numbers."""
    return jax.random.wrap_key_data(jnp.stack([high, low], axis=-1), impl="threefry2x32")


def seed_key(seed: int) -> Array:
    """Return the key of a seed. JAX would silently drop the high bits of a larger one."""
    return jax.random.key(check_number("seed", seed, int, 0, MAX_SEED))
