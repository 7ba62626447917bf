"""64-bit fingerprints, by which duplicate programs, teams and features are found."""

import jax.numpy as jnp
from jax import Array, lax

from envs_jax.random import mix_bits
from tpgjax.backend.tables import renumber

EMPTY = (0x243F6A88, 0x85A308D3)  # any two distinct words


def absorb(fingerprint: Array, words: Array) -> Array:
    """Return the fingerprint, uint32[..., 2], of what came before and then `words`[..., n]."""
    index = jnp.arange(1, words.shape[-1] + 1, dtype=jnp.uint32)
    salt = mix_bits(
        fingerprint[..., None] + jnp.broadcast_to(index, (*fingerprint.shape, len(index)))
    )
    return mix_bits(salt ^ words[..., None, :]).sum(-1, dtype=jnp.uint32)


def of(words: Array) -> Array:
    """Return the fingerprint, uint32[..., 2], of `words`[..., n]."""
    return absorb(jnp.broadcast_to(jnp.uint32(EMPTY), (*words.shape[:-1], 2)), words)


def first_equal(fingerprints: Array, among: Array) -> Array:
    """For each row that `among` marks, return the first such row with the same fingerprint."""
    index = jnp.arange(len(among), dtype=jnp.int32)
    high, low = jnp.where(among[:, None], fingerprints, 0).T
    high, low, order = lax.sort((high, low, index), num_keys=2)
    is_first = (high != jnp.roll(high, 1)) | (low != jnp.roll(low, 1))
    return jnp.zeros_like(index).at[order].set(order[lax.cummax(jnp.where(is_first, index, 0))])


def distinct(fingerprints: Array, among: Array) -> tuple[Array, Array]:
    """Mark the first row with each fingerprint, and return each row's index among those marked."""
    first = first_equal(fingerprints, among)
    is_first = among & (first == jnp.arange(len(among), dtype=jnp.int32))
    return is_first, renumber(first, is_first)
