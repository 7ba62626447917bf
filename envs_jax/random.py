"""Random numbers by hashing, for the innermost loops, where Threefry would cost too much."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def mix_bits(word: Array) -> Array:
    """Mix a word's bits, one to one, with the finaliser of MurmurHash3."""
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def derive(word: Array, number: ArrayLike) -> Array:
    """Return another random word for each number: a light `fold_in`."""
    return mix_bits(word + (jnp.uint32(number) + 1) * jnp.uint32(0x9E3779B9))


def uniform(word: Array) -> Array:
    """Return a uniform number in [0, 1)."""
    return (word >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def uniforms(key: Array, count: int) -> list[Array]:
    """Return that many independent uniform numbers in [0, 1).

    >>> len(uniforms(jax.random.key(0), 3))
    3
    """
    high, low = jax.random.key_data(key)[-2:]
    return [uniform(derive(high ^ derive(low, i), i)) for i in range(count)]
