"""Random numbers by hashing, for the innermost loops, where Threefry would cost too much."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def mix_bits(bits: Array) -> Array:
    """Mix the bits of a uint32, one to one, with the finaliser of MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def derive(bits: Array, number: ArrayLike) -> Array:
    """Return other random bits for each number: a light `fold_in`."""
    return mix_bits(bits + (jnp.uint32(number) + 1) * jnp.uint32(0x9E3779B9))


def uniform(bits: Array) -> Array:
    """Turn random bits into a uniform number in [0, 1)."""
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def uniforms(key: Array, count: int) -> list[Array]:
    """Return that many independent uniform numbers in [0, 1).

    >>> len(uniforms(jax.random.key(0), 3))
    3
    """
    high, low = jax.random.key_data(key)[-2:]
    return [uniform(derive(high ^ derive(low, i), i)) for i in range(count)]
