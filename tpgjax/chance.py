"""Coins and dice from raw random words, so that one call of the generator serves many draws."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax.settings import check_number

LARGEST_SEED = 2**32 - 1


def words(key: Array, *shape: int) -> Array:
    """Return random 32-bit words."""
    return jax.random.bits(key, shape, jnp.uint32)


def scramble(word: Array) -> Array:
    """Mix a word's bits, one to one, with the finaliser of MurmurHash3."""
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def derive(word: Array, number: Array) -> Array:
    """Return another random word for each number: a light `fold_in` for the innermost loops."""
    return scramble(word + (number + 1) * jnp.uint32(0x9E3779B9))


def fraction(word: Array) -> Array:
    """Return a uniform number in [0, 1)."""
    return (word >> 8).astype(jnp.float32) * 2.0**-24


def open_fraction(word: Array) -> Array:
    """Return a uniform number strictly between 0 and 1."""
    return ((word >> 9).astype(jnp.float32) + 0.5) * 2.0**-23


def coin(word: Array, chance: ArrayLike) -> Array:
    """Return true with that probability (algorithm 1 of the thesis)."""
    return fraction(word) < chance


def below(word: Array, bound: ArrayLike) -> Array:
    """Return a uniform whole number from 0 to `bound` − 1, or 0 if there is none."""
    return (word % jnp.uint32(jnp.maximum(bound, 1))).astype(jnp.int32)


def seed_key(seed: int) -> Array:
    """Return the key of a seed. JAX would silently drop the high bits of a larger one."""
    return jax.random.key(check_number("seed", seed, int, 0, LARGEST_SEED))
